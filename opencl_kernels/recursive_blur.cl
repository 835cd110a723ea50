// The recursive Gaussian of math/recursive_gaussian.h, down the columns of a plane. An item has one
// segment of a column. It first finds the states that leave the segment if none enters; a scan
// down the column turns those into the states that do enter; and then it filters. The result is
// written transposed, so that the same three kernels then blur the rows.

enum { kSegment = 32, kLines = 64 };

typedef struct {
  float level, slope, bend;
} State;  // Also a linear function of one.

typedef struct {
  State level, slope, bend;
} StateMap;

typedef struct {
  int length;
  float gain, drag, inertia;
  State output;
  float centre;
  State spill;
  StateMap over_segment, over_last_segment, over_line, echoes;
} Filter;

INLINE float Value(State form, State state) {
  return form.level * state.level + (form.slope * state.slope + form.bend * state.bend);
}

INLINE State Mapped(StateMap map, State state, State added) {
  const State result = {added.level + Value(map.level, state),
                        added.slope + Value(map.slope, state), added.bend + Value(map.bend, state)};
  return result;
}

INLINE State Advanced(const Filter* filter, State state, float input) {
  state.bend = filter->gain * (input - state.level) +
               (filter->inertia * state.bend - filter->drag * state.slope);
  state.slope += state.bend;
  state.level += state.slope;
  return state;
}

// States are an array [segment][forward, backward][level, slope, bend][line].
INLINE State Get(__global const float* states, int lines, int segment, int direction) {
  states += (long)(2 * segment + direction) * 3 * lines;
  const State state = {states[0], states[lines], states[2 * lines]};
  return state;
}

INLINE void Set(__global float* states, int lines, int segment, int direction, State state) {
  states += (long)(2 * segment + direction) * 3 * lines;
  states[0] = state.level;
  states[lines] = state.slope;
  states[2 * lines] = state.bend;
}

// Runs both ways over a segment of a column.
INLINE void Run(Plane plane, const Filter* filter, __global const float* column, int segment,
                State* forward, State* backward, float* results) {
  const int count = plane.height - segment * kSegment;
  float values[kSegment];
  column += (long)segment * kSegment * plane.width;
#pragma unroll
  for (int i = 0; i < kSegment; ++i) {
    values[i] = i < count ? column[i * plane.width] : 0;
    results[i] = -filter->centre * values[i];
  }
#pragma unroll
  for (int i = 0; i < kSegment; ++i) {
    const int j = kSegment - 1 - i;
    if (i < count) {
      *forward = Advanced(filter, *forward, values[i]);
      results[i] += Value(filter->output, *forward);
    }
    if (j < count) {
      *backward = Advanced(filter, *backward, values[j]);
      results[j] += Value(filter->output, *backward);
    }
  }
}

__kernel void Summarize(Plane plane, Filter filter, ARRAY(source), ARRAY(leaving)) {
  const int line = get_global_id(0), segment = get_global_id(1);
  if (line >= plane.width) return;
  State forward = {0, 0, 0}, backward = {0, 0, 0};
  float unused[kSegment];
  Run(plane, &filter, source + source_offset + line, segment, &forward, &backward, unused);
  Set(leaving + leaving_offset + line, plane.width, segment, 0, forward);
  Set(leaving + leaving_offset + line, plane.width, segment, 1, backward);
}

// Carries a state through a column, and if asked stores it as it enters each segment. The loads of
// a batch are in flight together.
INLINE State Carry(Plane plane, const Filter* filter, __global const float* leaving, int direction,
                   State state, bool store, __global float* entering) {
  enum { kBatch = 16 };
  const int last = (plane.height - 1) / kSegment;
  for (int first = 0; first <= last; first += kBatch) {
    State own[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int passed = min(first + i, last);
      own[i] = Get(leaving, plane.width, direction == 0 ? passed : last - passed, direction);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i > last) continue;
      const int segment = direction == 0 ? first + i : last - first - i;
      if (store) Set(entering, plane.width, segment, direction, state);
      state = segment == last ? Mapped(filter->over_last_segment, state, own[i])
                              : Mapped(filter->over_segment, state, own[i]);
    }
  }
  return state;
}

__kernel void Scan(Plane plane, Filter filter, ARRAY(source), ARRAY(leaving), ARRAY(entering)) {
  const int line = get_global_id(0), direction = get_global_id(1);
  if (line >= plane.width) return;
  leaving += leaving_offset + line;
  entering += entering_offset + line;
  const State none = {0, 0, 0};
  State state = none;
  if (plane.reflect) {
    const State here = Carry(plane, &filter, leaving, 1 - direction, none, false, entering);
    const State there = Carry(plane, &filter, leaving, direction, none, false, entering);
    state = Mapped(filter.echoes, Mapped(filter.over_line, there, here), none);
  } else if (!plane.transposed) {
    state.level = source[source_offset + (long)direction * (plane.height - 1) * plane.width + line];
  }
  Carry(plane, &filter, leaving, direction, state, true, entering);
}

__kernel __attribute__((reqd_work_group_size(kLines, 1, 1))) void FilterAndTranspose(
    Plane plane, Filter filter, ARRAY(source), ARRAY(entering), FINISH) {
  enum { kPitch = kSegment + 1 };
  __local float tile[kLines * kPitch];
  const int item = get_local_id(0), line = get_global_id(0), segment = get_global_id(1);
  if (line < plane.width) {
    State forward = Get(entering + entering_offset + line, plane.width, segment, 0);
    State backward = Get(entering + entering_offset + line, plane.width, segment, 1);
    float results[kSegment];
    Run(plane, &filter, source + source_offset + line, segment, &forward, &backward, results);
    __local float* own = tile + item * kPitch;
#pragma unroll
    for (int i = 0; i < kSegment; ++i) own[i] = results[i];
    const int last = plane.height - 1 - segment * kSegment;
    if (plane.transposed && segment == 0) own[0] += Value(filter.spill, backward);
    if (plane.transposed && last < kSegment) own[last] += Value(filter.spill, forward);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const int x = segment * kSegment + item % kSegment, top = line - item;
  if (x >= plane.height) return;
  for (int row = item / kSegment * kRun; row < kLines; row += kLines / kSegment * kRun) {
    const long first = (long)(top + row) * plane.height + x;
    FinishColumn(kind, damping, target + target_offset + first, other + other_offset + first,
                 plane.height, plane.width - top - row, tile + row * kPitch + item % kSegment,
                 kPitch);
  }
}
