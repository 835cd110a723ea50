# Finds the CUDA toolkit and chooses the GPUs to compile for. Whatever cannot be built is left out,
# with a notice, so that the CPU's build never fails for it. Sets PIAZZI_HAS_CUDA.

include(CheckLanguage)
include(${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake)

set(asked ${CMAKE_CUDA_ARCHITECTURES})
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(asked $ENV{CUDAARCHS})
endif()
# The check would fail for a GPU that the toolkit does not know.
set(environment "$ENV{CUDAARCHS}")
unset(ENV{CUDAARCHS})
check_language(CUDA)
set(ENV{CUDAARCHS} "${environment}")
if(NOT CMAKE_CUDA_COMPILER)
  message(NOTICE "Piazzi leaves out its CUDA back end: no nvcc works with this C++ compiler.")
  return()
endif()

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE version)
if(NOT version MATCHES "release ([0-9.]+)" OR CMAKE_MATCH_1 VERSION_LESS 12)
  message(NOTICE "Piazzi leaves out its CUDA back end: ${CMAKE_CUDA_COMPILER} is not the nvcc of "
                 "CUDA 12 or later.")
  return()
endif()

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
string(REGEX MATCHALL "[0-9]+" known "${known}")
execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                OUTPUT_VARIABLE local ERROR_QUIET)
string(REGEX MATCHALL "[0-9]+\\.[0-9]" local "${local}")
string(REPLACE "." "" local "${local}")
piazzi_choose_architectures(architectures "${asked}" "${local}" "${known}")
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile for")
endif()
set(CMAKE_CUDA_ARCHITECTURES "${architectures}")

enable_language(CUDA)
find_package(CUDAToolkit)
foreach(library cudart cufft)
  if(NOT TARGET CUDA::${library})
    message(NOTICE "Piazzi leaves out its CUDA back end: the toolkit has no ${library}.")
    return()
  endif()
endforeach()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(PIAZZI_HAS_CUDA ON)
