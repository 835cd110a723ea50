// Loops over pixels: the canvas of math/blur_pass.h, and what Richardson-Lucy starts and ends with.

typedef struct {
  int width, height, reach_x, reach_y;
} Canvas;

__kernel void Extend(Plane plane, Canvas canvas, ARRAY(source), ARRAY(values)) {
  const int x = get_global_id(0), y = get_global_id(1);
  if (x >= canvas.width) return;
  const int row =
      Source(plane, y < plane.height + canvas.reach_y ? y : y - canvas.height, plane.height);
  const int column =
      Source(plane, x < plane.width + canvas.reach_x ? x : x - canvas.width, plane.width);
  values[values_offset + (long)y * canvas.width + x] =
      row < 0 || column < 0 ? 0 : source[source_offset + (long)row * plane.width + column];
}

// A transposed blur adds to pixel i of a line what fell outside. This gives how many positions
// before and after the line go to it.
INLINE int2 Copies(Plane plane, int i, int length, int reach) {
  if (!plane.transposed) return (int2)(0, 0);
  if (plane.reflect) return (int2)(i < reach, i >= length - reach);
  return (int2)(i == 0 ? reach : 0, i == length - 1 ? reach : 0);
}

// The place on the canvas of the k-th of those. They count down before the line, and up after it.
INLINE int Copy(int k, int i, int length, int period) {
  return k == 0 ? i : k < 0 ? period + k - i : 2 * length - 2 - i + k;
}

__kernel void Crop(Plane plane, Canvas canvas, ARRAY(values), FINISH) {
  const int x = get_global_id(0), y = get_global_id(1);
  if (x >= plane.width) return;
  const int2 rows = Copies(plane, y, plane.height, canvas.reach_y);
  const int2 columns = Copies(plane, x, plane.width, canvas.reach_x);
  float sum = 0;
  for (int j = -rows.x; j <= rows.y; ++j) {
    const long line = values_offset + (long)Copy(j, y, plane.height, canvas.height) * canvas.width;
    for (int k = -columns.x; k <= columns.y; ++k) {
      sum += values[line + Copy(k, x, plane.width, canvas.width)];
    }
  }
  const long at = (long)y * plane.width + x;
  target[target_offset + at] =
      Finished(kind, damping, sum, kind == kStore ? 0 : other[other_offset + at]);
}

// With a sign of -1, by the filter's conjugate.
__kernel void MultiplySpectra(long count, float sign, ARRAY(filter), ARRAY(spectrum)) {
  const long i = get_global_id(0);
  if (i >= count) return;
  const float2 a = vload2(i, spectrum + spectrum_offset);
  const float2 b = vload2(i, filter + filter_offset) * (float2)(1, sign);
  vstore2((float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x), i, spectrum + spectrum_offset);
}

// Many GPUs have no FP64, so in these two each item leaves a part for the host to add.

__kernel void KeepUsable(long count, ARRAY(observed), ARRAY(usable), ARRAY(parts)) {
  int unusable = 0;
  for (long i = get_global_id(0); i < count; i += get_global_size(0)) {
    const float value = observed[observed_offset + i];
    const bool good = value > 0 && value <= FLT_MAX;
    usable[usable_offset + i] = good ? value : 0;
    unusable += !good;
  }
  parts[parts_offset + get_global_id(0)] = unusable;
}

// The parts are norms, which do not overflow where squares would.
__kernel void Misfit(long count, ARRAY(observed), ARRAY(model), ARRAY(parts)) {
  float norm = 0;
  for (long i = get_global_id(0); i < count; i += get_global_size(0)) {
    const float value = observed[observed_offset + i];
    if (fabs(value) <= FLT_MAX) norm = hypot(norm, model[model_offset + i] - value);
  }
  parts[parts_offset + get_global_id(0)] = norm;
}
