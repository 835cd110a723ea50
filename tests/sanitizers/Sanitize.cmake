# For scripts/sanitize. Optimising instrumented vector kernels takes most of its build, so that is done
# only for PIAZZI_SANITIZED_ISA, the instruction set that the tests will run.
get_property(layers GLOBAL PROPERTY piazzi_targets)
list(FILTER layers INCLUDE REGEX "_avx")
list(FILTER layers EXCLUDE REGEX "_${PIAZZI_SANITIZED_ISA}$")
foreach(layer IN LISTS layers)
  target_compile_options(${layer} PRIVATE -O0 -g0 -fno-sanitize=all)
endforeach()
if(NOT PIAZZI_SANITIZED_ISA STREQUAL portable)
  target_compile_options(piazzi_cpu_kernels PRIVATE -O0)
  # Their many functors would keep the optimiser busy for over five minutes.
  file(GLOB residuals ${PROJECT_BINARY_DIR}/${PIAZZI_SANITIZED_ISA}/*_residuals_cu.cc)
  set_property(SOURCE ${residuals} DIRECTORY ${PROJECT_SOURCE_DIR} APPEND PROPERTY COMPILE_OPTIONS -O0)
endif()

if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  target_compile_definitions(piazzi_private INTERFACE PIAZZI_THREAD_SANITIZER)
  add_library(piazzi_plain_thread_pool INTERFACE)
  target_sources(piazzi_plain_thread_pool INTERFACE sanitizers/plain_thread_pool.cc)
  target_link_libraries(piazzi_test_support INTERFACE piazzi_plain_thread_pool)
endif()
