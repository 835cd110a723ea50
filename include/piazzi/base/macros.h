// Compiler attributes for code that is shared by the host and the GPU.
#pragma once

#ifdef __CUDACC__
// Marks a function that is compiled for both the host and the GPU.
#define PIAZZI_HD __host__ __device__
#else
// Marks a function that is compiled for both the host and the GPU.
#define PIAZZI_HD
#endif

// For the small functions of dual numbers and lanes, which are fast only when inlined.
#define PIAZZI_INLINE PIAZZI_HD inline __attribute__((always_inline))

// Put before a loop with a small constant trip count whose arrays should live in registers.
#if defined(__CUDA_ARCH__) || (defined(__clang__) && !defined(__CUDACC__))
#define PIAZZI_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define PIAZZI_UNROLL
#else
#define PIAZZI_UNROLL _Pragma("GCC unroll 64")
#endif

// Inline code lives in a namespace named after the instruction set of the translation unit, so
// that the linker never merges two compilations of one function.
#if defined(__CUDACC__)
#define PIAZZI_ISA cuda_isa
#elif defined(__AVX512F__) && defined(__AVX512DQ__)
#define PIAZZI_ISA avx512
#elif defined(__AVX2__) && defined(__FMA__)
#define PIAZZI_ISA avx2
#else
#define PIAZZI_ISA portable
#endif

// Internal. Joins two tokens after expanding them.
#define PIAZZI_JOIN_TOKENS(a, b) a##b
#define PIAZZI_JOIN(a, b) PIAZZI_JOIN_TOKENS(a, b)
