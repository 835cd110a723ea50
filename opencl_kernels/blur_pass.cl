// What all blurs share. This is math/blur_pass.h in OpenCL C, which has no templates or references,
// and that header explains the formulas.

// An array is passed as a buffer and an offset in floats.
#define ARRAY(name) __global float *name, long name##_offset
#define FINISH int kind, float damping, ARRAY(target), ARRAY(other)
// Unless a function is inlined, the arrays that it is given cannot stay in registers.
#define INLINE static inline __attribute__((always_inline))

enum { kStore, kRatio, kMultiply };

typedef struct {
  int width, height, reflect, transposed;
} Plane;

// The pixel that position i of the extended line copies, or -1 for a zero.
INLINE int Source(Plane plane, int i, int length) {
  if (i >= 0 && i < length) return i;
  if (plane.transposed) return -1;
  if (!plane.reflect) return i < 0 ? 0 : length - 1;
  const int turn = (i < 0 ? -1 - i : i) % (2 * length);
  return turn < length ? turn : 2 * length - 1 - turn;
}

INLINE float Deviance(float model, float observed) {
  const float excess = (model - observed) / observed;
  const int bits = as_int(model / observed), exponent = (bits - 0x3f3504f3) >> 23;
  const float offset = exponent == 0 ? excess : as_float(bits - exponent * (1 << 23)) - 1;
  const float s = offset / (offset + 2), square = s * s;
  const float series =
      s * square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7 + square * (2.0f / 9))));
  const float leading = exponent == 0 ? excess * s : excess - exponent * 0.69314718f - 2 * s;
  return observed * (leading - series);
}

INLINE float Finished(int kind, float damping, float blurred, float other) {
  if (kind == kStore) return blurred;
  if (kind == kMultiply) return blurred * other >= FLT_MIN ? blurred * other : 0;
  float ratio = other / blurred;
  if (damping != 0) {
    const float scaled = damping * Deviance(blurred, other), u = scaled < 1 ? scaled : 1;
    ratio = 1 + (u * u) * (u * u) * (5 - 4 * u) * ((other - blurred) / blurred);
  }
  ratio = ratio < 1e12f ? ratio : 1e12f;
  return blurred > 0 && other > 0 && other <= FLT_MAX ? ratio : 0;
}

enum { kRun = 16 };

// Finishes up to kRun pixels of a column. Their loads are in flight together.
INLINE void FinishColumn(int kind, float damping, __global float* target,
                         __global const float* other, int width, int count,
                         __local const float* blurred, int pitch) {
  float others[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) others[i] = kind != kStore && i < count ? other[i * width] : 0;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const float result = Finished(kind, damping, blurred[i * pitch], others[i]);
    if (i < count) target[i * width] = result;
  }
}
