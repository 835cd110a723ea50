# scripts/fuzz builds this with Clang, and gives the library the sanitizers too.
add_executable(fuzz_parsers fuzz_parsers.cc)
target_link_libraries(fuzz_parsers PRIVATE piazzi_imaging piazzi_private)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)

# The vector kernels parse nothing, and instrumenting them takes most of the build's time.
get_property(layers GLOBAL PROPERTY piazzi_targets)
list(FILTER layers INCLUDE REGEX "kernels|_avx")
foreach(layer IN LISTS layers)
  target_compile_options(${layer} PRIVATE -O0 -g0 -fno-sanitize=all)
endforeach()
