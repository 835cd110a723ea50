// Reconstruction as a problem for the minimizer:
//
//   sum rho(w (A x - b)^2) / 2 + penalty(grad x),   lower <= x <= upper,
//
// where A may depend on unknown motions of the detector. Those follow the voxels in every vector,
// so one CG solves for both.
#include <algorithm>
#include <cmath>
#include <optional>

#include "base/guard.h"
#include "problems/tomography/distributed/slab_operator.h"
#include "problems/tomography/methods/detector_fit.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/methods/noise.h"
#include "problems/tomography/methods/slice_preconditioner.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/coverage.h"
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

class ReconstructionModel final : public RegularizedModel {
 public:
  static MemoryNeed Need(const tomography::Geometry& geometry, const GradientPenalty& penalty,
                         const DetectorFit& fit) {
    constexpr int kVolumes = 7, kScans = 5;
    const int64_t unknowns = geometry.grid.count() + fit.size();
    const bool filters = SlicePreconditioner::Suits(geometry, penalty);
    return {kFloatBytes * (kVolumes * unknowns + kScans * geometry.pixel_count()) +
            int64_t{sizeof(CgState)} + ConjugateGradients<float>::BytesNeeded(unknowns) +
            fit.BytesNeeded() +
            (filters ? SlicePreconditioner::BytesNeeded(VolumeShape(geometry.grid)) : 0)};
  }

  // Full arcs stop CG after a few steps. Short ones need long runs, which restarts would undo.
  ReconstructionModel(const ReconstructionTask& task, Workspace& workspace, SlabOperator& matrix,
                      const GradientPenalty& penalty, DetectorFit& fit, ArrayView<float> spare,
                      ArrayView<const float> start)
      : RegularizedModel(workspace.kernels(), matrix, VolumeShape(task.scan.geometry.grid), penalty,
                         {60, 0.1, 0}, spare, task.scan.geometry.pixel_count()),
        task_(task),
        geometry_(task.scan.geometry),
        workspace_(workspace),
        projector_(matrix),
        fit_(fit),
        data_diagonal_(backend_, count_),
        measured_(backend_, measurements_),
        weights_(workspace.Filled(measurements_, 1)) {
    bounds_ = task.bounds();
    costly_products_ = true;
    curvature_.Reserve(backend_, measurements_);
    diagonal_.Reserve(backend_, unknowns_);
    task.scan.projections.view().CopyTo(measured_.view());
    task.scan.weights.view().CopyTo(weights_.view());
    vectors_.Combine(measurements_, std::pow(PixelNoise(task.scan, task.slabs), -2),
                     weights_.data(), 0, weights_.data());
    matrix.Back(matrix.all_views(), weights_.data(), data_diagonal_.data());
    vectors_.Combine(count_, TypicalEntry(task.slabs.Whole(geometry_)), data_diagonal_.data(), 0,
                     data_diagonal_.data());
    if (vectors_.MaxAbs(count_, data_diagonal_.data()) == 0) {
      throw Failure(InvalidInput("no usable ray of the scan passes through the grid"));
    }
    own_.Zero();
    start.Slice({0, std::min(start.size(), count_)}).CopyTo(own_.view());
    steps_.ForEachElement(count_, ClampStep{bounds_, x_, x_});
    if (SlicePreconditioner::Suits(geometry_, penalty_)) {
      cosines_.emplace(workspace_, shape_, penalty_, task.slabs.Whole(geometry_).grid.size[2]);
    }
    Confine(x_);
    matrix.Forward(matrix.all_views(), x_, predicted_.data());
  }

  void Accept() override {
    RegularizedModel::Accept();
    if (fit_.size() == 0) return;
    geometry_ = moved_;
    projector_.SetGeometry(geometry_);
  }

  double VolumeNorm() { return std::sqrt(vectors_.Dot(count_, x_, x_)); }

 private:
  double Misfit(const float* predicted, bool linearize) override {
    return steps_.ForEachElement(
        measurements_, MisfitStep{predicted, measured_.data(), weights_.data(), task_.options.loss,
                                  linearize ? curvature_.data() : nullptr, rays_.data()});
  }

  void DataDiagonal(float* diagonal) override {
    backend_.Copy(diagonal, data_diagonal_.data(), data_diagonal_.bytes());
    fit_.MultiplyTransposed(workspace_, predicted_.data(), curvature_.data(), true,
                            diagonal + count_);
  }

  void PushForward(const float* x) override {
    RegularizedModel::PushForward(x);
    fit_.Multiply(workspace_, predicted_.data(), x + count_, rays_.data());
  }

  void PullBack(const float* rays, float* y) override {
    RegularizedModel::PullBack(rays, y);
    fit_.MultiplyTransposed(workspace_, predicted_.data(), rays, false, y + count_);
  }

  // The step may have moved the detector where the projector cannot follow.
  bool PredictCandidate() override {
    if (fit_.size() == 0) return RegularizedModel::PredictCandidate();
    moved_ = fit_.Moved(workspace_, geometry_, step_.data() + count_);
    const Status status = Guard([&] {
      projector_.SetGeometry(moved_);
      return Status();
    });
    if (status.ok()) RegularizedModel::PushForward(candidate_);
    projector_.SetGeometry(geometry_);
    return status.ok();
  }

  void Confine(float* values) final {
    KeepWithin(task_.options.support_radius, geometry_.grid, steps_, values);
  }

  // What a projection onto the bounds spoils is local, so later rounds do without the cosines.
  bool PrepareFilter(double damping, bool first_round) override {
    if (!cosines_ || !first_round) return false;
    Scale(diagonal_.data(), step_.data());
    const double free = steps_.ForEachElement(count_, MomentStep{step_.data()});
    backend_.Copy(step_.data(), data_diagonal_.data(), data_diagonal_.bytes());
    Scale(step_.data(), step_.data());
    const double data = steps_.ForEachElement(count_, MomentStep{step_.data()});
    cosines_->Balance(free > 0 ? data / free : 1, damping);
    return true;
  }

  void Filter(const float* /*x*/, float* y) override { cosines_->Apply(y, candidate_); }

  const ReconstructionTask& task_;
  tomography::Geometry& geometry_;
  tomography::Geometry moved_;
  Workspace& workspace_;
  SlabOperator& projector_;
  DetectorFit& fit_;
  std::optional<SlicePreconditioner> cosines_;
  Array<float> data_diagonal_;  // An estimate of that of A' W A.
  Array<float> measured_, weights_;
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

Array<float> Fit(const ReconstructionTask& task, const Array<float>& start) {
  const tomography::Geometry& geometry = task.scan.geometry;
  const GradientPenalty penalty = PenaltyFor(task);
  DetectorFit fit(geometry, task.options.calibration);
  ScanSizes sizes = SizesOf(
      geometry, fit.size() > 0 ? tomography::ProjectorKind::kDirect : task.options.projector);
  // A detector that tilts needs an aligned image, larger than itself, beside its staged copy.
  if (task.options.calibration.tilt) sizes.scratch_bytes_per_view *= 4;
  Workspace workspace(task.backends, sizes, ReconstructionModel::Need(geometry, penalty, fit),
                      task.slabs);
  SlabOperator matrix(workspace, geometry);
  Array<float> volume(workspace.backend(), geometry.grid.count() + fit.size());
  ReconstructionModel model(task, workspace, matrix, penalty, fit, volume.view(), start.view());
  const bool short_arc =
      Coverage(task.scan.geometry).range < 0.95 * M_PI && !Calibrates(task.options);
  Options options;
  options.function_tolerance = short_arc ? 0 : task.options.function_tolerance;
  options.gradient_tolerance = 0;
  IterationControl control = task.StartIterating();
  const Observer watch(control, [&](const Iteration& /*latest*/) {
    if (short_arc) TestSettling(model, task.options.function_tolerance, control);
  });
  task.checkpoint.Follow(control, [&] { return model.x(); });
  ThrowIfError(Minimize(model, options, control, task.checkpoint.state()));
  task.clock.WriteTimes(task.summary);
  if (model.x().data() != volume.data()) model.x().CopyTo(volume.view());
  return task.Finish(workspace, std::move(volume));
}

// A helix starts from nothing.
Array<float> Start(const ReconstructionTask& task) {
  if (Array<float> saved = task.checkpoint.Resume(); !saved.empty()) return saved;
  if (task.scan.helical) return {};
  tomography::ReconstructOptions smooth = task.options;
  smooth.filter = tomography::Filter::kHann;
  return FilteredBackProjection(
      {task.scan, smooth, task.backends, task.clock, task.summary, task.slabs, task.checkpoint});
}

}  // namespace

// Voxels cannot follow sharp edges, and fit them best when the detector's rows line up with the
// slices, which would hide most of a tilt. So the detector is calibrated on blurred projections,
// which are those of a blurred object, and then fixed while the volume is fitted to the sharp ones.
Array<float> LeastSquares(const ReconstructionTask& task) {
  if (!Calibrates(task.options)) return Fit(task, Start(task));
  Array<float> volume;
  {
    CanonicalScan blurred = Blurred(task.scan, *task.backends.host);
    tomography::ReconstructOptions options = task.options;
    options.regularization = 1;
    options.penalty = tomography::Penalty::kTotalVariation;
    const ReconstructionTask joint{blurred,      options,    task.backends,  task.clock,
                                   task.summary, task.slabs, task.checkpoint};
    volume = Fit(joint, Start(joint));
    task.scan.geometry = blurred.geometry;
  }
  if (WasCutShort(task.summary)) return volume;
  tomography::ReconstructOptions fixed = task.options;
  fixed.calibration = {};
  task.checkpoint.state() = {};
  return Fit(
      {task.scan, fixed, task.backends, task.clock, task.summary, task.slabs, task.checkpoint},
      volume);
}

}  // namespace piazzi::internal
