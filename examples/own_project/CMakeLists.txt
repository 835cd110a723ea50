# A project of your own, with a residual that runs on AVX2, AVX-512 and the GPU. Copy this folder
# anywhere. It uses an installed Piazzi, or with -DPIAZZI_URL=... fetches and builds one.
cmake_minimum_required(VERSION 3.22)
project(Stereo LANGUAGES CXX)

# Without nvcc the residual runs on the CPU, and a GPU can still do the linear algebra.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "The oldest GPU to compile for")
  enable_language(CUDA)
endif()

if(PIAZZI_URL)
  include(FetchContent)
  set(PIAZZI_TAG main CACHE STRING "The commit to fetch")
  FetchContent_Declare(Piazzi GIT_REPOSITORY ${PIAZZI_URL} GIT_TAG ${PIAZZI_TAG})
  FetchContent_MakeAvailable(Piazzi)
else()
  find_package(Piazzi 0.2 REQUIRED)
endif()

add_executable(stereo stereo.cc)
target_link_libraries(stereo PRIVATE Piazzi::piazzi)
piazzi_add_residuals(stereo stereo.cu)
