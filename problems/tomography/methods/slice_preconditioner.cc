#include "problems/tomography/methods/slice_preconditioner.h"

#include <algorithm>
#include <cmath>

#include "problems/deconvolution/run_dct.h"
#include "problems/deconvolution/statistics.h"
#include "problems/tomography/operators/coverage.h"

namespace piazzi::internal {

bool SlicePreconditioner::Suits(const tomography::Geometry& canonical,
                                const GradientPenalty& penalty) {
  // Other sides would need work areas, for which the plan of memory has no room.
  const auto in_place = [](int side) { return FitsTile(side % 2 == 0 ? side / 2 : side); };
  constexpr int kWide = 512;
  const bool wide = std::min(canonical.grid.size[0], canonical.grid.size[1]) >= kWide;
  return (penalty.knee == 0 || wide) && Coverage(canonical).range > 0.95 * M_PI &&
         in_place(canonical.grid.size[0]) && in_place(canonical.grid.size[1]);
}

// A bound on the tables of the four transforms.
int64_t SlicePreconditioner::BytesNeeded(const Shape& shape) {
  const auto bytes = [](int64_t side) {
    return 8 * (side + 16) * std::min<int64_t>(side + 16, 144);
  };
  return bytes(shape.size[0]) + bytes(shape.size[1]);
}

SlicePreconditioner::SlicePreconditioner(Workspace& workspace, const Shape& shape,
                                         const GradientPenalty& penalty, int slices)
    : workspace_(workspace), flat_share_(penalty.knee == 0 ? 0 : 0.7) {
  const float* weights = penalty.axis_weight;
  const std::vector<float> along_y = LaplacianSpectrum(shape.size[0], weights[0]);
  const std::vector<float> along_x = LaplacianSpectrum(shape.size[1], weights[1]);
  along_y_ = {workspace.backend(), along_y};
  along_x_ = {workspace.backend(), along_x};
  step_.shape = shape;
  step_.along_y = along_y_.data();
  step_.along_x = along_x_.data();
  step_.min_frequency = static_cast<float>(2 * M_PI / std::max(shape.size[0], shape.size[1]));
  step_.across_slices = slices > 1 ? 2 * weights[2] : 0;
  mean_laplacian_ = 2 * (weights[0] + weights[1]) + step_.across_slices;
  for (const float y : along_y) {
    for (const float x : along_x) mean_ramp_ += step_.Ramp(y + x);
  }
  mean_ramp_ /= static_cast<double>(along_y.size() * along_x.size());
}

void SlicePreconditioner::Balance(double data_share, double damping) {
  step_.data = static_cast<float>(data_share / mean_ramp_);
  const double rest = std::max(1 - data_share, 0.0);
  step_.smoothness = static_cast<float>((1 - flat_share_) * rest / mean_laplacian_);
  step_.damping = static_cast<float>(damping + flat_share_ * rest);
}

void SlicePreconditioner::Apply(float* values, float* scratch) {
  const auto transform = [&](int type) {
    const auto [rows, columns, slices] = step_.shape.size;
    RunDct<float>(workspace_.backend(),
                  {{{type, rows, rows, true}, 1, int64_t{columns} * slices, values, scratch}});
    RunDct<float>(workspace_.backend(),
                  {{{type, columns, columns, true}, rows, slices, scratch, values}});
  };
  transform(2);
  step_.values = values;
  workspace_.imaging().ForEachElement(step_.shape.count(), step_);
  transform(3);
}

}  // namespace piazzi::internal
