#include "problems/bundle_adjustment/colmap/marginals.h"

#include <algorithm>
#include <cmath>

#include "base/guard.h"
#include "piazzi/solver/covariance.h"

namespace piazzi::internal::colmap {
namespace {

// The values of a lens that are not refined have no derivatives, and would leave it undetermined.
class HoldUnrefined final : public ResidualFunction {
 public:
  explicit HoldUnrefined(const LensGroup& group) : group_(group) {}

  int residual_size() const override { return group_.width(); }
  bool Evaluate(const double* const* /*variables*/, double* residuals,
                double** jacobians) const override {
    const int width = group_.width();
    std::fill_n(residuals, width, 0);
    for (int k = 0; jacobians != nullptr && jacobians[0] != nullptr && k < width * width; ++k) {
      jacobians[0][k] = k / width == k % width && group_.ParameterOf(k % width) < 0 ? 1 : 0;
    }
    return true;
  }

 private:
  const LensGroup& group_;
};

template <size_t kEntries>
std::array<double, kEntries> MarginalOf(const Covariance& covariance, VariableId variable,
                                        bool seen) {
  std::array<double, kEntries> matrix;
  matrix.fill(NAN);
  if (!seen) return matrix;
  if (const Result<std::vector<double>> marginal = covariance.Marginal(variable); marginal.ok()) {
    std::copy(marginal->begin(), marginal->end(), matrix.begin());
  }
  return matrix;
}

void StoreLens(const LensGroup& group, const Result<std::vector<double>>& marginal, size_t size,
               std::vector<double>& matrix) {
  for (int i = 0; i < group.width(); ++i) {
    for (int j = 0; j < group.width(); ++j) {
      const int row = group.ParameterOf(i), column = group.ParameterOf(j);
      if (row < 0 || column < 0) continue;
      matrix[row * size + column] = marginal.ok() ? (*marginal)[i * group.width() + j] : NAN;
    }
  }
}

}  // namespace

ColmapCovariances EstimateMarginals(const ColmapModel& model, const Links& links,
                                    const Geometry& geometry, const Constants& constants,
                                    const std::vector<LensGroup>& groups, ModelProblem& built,
                                    Context& context) {
  for (size_t g = 0; g < groups.size(); ++g) {
    const auto hold = std::make_shared<HoldUnrefined>(groups[g]);
    for (int32_t lens = 0; lens < built.lenses[g].size(); ++lens) {
      const VariableId variable = built.lenses[g][lens];
      if (groups[g].refined_cameras()[lens] >= 0) built.problem.AddResidual(hold, {&variable, 1});
    }
  }
  CovarianceOptions options;
  for (int32_t i = 0; i < built.geometry.poses.size(); ++i) {
    if (geometry.pose_seen[i] && !constants.poses[i]) {
      options.gauge.push_back(built.geometry.poses[i]);
    }
  }
  const Covariance covariance = *EstimateCovariance(built.problem, options, context);

  ColmapCovariances result;
  for (size_t i = 0; i < links.images.size(); ++i) {
    const int32_t pose = geometry.PoseOf(links.images[i], i);
    result.poses.push_back(MarginalOf<36>(covariance, built.geometry.poses[pose],
                                          geometry.pose_seen[pose] || constants.poses[pose]));
  }
  for (const ColmapModel::Camera& camera : model.cameras) {
    result.cameras.emplace_back(camera.parameters.size() * camera.parameters.size());
  }
  for (size_t g = 0; g < groups.size(); ++g) {
    for (int32_t lens = 0; lens < built.lenses[g].size(); ++lens) {
      const int32_t camera = groups[g].refined_cameras()[lens];
      if (camera < 0) continue;
      StoreLens(groups[g], covariance.Marginal(built.lenses[g][lens]),
                model.cameras[camera].parameters.size(), result.cameras[camera]);
    }
  }
  result.points.resize(links.point_count());
  geometry.threads->ForRanges(links.point_count(), kPointGrain, [&](Range points) {
    for (int64_t i = points.begin; i < points.end; ++i) {
      result.points[i] = MarginalOf<9>(covariance, built.geometry.points[static_cast<int32_t>(i)],
                                       links.Track(i).size() > 0);
    }
  });
  return result;
}

}  // namespace piazzi::internal::colmap
