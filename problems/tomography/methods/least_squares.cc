// Reconstruction as a problem for the minimizer:
//
//   sum rho(w (A x - b)^2) / 2 + penalty(grad x),   lower <= x <= upper,
//
// where A may depend on unknown motions of the detector. Those follow the voxels in every vector,
// so one CG solves for both. Robust losses and total variation are reweighted at each
// linearisation.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/guard.h"
#include "linear_solvers/iterative/conjugate_gradients.h"
#include "problems/tomography/distributed/slab_operator.h"
#include "problems/tomography/methods/detector_fit.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/methods/noise.h"
#include "problems/tomography/methods/slice_preconditioner.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/frame.h"
#include "problems/tomography/operators/support.h"

namespace piazzi::internal {
namespace {

GradientPenalty PenaltyFor(const ReconstructionTask& task) {
  const double noise = VoxelNoise(task.scan, task.slabs), strength = task.options.regularization;
  GradientPenalty penalty;
  if (task.options.penalty == tomography::Penalty::kTikhonov) {
    penalty.strength = static_cast<float>(0.25 * strength / (noise * noise));
  } else {
    penalty.strength = static_cast<float>(strength / noise);
    penalty.knee = static_cast<float>(0.25 * noise);
  }
  const tomography::Point& voxel = task.scan.geometry.grid.voxel;
  const double sides[] = {voxel[1], voxel[0], voxel[2]};
  for (int axis = 0; axis < 3; ++axis) {
    penalty.axis_weight[axis] =
        static_cast<float>(std::pow(std::min(voxel[0], voxel[1]) / sides[axis], 2));
  }
  return penalty;
}

class ReconstructionModel final : public TrustRegionModel {
 public:
  ReconstructionModel(const ReconstructionTask& task, const Stored& start)
      : task_(task),
        geometry_(task.scan.geometry),
        shape_(VolumeShape(geometry_.grid)),
        bounds_(task.bounds()),
        penalty_(PenaltyFor(task)),
        fit_(geometry_, task.options.calibration),
        voxels_(shape_.count()),
        unknowns_(voxels_ + fit_.size()),
        pixels_(geometry_.pixel_count()),
        workspace_(task.context, task.options.device, Sizes(), {BytesNeeded()}, task.slabs),
        vectors_(workspace_.vectors()),
        imaging_(workspace_.imaging()),
        matrix_(workspace_, geometry_),
        solver_(workspace_.home(), unknowns_, workspace_.cg()) {
    Backend& home = workspace_.home();
    for (Array<float>* array : UnknownArrays()) *array = workspace_.Filled(unknowns_, 0);
    for (Array<float>* array : PixelArrays()) *array = workspace_.Filled(pixels_, 1);
    task.scan.projections.CopyTo(home, measured_.data());
    task.scan.weights.CopyTo(home, weights_.data());
    vectors_.Combine(pixels_, std::pow(PixelNoise(task.scan, task.slabs), -2), weights_.data(), 0,
                     weights_.data());
    matrix_.Back(matrix_.all_views(), weights_.data(), data_diagonal_.data());
    vectors_.Combine(voxels_, TypicalEntry(task.slabs.Whole(geometry_)), data_diagonal_.data(), 0,
                     data_diagonal_.data());
    if (vectors_.MaxAbs(voxels_, data_diagonal_.data()) == 0) {
      throw Failure(InvalidInput("no usable ray of the scan passes through the grid"));
    }
    start.CopyTo(home, step_.data());
    imaging_.ForEachElement(voxels_, BoundedStep{bounds_, 1, x_.data(), step_.data(), x_.data()});
    if (SlicePreconditioner::Suits(geometry_, penalty_)) {
      cosines_.emplace(workspace_, shape_, penalty_, task.slabs.Whole(geometry_).grid.size[2]);
    }
    Confine(x_);
    matrix_.Forward(matrix_.all_views(), x_.data(), predicted_.data());
  }

  Result<Linearization> Linearize() override {
    const MisfitStep misfit{predicted_.data(),  measured_.data(),  weights_.data(),
                            task_.options.loss, curvature_.data(), rays_.data()};
    const double cost =
        imaging_.ForEachElement(pixels_, misfit) +
        imaging_.ForEachStencil(shape_, PenaltyStep{penalty_, x_.data(), diffusivity_.data()});
    if (!std::isfinite(cost)) return NumericalFailure("the cost of the volume is not finite");
    PullBack(x_.data(), gradient_.data());
    gradient_moved_ = false;

    diagonal_.CopyFrom(data_diagonal_.data());
    imaging_.ForEachStencil(shape_,
                            DiffusionDiagonalStep{penalty_, diffusivity_.data(), diagonal_.data()});
    Confine(diagonal_);
    Confine(gradient_);
    fit_.MultiplyTransposed(workspace_, predicted_.data(), curvature_.data(), true,
                            diagonal_.data() + voxels_);
    WithBounds([&](const Bounds& bounds, int64_t first, int64_t count) {
      imaging_.ForEachElement(count,
                              FreeGradientStep{bounds, x_.data() + first, gradient_.data() + first,
                                               step_.data() + first});
    });
    return Linearization{cost, vectors_.MaxAbs(unknowns_, step_.data())};
  }

  // Makes the candidate too. On a short arc CG goes far along directions that the rays barely see,
  // and the voxels that the bounds then hold back spoil the fit. So, as in More and Toraldo (1991),
  // CG goes on from the projected point, where a few steps mend that.
  DampedSolve Solve(double damping, FunctionRef<bool()> stop) override {
    constexpr int kMaxRounds = 4;
    if (gradient_moved_) ThrowIfError(Linearize().status());
    trial_ = {};
    int iterations = 0;
    for (int round = 1;; ++round) {
      const Array<float>& from = round == 1 ? x_ : candidate_;
      const int steps = SolveOnFreeVariables(from, damping, stop);
      iterations += steps;
      const double unbounded_decrease =
          trial_.predicted_decrease + vectors_.Dot(unknowns_, gradient_.data(), step_.data()) / 2;
      trial_.predicted_decrease += StepWithinBounds(from);
      trial_.clipped = trial_.predicted_decrease < 0.5 * unbounded_decrease;
      if (!trial_.clipped || steps == 0 || round == kMaxRounds) break;
      MultiplyByModel(step_.data(), inverse_.data());
      vectors_.Combine(unknowns_, 1, inverse_.data(), 1, gradient_.data());
      gradient_moved_ = true;
    }
    return {iterations > 0, iterations};
  }

  Trial Try(const StepMix& /*mix*/) override {
    if (gradient_moved_) {  // Then the step and its projections are only those of the last round.
      step_.CopyFrom(candidate_.data());
      vectors_.Combine(unknowns_, -1, x_.data(), 1, step_.data());
      PushForward(step_.data());
    }
    Trial trial = trial_;
    trial.step_norm = std::sqrt(vectors_.Dot(unknowns_, step_.data(), step_.data()));
    if (fit_.size() == 0) {
      vectors_.Combine(pixels_, 1, predicted_.data(), 1, rays_.data());
    } else if (!PredictWithMovedDetector()) {
      trial.cost = HUGE_VAL;
      return trial;
    }
    trial.cost = imaging_.ForEachElement(pixels_, MisfitStep{rays_.data(), measured_.data(),
                                                             weights_.data(), task_.options.loss}) +
                 imaging_.ForEachStencil(shape_, PenaltyStep{penalty_, candidate_.data()});
    return trial;
  }

  void Accept() override {
    x_.swap(candidate_);
    predicted_.swap(rays_);
    if (fit_.size() == 0) return;
    geometry_ = moved_;
    matrix_.SetGeometry(geometry_);
  }

  const Array<float>& volume() const { return x_; }
  double VolumeNorm() { return std::sqrt(vectors_.Dot(voxels_, x_.data(), x_.data())); }

  Stored Finish() {
    workspace_.Describe(task_.summary);
    return workspace_.Keep(std::move(x_), task_.scan);
  }

 private:
  std::array<Array<float>*, 8> UnknownArrays() {
    return {&x_,        &candidate_,     &step_,    &gradient_,
            &diagonal_, &data_diagonal_, &inverse_, &diffusivity_};
  }
  std::array<Array<float>*, 5> PixelArrays() {
    return {&measured_, &weights_, &curvature_, &predicted_, &rays_};
  }
  int64_t BytesNeeded() {
    return static_cast<int64_t>(sizeof(float) * (UnknownArrays().size() * unknowns_ +
                                                 PixelArrays().size() * pixels_) +
                                sizeof(CgState)) +
           ConjugateGradients<float>::BytesNeeded(unknowns_) + fit_.BytesNeeded() +
           (SlicePreconditioner::Suits(geometry_, penalty_)
                ? SlicePreconditioner::BytesNeeded(shape_)
                : 0);
  }
  // The mean share of the data in the diagonal, over the free voxels.
  double DataShare() {
    const double all = vectors_.Dot(voxels_, diagonal_.data(), inverse_.data());
    return all > 0 ? vectors_.Dot(voxels_, data_diagonal_.data(), inverse_.data()) / all : 1;
  }
  // A detector that tilts needs an upright image, larger than itself, beside its staged copy.
  ScanSizes Sizes() const {
    ScanSizes sizes = SizesOf(geometry_);
    if (task_.options.calibration.tilt) sizes.scratch_bytes_per_view *= 4;
    return sizes;
  }

  // Calls body(bounds, first, count) for the voxels, and for the motions, which have no bounds.
  template <typename Body>
  void WithBounds(const Body& body) const {
    body(bounds_, 0, voxels_);
    if (fit_.size() > 0) body(Bounds(), voxels_, fit_.size());
  }

  void Confine(Array<float>& volume) {
    KeepWithin(task_.options.support_radius, geometry_.grid, imaging_, volume.data());
  }

  // rays = J x, for the data's rows of the Jacobian.
  void PushForward(const float* x) {
    matrix_.Forward(matrix_.all_views(), x, rays_.data());
    fit_.Multiply(workspace_, predicted_.data(), x + voxels_, rays_.data());
  }
  // y = J' rays, plus the penalty's matrix times x.
  void PullBack(const float* x, float* y) {
    matrix_.Back(matrix_.all_views(), rays_.data(), y);
    fit_.MultiplyTransposed(workspace_, predicted_.data(), rays_.data(), false, y + voxels_);
    imaging_.ForEachStencil(shape_, DiffusionStep{penalty_, diffusivity_.data(), x, y});
  }

  // y = the Gauss-Newton matrix times x.
  void MultiplyByModel(const float* x, float* y) {
    PushForward(x);
    imaging_.ForEachElement(pixels_, MultiplyStep{curvature_.data(), rays_.data()});
    PullBack(x, y);
  }

  // Leaves the negative of the step in step_, which spares an array for the right side. Returns the
  // number of CG steps.
  int SolveOnFreeVariables(const Array<float>& from, double damping, FunctionRef<bool()> stop) {
    WithBounds([&](const Bounds& bounds, int64_t first, int64_t count) {
      imaging_.ForEachElement(
          count, FreeInverseStep{bounds, static_cast<float>(1 + damping), from.data() + first,
                                 gradient_.data() + first, diagonal_.data() + first,
                                 inverse_.data() + first});
    });
    const auto product = [&](const float* x, float* y, const CgState* on_device) {
      CgState state;
      workspace_.home().Download(&state, on_device, sizeof(state));
      if (state.stop != CgStop::kRunning) return;
      MultiplyByModel(x, y);
      imaging_.ForEachElement(unknowns_,
                              AddProductStep{static_cast<float>(damping), diagonal_.data(), x, y});
    };
    // The cosines take the candidate for scratch, and what a projection spoils is local anyway.
    const bool by_cosines = cosines_ && &from != &candidate_;
    if (by_cosines) cosines_->Balance(DataShare(), damping);
    const auto precondition = [&](const float* x, float* y, const CgState*) {
      if (by_cosines) return cosines_->Apply(unknowns_, inverse_.data(), x, candidate_.data(), y);
      imaging_.ForEachElement(unknowns_, ProductStep{inverse_.data(), x, y});
    };
    // Full arcs stop after a few steps. Short ones need long runs, which restarts would undo.
    const CgRule rule{60, 0.1, 0};
    return solver_.Solve(product, precondition, rule, gradient_.data(), step_.data(), stop)
        .iterations;
  }

  // Makes the candidate from CG's result. step_ becomes the step as taken, and rays_ its
  // projections. Returns the decrease that the model predicts.
  double StepWithinBounds(const Array<float>& from) {
    WithBounds([&](const Bounds& bounds, int64_t first, int64_t count) {
      imaging_.ForEachElement(count, BoundedStep{bounds, -1, from.data() + first,
                                                 step_.data() + first, inverse_.data() + first});
    });
    Confine(inverse_);
    step_.CopyFrom(inverse_.data());
    vectors_.Combine(unknowns_, -1, from.data(), 1, step_.data());
    candidate_.swap(inverse_);

    PushForward(step_.data());
    inverse_.Zero();
    imaging_.ForEachStencil(
        shape_, DiffusionStep{penalty_, diffusivity_.data(), step_.data(), inverse_.data()});
    const double curvature =
        imaging_.ForEachElement(pixels_, WeightedSquareStep{curvature_.data(), rays_.data()}) +
        vectors_.Dot(voxels_, step_.data(), inverse_.data());
    return -vectors_.Dot(unknowns_, gradient_.data(), step_.data()) - curvature / 2;
  }

  // False if the step has moved the detector where the projector cannot follow.
  bool PredictWithMovedDetector() {
    moved_ = fit_.Moved(workspace_, geometry_, step_.data() + voxels_);
    const Status status = Guard([&] {
      matrix_.SetGeometry(moved_);
      return Status();
    });
    if (status.ok()) matrix_.Forward(matrix_.all_views(), candidate_.data(), rays_.data());
    matrix_.SetGeometry(geometry_);
    return status.ok();
  }

  const ReconstructionTask& task_;
  tomography::Geometry& geometry_;
  tomography::Geometry moved_;
  const Shape shape_;
  const Bounds bounds_;
  const GradientPenalty penalty_;
  DetectorFit fit_;
  const int64_t voxels_, unknowns_, pixels_;
  Workspace workspace_;
  VectorKernels<float>& vectors_;
  ImagingKernels& imaging_;
  SlabOperator matrix_;
  ConjugateGradients<float> solver_;
  std::optional<SlicePreconditioner> cosines_;
  Array<float> x_, candidate_, step_, gradient_, diagonal_, inverse_, diffusivity_;
  Array<float> data_diagonal_;  // An estimate of that of A' W A.
  Array<float> measured_, weights_, curvature_, predicted_;
  Array<float> rays_;  // Scratch; after Try(), the candidate's projections.
  Trial trial_;
  bool gradient_moved_ = false;  // To the model's gradient at a projected point.
};

// The rays of a short arc barely see some changes of the volume, so the cost levels off long before
// the picture does. There a step must change the cost ten times less, and the volume
// by only a few times the tolerance. What still moves then is the penalty's doing, and on measured
// scans it makes the picture no better.
void TestSettling(ReconstructionModel& model, double tolerance, IterationControl& control) {
  constexpr double kCostShare = 0.1, kVolumeShare = 5;  // Of the tolerance.
  const std::vector<Iteration>& steps = control.summary().iterations;
  if (steps.size() < 2 || !steps.back().accepted) return;
  const double before = steps[steps.size() - 2].cost;
  if (!(before - steps.back().cost <= kCostShare * tolerance * before)) return;
  const double change = steps.back().step_norm / model.VolumeNorm();
  if (!(change <= kVolumeShare * tolerance)) return;
  control.Stop(Termination::kConverged, "the volume has settled: |step| / |volume| = %.2e <= %.2e",
               change, kVolumeShare * tolerance);
}

Stored Fit(const ReconstructionTask& task, const Stored& start) {
  ReconstructionModel model(task, start);
  const bool short_arc =
      Coverage(task.scan.geometry).range < 0.95 * M_PI && !Calibrates(task.options);
  Options options;
  options.function_tolerance = short_arc ? 0 : task.options.function_tolerance;
  options.gradient_tolerance = 0;
  IterationControl control = task.StartIterating();
  const Observer watch(control, [&](const Iteration& /*latest*/) {
    if (short_arc) TestSettling(model, task.options.function_tolerance, control);
  });
  ThrowIfError(Minimize(model, options, control, task.journal.Follow(model.volume(), control)));
  task.clock.WriteTimes(task.summary);
  return model.Finish();
}

// A helix starts from nothing.
Stored Start(const ReconstructionTask& task) {
  if (std::vector<float> saved = task.journal.TakeVolume(); !saved.empty()) {
    return {task.context.host(), std::move(saved)};
  }
  if (Rises(task.slabs.Whole(task.scan.geometry))) return {};
  tomography::ReconstructOptions smooth = task.options;
  smooth.filter = tomography::Filter::kHann;
  return FilteredBackProjection(
      {task.scan, smooth, task.context, task.clock, task.summary, task.slabs, task.journal});
}

}  // namespace

// Voxels cannot follow sharp edges, and fit them best when the detector's rows line up with the
// slices, which would hide most of a tilt. So the detector is calibrated on blurred projections,
// which are those of a blurred object, and then held while the volume is fitted to the sharp ones.
Stored LeastSquares(const ReconstructionTask& task) {
  if (!Calibrates(task.options)) return Fit(task, Start(task));
  Stored volume;
  {
    StoredScan blurred = Blurred(task.scan, task.context.host());
    tomography::ReconstructOptions options = task.options;
    options.regularization = 1;
    options.penalty = tomography::Penalty::kTotalVariation;
    const ReconstructionTask joint{blurred,      options,    task.context, task.clock,
                                   task.summary, task.slabs, task.journal};
    volume = Fit(joint, Start(joint));
    task.scan.geometry = blurred.geometry;
  }
  if (WasCutShort(task.summary)) return volume;
  tomography::ReconstructOptions held = task.options;
  held.calibration = {};
  return Fit({task.scan, held, task.context, task.clock, task.summary, task.slabs, task.journal},
             volume);
}

}  // namespace piazzi::internal
