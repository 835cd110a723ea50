// From a detector's counts to line integrals.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "piazzi/base/macros.h"

namespace piazzi::internal {

// What differs from view to view.
struct ViewExposure {
  int before = 0, after = 0;  // The flat fields between which it lies,
  float fraction = 0;         // and how far.
  float dose = 1;
  float level = 0;  // The line integral of air.
};

// Fields of the same rows as the views. A dead pixel's flat is NaN, and so is a masked pixel's
// dark.
struct DetectorFields {
  bool intensities = false;  // If not, there are no flats, and the darks are 0.
  float saturation = INFINITY;
  int64_t pixels = 0;
  const float *dark = nullptr, *flats = nullptr;  // The latter less the former.

  // Makes transmissions of a line's counts, whose weights those become, or 0 if they are of no use.
  // It does the pixels [first, end). `raw` may be `values`.
  template <typename Raw>
  PIAZZI_INLINE void Normalise(ViewExposure view, int64_t offset, int first, int end,
                               const Raw* raw, float* values, float* weights) const {
    const float *darks = dark + offset, top = saturation;
    if (!intensities) {
      for (int n = first; n < end; ++n) {
        const float value = static_cast<float>(raw[n]) - darks[n];
        values[n] = value;
        weights[n] = fabsf(value) <= FLT_MAX ? 1 : 0;
      }
      return;
    }
    const float* early = flats + view.before * pixels + offset;
    const float* late = flats + view.after * pixels + offset;
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#pragma GCC ivdep
#endif
    for (int n = first; n < end; ++n) {
      const auto stored = static_cast<float>(raw[n]);
      const float counts = stored - darks[n];
      const float value = counts / (view.dose * (early[n] + view.fraction * (late[n] - early[n])));
      values[n] = value;
      weights[n] =
          ((stored > 0) & (stored < top) & (counts > 0) & (fabsf(value) <= FLT_MAX)) ? counts : 0;
    }
  }
};

// -log(max(x, 1e-9)), to FP32's accuracy, in arithmetic that vectorises.
PIAZZI_INLINE float Attenuation(float x) {
  constexpr int32_t kDarkest = 0x3089705f, kRootHalf = 0x3f3504f3;
  int32_t bits = 0;
  memcpy(&bits, &x, sizeof(bits));
  bits = bits > kDarkest ? bits : kDarkest;
  const int32_t exponent = (bits - kRootHalf) >> 23;
  bits -= exponent * (1 << 23);
  memcpy(&x, &bits, sizeof(x));
  const float s = (1 - x) / (1 + x), q = s * s;
  return s * (2 + q * (2.0F / 3 + q * (2.0F / 5 + q * (2.0F / 7 + q * (2.0F / 9))))) -
         static_cast<float>(exponent) * 0.69314718F;
}

// Bridges each run of entries that are not `usable` with a straight line. False if none is.
template <typename Usable>
PIAZZI_INLINE bool Bridge(float* values, int count, int64_t stride, const Usable& usable) {
  int last = -1;
  for (int k = 0; k <= count; ++k) {
    if (k < count && !usable(k)) continue;
    if (k == count && last < 0) return false;
    if (k > last + 1) {
      const float before = values[(last < 0 ? k : last) * stride];
      const float after = k == count ? before : values[k * stride];
      for (int gap = last + 1; gap < k; ++gap) {
        values[gap * stride] = before + (after - before) * static_cast<float>(gap - last) /
                                            static_cast<float>(k - last);
      }
    }
    last = k;
  }
  return true;
}

// The same for the pixels of weight 0, which it counts.
PIAZZI_INLINE int BridgeLine(int count, const float* weights, float* values) {
  int zeros = 0;
  for (int n = 0; n < count; ++n) zeros += weights[n] > 0 ? 0 : 1;
  if (zeros > 0) Bridge(values, count, 1, [weights](int n) { return weights[n] > 0; });
  return zeros;
}

}  // namespace piazzi::internal
