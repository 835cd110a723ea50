// A blur, made ready for images of one size on one back end.
#pragma once

#include <vector>

#include "base/array.h"
#include "kernels/imaging/blur_kernels.h"
#include "piazzi/problems/deconvolution/blur.h"
#include "problems/imaging/linear_operator.h"

namespace piazzi::internal {

// These throw Failure.
void CheckImageSize(const imaging::ImageSize& size);
void CheckPointSpread(const imaging::PointSpread& spread, const imaging::ImageSize& size);

bool BlursByFourier(const imaging::PointSpread& spread);

enum class BlurSide {
  kForward,
  kTransposed,
  kMirrored,  // The point-spread function turned by half a turn. Only its edges differ from those
              // of the transpose: it keeps a constant image constant.
};

// All planes together are its one view.
class BlurOperator final : public LinearOperator {
 public:
  // The arguments have been checked, and `spread` outlives this.
  BlurOperator(Backend& backend, const imaging::PointSpread& spread,
               const imaging::ImageSize& size);

  // Of all planes. The source is apart from the finish's target.
  void Apply(BlurSide side, const float* source, const BlurFinish& finish);
  void Apply(BlurSide side, const float* source, float* target) {
    Apply(side, source, {BlurFinish::kStore, target});
  }

  Span<const int> all_views() const override { return {&kOnlyView, 1}; }
  void Forward(Span<const int> /*views*/, const float* x, float* y) override {
    Apply(BlurSide::kForward, x, y);
  }
  void Back(Span<const int> /*views*/, const float* y, float* x) override {
    Apply(BlurSide::kTransposed, y, x);
  }

  // The squared factor on each cosine of a plane's DCT-II. With reflected edges and a point-spread
  // function that is symmetric in x and in y, these are the eigenvalues of the normal matrix.
  Array<float> Power() const;

  // "a direct Gaussian".
  const char* description() const;

 private:
  enum class Kind { kDirect, kRecursive, kFourier };
  static constexpr int kOnlyView = 0;

  bool is_gaussian() const { return spread_.values.empty(); }
  void PrepareFourier(const imaging::PointSpread& image);
  std::vector<float> PowerOfImage() const;

  Backend& backend_;
  BlurKernels& kernels_;
  const imaging::PointSpread& spread_;
  imaging::ImageSize size_;
  Kind kind_;
  std::vector<double> samples_;  // Of a Gaussian.
  GaussianTaps taps_;
  RecursiveGaussian along_rows_, along_columns_;
  Canvas canvas_;
  Array<float> scratch_, canvas_values_, filter_;
};

}  // namespace piazzi::internal
