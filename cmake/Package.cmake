# What `cpack` makes of the installed tree: an archive, and on Debian and Ubuntu the packages piazzi
# and piazzi-cuda. The second is apart so that the first asks for nothing of NVIDIA's.

set(CPACK_PACKAGE_NAME piazzi)
set(CPACK_PACKAGE_CONTACT "The Piazzi project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Sparse nonlinear least squares on the CPU and the GPU")
set(CPACK_PACKAGE_DESCRIPTION "The libraries, their headers and the piazzi command.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_SOURCE_DIR}/dist)
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_GENERATOR TGZ)

find_program(PIAZZI_SHLIBDEPS dpkg-shlibdeps)
if(PIAZZI_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME piazzi)
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_SHLIBDEPS ON)
# These are opened on first use, so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_DEPENDS "libarchive13 | libarchive13t64, libzstd1, zlib1g")
# For piazzi/math/eigen.h and the Ceres API.
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_RECOMMENDS "libeigen3-dev, libgoogle-glog-dev")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "piazzi (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_DESCRIPTION
    "The GPU back end. It needs the libraries of CUDA ${CUDAToolkit_VERSION_MAJOR}.")
include(CPack)
