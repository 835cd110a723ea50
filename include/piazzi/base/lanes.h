// Lanes: several doubles that go through the same arithmetic, one for each of several residuals.
//
// Comparisons give a Mask, which `if` does not accept: branch with Select(mask, a, b), which
// computes both sides. Call the functions here without `std::`, so that one text serves double,
// Lanes and dual numbers. All three have abs, acos, asin, atan, atan2, cbrt, cos, cosh, erf, exp,
// expm1, floor, log, log1p, pow, sin, sinh, sqrt, tan and tanh.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "piazzi/base/macros.h"

#if !defined(__CUDACC__) && defined(__AVX2__)
#include <immintrin.h>
#elif !defined(__CUDACC__) && defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace piazzi {

// The same names for plain numbers.
using std::abs;
using std::acos;
using std::asin;
using std::atan;
using std::atan2;
using std::cbrt;
using std::cos;
using std::cosh;
using std::erf;
using std::exp;
using std::expm1;
using std::floor;
using std::log;
using std::log1p;
using std::pow;
using std::sin;
using std::sinh;
using std::sqrt;
using std::tan;
using std::tanh;

inline namespace PIAZZI_ISA {

// Gives `a` where the mask is true, and `b` elsewhere. Both are computed beforehand.
PIAZZI_INLINE double Select(bool mask, double a, double b) { return mask ? a : b; }
// True if the mask is true in some lane.
PIAZZI_INLINE bool Any(bool mask) { return mask; }
// True if the mask is true in every lane.
PIAZZI_INLINE bool All(bool mask) { return mask; }
// Computes the sine and the cosine together, which costs less than two calls.
PIAZZI_INLINE void SinCos(double x, double* sine, double* cosine) {
#ifdef __CUDA_ARCH__
  ::sincos(x, sine, cosine);
#else
  *sine = std::sin(x);
  *cosine = std::cos(x);
#endif
}

#ifdef __CUDACC__

// nvcc rejects vector types in functions that are also compiled for the GPU.
inline constexpr int kLanes = 1;
using Lanes = double;
using Mask = bool;
inline Lanes LoadLanes(const double* source) { return *source; }
inline void StoreLanes(Lanes x, double* target) { *target = x; }

#else

#if defined(__AVX512F__) && defined(__AVX512DQ__)
inline constexpr int kLanes = 8;
#elif defined(__AVX2__) && defined(__FMA__)
inline constexpr int kLanes = 4;
#else
inline constexpr int kLanes = 2;
#endif

// The result of comparing Lanes: one truth value for each lane.
struct Mask {
  using Vector = int64_t __attribute__((vector_size(8 * kLanes)));
  Vector bits;

  friend PIAZZI_INLINE Mask operator&&(Mask a, Mask b) { return {a.bits & b.bits}; }
  friend PIAZZI_INLINE Mask operator||(Mask a, Mask b) { return {a.bits | b.bits}; }
  friend PIAZZI_INLINE Mask operator!(Mask a) { return {~a.bits}; }
};

PIAZZI_INLINE bool Any(Mask mask) {
  int64_t any = 0;
  for (int lane = 0; lane < kLanes; ++lane) any |= mask.bits[lane];
  return any != 0;
}
PIAZZI_INLINE bool All(Mask mask) { return !Any(!mask); }

// As many doubles as a SIMD register holds, which is kLanes. Arithmetic works lane by lane, and a
// double converts by filling every lane.
struct Lanes {
  using Vector = double __attribute__((vector_size(8 * kLanes)));
  Vector vector;

  Lanes() = default;
  PIAZZI_INLINE Lanes(double value) : vector(value - Vector{}) {}
  PIAZZI_INLINE explicit Lanes(Vector values) : vector(values) {}

  friend PIAZZI_INLINE Lanes operator-(Lanes a) { return Lanes(-a.vector); }
  friend PIAZZI_INLINE Lanes operator+(Lanes a, Lanes b) { return Lanes(a.vector + b.vector); }
  friend PIAZZI_INLINE Lanes operator-(Lanes a, Lanes b) { return Lanes(a.vector - b.vector); }
  friend PIAZZI_INLINE Lanes operator*(Lanes a, Lanes b) { return Lanes(a.vector * b.vector); }
  friend PIAZZI_INLINE Lanes operator/(Lanes a, Lanes b) { return Lanes(a.vector / b.vector); }
  PIAZZI_INLINE Lanes& operator+=(Lanes b) { return *this = *this + b; }
  PIAZZI_INLINE Lanes& operator-=(Lanes b) { return *this = *this - b; }
  PIAZZI_INLINE Lanes& operator*=(Lanes b) { return *this = *this * b; }
  PIAZZI_INLINE Lanes& operator/=(Lanes b) { return *this = *this / b; }

  friend PIAZZI_INLINE Mask operator<(Lanes a, Lanes b) { return {a.vector < b.vector}; }
  friend PIAZZI_INLINE Mask operator>(Lanes a, Lanes b) { return {a.vector > b.vector}; }
  friend PIAZZI_INLINE Mask operator<=(Lanes a, Lanes b) { return {a.vector <= b.vector}; }
  friend PIAZZI_INLINE Mask operator>=(Lanes a, Lanes b) { return {a.vector >= b.vector}; }
  friend PIAZZI_INLINE Mask operator==(Lanes a, Lanes b) { return {a.vector == b.vector}; }
  friend PIAZZI_INLINE Mask operator!=(Lanes a, Lanes b) { return {a.vector != b.vector}; }
};

// Reads kLanes consecutive doubles, which need no alignment.
PIAZZI_INLINE Lanes LoadLanes(const double* source) {
  Lanes::Vector vector;
  std::memcpy(&vector, source, sizeof(vector));
  return Lanes(vector);
}
// Writes kLanes consecutive doubles, which need no alignment.
PIAZZI_INLINE void StoreLanes(Lanes x, double* target) {
  std::memcpy(target, &x.vector, sizeof(x.vector));
}

PIAZZI_INLINE Lanes Select(Mask mask, Lanes a, Lanes b) {
  return Lanes(mask.bits != 0 ? a.vector : b.vector);
}
// The absolute value of each lane.
PIAZZI_INLINE Lanes abs(Lanes x) { return Select(x < 0.0, -x, x); }

// Defines a function of Lanes by the function of <cmath> that has the same name.
#define PIAZZI_LANE_BY_LANE(function)                                                         \
  inline Lanes function(Lanes x) {                                                            \
    for (int lane = 0; lane < kLanes; ++lane) x.vector[lane] = std::function(x.vector[lane]); \
    return x;                                                                                 \
  }
PIAZZI_LANE_BY_LANE(acos)
PIAZZI_LANE_BY_LANE(asin)
PIAZZI_LANE_BY_LANE(atan)
PIAZZI_LANE_BY_LANE(cbrt)
PIAZZI_LANE_BY_LANE(cosh)
PIAZZI_LANE_BY_LANE(erf)
PIAZZI_LANE_BY_LANE(exp)
PIAZZI_LANE_BY_LANE(expm1)
PIAZZI_LANE_BY_LANE(floor)
PIAZZI_LANE_BY_LANE(log)
PIAZZI_LANE_BY_LANE(log1p)
PIAZZI_LANE_BY_LANE(sinh)
PIAZZI_LANE_BY_LANE(tan)
PIAZZI_LANE_BY_LANE(tanh)

#if defined(__AVX512F__) && defined(__AVX512DQ__)
PIAZZI_INLINE Lanes sqrt(Lanes x) { return Lanes(_mm512_maskz_sqrt_pd(0xff, x.vector)); }
#elif defined(__AVX2__) && defined(__FMA__)
PIAZZI_INLINE Lanes sqrt(Lanes x) { return Lanes(_mm256_sqrt_pd(x.vector)); }
#elif defined(__SSE2__)
// The square root of each lane.
PIAZZI_INLINE Lanes sqrt(Lanes x) { return Lanes(_mm_sqrt_pd(x.vector)); }
#else
PIAZZI_LANE_BY_LANE(sqrt)
#endif
#undef PIAZZI_LANE_BY_LANE

// The angle of the point (x, y), in each lane.
inline Lanes atan2(Lanes y, Lanes x) {
  for (int lane = 0; lane < kLanes; ++lane) {
    y.vector[lane] = std::atan2(y.vector[lane], x.vector[lane]);
  }
  return y;
}

// The power, in each lane.
inline Lanes pow(Lanes base, Lanes exponent) {
  for (int lane = 0; lane < kLanes; ++lane) {
    base.vector[lane] = std::pow(base.vector[lane], exponent.vector[lane]);
  }
  return base;
}

// Every rotation needs these two, so they are vectorised: a Cody-Waite reduction to
// [-pi/4, pi/4], then Taylor series whose first dropped term is below 1e-17.
PIAZZI_INLINE void SinCos(Lanes x, Lanes* sine, Lanes* cosine) {
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  constexpr double kHalfPi[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69};
  const Lanes shifted = x * 0x1.45f306dc9c883p-1 + kRounder;
  const Lanes turns = shifted - kRounder;
  const Lanes angle = x - turns * kHalfPi[0] - turns * kHalfPi[1] - turns * kHalfPi[2];
  const Lanes square = angle * angle;
  Lanes odd = 1.0, even = 1.0;
  PIAZZI_UNROLL
  for (int n = 16; n > 0; n -= 2) {
    odd = 1.0 - square * (1.0 / (n * (n + 1))) * odd;
    even = 1.0 - square * (1.0 / (n * (n - 1))) * even;
  }
  odd *= angle;
  const auto quadrant = reinterpret_cast<Mask::Vector>(shifted.vector);
  const Mask swapped{(quadrant & 1) != 0};
  const Lanes s = Select(swapped, even, odd), c = Select(swapped, odd, even);
  *sine = Select(Mask{(quadrant & 2) != 0}, -s, s);
  *cosine = Select(Mask{((quadrant + 1) & 2) != 0}, -c, c);

  constexpr double kLargestReduced = 1e6;  // Beyond it turns * kHalfPi[0] is rounded.
  if (__builtin_expect(static_cast<int64_t>(Any(abs(x) > kLargestReduced)), 0) != 0) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (std::abs(x.vector[lane]) <= kLargestReduced) continue;
      sine->vector[lane] = std::sin(x.vector[lane]);
      cosine->vector[lane] = std::cos(x.vector[lane]);
    }
  }
}

// The sine of each lane.
PIAZZI_INLINE Lanes sin(Lanes x) {
  Lanes sine, cosine;
  SinCos(x, &sine, &cosine);
  return sine;
}

// The cosine of each lane.
PIAZZI_INLINE Lanes cos(Lanes x) {
  Lanes sine, cosine;
  SinCos(x, &sine, &cosine);
  return cosine;
}

#endif  // __CUDACC__

}  // namespace PIAZZI_ISA
}  // namespace piazzi
