#include "problems/imaging/regularized_model.h"

#include <cmath>
#include <utility>

#include "base/guard.h"

namespace piazzi::internal {

RegularizedModel::RegularizedModel(const ImagingBackend& kernels, LinearOperator& matrix,
                                   const Shape& shape, const GradientPenalty& penalty,
                                   const CgRule& rule, ArrayView<float> spare, int64_t measurements)
    : backend_(*kernels.backend),
      vectors_(*kernels.vectors),
      steps_(*kernels.steps),
      matrix_(matrix),
      shape_(shape),
      count_(shape.count()),
      unknowns_(spare.size()),
      measurements_(measurements),
      penalty_(penalty),
      x_(own_.Reserve(backend_, unknowns_)),
      candidate_(spare.data()),
      rule_(rule),
      solver_(backend_, unknowns_, *kernels.cg) {
  for (Array<float>* array : {&step_, &gradient_, &diffusivity_})
    array->Reserve(backend_, unknowns_);
  for (Array<float>* array : {&predicted_, &rays_}) array->Reserve(backend_, measurements);
}

Result<Linearization> RegularizedModel::Linearize() {
  const double cost = Cost(x_, predicted_.data(), true);
  if (!std::isfinite(cost)) return NumericalFailure("the regularised cost is not finite");
  PullBack((curvature_.empty() ? predicted_ : rays_).data(), gradient_.data());
  AddDiffusion(x_, gradient_.data());
  Confine(gradient_.data());
  gradient_moved_ = false;
  if (!diagonal_.empty()) {
    DataDiagonal(diagonal_.data());
    steps_.ForEachStencil(shape_,
                          DiffusionDiagonalStep{penalty_, diffusivity_.data(), diagonal_.data()});
    Confine(diagonal_.data());
  }
  if (!bounded()) return Linearization{cost, vectors_.MaxAbs(unknowns_, gradient_.data())};
  steps_.ForEachElement(
      unknowns_, FreeStep{{bounds_, count_, x_, gradient_.data()}, gradient_.data(), step_.data()});
  return Linearization{cost, vectors_.MaxAbs(unknowns_, step_.data())};
}

// Makes the candidate too. CG may go far along directions that the data barely show, and the
// elements that the bounds then stop spoil the fit. So, as in More and Toraldo (1991), CG goes on
// from the projected point, where a few steps mend that.
DampedSolve RegularizedModel::Solve(double damping, FunctionRef<bool()> stop) {
  constexpr int kMaxRounds = 4;
  if (gradient_moved_) ThrowIfError(Linearize().status());
  trial_ = {};
  int iterations = 0;
  for (int round = 1;; ++round) {
    from_ = round == 1 ? x_ : candidate_;
    const int steps = SolveOnFreeVariables(damping, stop);
    iterations += steps;
    const double unbounded_decrease =
        bounded() ? trial_.predicted_decrease + Dot(gradient_.data(), step_.data()) / 2 : -HUGE_VAL;
    trial_.predicted_decrease += StepWithinBounds();
    trial_.clipped = trial_.predicted_decrease < 0.5 * unbounded_decrease;
    if (!trial_.clipped || steps == 0 || round == kMaxRounds) break;
    AddDiffusion(step_.data(), gradient_.data());
    PullBackWeighted(step_.data());
    vectors_.Combine(unknowns_, 1, step_.data(), 1, gradient_.data());
    gradient_moved_ = true;
  }
  return {iterations > 0, iterations};
}

Trial RegularizedModel::Try(const StepMix& /*mix*/) {
  if (gradient_moved_) {  // Then the step and its rays are only those of the last round.
    step_.CopyFrom(candidate_);
    vectors_.Combine(unknowns_, -1, x_, 1, step_.data());
    PushForward(step_.data());
  }
  Trial trial = trial_;
  trial.step_norm = std::sqrt(Dot(step_.data(), step_.data()));
  trial.cost = PredictCandidate() ? Cost(candidate_, rays_.data(), false) : HUGE_VAL;
  return trial;
}

void RegularizedModel::Accept() {
  std::swap(x_, candidate_);
  predicted_.swap(rays_);
}

double RegularizedModel::Penalty(const float* x, float* diffusivity) {
  return steps_.ForEachStencil(shape_, PenaltyStep{penalty_, x, diffusivity});
}

void RegularizedModel::PushForward(const float* x) {
  matrix_.Forward(matrix_.all_views(), x, rays_.data());
}

void RegularizedModel::PullBack(const float* rays, float* y) {
  matrix_.Back(matrix_.all_views(), rays, y);
}

bool RegularizedModel::PredictCandidate() {
  vectors_.Combine(measurements_, 1, predicted_.data(), 1, rays_.data());
  return true;
}

void RegularizedModel::Scale(const float* x, float* y, bool root) {
  const FreeStep free{{bounds_, count_, from_, gradient_.data()}, x, y};
  steps_.ForEachElement(unknowns_, diagonal_.empty()
                                       ? PointStep(free)
                                       : JacobiStep{free, diagonal_.data(), damped_, root});
}

double RegularizedModel::Cost(const float* x, const float* predicted, bool linearize) {
  const double misfit = curvature_.empty() ? vectors_.Dot(measurements_, predicted, predicted) / 2
                                           : Misfit(predicted, linearize);
  return misfit + Penalty(x, linearize ? diffusivity_.data() : nullptr);
}

void RegularizedModel::AddDiffusion(const float* x, float* y) {
  steps_.ForEachStencil(shape_, DiffusionStep{penalty_, diffusivity_.data(), x, y});
}

void RegularizedModel::PullBackWeighted(float* y) {
  if (!curvature_.empty()) {
    steps_.ForEachElement(measurements_,
                          ProductStep{curvature_.data(), rays_.data(), rays_.data()});
  }
  PullBack(rays_.data(), y);
}

// Leaves the negative of the step in step_, which spares an array for the right side. With a
// preconditioner that is 0 in the active set, CG never leaves the free variables.
int RegularizedModel::SolveOnFreeVariables(double damping, FunctionRef<bool()> stop) {
  damped_ = static_cast<float>(1 + damping);
  const auto product = [&](const float* x, float* y, const CgState* on_device) {
    CgState state;
    if (costly_products_) backend_.Download(&state, on_device, sizeof(state));
    if (state.stop != CgStop::kRunning) return;
    PushForward(x);
    PullBackWeighted(y);
    AddDiffusion(x, y);
    if (diagonal_.empty()) return vectors_.Combine(unknowns_, damping, x, 1, y);
    steps_.ForEachElement(unknowns_,
                          AddProductStep{static_cast<float>(damping), diagonal_.data(), x, y});
  };
  const bool filters = PrepareFilter(damping, from_ == x_);
  const auto precondition = [&](const float* x, float* y, const CgState*) {
    if (filters && diagonal_.empty() && !bounded()) return Filter(x, y);
    Scale(x, y, filters);
    if (!filters) return;
    Filter(y, y);
    Scale(y, y, true);
  };
  return solver_.Solve(product, precondition, rule_, gradient_.data(), step_.data(), stop)
      .iterations;
}

// Makes the candidate from CG's result. step_ becomes the step as taken, and rays_ its product.
// Returns the decrease that the model predicts.
double RegularizedModel::StepWithinBounds() {
  steps_.ForEachElement(unknowns_, ProjectStep{bounds_, count_, from_, step_.data(), candidate_});
  Confine(candidate_);
  Confine(step_.data());
  PushForward(step_.data());
  const double data = curvature_.empty()
                          ? vectors_.Dot(measurements_, rays_.data(), rays_.data())
                          : steps_.ForEachElement(
                                measurements_, WeightedSquareStep{curvature_.data(), rays_.data()});
  const double roughness =
      steps_.ForEachStencil(shape_, RoughnessStep{penalty_, diffusivity_.data(), step_.data()});
  return -Dot(gradient_.data(), step_.data()) - (data + roughness) / 2;
}

}  // namespace piazzi::internal
