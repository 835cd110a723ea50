#include "piazzi/problems/bundle_adjustment/internal/scene_marginals.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "piazzi/base/internal/guard.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/solver/covariance.h"

namespace piazzi::internal {
namespace {

// The cameras or the points.
struct Side {
  VariableArray variables;
  Span<const int32_t> indices;
  int64_t size;
};

class MarginalEstimator {
 public:
  MarginalEstimator(const BalView& scene, const Loss& loss, Context& context)
      : context_(context), used_(scene.camera_indices.size(), true) {
    const auto cameras = problem_.AddVariables<BalScene::kCameraSize>(scene.cameras);
    const auto points = problem_.AddVariables<3>(scene.points);
    residuals_ =
        problem_.AddResiduals(BalReprojection{}, scene.pixels, cameras.At(scene.camera_indices),
                              points.At(scene.point_indices));
    ThrowIfError(problem_.TakeError());
    ThrowIfError(problem_.SetLoss(residuals_, loss));
    cameras_ = {cameras, scene.camera_indices, BalScene::kCameraSize};
    points_ = {points, scene.point_indices, 3};
  }

  Result<SceneMarginals> Run() {
    constexpr int kGauge = 7;  // Position, orientation and scale.
    for (bool changed = true; changed;) {
      changed = LeaveOutTheWeak(cameras_, points_);
      changed = LeaveOutTheWeak(points_, cameras_) || changed;
    }
    CovarianceOptions options;
    options.gauge = FreeTheObserved(cameras_);
    const std::vector<VariableId> points = FreeTheObserved(points_);
    const Covariance covariance = *EstimateCovariance(problem_, options, context_);
    if (covariance.null_space().dimension > kGauge) {
      return NumericalFailure(
          absl::StrFormat("the scene can move in %d directions without changing any error, and "
                          "only %d of them move it as a whole",
                          covariance.null_space().dimension, kGauge));
    }
    return SceneMarginals{Collect(covariance, cameras_, options.gauge),
                          Collect(covariance, points_, points)};
  }

 private:
  // Holds the variables of a side that no observation in use reads, and gives the others.
  std::vector<VariableId> FreeTheObserved(const Side& side) {
    std::vector<bool> observed(side.variables.size());
    for (int64_t i = 0; i < side.indices.size(); ++i) {
      if (used_[i]) observed[side.indices[i]] = true;
    }
    std::vector<VariableId> free;
    for (int32_t i = 0; i < side.variables.size(); ++i) {
      ThrowIfError(problem_.SetConstant(side.variables[i], !observed[i]));
      if (observed[i]) free.push_back(side.variables[i]);
    }
    return free;
  }

  // Variables that are nearly free even while the other side is held would blur the line between
  // the gauge and the rest. This switches their observations off, and says whether there were any.
  bool LeaveOutTheWeak(const Side& side, const Side& other) {
    ThrowIfError(problem_.SetConstant(other.variables));
    FreeTheObserved(side);
    CovarianceOptions options;
    options.rank_tolerance = 1e-9;
    const Covariance alone = *EstimateCovariance(problem_, options, context_);
    std::vector<bool> weak(side.variables.size());
    for (const VariableId variable : alone.null_space().free_variables) weak[variable.index] = true;
    bool any = false;
    for (int32_t i = 0; i < side.indices.size(); ++i) {
      if (!used_[i] || !weak[side.indices[i]]) continue;
      ThrowIfError(problem_.SetEnabled(residuals_[i], false));
      used_[i] = false;
      any = true;
    }
    return any;
  }

  static std::vector<double> Collect(const Covariance& covariance, const Side& side,
                                     const std::vector<VariableId>& sound) {
    const int64_t entries = side.size * side.size;
    std::vector<double> matrices(side.variables.size() * entries, NAN);
    for (const VariableId variable : sound) {
      const Result<std::vector<double>> marginal = covariance.Marginal(variable);
      if (marginal.ok())
        std::copy_n(marginal->data(), entries, &matrices[variable.index * entries]);
    }
    return matrices;
  }

  Context& context_;
  Problem problem_;
  Residuals residuals_;
  Side cameras_ = {}, points_ = {};
  std::vector<bool> used_;  // For each observation.
};

}  // namespace

Result<SceneMarginals> EstimateMarginals(const BalView& scene, const Loss& loss, Context& context) {
  return Guard([&] { return MarginalEstimator(scene, loss, context).Run(); });
}

}  // namespace piazzi::internal
