// The direct Gaussian, compiled for one RADIUS. A group of ITEMS blurs a tile of TILE columns and
// kRun rows: down the columns into local memory, whose rows are PITCH apart, and then along those
// rows in place. Each pixel is read once and written once.

enum { kChunk = 8, kInputs = 2 * RADIUS + kRun };

// With a short loop unrolled, the weights stay in registers and none of them is a zero.
#if RADIUS <= 40
#define UNROLL_INPUTS _Pragma("unroll")
#else
#define UNROLL_INPUTS _Pragma("unroll 1")
#endif

// Adds kChunk inputs to a run's sums. `first` counts from the radius before the run, and `weights`
// points at the centre.
INLINE void Accumulate(__constant float* weights, int first, const float* inputs, float* sums) {
#pragma unroll
  for (int j = 0; j < kChunk; ++j) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int distance = abs(first + j - i - RADIUS);
      if (distance <= RADIUS) sums[i] += weights[distance] * inputs[j];
    }
  }
}

// The same where `first` is not a constant. Zeros surround the weights.
INLINE void AccumulateAnywhere(__constant float* weights, int first, const float* inputs,
                               float* sums) {
#pragma unroll
  for (int part = 0; part < kRun; part += kChunk) {
    if (first < part || first - part > 2 * RADIUS) continue;
    __constant float* shifted = weights + first - part - RADIUS;
#pragma unroll
    for (int j = 0; j < kChunk; ++j) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) sums[part + i] += shifted[j - i] * inputs[j];
    }
  }
}

#if RADIUS > 40
#define Accumulate AccumulateAnywhere
#endif

// The weight that falls outside a line from its pixel i.
INLINE float Outside(__constant float* weights, int i) {
  float sum = 0;
  for (int distance = RADIUS; distance > i; --distance) sum += weights[distance];
  return sum;
}

INLINE void BlurColumn(Plane plane, __constant float* weights, __global const float* source, int x,
                       int top, __local float* target) {
  const int column = Source(plane, x, plane.width), first_row = top - RADIUS;
  const long width = plane.width;
  float sums[kRun] = {0}, inputs[kChunk];
  source += max(column, 0);
  if (first_row >= 0 && top + kRun + RADIUS <= plane.height) {
    UNROLL_INPUTS
    for (int first = 0; first < kInputs; first += kChunk) {
      __global const float* start = source + (first_row + first) * width;
#pragma unroll
      for (int j = 0; j < kChunk; ++j) inputs[j] = start[j * plane.width];
      Accumulate(weights, first, inputs, sums);
    }
  } else {
#pragma unroll 1
    for (int first = 0; first < kInputs; first += kChunk) {
#pragma unroll
      for (int j = 0; j < kChunk; ++j) {
        const int row = Source(plane, first_row + first + j, plane.height);
        inputs[j] = row < 0 ? 0 : source[row * width];
      }
      AccumulateAnywhere(weights, first, inputs, sums);
    }
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) target[i * PITCH] = column < 0 ? 0 : sums[i];
#if TRANSPOSED
  const int last = plane.height - 1;
  for (int i = 0; column >= 0 && i < min(RADIUS, plane.height); ++i) {
    if (top == 0) target[0] += Outside(weights, i) * source[i * width];
    if (last >= top + kRun) continue;
    target[(last - top) * PITCH] += Outside(weights, i) * source[(last - i) * width];
  }
#endif
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void Direct(Plane plane,
                                                                        __constant float* taps,
                                                                        int centre, ARRAY(source),
                                                                        FINISH) {
  __local float4 storage[kRun * PITCH / 4];
  __local float* tile = (__local float*)storage;
  __constant float* weights = taps + centre;
  // Richardson-Lucy's two blurs go opposite ways, so that each starts with what the cache holds.
  const int group = kind == kMultiply ? get_num_groups(0) - 1 - get_group_id(0) : get_group_id(0);
  const int item = get_local_id(0), across = (plane.width + TILE - 1) / TILE;
  const int left = group % across * TILE, top = group / across * kRun;

  for (int column = item; column < TILE + 2 * RADIUS; column += ITEMS) {
    BlurColumn(plane, weights, source + source_offset, left + column - RADIUS, top, tile + column);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const int start = item / kRun * kRun;
  __local float4* run = storage + (item % kRun * PITCH + start) / 4;
  float sums[kRun] = {0};
  if (start < TILE) {
    UNROLL_INPUTS
    for (int first = 0; first < kInputs; first += kChunk) {
      const float4 a = run[first / 4], b = run[first / 4 + 1];
      const float inputs[kChunk] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
      Accumulate(weights, first, inputs, sums);
    }
#if TRANSPOSED
    __local const float* row = (__local const float*)run + RADIUS;
    const int last = plane.width - 1 - left - start;
    for (int i = 0; i < min(RADIUS, plane.width); ++i) {
      if (left + start == 0) sums[0] += Outside(weights, i) * row[i];
      if (last >= 0 && last < kRun) sums[last] += Outside(weights, i) * row[last - i];
    }
#endif
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (start < TILE) {
#pragma unroll
    for (int i = 0; i < kRun; i += 4) {
      run[i / 4] = (float4)(sums[i], sums[i + 1], sums[i + 2], sums[i + 3]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  if (item >= TILE || left + item >= plane.width) return;
  const long first = (long)top * plane.width + left + item;
  FinishColumn(kind, damping, target + target_offset + first, other + other_offset + first,
               plane.width, plane.height - top, tile + item, PITCH);
}
