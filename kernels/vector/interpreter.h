// Runs straight-line code on a chunk of residuals, each in a SIMD lane.
#pragma once

#include <cstdint>

#include "piazzi/base/span.h"

namespace piazzi::internal {

// Operations that are the function of that name in C and in CUDA.
#define PIAZZI_UNARY_FUNCTIONS(X) \
  X(kAbs, fabs)                   \
  X(kFloor, floor)                \
  X(kRint, rint)                  \
  X(kSqrt, sqrt)                  \
  X(kCbrt, cbrt)                  \
  X(kExp, exp)                    \
  X(kExpm1, expm1)                \
  X(kLog, log)                    \
  X(kLog1p, log1p)                \
  X(kSin, sin)                    \
  X(kCos, cos)                    \
  X(kTan, tan)                    \
  X(kAsin, asin)                  \
  X(kAcos, acos)                  \
  X(kAtan, atan)                  \
  X(kSinh, sinh)                  \
  X(kCosh, cosh)                  \
  X(kTanh, tanh)                  \
  X(kAsinh, asinh)                \
  X(kAcosh, acosh)                \
  X(kAtanh, atanh)                \
  X(kErf, erf)                    \
  X(kErfc, erfc)                  \
  X(kErfcx, erfcx)
#define PIAZZI_BINARY_FUNCTIONS(X) \
  X(kPow, pow)                     \
  X(kAtan2, atan2)                 \
  X(kFmod, fmod)

// Truth is 1 and falsehood 0. The operands are a, b and c.
enum class Op : int32_t {
#define PIAZZI_ENUMERATOR(op, function) op,
  kConstant,
  kInput,
  kNegate,
  kLookUp,                                   // Entry a of the table, or NaN if there is none.
  PIAZZI_UNARY_FUNCTIONS(PIAZZI_ENUMERATOR)  //
  kAdd,
  kSubtract,
  kMultiply,
  kRoundedMultiply,  // Is never fused with a sum.
  kDivide,
  kLess,
  kLessEqual,
  kEqual,
  PIAZZI_BINARY_FUNCTIONS(PIAZZI_ENUMERATOR)  //
  kSelect,                                    // b if a, else c.

  // Only instructions have these.
  kMultiplyAdd,       // a b + c
  kMultiplySubtract,  // a b - c
  kSubtractProduct,   // c - a b
  kSinCos,            // The cosine of a goes to register b.
  kOutput,
#undef PIAZZI_ENUMERATOR
};

// The fields are registers, but for these: kConstant reads constant a, kInput reads row a of input
// b, and kOutput writes register a to row `target` of output b. A register or a row is given by its
// offset, and is kChunk doubles.
struct Instruction {
  Op op;
  int32_t target = 0, a = 0, b = 0, c = 0;
};

struct Interpretation {
  Span<const Instruction> code;
  const double* constants = nullptr;
  Span<const double> table;
  int count = 0;  // Of lanes. Up to half a chunk, the other half is left alone.
  double* registers = nullptr;
  const double* const* inputs = nullptr;
  double* const* outputs = nullptr;
};

void Interpret(const Interpretation& job);

// exp(x^2) erfc(x).
double ScaledErfc(double x);

}  // namespace piazzi::internal
