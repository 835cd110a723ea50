// The classical iterative methods, which run for a given number of iterations.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "linear_solvers/iterative/conjugate_gradients.h"
#include "problems/tomography/distributed/slab_operator.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/methods/noise.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/support.h"

namespace piazzi::internal {
namespace {

using tomography::Method;

// Adds an iteration to the summary. False if it is the last.
bool Record(const ReconstructionTask& task, IterationControl& control, double cost) {
  const int index =
      task.checkpoint.state().iteration + static_cast<int>(task.summary.iterations.size());
  control.Record({index, cost});
  return control.AllowsMore(index);
}

// Subset s has every `count`th view from s on. They are visited in steps of the golden ratio, so
// that each looks from far away from the last few.
struct Subsets {
  Subsets(int view_count, int count) {
    auto stride = static_cast<int64_t>(std::lround(0.382 * count));
    while (std::gcd(stride, count) != 1) ++stride;
    for (int k = 0; k < count; ++k) {
      const auto first = static_cast<int64_t>(views.size());
      for (auto v = static_cast<int>(k * stride % count); v < view_count; v += count) {
        views.push_back(v);
      }
      ranges.push_back({first, static_cast<int64_t>(views.size())});
    }
  }

  Span<const int> operator[](Range range) const { return {&views[range.begin], range.size()}; }
  int largest() const { return static_cast<int>(ranges.front().size()); }
  bool single() const { return ranges.size() == 1; }

  std::vector<int> views;
  std::vector<Range> ranges;
};

int SubsetCount(const ReconstructionTask& task) {
  const auto views = static_cast<int>(task.scan.geometry.views.size());
  if (task.options.method == Method::kSirt) return 1;
  if (task.options.subsets > 0) return std::min(task.options.subsets, views);
  return task.options.method == Method::kMlem ? 1 : views;
}

// A subset has too few views for the Fourier projector.
tomography::ProjectorKind ProjectorFor(const tomography::ReconstructOptions& options,
                                       bool all_views) {
  if (!all_views && options.projector == tomography::ProjectorKind::kFourier) {
    throw Failure(
        InvalidInput("the Fourier projector takes all views at once, so it needs one subset"));
  }
  return all_views ? options.projector : tomography::ProjectorKind::kDirect;
}

class SubsetIteration {
 public:
  explicit SubsetIteration(const ReconstructionTask& task)
      : task_(task),
        geometry_(task.scan.geometry),
        subsets_(static_cast<int>(geometry_.views.size()), SubsetCount(task)),
        voxels_(geometry_.grid.count()),
        pixels_(geometry_.pixels_per_view()),
        workspace_(task.backends, SizesOf(geometry_, ProjectorFor(task.options, subsets_.single())),
                   Need(), task.slabs),
        matrix_(workspace_, geometry_),
        volume_(workspace_.Filled(voxels_, 1)),
        measured_(workspace_.backend(), geometry_.pixel_count()),
        lengths_(workspace_.backend(), geometry_.pixel_count()),
        corrections_(workspace_.backend(), subsets_.largest() * pixels_) {
    for (size_t k = 0; k < subsets_.views.size(); ++k) {
      CopyView(task.scan.projections, k, measured_.data() + k * pixels_);
    }
    matrix_.Forward(subsets_.views, volume_.data(), lengths_.data());
    DropUnusableRays();
    Start();
  }

  Array<float> Run() {
    task_.checkpoint.Resume().view().CopyTo(volume_.view());
    IterationControl control = task_.StartIterating();
    task_.checkpoint.Follow(control, [this] { return volume_.view(); });
    for (double cost = Cost(); Record(task_, control, cost);) {
      const ScopedTimer timer(task_.clock.step_seconds);
      cost = subsets_.single() ? SweepAtOnce() : SweepBySubsets();
    }
    if (!subsets_.single()) task_.summary.final_cost = Cost();
    return task_.Finish(workspace_, std::move(volume_));
  }

 private:
  bool denoises() const {
    return task_.options.method == Method::kSartTv && task_.options.regularization > 0;
  }

  MemoryNeed Need() const {
    const int volumes = 1 + (subsets_.single() ? 2 : 0) +
                        (denoises() ? 1 + ImagingKernels::kDenoiseScratchImages : 0);
    return {kFloatBytes *
                (volumes * voxels_ + 2 * geometry_.pixel_count() + subsets_.largest() * pixels_),
            subsets_.single() ? 0 : subsets_.largest()};
  }

  // The kth view in the order of the subsets.
  void CopyView(const Array<float>& source, size_t k, float* target) {
    const int64_t first = subsets_.views[k] * pixels_;
    source.view().Slice({first, first + pixels_}).CopyTo({target, pixels_, &workspace_.backend()});
  }

  // A ray of no length brings no correction.
  void DropUnusableRays() {
    if (FindBelow(task_.scan.weights.view(), std::numeric_limits<float>::denorm_min()) < 0) return;
    for (size_t k = 0; k < subsets_.views.size(); ++k) {
      CopyView(task_.scan.weights, k, corrections_.data());
      workspace_.backend().kernels<ScanKernels>().Mask(pixels_, corrections_.data(),
                                                       lengths_.data() + k * pixels_);
    }
  }

  // Every threshold is relative, so the unit of length does not matter.
  void Start() {
    constexpr double kGrazing = 0.05, kNegligible = 1e-4;
    VectorKernels<float>& vectors = workspace_.vectors();
    const double longest = vectors.MaxAbs(lengths_.size(), lengths_.data());
    const double darkest = vectors.MaxAbs(measured_.size(), measured_.data());
    if (longest == 0) throw Failure(InvalidInput("no ray of the scan passes through the grid"));
    min_length_ = static_cast<float>(kGrazing * longest);
    min_prediction_ = static_cast<float>(kNegligible * kNegligible * darkest);
    rule_ = {static_cast<float>(task_.options.relaxation),
             static_cast<float>(kNegligible * TypicalEntry(task_.slabs.Whole(geometry_))),
             task_.options.method == Method::kMlem, task_.bounds()};
    const auto level = static_cast<float>(rule_.multiplicative ? darkest / longest : 0);
    vectors.Fill(voxels_, rule_.bounds.Apply(level), volume_.data());
    if (denoises()) {
      // The fewer views an update has, the more noise it leaves.
      const double share = 0.07 * std::sqrt(static_cast<double>(subsets_.ranges.size()));
      tv_weight_ = static_cast<float>(share * task_.options.regularization *
                                      VoxelNoise(task_.scan, task_.slabs));
    }
    if (!subsets_.single()) return;
    sums_ = Array<float>(workspace_.backend(), voxels_);
    coverage_ = Array<float>(workspace_.backend(), voxels_);
    vectors.Fill(corrections_.size(), 1, corrections_.data());
    matrix_.Back(subsets_.views, corrections_.data(), coverage_.data());
    if (!workspace_.plan().gridding) return;
    // The Fourier projector rings, so what it gives near 0 is no fit divisor.
    constexpr double kRingingOfSums = 0.02, kRingingOfRays = 1e-3;
    rule_.min_coverage =
        static_cast<float>(kRingingOfSums * vectors.MaxAbs(voxels_, coverage_.data()));
    min_prediction_ = static_cast<float>(kRingingOfRays * darkest);
  }

  // Makes a subset's corrections, and gives its share of the cost.
  double Correct(Range subset) {
    matrix_.Forward(subsets_[subset], volume_.data(), corrections_.data());
    const int64_t first = subset.begin * pixels_;
    const CorrectionStep step{measured_.data() + first, lengths_.data() + first,
                              corrections_.data(),      min_length_,
                              min_prediction_,          rule_.multiplicative};
    return workspace_.imaging().ForEachElement(subset.size() * pixels_, step) / 2;
  }

  double Cost() {
    double cost = 0;
    for (const Range subset : subsets_.ranges) cost += Correct(subset);
    return cost;
  }

  // The corrections are those that the last cost left behind.
  double SweepAtOnce() {
    matrix_.Back(subsets_.views, corrections_.data(), sums_.data());
    workspace_.imaging().ForEachElement(
        voxels_, UpdateStep{rule_, sums_.data(), coverage_.data(), volume_.data()});
    Denoise();
    Confine();
    return Cost();
  }

  // The cost takes each subset as the sweep found it.
  double SweepBySubsets() {
    double cost = 0;
    for (const Range subset : subsets_.ranges) {
      cost += Correct(subset);
      matrix_.Update(subsets_[subset], corrections_.data(), rule_, volume_.data());
      Confine();
    }
    Denoise();
    Confine();
    return cost;
  }

  void Confine() {
    KeepWithin(task_.options.support_radius, geometry_.grid, workspace_.imaging(), volume_.data());
  }

  void Denoise() {
    if (!(tv_weight_ > 0)) return;
    Array<float> denoised(workspace_.backend(), voxels_);
    workspace_.imaging().Denoise(VolumeShape(geometry_.grid), tv_weight_, kDenoiseIterations,
                                 volume_.data(), denoised.data());
    workspace_.imaging().ForEachElement(voxels_,
                                        ClampStep{rule_.bounds, denoised.data(), volume_.data()});
  }

  const ReconstructionTask& task_;
  const tomography::Geometry& geometry_;
  const Subsets subsets_;
  const int64_t voxels_, pixels_;
  Workspace workspace_;
  SlabOperator matrix_;
  Array<float> volume_, measured_, lengths_, corrections_, sums_, coverage_;
  UpdateRule rule_;
  float min_length_ = 0, min_prediction_ = 0, tv_weight_ = 0;
};

}  // namespace

Array<float> OrderedSubsets(const ReconstructionTask& task) { return SubsetIteration(task).Run(); }

// CG on the normal equations. Its model value is the cost, less that of the zero volume.
Array<float> Cgls(const ReconstructionTask& task) {
  const tomography::Geometry& geometry = task.scan.geometry;
  const int64_t voxels = geometry.grid.count(), pixels = geometry.pixel_count();
  const int64_t bytes = kFloatBytes * (2 * voxels + pixels) + int64_t{sizeof(CgState)} +
                        ConjugateGradients<float>::BytesNeeded(voxels);
  Workspace workspace(task.backends, SizesOf(geometry, task.options.projector), {bytes},
                      task.slabs);
  Backend& backend = workspace.backend();
  SlabOperator matrix(workspace, geometry);
  Array<float> projections(backend, pixels), right_side(backend, voxels), volume(backend, voxels);
  task.scan.projections.view().CopyTo(projections.view());
  matrix.Back(matrix.all_views(), projections.data(), right_side.data());
  const double start = workspace.vectors().Dot(pixels, projections.data(), projections.data()) / 2;

  // Each product begins with the state that the step before it left.
  IterationControl control = task.StartIterating();
  const ScopedTimer timer(task.clock.linear_solver_seconds);
  bool running = true;
  const auto product = [&](const float* x, float* y, const CgState* on_device) {
    CgState state;
    backend.Download(&state, on_device, sizeof(state));
    running = running && Record(task, control, std::max(start + state.model, 0.0));
    if (!running || state.stop != CgStop::kRunning) return backend.Zero(y, voxels * kFloatBytes);
    matrix.Forward(matrix.all_views(), x, projections.data());
    matrix.Back(matrix.all_views(), projections.data(), y);
  };
  constexpr double kRounding = 1e-6;
  const CgState state = ConjugateGradients<float>(backend, voxels, *workspace.kernels().cg)
                            .Solve(product, BlockDiagonalView(),
                                   {std::max(IterationLimit(task.options), 1) + 1, 0, kRounding},
                                   right_side.data(), volume.data(), [&] { return !running; });
  if (running) {
    if (state.iterations >= static_cast<int>(task.summary.iterations.size())) {
      Record(task, control, std::max(start + state.model, 0.0));
    }
    task.summary.termination = Termination::kConverged;
    task.summary.message = "the normal equations hold to rounding";
  }
  return task.Finish(workspace, std::move(volume));
}

}  // namespace piazzi::internal
