# scripts/fuzz builds this with Clang, and gives the whole library the sanitizers.
add_executable(fuzz_parsers fuzz_parsers.cc)
target_link_libraries(fuzz_parsers PRIVATE piazzi_imaging piazzi_private)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
