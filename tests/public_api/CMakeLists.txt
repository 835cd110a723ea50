# With nothing but the library, as a user builds it: once for the plainest processor, and once for AVX2.
function(piazzi_add_public_api_test name)
  add_executable(test_${name} program.cc)
  target_link_libraries(test_${name} PRIVATE Piazzi::piazzi
                        $<TARGET_NAME_IF_EXISTS:piazzi_plain_thread_pool>)
  target_compile_options(test_${name} PRIVATE -O1 ${ARGN})
  add_dependencies(test_programs test_${name})
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

piazzi_add_public_api_test(public_api)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  piazzi_add_public_api_test(public_api_avx2 -mavx2 -mfma)
  # The library's SSE2 code with the program's AVX2. The first program is the reverse.
  set_tests_properties(public_api_avx2 PROPERTIES ENVIRONMENT PIAZZI_ISA=portable)
endif()
