// A file that registers nothing for AVX2, as one with only manifolds does.
