# What find_package(Ceres) finds in Piazzi's Ceres compatibility layer.

include(CMakeFindDependencyMacro)
find_dependency(Eigen3 3.3 NO_MODULE)
if(NOT TARGET glog::glog)
  find_dependency(glog NO_MODULE)
endif()

get_filename_component(CERES_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET Ceres::ceres)
  add_library(Ceres::ceres SHARED IMPORTED)
  # Not as a system folder, which a real Ceres on the compiler's -I path would come before.
  set_target_properties(Ceres::ceres PROPERTIES
    IMPORTED_LOCATION "${CERES_PREFIX}/lib/libpiazzi_ceres.so"
    IMPORTED_NO_SYSTEM ON
    INTERFACE_INCLUDE_DIRECTORIES "${CERES_PREFIX}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_14
    INTERFACE_LINK_LIBRARIES "Eigen3::Eigen;glog::glog")
endif()
if(NOT TARGET ceres)  # Its name before Ceres 2.
  add_library(ceres INTERFACE IMPORTED)
  set_target_properties(ceres PROPERTIES INTERFACE_LINK_LIBRARIES Ceres::ceres)
endif()

set(CERES_FOUND TRUE)
set(CERES_VERSION ${Ceres_VERSION})
set(CERES_LIBRARIES Ceres::ceres)
set(CERES_INCLUDE_DIR "${CERES_PREFIX}/include")
set(CERES_INCLUDE_DIRS "${CERES_INCLUDE_DIR}" ${EIGEN3_INCLUDE_DIRS})

# Components name the libraries that a Ceres was built with. Piazzi does the work of each.
foreach(CERES_COMPONENT IN LISTS Ceres_FIND_COMPONENTS)
  set(Ceres_${CERES_COMPONENT}_FOUND TRUE)
endforeach()

if(NOT Ceres_FIND_QUIETLY)
  message(STATUS "Found Piazzi as Ceres ${Ceres_VERSION}: ${CERES_PREFIX}")
endif()
