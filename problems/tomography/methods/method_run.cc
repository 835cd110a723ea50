#include "problems/tomography/methods/method_run.h"

#include <algorithm>
#include <cmath>

#include "base/collectives.h"
#include "base/guard.h"
#include "problems/tomography/distributed/scan_partition.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/workspace.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// Of all that decides which volume a run is heading for.
Fingerprint Describe(const Geometry& geometry, const ReconstructOptions& options) {
  Fingerprint fingerprint;
  AddGeometry(geometry, fingerprint);
  return fingerprint.Add(options.method, options.regularization, options.penalty, options.loss.kind,
                         options.loss.scale, options.lower_bound, options.upper_bound,
                         options.support_radius, options.subsets, options.relaxation);
}

uint64_t FingerprintOf(const Ranks& ranks, const CanonicalScan& partition,
                       const ReconstructOptions& options) {
  if (options.checkpoint.path.empty()) return 0;
  Fingerprint fingerprint = Describe(partition.geometry, options);
  for (const Array<float>* values : {&partition.projections, &partition.weights}) {
    fingerprint.AddStacked(ranks, values->data(), values->size());
  }
  return fingerprint.value();
}

// The voxels of `inner` in a canonical volume on `outer`, which has the same lattice.
Box BoxOf(const Grid& outer, const Grid& inner) {
  const auto along = [&](int axis) {
    const double gap = CornerOf(inner, 0)[axis] - CornerOf(outer, 0)[axis];
    const int64_t first = std::lround(gap / inner.voxel[axis]);
    return Range{first, first + inner.size[axis]};
  };
  return {{along(1), along(0), along(2)}};
}

Array<float> Dispatch(const ReconstructionTask& task) {
  switch (task.options.method) {
    case Method::kLeastSquares:
      return LeastSquares(task);
    case Method::kFbp: {
      task.clock.EndSetUp();
      const ScopedTimer timer(task.clock.step_seconds);
      return FilteredBackProjection(task);
    }
    case Method::kCgls:
      return Cgls(task);
    default:
      return OrderedSubsets(task);
  }
}

class MethodRun {
 public:
  MethodRun(CanonicalScan& partition, const ReconstructOptions& options, const Ranks& ranks,
            Backends& backends, SolveClock& clock, Summary& summary)
      : partition_(partition),
        options_(options),
        backends_(backends),
        host_(*backends.host),
        clock_(clock),
        summary_(summary),
        ranks_(ranks),
        fingerprint_(FingerprintOf(ranks_, partition, options)) {}

  Array<float> Alone(const Grid& wanted) {
    Array<float> volume = Supervised(partition_, Slabs());
    const Grid& grid = partition_.geometry.grid;
    if (grid.size == wanted.size) return volume;
    const Box part = BoxOf(grid, wanted);
    Backend& backend = *volume.view().backend();
    Array<float> cropped(backend, part.count());
    CopyBox(backend, part, {volume.data(), BoxOf(grid, grid)}, {cropped.data(), part});
    return cropped;
  }

  Array<float> Divided(const Grid& wanted) {
    const Geometry& whole = partition_.geometry;
    const int workers = std::min({ranks_.size(), whole.grid.size[2], whole.rows});
    const auto subset = workers < ranks_.size() ? ranks_.communicator().Subset(workers) : nullptr;
    Communicator* working = workers < ranks_.size() ? subset.get() : &ranks_.communicator();
    CanonicalScan own = TradeViewsForRows(workers);
    Array<float> slab;
    const auto work = [&] {
      const int halo = options_.method == Method::kSartTv ? kDenoiseIterations : 1;
      const Slabs slabs(Ranks(working), whole, halo);
      own.geometry = slabs.Own();
      slab = Supervised(own, slabs);
      return Status();
    };
    BroadcastOutcome(working != nullptr ? Ranks(working).Together(work) : Status());
    own = {};
    const Box box = BoxOf(whole.grid, wanted);
    return Move(Divide(BoxOf(whole.grid, whole.grid), workers), std::move(slab),
                AllGather<Box>(ranks_, {&box, 1}));
  }

 private:
  Array<float> Supervised(CanonicalScan& scan, const Slabs& slabs) {
    VolumeCheckpoint checkpoint(slabs.ranks(), options_.checkpoint, fingerprint_,
                                VolumeShape(scan.geometry.grid), host_);
    Array<float> volume =
        Dispatch({scan, options_, backends_, clock_, summary_, slabs, checkpoint});
    checkpoint.Finish(volume.view(), summary_);
    return volume;
  }

  Array<float> Move(const std::vector<Box>& have, Array<float> values,
                    const std::vector<Box>& want) {
    Array<float> moved(host_, want[ranks_.rank()].count());
    MoveBoxes(ranks_, host_, have, values.data(), want, moved.data());
    return moved;
  }

  // Cuts the last axis as Slabs does. The other ranks get nothing.
  std::vector<Box> Divide(const Box& all, int workers) const {
    std::vector<Box> boxes(ranks_.size());
    for (int rank = 0; rank < workers; ++rank) {
      boxes[rank] = all.With(2, all.axes[2].Part(rank, workers));
    }
    return boxes;
  }

  CanonicalScan TradeViewsForRows(int workers) {
    const Geometry& whole = partition_.geometry;
    const Box all{{Range{0, static_cast<int64_t>(whole.views.size())}, Range{0, whole.columns},
                   Range{0, whole.rows}}};
    std::vector<Box> by_views;
    for (const Range views : ViewsOfRanks(ranks_, partition_))
      by_views.push_back(all.With(0, views));
    const auto trade = [&](Array<float>& values) {
      return Move(by_views, std::move(values), Divide(all, workers));
    };
    CanonicalScan own;
    own.sample_radius = partition_.sample_radius;
    own.helical = partition_.helical;
    own.projections = trade(partition_.projections);
    if (ranks_.Any(!partition_.weights.empty())) own.weights = trade(partition_.weights);
    return own;
  }

  // Tells the ranks that had nothing to do how the first one fared.
  void BroadcastOutcome(const Status& status) {
    const auto broadcast = [&](auto&... values) {
      (ranks_.Broadcast(0, &values, sizeof(values)), ...);
    };
    StatusCode code = status.code();
    std::string error = status.message();
    broadcast(code);
    ranks_.Broadcast(0, error);
    ThrowIfError({code, error});
    broadcast(summary_.initial_cost, summary_.final_cost, summary_.termination);
    ranks_.Broadcast(0, summary_.iterations);
    ranks_.Broadcast(0, summary_.message);
    ranks_.Broadcast(0, summary_.plan.reason);
  }

  CanonicalScan& partition_;
  const ReconstructOptions& options_;
  Backends& backends_;
  Backend& host_;
  SolveClock& clock_;
  Summary& summary_;
  const Ranks ranks_;
  const uint64_t fingerprint_;
};

}  // namespace

Array<float> ReconstructionTask::Finish(const Workspace& workspace, Array<float> array) const {
  summary.plan.reason = workspace.Describe();
  const ArrayView<float> volume = array.view().Slice({0, scan.geometry.grid.count()});
  Backend& backend = *scan.projections.view().backend();
  const bool final =
      options.method == Method::kFbp && volume.backend() == &backends.device && !volume.on_gpu();
  if (volume.backend() == &backend || final) return array;
  Array<float> copy(backend, volume.size());
  volume.CopyTo(copy.view());
  return copy;
}

Status CheckLongRun(const Ranks& ranks, const Geometry& geometry, bool centre_known, bool on_gpu,
                    const ReconstructOptions& options) {
  PIAZZI_RETURN_IF_ERROR(CheckCheckpointing(options.checkpoint));
  const bool saves = !options.checkpoint.path.empty();
  if (saves && (options.method == Method::kFbp || options.method == Method::kCgls)) {
    return Unavailable(std::string(Name(options.method)) + " cannot go on from a checkpoint");
  }
  if (on_gpu && (saves || ranks.distributed())) {
    return Unavailable("ranks and checkpoints need the scan in host memory");
  }
  if (Calibrates(options) && (saves || ranks.distributed())) {
    return Unavailable("calibration needs one process, and takes no checkpoint");
  }
  Fingerprint all = Describe(geometry, options);
  all.Add(IterationLimit(options), options.function_tolerance, options.filter, options.pad,
          options.device, saves, centre_known, options.projector, options.slab_slices);
  ranks.RequireSame(all.value(), "options or geometry");
  return {};
}

Array<float> RunMethod(CanonicalScan& partition, const Grid& wanted,
                       const ReconstructOptions& options, const Ranks& ranks, Backends& backends,
                       SolveClock& clock, Summary& summary) {
  MethodRun run(partition, options, ranks, backends, clock, summary);
  return ranks.distributed() ? run.Divided(wanted) : run.Alone(wanted);
}

}  // namespace piazzi::internal
