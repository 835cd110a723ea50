// The step kernels, for both back ends.
#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/sparse/step_kernels.h"
#include "piazzi/math/internal/combine.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// kWidth is `width`, or 0 if that is known only at run time.
template <int kWidth>
PIAZZI_INLINE void SolveTrack(int width, const double* sums, double* step) {
  constexpr double kDamping = 1e-9;
  constexpr int kRoom = kWidth > 0 ? kWidth : kLargestEliminated;
  if (kWidth > 0) width = kWidth;
  double factor[TriangleSize(kRoom)], x[kRoom], size = 0;
  for (int k = 0; k < TriangleSize(width); ++k) factor[k] = sums[1 + width + k];
  for (int k = 0; k < width; ++k) {
    factor[InTriangle(k, k)] *= 1 + kDamping;
    x[k] = -sums[1 + k];
  }
  InvertPackedFactor(width, factor);
  SolveSmall(width, factor, x);
  for (int k = 0; k < width; ++k) size += std::fabs(x[k]);
  for (int k = 0; k < width; ++k) step[k] = size <= DBL_MAX ? x[k] : 0;
}

PIAZZI_INLINE void KeepIfBetter(const TrackView& tracks, int64_t i, double cost) {
  if (!(cost < tracks.best_costs[i])) return;
  tracks.best_costs[i] = cost;
  for (int64_t k = i * tracks.size; k < (i + 1) * tracks.size; ++k) {
    tracks.best[k] = tracks.values[k];
  }
}

template <int kWidth>
PIAZZI_INLINE void AdvanceTrack(const TrackView& tracks, int64_t i, double min_slope) {
  // On its way down from a ridge, a track gains several times what its slope says.
  constexpr double kMaxGain = 10;
  constexpr double kMinShare = 0.1, kShareOfParabola = 0.7;
  if (tracks.busy[i] == 0) return;
  const int width = kWidth > 0 ? kWidth : tracks.width;
  const double* sums = tracks.sums + i * TrackSumsSize(width);
  double* step = tracks.step + i * width;
  TrackLine line = tracks.lines[i];
  KeepIfBetter(tracks, i, sums[0]);
  if (sums[0] < line.cost) {
    line = {sums[0], 0, 1};
    SolveTrack<kWidth>(width, sums, step);
    for (int k = 0; k < width; ++k) line.slope -= sums[1 + k] * step[k];
  } else {
    const double lowest = kShareOfParabola * line.slope / (2 * (sums[0] - line.cost + line.slope));
    const double share = lowest > kMinShare ? lowest : kMinShare;
    for (int k = 0; k < width; ++k) step[k] *= (share - 1) * line.steps;
    line = {line.cost, share * line.slope, share / (share - 1)};
  }
  if (!(line.slope > min_slope && line.slope <= DBL_MAX &&
        line.cost - kMaxGain * line.slope <= tracks.best_costs[i] - min_slope)) {
    tracks.busy[i] = 0;
    line.slope = 0;
    for (int k = 0; k < width; ++k) step[k] = 0;
  }
  tracks.lines[i] = line;
}

template <typename Loops>
class StepLoops final : public StepKernels {
 public:
  template <typename Where>
  explicit StepLoops(Where& backend) : loops_(backend) {}

  ColumnExtremes Rescale(int64_t size, const double* gradient, float* floor,
                         double* scale) override {
    const auto rescale = [=] PIAZZI_HD(int64_t i, double* largest) {
      const double diagonal = scale[i];
      if (floor[i] == 0) {
        const double least = 1e-3 * std::sqrt(diagonal);
        floor[i] = static_cast<float>(least < FLT_MAX ? least : FLT_MAX);
        if (diagonal > 0 && diagonal * largest[2] < 1) largest[2] = 1 / diagonal;
      }
      const double least = static_cast<double>(floor[i]) * floor[i];
      if (diagonal < least) {
        scale[i] = least;
        if (diagonal * largest[3] < least) largest[3] = diagonal > 0 ? least / diagonal : DBL_MAX;
      } else if (diagonal == 0) {
        scale[i] = 1;  // The column has never had an effect, so any damping gives it no step.
      }
      largest[0] = MaxOrNan(largest[0], std::fabs(gradient[i]));
      largest[1] = MaxOrNan(largest[1], diagonal);
    };
    const auto largest = loops_.template Reduce<4>(size, rescale, MaxOf());
    return {largest[0], largest[1], largest[2], largest[3]};
  }

  StepSums Sum(int64_t size, const double* gradient, const double* scale,
               const double* step) override {
    const auto sums = loops_.template Reduce<4>(size, [=] PIAZZI_HD(int64_t i, double* sum) {
      if (scale[i] == kActive) return;
      const double square = step[i] * step[i];
      sum[0] += gradient[i] * step[i];
      sum[1] += scale[i] * square;
      sum[2] += square;
      sum[3] += gradient[i] * gradient[i] / scale[i];
    });
    return {sums[0], sums[1], sums[2], sums[3]};
  }

  void Mix(int64_t size, double a, const double* newton, double b, const double* gradient,
           const double* scale, double* step) override {
    loops_.ForEach(size, [=] PIAZZI_HD(int64_t i) {
      step[i] = scale[i] == kActive ? 0 : a * newton[i] - b * gradient[i] / scale[i];
    });
  }

  int64_t AddToActiveSet(const BoxView& box, const double* x, double sign, const double* direction,
                         double* gradient, double* scale) override {
    const auto hold = [=] PIAZZI_HD(int64_t i, double* count) {
      const double push = sign * direction[i];
      const bool pressed = (push < 0 && x[i] <= box.lower[i]) || (push > 0 && x[i] >= box.upper[i]);
      if (!pressed || scale[i] == kActive) return;
      gradient[i] = 0;
      scale[i] = kActive;
      ++*count;
    };
    return static_cast<int64_t>(loops_.template Reduce<1>(box.size, hold)[0]);
  }

  double Overshoot(const BoxView& box, const double* x, const double* step) override {
    const auto measure = [=] PIAZZI_HD(int64_t i, double* largest) {
      const double room = (step[i] > 0 ? box.upper[i] : box.lower[i]) - x[i];
      if (step[i] != 0) *largest = MaxOrNan(*largest, std::fabs(step[i] / room));
    };
    return loops_.template Reduce<1>(box.size, measure, MaxOf())[0];
  }

  void Move(const BoxView& box, const double* x, double* step, double* result) override {
    if (box.lower == nullptr) {
      loops_.ForEach(box.size, [=] PIAZZI_HD(int64_t i) { result[i] = x[i] + step[i]; });
      return;
    }
    loops_.ForEach(box.size, [=] PIAZZI_HD(int64_t i) {
      const double from = x[i], to = from + step[i];
      result[i] = to < box.lower[i] ? box.lower[i] : to > box.upper[i] ? box.upper[i] : to;
      if (result[i] != to) step[i] = result[i] - from;
    });
  }

  void StartTracks(const TrackView& tracks, double min_cost) override {
    const auto start = [=] PIAZZI_HD(int64_t i) {
      tracks.busy[i] = tracks.best_costs[i] >= min_cost ? 1 : 0;
      if (tracks.lines != nullptr) tracks.lines[i] = {HUGE_VAL, 0, 0};
      for (int k = 0; k < tracks.width; ++k) tracks.step[i * tracks.width + k] = 0;
    };
    loops_.ForEach(tracks.count, start, tracks.width);
  }

  void SolveTracks(const TrackView& tracks) override {
    const int width = tracks.width, stride = TrackSumsSize(width);
    // Apart, since a GPU reserves the stack of the general one for all its threads.
    const auto three = [=] PIAZZI_HD(int64_t i) {
      if (tracks.busy[i] != 0) SolveTrack<3>(3, tracks.sums + i * stride, tracks.step + i * 3);
    };
    const auto any = [=] PIAZZI_HD(int64_t i) {
      if (tracks.busy[i] == 0) return;
      SolveTrack<0>(width, tracks.sums + i * stride, tracks.step + i * width);
    };
    const int64_t cost = int64_t{stride} * width;
    width == 3 ? loops_.ForEach(tracks.count, three, cost)
               : loops_.ForEach(tracks.count, any, cost);
  }

  void KeepBetter(const TrackView& tracks, int stride) override {
    const auto keep = [=] PIAZZI_HD(int64_t i) {
      if (tracks.busy[i] != 0) KeepIfBetter(tracks, i, tracks.sums[i * stride]);
    };
    loops_.ForEach(tracks.count, keep, tracks.size);
  }

  TrackProgress AdvanceTracks(const TrackView& tracks, double min_slope) override {
    const auto three = [=] PIAZZI_HD(int64_t i) { AdvanceTrack<3>(tracks, i, min_slope); };
    const auto any = [=] PIAZZI_HD(int64_t i) { AdvanceTrack<0>(tracks, i, min_slope); };
    const int64_t cost = TrackSumsSize(tracks.width);
    tracks.width == 3 ? loops_.ForEach(tracks.count, three, cost)
                      : loops_.ForEach(tracks.count, any, cost);
    const auto add = [=] PIAZZI_HD(int64_t i, double* sum) {
      sum[0] += tracks.best_costs[i] <= DBL_MAX ? tracks.best_costs[i] : 0;
      sum[1] += tracks.lines[i].slope;
    };
    const auto sums = loops_.template Reduce<2>(tracks.count, add);
    return {sums[0], sums[1]};
  }

 private:
  Loops loops_;
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
