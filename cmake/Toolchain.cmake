# Compilers, their flags, and where the build puts things.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(PIAZZI_CCACHE ccache)
  if(PIAZZI_CCACHE)
    # With relative paths in its keys, checkouts in different folders share the cache.
    set(environment ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${environment} ${PIAZZI_CCACHE})
    # Its depend mode spares a miss the preprocessor's extra run.
    set(CMAKE_CXX_COMPILER_LAUNCHER ${environment} CCACHE_DEPEND=1 ${PIAZZI_CCACHE})
  endif()
else()
  # Unoptimised, dual numbers are many times slower. Only an explicit Debug build gets that.
  add_compile_options($<$<CONFIG:>:-O3>)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;-fno-math-errno;-fno-semantic-interposition>")
if(PIAZZI_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>
                      $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

if(PIAZZI_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
endif()
