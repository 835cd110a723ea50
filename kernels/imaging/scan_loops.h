// The scan kernels, for both back ends.
#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/imaging/scan_kernels.h"
#include "piazzi/math/internal/combine.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

template <typename Loops>
class ScanLoops final : public ScanKernels {
 public:
  template <typename Where>
  explicit ScanLoops(Where& backend) : loops_(backend), gpu_(backend.is_gpu()) {}

  int64_t FindBelow(int64_t count, const float* values, float minimum) override {
    const auto inspect = [=] PIAZZI_HD(int64_t i, double* from_end) {
      if (values[i] >= minimum && values[i] <= FLT_MAX) return;
      *from_end = MaxOrNan(*from_end, static_cast<double>(count - i));
    };
    const double from_end = loops_.template Reduce<1>(count, inspect, MaxOf())[0];
    return from_end > 0 ? count - static_cast<int64_t>(from_end) : -1;
  }

  double Sum(int64_t count, const float* values) override {
    return loops_.template Reduce<1>(
        count, [=] PIAZZI_HD(int64_t i, double* sum) { *sum += values[i]; })[0];
  }

  void SumLines(const Permutation& layout, const float* values, float* sums) override {
    const int64_t inner = layout.shape.size[1], length = layout.shape.size[2];
    const auto add_up = [=] PIAZZI_HD(int64_t i) {
      const float* line =
          values + layout.offset + i / inner * layout.stride[0] + i % inner * layout.stride[1];
      double sum = 0;
      for (int64_t k = 0; k < length; ++k) sum += line[k * layout.stride[2]];
      sums[i] = static_cast<float>(sum);
    };
    loops_.ForEach(layout.shape.size[0] * inner, add_up, length);
  }

  SampleSums SecondDifferences(const PixelSampling& sampling, const float* values,
                               const float* weights, float* differences) override {
    const auto measure = [=] PIAZZI_HD(int64_t sample, double* sums) {
      differences[sample] = -1;
      const int64_t pixel = sample * sampling.stride, rows = sampling.rows;
      const int64_t line = pixel / sampling.all_rows, column = line % sampling.columns;
      const int64_t row = pixel % sampling.all_rows - sampling.first_row, i = line * rows + row;
      if (row < 0 || row >= rows) return;
      const double weight = weights != nullptr ? weights[i] : 1;
      if (weight == 0) return;
      sums[0] += weight * values[i] * values[i];
      sums[1] += 1;
      if (column == 0 || column + 1 == sampling.columns) return;
      differences[sample] = static_cast<float>(
          std::fabs(values[i - rows] - 2.0 * values[i] + values[i + rows]) * std::sqrt(weight / 6));
    };
    const auto sums = loops_.template Reduce<2>(sampling.count, measure);
    return {sums[0], sums[1]};
  }

  void Mask(int64_t count, const float* weights, float* values) override {
    loops_.ForEach(count,
                   [=] PIAZZI_HD(int64_t i) { values[i] = weights[i] > 0 ? values[i] : 0.0F; });
  }

  // A GPU's thread takes one element, and the host's a line.
  void Copy(const BoxCopy& copy) override {
    const int64_t run = gpu_ ? 1 : copy.size[2], runs = copy.size[2] / run;
    const auto move = [=] PIAZZI_HD(int64_t i) {
      const int64_t line = i / runs, a = line / copy.size[1], b = line - a * copy.size[1];
      const int64_t first = i - line * runs;
      const float* from = copy.source + a * copy.source_stride[0] + b * copy.source_stride[1];
      float* to = copy.target + a * copy.target_stride[0] + b * copy.target_stride[1];
      for (int64_t c = first; c < first + run; ++c) to[c] = copy.add ? to[c] + from[c] : from[c];
    };
    loops_.ForEach(copy.size[0] * copy.size[1] * runs, move, run);
  }

 private:
  Loops loops_;
  bool gpu_;
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
