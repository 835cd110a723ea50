// The two one-dimensional resamplings of the projector, on a vector of floats. Neighbouring lanes
// read neighbouring cells, so a load and a permutation stand in for a gather.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "math/projector_weights.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

#if defined(__AVX512F__) && defined(__AVX512DQ__)
inline constexpr int kFloats = 16;
#elif defined(__AVX2__) && defined(__FMA__)
inline constexpr int kFloats = 8;
#else
inline constexpr int kFloats = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kFloats)));
using Integers = int32_t __attribute__((vector_size(4 * kFloats)));

PIAZZI_INLINE Floats Broadcast(float value) { return value - Floats{}; }
PIAZZI_INLINE Floats LoadFloats(const float* source) {
  Floats values;
  std::memcpy(&values, source, sizeof(values));
  return values;
}
PIAZZI_INLINE void StoreFloats(Floats values, float* target) {
  std::memcpy(target, &values, sizeof(values));
}
PIAZZI_INLINE void AddFloats(Floats values, float* target) {
  StoreFloats(LoadFloats(target) + values, target);
}
PIAZZI_INLINE Floats CountFrom(int first) {
  constexpr float kCounts[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return LoadFloats(kCounts) + static_cast<float>(first);
}

// Pick() takes source[index] for indices below kFloats, and PickWide() below twice that.
#if defined(__AVX512F__) && defined(__AVX512DQ__)
inline constexpr __mmask16 kEveryFloat = 0xffff;
PIAZZI_INLINE Floats MultiplyAddLanes(Floats a, Floats b, Floats c) {
  return _mm512_fmadd_ps(a, b, c);
}
PIAZZI_INLINE Floats MinLanes(Floats a, Floats b) { return _mm512_maskz_min_ps(kEveryFloat, a, b); }
PIAZZI_INLINE Floats MaxLanes(Floats a, Floats b) { return _mm512_maskz_max_ps(kEveryFloat, a, b); }
PIAZZI_INLINE Floats Floor(Floats x) { return _mm512_floor_ps(x); }
PIAZZI_INLINE Floats Pick(const float* source, Integers index) {
  return _mm512_maskz_permutexvar_ps(kEveryFloat, reinterpret_cast<__m512i>(index),
                                     LoadFloats(source));
}
PIAZZI_INLINE Floats PickWide(const float* source, Integers index) {
  return _mm512_permutex2var_ps(LoadFloats(source), reinterpret_cast<__m512i>(index),
                                LoadFloats(source + kFloats));
}
#elif defined(__AVX2__) && defined(__FMA__)
PIAZZI_INLINE Floats MultiplyAddLanes(Floats a, Floats b, Floats c) {
  return _mm256_fmadd_ps(a, b, c);
}
PIAZZI_INLINE Floats MinLanes(Floats a, Floats b) { return _mm256_min_ps(a, b); }
PIAZZI_INLINE Floats MaxLanes(Floats a, Floats b) { return _mm256_max_ps(a, b); }
PIAZZI_INLINE Floats Floor(Floats x) { return _mm256_floor_ps(x); }
PIAZZI_INLINE Floats Pick(const float* source, Integers index) {
  return _mm256_permutevar8x32_ps(LoadFloats(source), reinterpret_cast<__m256i>(index));
}
PIAZZI_INLINE Floats PickWide(const float* source, Integers index) {
  return _mm256_blendv_ps(Pick(source, index), Pick(source + kFloats, index),
                          reinterpret_cast<__m256>(index << 28));
}
#else
PIAZZI_INLINE Floats MultiplyAddLanes(Floats a, Floats b, Floats c) {
  for (int lane = 0; lane < kFloats; ++lane) c[lane] = MultiplyAdd(a[lane], b[lane], c[lane]);
  return c;
}
PIAZZI_INLINE Floats MinLanes(Floats a, Floats b) { return a < b ? a : b; }
PIAZZI_INLINE Floats MaxLanes(Floats a, Floats b) { return a > b ? a : b; }
PIAZZI_INLINE Floats Floor(Floats x) {
  const Floats whole = __builtin_convertvector(__builtin_convertvector(x, Integers), Floats);
  return whole > x ? whole - 1 : whole;
}
PIAZZI_INLINE Floats Pick(const float* source, Integers index) {
  return Floats{source[index[0]], source[index[1]], source[index[2]], source[index[3]]};
}
PIAZZI_INLINE Floats PickWide(const float* source, Integers index) { return Pick(source, index); }
#endif

PIAZZI_INLINE Floats SaturateLanes(Floats x) {
  return MinLanes(MaxLanes(x, Floats{}), Broadcast(1));
}

// For each lane, a run of `taps` entries of an array that has `size` entries between two runs of
// `taps` zeros, and 2 kFloats more that may be read. The runs' starts rise from lane to lane by
// less than taps - 1. kTaps is `taps`, or 0 where that is only known at run time.
template <int kTaps>
class Runs {
 public:
  Runs() = default;
  PIAZZI_INLINE Runs(Floats start, int taps, int size)
      : taps_(taps),
        first_(Floor(MinLanes(MaxLanes(start, Broadcast(static_cast<float>(-taps))),
                              Broadcast(static_cast<float>(size))))) {
    const auto index = __builtin_convertvector(first_, Integers);
    origin_ = index[0];
    index_ = index - origin_;
  }

  PIAZZI_INLINE int taps() const { return kTaps != 0 ? kTaps : taps_; }
  PIAZZI_INLINE Floats first() const { return first_; }

  PIAZZI_INLINE Floats Read(const float* array, int tap) const {
    const float* window = array + origin_ + tap;
    if (kTaps == 2 || kFloats == 4) return Pick(window, index_);
    Floats values = PickWide(window, index_);
    for (int skip = 2 * kFloats; kTaps == 0 && skip <= index_[kFloats - 1]; skip += 2 * kFloats) {
      values = index_ >= skip ? PickWide(window + skip, index_) : values;
    }
    return values;
  }

 private:
  int taps_, origin_;
  Floats first_;
  Integers index_;
};

// Calls body(tag), where tag() is the kTaps that serves `taps`.
template <typename Body>
PIAZZI_INLINE void WithTaps(int taps, const Body& body) {
  if (taps == 2) {
    body(std::integral_constant<int, 2>());
  } else if (taps == 3) {
    body(std::integral_constant<int, 3>());
  } else {
    body(std::integral_constant<int, 0>());
  }
}

// Calls use(i, runs) for i = first, first + step, ... below `end`, with the runs that begin at
// start(i). The runs of a block are all found before any is used: the chain from a start to a sum
// is so long that a processor would otherwise have only two or three of them under way.
template <typename Start, typename Use>
PIAZZI_INLINE void ForEachRuns(int first, int end, int step, int taps, int size, const Start& start,
                               const Use& use) {
  constexpr int kBlock = 16;
  WithTaps(
      taps, [&](auto tag) __attribute__((always_inline)) {
        Runs<tag()> runs[kBlock];
        for (int block = first; block < end; block += kBlock * step) {
          const int last = std::min(block + kBlock * step, end);
          for (int i = block, k = 0; i < last; i += step, ++k) runs[k] = {start(i), taps, size};
          for (int i = block, k = 0; i < last; i += step, ++k) use(i, runs[k]);
        }
      });
}

// The integral of the unit cells over [low, high]. `runs` start at `low`.
template <int kTaps>
PIAZZI_INLINE Floats Integrate(const Runs<kTaps>& runs, const float* cells, Floats low,
                               Floats high) {
  const Floats end = high - runs.first();
  Floats sum = (MinLanes(end, Broadcast(1)) - (low - runs.first())) * runs.Read(cells, 0);
  for (int tap = 1; tap < runs.taps(); ++tap) {
    sum += SaturateLanes(end - static_cast<float>(tap)) * runs.Read(cells, tap);
  }
  return sum;
}

// The transpose: the integral of the pixels over [cell, cell + 1]. `runs` start at a pixel that
// begins at or before the cell, and edge(tap) is where a later one begins.
template <int kTaps, typename Edge>
PIAZZI_INLINE Floats Collect(const Runs<kTaps>& runs, const float* pixels, Floats cell,
                             const Edge& edge) {
  Floats sum = {}, covered = {};
  for (int tap = 1; tap < runs.taps(); ++tap) {
    const Floats next = SaturateLanes(edge(tap) - cell);
    sum += (next - covered) * runs.Read(pixels, tap - 1);
    covered = next;
  }
  return sum + (1 - covered) * runs.Read(pixels, runs.taps() - 1);
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
