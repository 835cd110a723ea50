#include <algorithm>
#include <cmath>

#include "base/collectives.h"
#include "base/guard.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/evaluation/manifolds.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "problems/bundle_adjustment/colmap/cheirality.h"
#include "problems/bundle_adjustment/colmap/errors.h"
#include "problems/bundle_adjustment/colmap/lens_groups.h"
#include "problems/bundle_adjustment/colmap/linked_model.h"
#include "problems/bundle_adjustment/colmap/open_intrinsics.h"
#include "problems/bundle_adjustment/colmap/priors.h"
#include "problems/bundle_adjustment/partition.h"
#include "solver/sparse_solve.h"

namespace piazzi {
namespace {

using internal::ThrowIfError;
using internal::colmap::Geometry;
using internal::colmap::LensGroup;
using internal::colmap::Links;
using internal::colmap::Priors;

internal::Range OwnPoints(const ColmapModel& model, const internal::Ranks& ranks) {
  const internal::Range all{0, static_cast<int64_t>(model.points.size())};
  if (ranks.size() == 1) return all;
  std::vector<int32_t> indices;
  const internal::Range part = all.Part(ranks.rank(), ranks.size());
  for (int64_t point = part.begin; point < part.end; ++point) {
    indices.insert(indices.end(), model.points[point].track.size(), static_cast<int32_t>(point));
  }
  return DividePoints(ranks, all.end, indices)[ranks.rank()];
}

// What outlives one adjustment of a model.
struct Task {
  internal::IterationControl& control;
  Context& context;
  ColmapOptions options;  // The first adjustment makes its priors Cartesian.
  ColmapFindings findings = {};
  std::vector<std::string> warnings = {};
};

// One adjustment of a model, which it leaves alone until it has a result. Each rank has the whole
// model, and solves for some of its points.
class Adjustment {
 public:
  Adjustment(ColmapModel& model, const Links& links, Task& task)
      : model_(model),
        task_(task),
        options_(task.options),
        ranks_(task.context),
        threads_(task.context.host().threads()),
        own_points_(OwnPoints(model, ranks_)),
        links_(links),
        start_(model, links_, threads_),
        geometry_(start_),
        cheirality_(model, links_, start_, options_.loss) {
    CheckSupported(model, links_);
    Priors::MakeCartesian(model, links_, start_, task.options, task.findings, task.warnings);
    Reset();
  }

  // A further round follows if the last has left priors to reject, or points behind their cameras.
  void Run(const Options& options) {
    constexpr int kMaxRounds = 5;
    Summary& summary = task_.control.summary();
    Minimize(options);
    const double initial_cost = task_.control.initial_cost();
    for (int round = 1; Review(summary, options) && round < kMaxRounds &&
                        summary.termination == Termination::kConverged &&
                        summary.iterations.back().index < options.max_iterations;
         ++round) {
      Minimize(options);
    }
    if (!priors_->empty() || cheirality_.restored() > 0) {
      summary.final_cost = CostOf(errors_, options_.loss, threads_) + priors_->Cost(geometry_);
    }
    if (cheirality_.restored() > 0 && summary.final_cost > initial_cost) {
      Reset();
      Measure();
      summary.final_cost = initial_cost;
    }
    task_.findings.restored_points += cheirality_.restored();
    if (Floats() && priors_->empty()) geometry_.RestoreGauge(model_, start_, links_, ScaleIsFree());
    geometry_.StorePoses(start_, links_, model_);
    model_.cameras.swap(cameras_);
    StorePoints(geometry_, errors_, links_, model_);
  }

  // After Run, and while the model is as that left it.
  void Report() const {
    priors_->Report(geometry_, task_.findings, task_.warnings);
    auto& open = task_.findings.open_intrinsics;
    open = FindOpenIntrinsics(model_, links_, geometry_, errors_, *priors_, options_);
    task_.findings.statistics = Summarize(errors_, links_, threads_);
    if (!open.empty()) task_.warnings.push_back(internal::colmap::Describe(open));
  }

  bool RemoveOutliers() {
    return internal::colmap::RemoveOutliers(errors_, links_, options_.max_error, threads_, model_);
  }

 private:
  bool Floats() const { return options_.refine_poses && options_.refine_points; }

  void Reset() {
    geometry_ = start_;
    geometry_.LoadPoints(model_);
    priors_.emplace(model_, links_, options_, geometry_, Floats(), ScaleIsFree());
    groups_ = LensGroup::Gather(model_, links_, geometry_, options_, own_points_);
  }

  void Measure() {
    cameras_ = model_.cameras;
    for (const LensGroup& group : groups_) group.Store(links_, cameras_);
    internal::colmap::Projector(links_, geometry_, cameras_).MeasureAll(errors_);
  }

  // Mends what a round has left. True if another round would gain.
  bool Review(const Summary& summary, const Options& options) {
    if (ranks_.size() > 1) {
      const std::vector<double> all = internal::AllGather<double>(ranks_, OwnValues());
      std::copy(all.begin(), all.end(), geometry_.points.begin());
    }
    if (!priors_->empty()) priors_->Settle(geometry_);
    Measure();
    if (Floats() && priors_->empty() && ScaleIsFree() && cheirality_.IsInsideOut(errors_)) {
      geometry_.MoveSeen({geometry_.Pose(0), geometry_.Pose(0), -1}, links_);
      Measure();
    }
    // Another round could win back no more than this change, and mostly wins a few percent of it.
    constexpr double kTolerances = 100;
    const double change =
        options_.refine_points ? cheirality_.Restore(cameras_, geometry_, errors_) : 0;
    return priors_->Review(geometry_) ||
           change > kTolerances * options.function_tolerance * summary.final_cost;
  }

  // Rendered models start at an exact fit, which the minimizer finds out only once its steps fail.
  // Here the unit is known, so we can tell at once.
  void Minimize(const Options& options) {
    constexpr double kExactPixels = 1e-9;
    const double exact = kExactPixels * std::min(1.0, options_.loss.scale);
    const double exact_cost = exact * exact * static_cast<double>(links_.view_images.size()) / 2;
    internal::IterationControl& control = task_.control;
    control.Continue(/*at_same_cost=*/false);
    const internal::Observer watch(control, [&](const Iteration& step) {
      if (step.cost >= exact_cost) return;
      control.Stop(Termination::kConverged, "the fit is exact: the RMS error is below %g pixels",
                   exact);
    });
    Problem problem = BuildProblem();
    internal::Solve(problem, options, task_.context, control);
  }

  bool ScaleIsFree() const {
    for (size_t i = 0; i < start_.mount_seen.size() && !options_.refine_rigs; ++i) {
      const Vector<double, 3> baseline = start_.Mount(i).translation;
      if (start_.mount_seen[i] && Dot(baseline, baseline) > 0) return false;
    }
    return true;
  }

  Span<double> OwnValues() {
    return {geometry_.points.data() + 3 * own_points_.begin, 3 * own_points_.size()};
  }

  Problem BuildProblem() {
    Problem problem;
    const internal::colmap::GeometryVariables variables{
        problem.AddVariables(geometry_.poses, SE3Manifold{}),
        problem.AddVariables(geometry_.mounts, SE3Manifold{}),
        problem.AddVariables<3>(OwnValues())};
    ThrowIfError(problem.TakeError());
    ThrowIfError(problem.SetLocal(variables.points));
    for (int32_t i = 0; i < variables.poses.size(); ++i) {
      if (options_.refine_poses && start_.pose_seen[i]) continue;
      ThrowIfError(problem.SetConstant(variables.poses[i]));
    }
    for (int32_t i = 0; i < variables.mounts.size(); ++i) {
      if (options_.refine_rigs && start_.mount_seen[i] && i > 0) continue;
      ThrowIfError(problem.SetConstant(variables.mounts[i]));
    }
    if (!options_.refine_points) ThrowIfError(problem.SetConstant(variables.points));
    for (const int32_t point : cheirality_.Held()) {
      if (point < own_points_.begin || point >= own_points_.end) continue;
      ThrowIfError(
          problem.SetConstant(variables.points[static_cast<int32_t>(point - own_points_.begin)]));
    }
    for (LensGroup& group : groups_) group.AddTo(problem, variables, options_.loss);
    if (ranks_.first()) priors_->AddTo(problem, variables);
    return problem;
  }

  ColmapModel& model_;
  Task& task_;
  const ColmapOptions& options_;
  const internal::Ranks ranks_;
  internal::ThreadPool& threads_;
  const internal::Range own_points_;
  const Links& links_;
  const Geometry start_;  // Its points are the model's.
  Geometry geometry_;
  internal::colmap::Cheirality cheirality_;
  std::optional<Priors> priors_;
  std::vector<LensGroup> groups_;
  std::vector<ColmapModel::Camera> cameras_;  // With the groups' values.
  internal::colmap::ViewErrors errors_;
};

void SolveAndFilter(ColmapModel& model, Links& links, const Options& options, Task& task) {
  Adjustment first(model, links, task);
  first.Run(options);
  const bool filters = std::isfinite(task.options.max_error);
  if (filters && internal::WasCutShort(task.control.summary())) {
    task.warnings.emplace_back("the solve was cut short, so no observation was removed");
  } else if (filters && first.RemoveOutliers()) {
    links = {};
    links = internal::colmap::Link(model, task.context.host().threads());
    Adjustment second(model, links, task);
    second.Run(options);
    return second.Report();
  }
  first.Report();
}

template <typename Record>
void CopyRecords(const std::vector<Record>& from, int64_t grain, internal::ThreadPool& threads,
                 std::vector<Record>& to) {
  internal::ReserveLarge(to, from.size());
  to.resize(from.size());
  threads.ForRanges(static_cast<int64_t>(from.size()), grain, [&](internal::Range range) {
    std::copy_n(&from[range.begin], range.size(), &to[range.begin]);
  });
}

}  // namespace

ColmapModel internal::colmap::Copy(const ColmapModel& model, ThreadPool& threads) {
  constexpr int64_t kImageGrain = 8;
  ColmapModel copy{model.cameras, {}, {}, model.rigs, model.frames, model.format};
  CopyRecords(model.images, kImageGrain, threads, copy.images);
  CopyRecords(model.points, kPointGrain, threads, copy.points);
  return copy;
}

Result<Summary> internal::colmap::Solve(ColmapModel& model, Links links, const Options& options,
                                        Context& context, const ColmapOptions& colmap,
                                        ColmapFindings* findings) {
  internal::SolveClock clock(context);
  return Together(internal::Ranks(context), [&]() -> Result<Summary> {
    if (!(colmap.max_error > 0)) return InvalidInput("max_error must be above 0");
    if (!colmap.refine_poses && !colmap.priors.empty()) {
      return InvalidInput("position priors have no effect on fixed poses");
    }
    if (options.update_values_for_callback) {
      return InvalidInput("a COLMAP model cannot be updated for the callback");
    }
    Summary summary;
    internal::IterationControl control(options, clock, summary);
    Task task{control, context, colmap};
    ThreadPool& threads = context.host().threads();
    if (links.track_starts.empty()) links = Link(model, threads);
    std::optional<ColmapModel> copy;  // A second adjustment may fail.
    if (std::isfinite(colmap.max_error)) copy = Copy(model, threads);
    SolveAndFilter(copy ? *copy : model, links, options, task);
    if (copy) model = std::move(*copy);
    summary.warnings.insert(summary.warnings.end(), task.warnings.begin(), task.warnings.end());
    if (findings != nullptr) *findings = std::move(task.findings);
    clock.WriteTimes(summary);
    return summary;
  });
}

Result<Summary> Solve(ColmapModel& model, const Options& options, Context context,
                      const ColmapOptions& colmap, ColmapFindings* findings) {
  return internal::colmap::Solve(model, {}, options, context, colmap, findings);
}

}  // namespace piazzi
