#include "problems/tomography/methods/detector_fit.h"

#include <cmath>

#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/preprocessing/lines.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

CanonicalScan Blurred(const CanonicalScan& scan, Backend& host) {
  constexpr int kPasses = 4;
  const int64_t pixels = scan.geometry.pixels_per_view();
  const int columns = scan.geometry.columns, rows = scan.geometry.rows;
  const auto blur = [&](float* image) {
    for (int n = 0; n < columns; ++n) SmoothLine(kPasses, rows, 1, image + int64_t{n} * rows);
    for (int m = 0; m < rows; ++m) SmoothLine(kPasses, columns, rows, image + m);
  };
  CanonicalScan blurred{scan.geometry,
                        {host, scan.projections.size()},
                        {host, scan.weights.size()},
                        scan.sample_radius,
                        scan.helical};
  scan.projections.view().CopyTo(blurred.projections.view());
  scan.weights.view().CopyTo(blurred.weights.view());
  host.threads().For(static_cast<int64_t>(scan.geometry.views.size()), [&](int64_t view, int) {
    float* image = blurred.projections.data() + view * pixels;
    if (scan.weights.empty()) return blur(image);
    float* weights = blurred.weights.data() + view * pixels;
    std::vector<float> usable(pixels);
    for (int64_t i = 0; i < pixels; ++i) {
      usable[i] = weights[i] > 0 ? 1 : 0;
      image[i] *= usable[i];
    }
    const std::vector<float> used = usable;
    for (float* values : {image, weights, usable.data()}) blur(values);
    for (int64_t i = 0; i < pixels; ++i) {
      if (usable[i] > 0) image[i] /= usable[i];
      weights[i] *= used[i];
    }
  });
  return blurred;
}

DetectorFit::DetectorFit(const Geometry& canonical, const Calibration& calibration)
    : motion_{ProjectionShape(canonical),
              static_cast<float>(Norm(canonical.views[0].column_step) /
                                 Norm(canonical.views[0].row_step)),
              nullptr},
      unknowns_(canonical.views.size() * kDetectorMotions, -1) {
  constexpr int kMinRows = 8;
  const bool tall = canonical.rows >= kMinRows && canonical.beam != Beam::kFan;
  const auto add = [&](int motion, bool for_each_view) {
    const int first = size_;
    for (size_t v = 0; v < canonical.views.size(); ++v) {
      unknowns_[v * kDetectorMotions + motion] = for_each_view || v == 0 ? size_++ : first;
    }
  };
  if (calibration.centre || calibration.shifts) add(0, calibration.shifts);
  if (calibration.shifts && tall) add(1, true);
  if (calibration.tilt && tall && !canonical.curved) add(2, false);
}

int64_t DetectorFit::BytesNeeded() const {
  return size_ == 0 ? 0 : static_cast<int64_t>(unknowns_.size() * sizeof(double));
}

std::vector<float> DetectorFit::Amounts(Workspace& workspace, const float* step) const {
  std::vector<float> values(size_), amounts;
  workspace.backend().Download(values.data(), step, size_ * kFloatBytes);
  amounts.reserve(unknowns_.size());
  for (const int unknown : unknowns_) amounts.push_back(unknown < 0 ? 0 : values[unknown]);
  return amounts;
}

void DetectorFit::Multiply(Workspace& workspace, const float* images, const float* step,
                           float* projections) {
  if (size_ == 0) return;
  motion_.images = images;
  const std::vector<float> amounts = Amounts(workspace, step);
  workspace.imaging().AddMotion(motion_, Array<float>(workspace.backend(), amounts).data(),
                                projections);
}

void DetectorFit::MultiplyTransposed(Workspace& workspace, const float* images,
                                     const float* projections, bool squares, float* result) {
  if (size_ == 0) return;
  motion_.images = images;
  Array<double> on_device(workspace.backend(), static_cast<int64_t>(unknowns_.size()));
  workspace.imaging().SumMotion(motion_, projections, squares, on_device.data());
  const std::vector<double> sums = on_device.ToVector();
  std::vector<double> totals(size_);
  for (size_t k = 0; k < unknowns_.size(); ++k) {
    if (unknowns_[k] >= 0) totals[unknowns_[k]] += sums[k];
  }
  const std::vector<float> rounded(totals.begin(), totals.end());
  workspace.backend().Upload(result, rounded.data(), size_ * kFloatBytes);
}

Geometry DetectorFit::Moved(Workspace& workspace, Geometry geometry, const float* step) {
  const std::vector<float> amounts = Amounts(workspace, step);
  const float* amount = amounts.data();
  for (View& view : geometry.views) {
    SlideDetector(geometry.curved, amount[0], view);
    MoveDetector(0, amount[1], amount[2], view);
    amount += kDetectorMotions;
  }
  return geometry;
}

}  // namespace piazzi::internal
