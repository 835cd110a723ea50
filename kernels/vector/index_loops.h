// The index kernels that both back ends share. Each adds its own Sort.
#pragma once

#include "kernels/vector/index_kernels.h"
#include "piazzi/math/internal/combine.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

template <typename Loops>
class IndexLoops : public IndexKernels {
 public:
  explicit IndexLoops(const Loops& loops) : loops_(loops) {}

  IndexReport Inspect(int32_t count, const int32_t* keys, int32_t limit) override {
    const auto inspect = [=] PIAZZI_HD(int64_t i, double* found) {
      if (keys[i] < 0 || keys[i] >= limit)
        found[0] = MaxOrNan(found[0], static_cast<double>(count - i));
      if (found[1] == 0 && i > 0 && keys[i] < keys[i - 1]) found[1] = 1;
    };
    const auto [from_end, unsorted] = loops_.template Reduce<2>(count, inspect, MaxOf());
    return {from_end > 0 ? count - static_cast<int32_t>(from_end) : -1, unsorted == 0};
  }

  void Gather(int32_t count, const int32_t* order, const int32_t* source,
              int32_t* target) override {
    loops_.ForEach(count, [=] PIAZZI_HD(int64_t i) { target[i] = source[order[i]]; });
  }

  void Gather(int32_t count, const int32_t* order, const double* source, double* target) override {
    loops_.ForEach(count, [=] PIAZZI_HD(int64_t i) { target[i] = source[order[i]]; });
  }

  void Sample(int32_t count, int stride, const int32_t* source, int32_t* target) override {
    loops_.ForEach(count, [=] PIAZZI_HD(int64_t i) { target[i] = source[i * stride]; });
  }

  void FindStarts(int32_t count, const int32_t* sorted, int32_t limit, int32_t* start) override {
    loops_.ForEach(int64_t{count} + 1, [=] PIAZZI_HD(int64_t i) {
      const int64_t last = i < count ? sorted[i] : limit;
      for (int64_t key = i > 0 ? sorted[i - 1] + 1 : 0; key <= last; ++key) {
        start[key] = static_cast<int32_t>(i);
      }
    });
  }

  void CutTiles(Span<const int32_t* const> track_starts, int32_t points, int tile_weight,
                int32_t tiles, int32_t* tile_start) override {
    constexpr int kSearchCost = 100;
    const auto search = [=] PIAZZI_HD(int64_t tile) {
      tile_start[tile] = PointAtWeight(track_starts, {0, points}, tile * tile_weight);
    };
    loops_.ForEach(int64_t{tiles} + 1, search, kSearchCost);
  }

  TrackPairs CountPairs(Span<const int32_t* const> track_starts, int32_t points,
                        int32_t max_track) override {
    const auto sums = loops_.template Reduce<3>(points, [=] PIAZZI_HD(int64_t point, double* sum) {
      double length = 0;
      for (const int32_t* start : track_starts) length += start[point + 1] - start[point];
      const double pairs = 0.5 * length * (length + 1);
      sum[0] += pairs;
      sum[1] += length <= max_track ? pairs : 0;
      sum[2] += length <= max_track ? 0 : 1;
    });
    return {sums[0], sums[1], sums[2]};
  }

 private:
  Loops loops_;
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
