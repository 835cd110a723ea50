// Structure analysis: checking, sorting and cutting up the index arrays of residual batches.
#pragma once

#include <cstdint>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

struct IndexReport {
  int32_t first_bad = -1;  // The first position whose index is out of range, if any.
  bool sorted = true;
};

// Work on tracks is shared out by weight: 1 for a residual, and this much for a point.
inline constexpr int kPointWeight = 2;

// `track_starts` has the first residual of each point, for each batch.
PIAZZI_INLINE int64_t WeightBefore(Span<const int32_t* const> track_starts, int64_t point) {
  int64_t weight = kPointWeight * point;
  for (const int32_t* start : track_starts) weight += start[point];
  return weight;
}

// The first of `points` that has at least this weight before it, or their end.
PIAZZI_INLINE int32_t PointAtWeight(Span<const int32_t* const> track_starts, Range points,
                                    int64_t weight) {
  while (points.size() > 0) {
    const int64_t middle = points.begin + points.size() / 2;
    points = WeightBefore(track_starts, middle) < weight ? Range{middle + 1, points.end}
                                                         : Range{points.begin, middle};
  }
  return static_cast<int32_t>(points.begin);
}

// The pairs of residuals that share a track, each residual with itself included.
struct TrackPairs {
  double all = 0, of_short_tracks = 0, long_tracks = 0;
};

// In each call the keys are `count` numbers from 0 to below `limit`.
class IndexKernels : public Kernels {
 public:
  virtual IndexReport Inspect(int32_t count, const int32_t* keys, int32_t limit) = 0;
  // Stable. order[k] is the position of the key that becomes sorted[k].
  virtual void Sort(int32_t count, const int32_t* keys, int32_t limit, int32_t* sorted,
                    int32_t* order) = 0;
  virtual void Gather(int32_t count, const int32_t* order, const int32_t* source,
                      int32_t* target) = 0;
  virtual void Gather(int32_t count, const int32_t* order, const double* source,
                      double* target) = 0;
  // target[k] = source[k * stride].
  virtual void Sample(int32_t count, int stride, const int32_t* source, int32_t* target) = 0;
  // start[v] is the first position of a key that is at least v, for v up to `limit` inclusive.
  virtual void FindStarts(int32_t count, const int32_t* sorted, int32_t limit, int32_t* start) = 0;

  // These two take the track starts of each batch, as an array of pointers on the back end.
  // Tile k starts at PointAtWeight(k * tile_weight). There are tiles + 1 starts.
  virtual void CutTiles(Span<const int32_t* const> track_starts, int32_t points, int tile_weight,
                        int32_t tiles, int32_t* tile_start) = 0;
  // A track is long if it has more than `max_track` residuals.
  virtual TrackPairs CountPairs(Span<const int32_t* const> track_starts, int32_t points,
                                int32_t max_track) = 0;
};

IndexKernels* MakeHostKernels(Backend&, IndexKernels*);

}  // namespace piazzi::internal
