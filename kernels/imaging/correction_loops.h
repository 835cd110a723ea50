// The correction kernels, for both back ends.
#pragma once

#include "kernels/imaging/correction_kernels.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// Gives body(line, first, end) a whole line on the host, and one pixel on a GPU.
template <typename Body>
struct OverLines {
  Body body;
  int columns;

  PIAZZI_HD void operator()(int64_t i) const {
#ifdef __CUDACC__
    const int64_t line = i >> 32 == 0 ? static_cast<unsigned>(i) / columns : i / columns;
    const auto n = static_cast<int>(i - line * columns);
    body(line, n, n + 1);
#else
    body(i, 0, columns);
#endif
  }
};

template <typename Loops>
class CorrectionLoops final : public CorrectionKernels {
 public:
  template <typename Where>
  explicit CorrectionLoops(Where& backend) : loops_(backend), gpu_(backend.is_gpu()) {}

  void Normalise(const PixelBlock& block, const DetectorFields& fields, const ViewExposure* views,
                 const uint16_t* counts, float* weights, int32_t* unusable) override {
    const int columns = block.columns;
    ForLines(block.lines(), columns, [=] PIAZZI_HD(int64_t line, int first, int end) {
      const int view = static_cast<int>(line) / block.rows;
      const int64_t start = line * columns, offset = (line - int64_t{view} * block.rows) * columns;
      float* values = block.values + start;
      if (counts != nullptr) {
        fields.Normalise(views[view], offset, first, end, counts + start, values, weights + start);
      } else {
        fields.Normalise(views[view], offset, first, end, values, values, weights + start);
      }
    });
    const auto bridge = [=] PIAZZI_HD(int64_t line) {
      unusable[line] = BridgeLine(columns, weights + line * columns, block.values + line * columns);
    };
    loops_.ForEach(block.lines(), bridge, columns);
    ForLines(block.lines(), columns, [=] PIAZZI_HD(int64_t line, int first, int end) {
      const float level = views[static_cast<int>(line) / block.rows].level;
      float* values = block.values + line * columns;
      const bool logarithm = fields.intensities;
      for (int n = first; n < end; ++n)
        values[n] = (logarithm ? Attenuation(values[n]) : values[n]) - level;
    });
  }

  void MeanViews(const PixelBlock& block, const int32_t* order, int runs, float* means) override {
    ForLines(
        int64_t{block.rows} * runs, block.columns, [=] PIAZZI_HD(int64_t line, int first, int end) {
          const int64_t run = line % runs, row = line / runs;
          const int64_t begin = block.views * run / runs, stop = block.views * (run + 1) / runs;
          const float weight = 1 / static_cast<float>(stop - begin);
          float* mean = means + line * block.columns;
          for (int n = first; n < end; ++n) mean[n] = 0;
          for (int64_t k = begin; k < stop; ++k) {
            const float* values =
                block.values + (int64_t{order[k]} * block.rows + row) * block.columns;
            for (int n = first; n < end; ++n) mean[n] += weight * values[n];
          }
        });
  }

  void Subtract(const PixelBlock& block, const float* offsets) override {
    ForLines(block.lines(), block.columns, [=] PIAZZI_HD(int64_t line, int first, int end) {
      const float* offset = offsets + int64_t{static_cast<int>(line) % block.rows} * block.columns;
      for (int n = first; n < end; ++n) block.values[line * block.columns + n] -= offset[n];
    });
  }

  void Gather(const PixelBlock& block, int count, const int32_t* pixels, float* traces) override {
    loops_.ForEach(int64_t{count} * block.views, [=] PIAZZI_HD(int64_t i) {
      traces[i] =
          block.values[i % block.views * block.rows * block.columns + pixels[i / block.views]];
    });
  }

  void Scatter(const PixelBlock& block, int count, const int32_t* pixels,
               const float* traces) override {
    loops_.ForEach(int64_t{count} * block.views, [=] PIAZZI_HD(int64_t i) {
      block.values[i % block.views * block.rows * block.columns + pixels[i / block.views]] =
          traces[i];
    });
  }

  void ApplyPolynomial(const PixelBlock& block, int count, const double* terms) override {
    loops_.ForEach(block.lines() * block.columns, [=] PIAZZI_HD(int64_t i) {
      double sum = 0;
      for (int k = count - 1; k >= 0; --k) sum = sum * block.values[i] + terms[k];
      block.values[i] = static_cast<float>(sum);
    });
  }

 private:
  template <typename Body>
  void ForLines(int64_t lines, int columns, const Body& body) {
    loops_.ForEach(gpu_ ? lines * columns : lines, OverLines<Body>{body, columns}, columns);
  }

  Loops loops_;
  bool gpu_;
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
