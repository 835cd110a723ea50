#include "kernels/vector/interpreter.h"

#include <cfloat>
#include <cmath>

#include "piazzi/base/internal/isa.h"
#include "piazzi/base/internal/registry.h"
#include "piazzi/base/lanes.h"
#include "piazzi/math/internal/residual_chunk.h"

namespace piazzi::internal {

template <Isa kIsa>
struct InterpreterKey {
  using Function = void (*)(const Interpretation&);
};

namespace {

using Bits = uint64_t __attribute__((vector_size(8 * kLanes)));

constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
constexpr double kLog2[] = {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};  // In two parts.

PIAZZI_INLINE Bits BitsOf(Lanes x) { return reinterpret_cast<Bits>(x.vector); }
PIAZZI_INLINE Lanes FromBits(Bits bits) { return Lanes(reinterpret_cast<Lanes::Vector>(bits)); }

// x is n log 2 + r with |r| < 0.35, where the series' first dropped term is below 1e-17. The power
// of 2 is applied in halves, so that results overflow and underflow as they should.
PIAZZI_INLINE Lanes Exp(Lanes x) {
  constexpr double kLimit = 750;
  x = Select(x < -kLimit, -kLimit, Select(x > kLimit, kLimit, x));
  const Lanes n = (x * M_LOG2E + kRounder) - kRounder;
  const Lanes r = x - n * kLog2[0] - n * kLog2[1], r2 = r * r, r4 = r2 * r2;
  const Lanes low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
  const Lanes middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
  const Lanes high =
      (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800));
  const Lanes series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
  const Lanes half = n * 0.5 + kRounder, rest = n - (half - kRounder) + kRounder;
  const auto power = [](Lanes shifted) { return FromBits((BitsOf(shifted) + 1023) << 52); };
  return series * power(half) * power(rest);
}

// x is 2^n m with m within a factor of sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)).
PIAZZI_INLINE Lanes Log(Lanes x) {
  const Bits exponent = (BitsOf(x) + (BitsOf(1.0) - BitsOf(M_SQRT1_2))) >> 52;
  const Lanes n = FromBits(exponent | BitsOf(0x1p52)) - (0x1p52 + 1023);
  const Lanes f = FromBits(BitsOf(x) - ((exponent - 1023) << 52)) - 1.0;
  const Lanes s = f / (2.0 + f), square = s * s;
  Lanes series = 0.0;
  PIAZZI_UNROLL
  for (int k = 21; k > 1; k -= 2) series = (series + 2.0 / k) * square;
  const Lanes result = n * kLog2[0] + (f - (s * (f - series) - n * kLog2[1]));
  const Mask normal = x >= DBL_MIN && x <= DBL_MAX;
  return All(normal) ? result : Select(normal, result, log(x));
}

double erfcx(double x) { return ScaledErfc(x); }

template <int kCount>
void Run(const Interpretation& job) {
  double* const registers = job.registers;
  for (const Instruction& step : job.code) {
    double* const target = registers + step.target;
    const double *const a = registers + step.a, *const b = registers + step.b;
    const double* const c = registers + step.c;
    // All operands are loaded before any store, which the compiler must assume to overlap them.
    const auto each = [](double* to, const auto& function, const auto*... operands) {
      Lanes results[kCount / kLanes];
      PIAZZI_UNROLL
      for (int k = 0; k < kCount; k += kLanes) {
        results[k / kLanes] = function(LoadLanes(operands + k)...);
      }
      PIAZZI_UNROLL
      for (int k = 0; k < kCount; k += kLanes) StoreLanes(results[k / kLanes], to + k);
    };
    const auto same = [](Lanes x) { return x; };
#define PIAZZI_CASE(op, expression, ...)                                            \
  case Op::op:                                                                      \
    each(                                                                           \
        target,                                                                     \
        [](Lanes x, [[maybe_unused]] Lanes y = {}, [[maybe_unused]] Lanes z = {}) { \
          return expression;                                                        \
        },                                                                          \
        __VA_ARGS__);                                                               \
    continue;
    switch (step.op) {
      PIAZZI_CASE(kNegate, -x, a)
      PIAZZI_CASE(kAbs, FromBits(BitsOf(x) << 1 >> 1), a)
      PIAZZI_CASE(kSqrt, sqrt(x), a)
      PIAZZI_CASE(kExp, Exp(x), a)
      PIAZZI_CASE(kLog, Log(x), a)
      PIAZZI_CASE(kAdd, x + y, a, b)
      PIAZZI_CASE(kSubtract, x - y, a, b)
      PIAZZI_CASE(kRoundedMultiply, x * y, a, b)
      PIAZZI_CASE(kMultiply, x * y, a, b)
      PIAZZI_CASE(kDivide, x / y, a, b)
      PIAZZI_CASE(kLess, Select(x < y, 1.0, 0.0), a, b)
      PIAZZI_CASE(kLessEqual, Select(x <= y, 1.0, 0.0), a, b)
      PIAZZI_CASE(kEqual, Select(x == y, 1.0, 0.0), a, b)
      PIAZZI_CASE(kSelect, Select(x != 0.0, y, z), a, b, c)
      PIAZZI_CASE(kMultiplyAdd, x * y + z, a, b, c)
      PIAZZI_CASE(kMultiplySubtract, x * y - z, a, b, c)
      PIAZZI_CASE(kSubtractProduct, z - x * y, a, b, c)
#undef PIAZZI_CASE
      case Op::kConstant:
        each(target, [value = job.constants[step.a]] { return Lanes(value); });
        continue;
      case Op::kInput:
        each(target, same, job.inputs[step.b] + step.a);
        continue;
      case Op::kOutput:
        each(job.outputs[step.b] + step.target, same, a);
        continue;
      case Op::kSinCos:
        for (int k = 0; k < kCount; k += kLanes) {
          Lanes sine, cosine;
          SinCos(LoadLanes(a + k), &sine, &cosine);
          StoreLanes(sine, target + k);
          StoreLanes(cosine, registers + step.b + k);
        }
        continue;
      case Op::kLookUp:
        for (int k = 0; k < kCount; ++k) {
          const bool within = a[k] >= 0 && a[k] < static_cast<double>(job.table.size());
          target[k] = within ? job.table[static_cast<int64_t>(a[k])] : NAN;
        }
        continue;
      default:
        break;
    }
    switch (step.op) {
#define PIAZZI_UNARY(op, function)                               \
  case Op::op:                                                   \
    for (int k = 0; k < kCount; ++k) target[k] = function(a[k]); \
    break;
#define PIAZZI_BINARY(op, function)                                    \
  case Op::op:                                                         \
    for (int k = 0; k < kCount; ++k) target[k] = function(a[k], b[k]); \
    break;
      PIAZZI_UNARY_FUNCTIONS(PIAZZI_UNARY)
      PIAZZI_BINARY_FUNCTIONS(PIAZZI_BINARY)
#undef PIAZZI_UNARY
#undef PIAZZI_BINARY
      default:
        break;
    }
  }
}

void RunChunk(const Interpretation& job) {
  job.count > kChunk / 2 ? Run<kChunk>(job) : Run<kChunk / 2>(job);
}

#ifdef PIAZZI_VARIANT
const bool kRegistered = Register<InterpreterKey<Isa::PIAZZI_VARIANT>>(RunChunk);
#endif

}  // namespace

#ifndef PIAZZI_VARIANT
void Interpret(const Interpretation& job) {
  static const auto run = ForBestIsa(&RunChunk, Find<InterpreterKey<Isa::kAvx2>>(),
                                     Find<InterpreterKey<Isa::kAvx512>>());
  run(job);
}

double ScaledErfc(double x) {
  constexpr double kAsymptotic = 25;  // From here on, ten terms of that series are exact.
  if (!(x > kAsymptotic)) {
    const double square = x * x, growth = std::exp(square);
    return std::isinf(growth) ? growth : growth * (1 + std::fma(x, x, -square)) * std::erfc(x);
  }
  double series = 1;
  for (int k = 10; k > 0; --k) series = 1 - series * (k - 0.5) / (x * x);
  return series * (M_2_SQRTPI / 2) / x;
}
#endif

}  // namespace piazzi::internal
