# libpiazzi_mpi, and the module that it opens for NCCL. Neither needs anything from libpiazzi, and
# the first is shared in every build, so that the command can open it under a launcher alone.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  return()
endif()

set_property(GLOBAL APPEND PROPERTY PIAZZI_LIBRARIES piazzi_mpi)
add_library(piazzi_mpi SHARED mpi/communicator.cc mpi/host_link.cc)
add_library(Piazzi::mpi ALIAS piazzi_mpi)
target_compile_features(piazzi_mpi PUBLIC cxx_std_17)
target_include_directories(piazzi_mpi PUBLIC $<BUILD_INTERFACE:${PIAZZI_INCLUDE_DIR}>
                                      PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(piazzi_mpi PUBLIC MPI::MPI_CXX PRIVATE ${CMAKE_DL_LIBS})
target_link_options(piazzi_mpi PRIVATE LINKER:--no-undefined)
set_target_properties(piazzi_mpi PROPERTIES BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN
                                            INSTALL_RPATH_USE_LINK_PATH ON)

if(PIAZZI_HAS_CUDA)
  find_path(PIAZZI_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(PIAZZI_NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(PIAZZI_NCCL_INCLUDE_DIR AND PIAZZI_NCCL_LIBRARY AND PIAZZI_HAS_CUDA)
  add_library(piazzi_nccl MODULE mpi/nccl_link.cc)
  target_include_directories(piazzi_nccl PRIVATE ${PIAZZI_PRIVATE_DIRS})
  target_include_directories(piazzi_nccl SYSTEM PRIVATE ${PIAZZI_NCCL_INCLUDE_DIR})
  target_link_libraries(piazzi_nccl PRIVATE CUDA::cudart ${PIAZZI_NCCL_LIBRARY})
  set_target_properties(piazzi_nccl PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(piazzi_mpi piazzi_nccl)
  if(PIAZZI_INSTALL)
    include(GNUInstallDirs)
    install(TARGETS piazzi_nccl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
  endif()
endif()
