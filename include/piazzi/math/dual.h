// Dual numbers for forward-mode differentiation, over double or Lanes, on the host and the GPU.
// They have the arithmetic, the comparisons and the functions that base/lanes.h lists.
#pragma once

#include <cstdint>
#include <type_traits>

#include "piazzi/base/lanes.h"
#include "piazzi/base/macros.h"

namespace piazzi {
inline namespace PIAZZI_ISA {

// A value and its derivatives with respect to N variables.
//
// Most intermediate values depend on few of the variables. `active` has a bit for each derivative
// that may be other than zero; once a functor is inlined these bits are constants, and the compiler
// drops the arithmetic on the zeros. Plain doubles on the host ignore the bits, because there the
// loop over the derivatives is what gets vectorised.
template <typename S, int N>
struct Dual {
  static constexpr bool kSparse = N <= 64 && std::is_same_v<S, Lanes>;

  // Admits the constants that mix with a dual number: S, and any built-in number.
  template <typename U>
  using IfConstant = std::enable_if_t<std::is_arithmetic_v<U> || std::is_same_v<U, S>, int>;

  S value;
  S partial[N];
  uint64_t active;

  PIAZZI_INLINE Dual() : Dual(0.0) {}

  // A constant, whose derivatives are zero.
  template <typename U, IfConstant<U> = 0>
  PIAZZI_INLINE Dual(const U& constant) : value(static_cast<S>(constant)), active(0) {
    PIAZZI_UNROLL
    for (int i = 0; i < N; ++i) partial[i] = 0.0;
  }

  // The variable with this index.
  PIAZZI_INLINE Dual(const S& variable, int index) : Dual(variable) {
    partial[index] = 1.0;
    active = uint64_t{1} << (index & 63);
  }

  // False if the derivative with this index is known to be zero.
  PIAZZI_INLINE bool Has(int i) const {
    const bool zero = kSparse && ((active >> (i & 63)) & 1) == 0;
#ifdef __CUDACC__
    return !zero;
#else
    return !(__builtin_constant_p(zero) && zero);  // A test at run time costs more than it saves.
#endif
  }

  // The product of `slope` and one derivative, or -0 if that is known to be zero. Adding -0 folds
  // away, and nvcc compiles this selection four times as fast as branches.
  PIAZZI_INLINE S Term(int i, const S& slope) const {
    const S term = slope * partial[i];
    return Has(i) ? term : S(-0.0);
  }

  // f(*this), given f and its slope there.
  PIAZZI_INLINE Dual Chain(const S& f, const S& slope) const {
    Dual result(f);
    result.active = active;
    PIAZZI_UNROLL
    for (int i = 0; i < N; ++i) {
#ifdef __CUDACC__
      result.partial[i] = Term(i, slope);
#else
      if (Has(i)) result.partial[i] = slope * partial[i];
#endif
    }
    return result;
  }

  // f(a, b), given f and its two slopes there.
  static PIAZZI_INLINE Dual Chain(const S& f, const S& slope_a, const Dual& a, const S& slope_b,
                                  const Dual& b) {
    Dual result(f);
    result.active = a.active | b.active;
    PIAZZI_UNROLL
    for (int i = 0; i < N; ++i) {
#ifdef __CUDACC__
      result.partial[i] = a.Term(i, slope_a) + b.Term(i, slope_b);
#else
      if (a.Has(i) && b.Has(i)) {
        result.partial[i] = slope_a * a.partial[i] + slope_b * b.partial[i];
      } else if (a.Has(i)) {
        result.partial[i] = slope_a * a.partial[i];
      } else if (b.Has(i)) {
        result.partial[i] = slope_b * b.partial[i];
      }
#endif
    }
    return result;
  }

  friend PIAZZI_INLINE Dual operator+(const Dual& a) { return a; }
  friend PIAZZI_INLINE Dual operator-(const Dual& a) { return a.Chain(-a.value, -1.0); }
  friend PIAZZI_INLINE Dual operator+(const Dual& a, const Dual& b) {
    return Chain(a.value + b.value, 1.0, a, 1.0, b);
  }
  friend PIAZZI_INLINE Dual operator-(const Dual& a, const Dual& b) {
    return Chain(a.value - b.value, 1.0, a, -1.0, b);
  }
  friend PIAZZI_INLINE Dual operator*(const Dual& a, const Dual& b) {
    return Chain(a.value * b.value, b.value, a, a.value, b);
  }
  friend PIAZZI_INLINE Dual operator/(const Dual& a, const Dual& b) {
    const S inverse = 1.0 / b.value, quotient = a.value * inverse;
    return Chain(quotient, inverse, a, -quotient * inverse, b);
  }

// Defines an operator between a dual number and a constant.
#define PIAZZI_MIXED_OPERATOR(op, dual_first, constant_first)               \
  template <typename U, IfConstant<U> = 0>                                  \
  friend PIAZZI_INLINE Dual operator op(const Dual& x, const U& constant) { \
    const S c = static_cast<S>(constant);                                   \
    return x.Chain(x.value op c, dual_first);                               \
  }                                                                         \
  template <typename U, IfConstant<U> = 0>                                  \
  friend PIAZZI_INLINE Dual operator op(const U& constant, const Dual& x) { \
    const S c = static_cast<S>(constant);                                   \
    return x.Chain(c op x.value, constant_first);                           \
  }                                                                         \
  template <typename U>                                                     \
  PIAZZI_INLINE Dual& operator op##=(const U& other) {                      \
    return *this = *this op other;                                          \
  }
  // The last two arguments are the slopes of `x op c` and of `c op x`.
  PIAZZI_MIXED_OPERATOR(+, 1.0, 1.0)
  PIAZZI_MIXED_OPERATOR(-, 1.0, -1.0)
  PIAZZI_MIXED_OPERATOR(*, c, c)
  PIAZZI_MIXED_OPERATOR(/, 1.0 / c, -(c / x.value) / x.value)
#undef PIAZZI_MIXED_OPERATOR

  // Comparisons look at the values alone. They give a bool, or a Mask for Lanes.
#define PIAZZI_COMPARISON(op) \
  friend PIAZZI_INLINE auto operator op(const Dual& a, const Dual& b) { return a.value op b.value; }
  PIAZZI_COMPARISON(<)
  PIAZZI_COMPARISON(>)
  PIAZZI_COMPARISON(<=)
  PIAZZI_COMPARISON(>=)
  PIAZZI_COMPARISON(==)
  PIAZZI_COMPARISON(!=)
#undef PIAZZI_COMPARISON

  // The side that is not chosen may hold NaN without harm.
  friend PIAZZI_INLINE Dual Select(const decltype(S{} < S{}) & mask, const Dual& a, const Dual& b) {
    Dual result(Select(mask, a.value, b.value));
    result.active = a.active | b.active;
    PIAZZI_UNROLL
    for (int i = 0; i < N; ++i) {
      if (result.Has(i)) result.partial[i] = Select(mask, a.partial[i], b.partial[i]);
    }
    return result;
  }
};

// The value without its derivatives.
PIAZZI_INLINE double ValueOf(double x) { return x; }
#ifndef __CUDACC__
PIAZZI_INLINE Lanes ValueOf(Lanes x) { return x; }
#endif
template <typename S, int N>
PIAZZI_INLINE S ValueOf(const Dual<S, N>& x) {
  return x.value;
}

// Defines a function of dual numbers. `slope` may use the argument's value x and the result f.
#define PIAZZI_DUAL_FUNCTION(function, slope)              \
  template <typename S, int N>                             \
  PIAZZI_INLINE Dual<S, N> function(const Dual<S, N>& a) { \
    using std::function;                                   \
    const S x = a.value, f = function(x);                  \
    return a.Chain(f, slope);                              \
  }
PIAZZI_DUAL_FUNCTION(abs, Select(x < 0.0, S(-1.0), S(1.0)))
PIAZZI_DUAL_FUNCTION(sqrt, 0.5 / f)
PIAZZI_DUAL_FUNCTION(acos, -1.0 / piazzi::sqrt(1.0 - x * x))
PIAZZI_DUAL_FUNCTION(asin, 1.0 / piazzi::sqrt(1.0 - x * x))
PIAZZI_DUAL_FUNCTION(atan, 1.0 / (1.0 + x * x))
PIAZZI_DUAL_FUNCTION(cbrt, 1.0 / (3.0 * f * f))
PIAZZI_DUAL_FUNCTION(cosh, piazzi::sinh(x))
PIAZZI_DUAL_FUNCTION(exp, f)
PIAZZI_DUAL_FUNCTION(erf, 1.1283791670955126 * piazzi::exp(-x * x))
PIAZZI_DUAL_FUNCTION(expm1, f + 1.0)
PIAZZI_DUAL_FUNCTION(floor, 0.0)
PIAZZI_DUAL_FUNCTION(log, 1.0 / x)
PIAZZI_DUAL_FUNCTION(log1p, 1.0 / (1.0 + x))
PIAZZI_DUAL_FUNCTION(sinh, piazzi::cosh(x))
PIAZZI_DUAL_FUNCTION(tan, 1.0 + f * f)
PIAZZI_DUAL_FUNCTION(tanh, 1.0 - f * f)
#undef PIAZZI_DUAL_FUNCTION

// The sine and the cosine together, with their derivatives.
template <typename S, int N>
PIAZZI_INLINE void SinCos(const Dual<S, N>& x, Dual<S, N>* sine, Dual<S, N>* cosine) {
  S s, c;
  SinCos(x.value, &s, &c);
  *sine = x.Chain(s, c);
  *cosine = x.Chain(c, -s);
}

// The sine, with its derivatives.
template <typename S, int N>
PIAZZI_INLINE Dual<S, N> sin(const Dual<S, N>& x) {
  Dual<S, N> sine, cosine;
  SinCos(x, &sine, &cosine);
  return sine;
}

// The cosine, with its derivatives.
template <typename S, int N>
PIAZZI_INLINE Dual<S, N> cos(const Dual<S, N>& x) {
  Dual<S, N> sine, cosine;
  SinCos(x, &sine, &cosine);
  return cosine;
}

// The angle of the point (x, y), with its derivatives.
template <typename S, int N>
PIAZZI_INLINE Dual<S, N> atan2(const Dual<S, N>& y, const Dual<S, N>& x) {
  const S inverse = 1.0 / (x.value * x.value + y.value * y.value);
  return Dual<S, N>::Chain(piazzi::atan2(y.value, x.value), x.value * inverse, y,
                           -y.value * inverse, x);
}

// A power with a constant exponent.
template <typename S, int N, typename U, typename Dual<S, N>::template IfConstant<U> = 0>
PIAZZI_INLINE Dual<S, N> pow(const Dual<S, N>& base, const U& exponent) {
  const S power = static_cast<S>(exponent);
  const S slope = Select(power == 0.0, S(0.0), power * piazzi::pow(base.value, power - 1.0));
  return base.Chain(piazzi::pow(base.value, power), slope);
}

// A power of a constant base.
template <typename S, int N, typename U, typename Dual<S, N>::template IfConstant<U> = 0>
PIAZZI_INLINE Dual<S, N> pow(const U& base, const Dual<S, N>& exponent) {
  const S root = static_cast<S>(base), f = piazzi::pow(root, exponent.value);
  return exponent.Chain(f, Select(f == 0.0, S(0.0), f * piazzi::log(root)));
}

// A negative base has a power only at whole exponents, which are then taken to be constant.
template <typename S, int N>
PIAZZI_INLINE Dual<S, N> pow(const Dual<S, N>& base, const Dual<S, N>& exponent) {
  const Dual<S, N> by_base = pow(base, exponent.value);
  const S slope = Select(base.value > 0.0, by_base.value * piazzi::log(base.value), S(0.0));
  return Dual<S, N>::Chain(by_base.value, 1.0, by_base, slope, exponent);
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi
