#include "problems/tomography/methods/method_run.h"

#include <algorithm>
#include <cmath>

#include "base/collectives.h"
#include "base/guard.h"
#include "problems/tomography/distributed/scan_shares.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/operators/frame.h"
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

uint64_t FingerprintOf(const Ranks& ranks, const StoredScan& share,
                       const ReconstructOptions& options) {
  if (options.checkpoint.path.empty()) return 0;
  Fingerprint fingerprint = Describe(share.geometry, options);
  for (const Stored* values : {&share.projections, &share.weights}) {
    fingerprint.AddStacked(ranks, values->data(), values->size());
  }
  return fingerprint.value();
}

// The voxels of `inner` in an upright volume on `outer`, which has the same lattice.
Box BoxOf(const Grid& outer, const Grid& inner) {
  const auto along = [&](int axis) {
    const double gap = CornerOf(inner, 0)[axis] - CornerOf(outer, 0)[axis];
    const int64_t first = std::lround(gap / inner.voxel[axis]);
    return Range{first, first + inner.size[axis]};
  };
  return {{along(1), along(0), along(2)}};
}

Stored Dispatch(const ReconstructionTask& task) {
  switch (task.options.method) {
    case Method::kLeastSquares:
      return LeastSquares(task);
    case Method::kFbp:
      return FilteredBackProjection(task);
    case Method::kCgls:
      return Cgls(task);
    default:
      return OrderedSubsets(task);
  }
}

class MethodRun {
 public:
  MethodRun(StoredScan& share, const ReconstructOptions& options, Context& context,
            SolveClock& clock, Summary& summary)
      : share_(share),
        options_(options),
        context_(context),
        clock_(clock),
        summary_(summary),
        ranks_(context),
        fingerprint_(FingerprintOf(ranks_, share, options)) {}

  Stored Alone(const Grid& wanted) {
    Stored volume = Supervised(share_, Slabs());
    const Grid& grid = share_.geometry.grid;
    if (grid.size == wanted.size) return volume;
    const Box part = BoxOf(grid, wanted);
    Stored cropped = Stored::Make(volume.home(), part.count());
    CopyBox(volume.home(), part, {volume.data(), BoxOf(grid, grid)}, {cropped.Write(), part});
    return cropped;
  }

  Stored Divided(const Grid& wanted) {
    const Geometry& whole = share_.geometry;
    const int workers = std::min({ranks_.size(), whole.grid.size[2], whole.rows});
    const std::shared_ptr<Communicator> working = workers < ranks_.size()
                                                      ? ranks_.communicator().Subset(workers)
                                                      : context_.options().communicator;
    StoredScan own = TradeViewsForRows(workers);
    std::vector<float> slab;
    const auto work = [&] {
      const int halo = options_.method == Method::kSartTv ? kDenoiseIterations : 1;
      const Slabs slabs(Ranks(working.get()), whole, halo);
      own.geometry = slabs.Own();
      slab = Supervised(own, slabs).Release();
      return Status();
    };
    ShareOutcome(working != nullptr ? Ranks(working.get()).Together(work) : Status());
    own = {};
    const Box box = BoxOf(whole.grid, wanted);
    return {context_.host(),
            MoveBoxes(ranks_, context_.host(), Divide(BoxOf(whole.grid, whole.grid), workers), slab,
                      AllGather<Box>(ranks_, {&box, 1}))};
  }

 private:
  Stored Supervised(StoredScan& scan, const Slabs& slabs) {
    Journal journal(slabs.ranks(), options_.checkpoint, fingerprint_,
                    VolumeShape(scan.geometry.grid), context_.host());
    Stored volume = Dispatch({scan, options_, context_, clock_, summary_, slabs, journal});
    if (!summary_.iterations.empty())
      journal.Save(summary_.iterations.back().index, volume.vector());
    journal.Report(summary_);
    return volume;
  }

  // Cuts the last axis as Slabs does. The other ranks get nothing.
  std::vector<Box> Divide(const Box& all, int workers) const {
    std::vector<Box> boxes(ranks_.size());
    for (int rank = 0; rank < workers; ++rank) {
      boxes[rank] = all.With(2, all.axes[2].Part(rank, workers));
    }
    return boxes;
  }

  StoredScan TradeViewsForRows(int workers) {
    const Geometry& whole = share_.geometry;
    const Box all{{Range{0, static_cast<int64_t>(whole.views.size())}, Range{0, whole.columns},
                   Range{0, whole.rows}}};
    std::vector<Box> by_views;
    for (const Range views : ViewsOfRanks(ranks_, share_)) by_views.push_back(all.With(0, views));
    const auto trade = [&](Stored& values) {
      Backend& host = context_.host();
      return Stored(host,
                    MoveBoxes(ranks_, host, by_views, values.Release(), Divide(all, workers)));
    };
    StoredScan own;
    own.sample_radius = share_.sample_radius;
    own.projections = trade(share_.projections);
    if (ranks_.Any(!share_.weights.empty())) own.weights = trade(share_.weights);
    return own;
  }

  // Tells the ranks that had nothing to do how the first one fared.
  void ShareOutcome(const Status& status) {
    const auto share = [&](auto&... values) {
      (ranks_.Broadcast(0, &values, sizeof(values)), ...);
    };
    StatusCode code = status.code();
    std::string error = status.message();
    share(code);
    ranks_.Broadcast(0, error);
    ThrowIfError({code, error});
    Plan& plan = summary_.plan;
    share(summary_.initial_cost, summary_.final_cost, summary_.termination, plan.device,
          plan.evaluate, plan.linear_solver, plan.precision);
    ranks_.Broadcast(0, summary_.iterations);
    ranks_.Broadcast(0, summary_.message);
    ranks_.Broadcast(0, plan.reason);
  }

  StoredScan& share_;
  const ReconstructOptions& options_;
  Context& context_;
  SolveClock& clock_;
  Summary& summary_;
  const Ranks ranks_;
  const uint64_t fingerprint_;
};

}  // namespace

Status CheckLongRun(const Context& context, const StoredScan& share,
                    const ReconstructOptions& options) {
  PIAZZI_RETURN_IF_ERROR(CheckCheckpointing(options.checkpoint));
  const bool saves = !options.checkpoint.path.empty();
  if (saves && (options.method == Method::kFbp || options.method == Method::kCgls)) {
    return Unavailable(std::string(Name(options.method)) + " cannot go on from a checkpoint");
  }
  const Ranks ranks(context);
  if (share.projections.on_gpu() && (saves || ranks.distributed())) {
    return Unavailable("ranks and checkpoints need the scan in host memory");
  }
  if (Calibrates(options) && (saves || ranks.distributed())) {
    return Unavailable("calibration needs one process, and takes no checkpoint");
  }
  Fingerprint all = Describe(share.geometry, options);
  all.Add(IterationLimit(options), options.function_tolerance, options.filter, options.pad,
          options.device, saves, share.centre_known);
  ranks.RequireSame(all.value(), "options or geometry");
  return {};
}

Stored RunMethod(StoredScan& share, const Grid& wanted, const ReconstructOptions& options,
                 Context& context, SolveClock& clock, Summary& summary) {
  MethodRun run(share, options, context, clock, summary);
  return Ranks(context).distributed() ? run.Divided(wanted) : run.Alone(wanted);
}

}  // namespace piazzi::internal
