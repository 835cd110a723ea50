# Builds the examples that ship with Ceres's manual, unchanged and with their own CMake files,
# against whichever Ceres package CMAKE_PREFIX_PATH leads to.
cmake_minimum_required(VERSION 3.22)
project(CeresExamples LANGUAGES C CXX)

set(EXAMPLES /usr/share/doc/ceres-solver-doc/examples CACHE PATH "The examples' sources")

find_package(Ceres 2 REQUIRED COMPONENTS SuiteSparse)
find_package(gflags REQUIRED)

# Ceres's own build supplies these three.
set(GFLAGS ON)
set(HAVE_LIBM ON)
add_compile_options("-DCERES_GET_FLAG(X)=X")

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_subdirectory(${EXAMPLES} examples)
