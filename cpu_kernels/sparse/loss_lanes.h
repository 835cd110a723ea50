// The arithmetic of robust losses on the lanes of a chunk.
#pragma once

#include <cstdint>

#include "cpu_kernels/packed.h"
#include "piazzi/math/internal/residual_chunk.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// log(1 + x) for x >= 0, to a few units in the last place. It is NaN unless x is finite. Lane
// by lane, this would cost Cauchy's loss as much as a projection does.
PIAZZI_INLINE Lanes LogOfOnePlus(Lanes x) {
  using Bits = VectorOf<uint64_t, kLanes>::Type;
  constexpr uint64_t kOne = 0x3ff0000000000000, kRootOfHalf = 0x3fe6a09e667f3bcd;
  constexpr uint64_t kTwoToThe52 = 0x4330000000000000, kFraction = (uint64_t{1} << 52) - 1;
  constexpr double kLogOfTwo = 0x1.62e42fefa39efp-1, kBias = 0x1p52 + 1023;
  // 1 + x is m 2^e, with m between the root of a half and that of 2.
  const Lanes sum = 1.0 + x;
  const Bits shifted = reinterpret_cast<Bits>(sum.vector) + (kOne - kRootOfHalf);
  const Lanes e = Lanes(reinterpret_cast<Lanes::Vector>(shifted >> 52 | kTwoToThe52)) - kBias;
  const Lanes m(reinterpret_cast<Lanes::Vector>((shifted & kFraction) + kRootOfHalf));
  // log m = 2 atanh z, by a series whose first dropped term is below 1e-18.
  const Lanes z = (m - 1.0) / (m + 1.0), square = z * z;
  Lanes series = 0.0;
  PIAZZI_UNROLL
  for (int n = 21; n > 0; n -= 2) series = series * square + 2.0 / n;
  const Lanes rounded_away = x - (sum - 1.0);
  return e * kLogOfTwo + (z * series + rounded_away / sum);
}

// What losses and weights do to a chunk, for each vector of its lanes. See RadialFactor.
struct Weighting {
  static constexpr int kVectors = kChunk / kLanes;

  template <typename Rows>
  PIAZZI_INLINE void Column(Rows rows, double* column, int64_t stride) const {
    for (int64_t k = 0; k < vectors; ++k, column += kLanes) {
      const auto residual = [&](int row) {
        return LoadLanes(residuals + row * kChunk + k * kLanes);
      };
      Lanes dot = 0.0;
      for (int row = 0; curved && row < rows; ++row) {
        dot += LoadLanes(column + row * stride) * residual(row);
      }
      for (int row = 0; row < rows; ++row) {
        Lanes value = LoadLanes(column + row * stride);
        if (curved) value -= lost[k] * dot * residual(row);
        StoreLanes(Select(weight[k] > 0.0, across[k] * value, 0.0), column + row * stride);
      }
    }
  }

  // After the columns.
  template <typename Rows>
  PIAZZI_INLINE void Residual(Rows rows) const {
    for (int64_t k = 0; k < vectors; ++k) {
      for (int row = 0; row < rows; ++row) {
        double* entry = residuals + row * kChunk + k * kLanes;
        StoreLanes(Select(weight[k] > 0.0, along[k] * LoadLanes(entry), 0.0), entry);
      }
    }
  }

  double* residuals;
  int64_t vectors;
  bool curved;
  Lanes weight[kVectors] = {}, across[kVectors] = {}, along[kVectors] = {}, lost[kVectors] = {};
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
