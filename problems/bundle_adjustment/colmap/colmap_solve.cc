#include <absl/strings/str_format.h>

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
#include "problems/bundle_adjustment/colmap/marginals.h"
#include "problems/bundle_adjustment/colmap/open_intrinsics.h"
#include "problems/bundle_adjustment/colmap/priors/control_points.h"
#include "problems/bundle_adjustment/colmap/priors/priors.h"
#include "problems/bundle_adjustment/partition.h"
#include "solver/problem/problem_data.h"
#include "solver/sparse_solve.h"

namespace piazzi {
namespace {

using internal::ThrowIfError;
using internal::colmap::Geometry;
using internal::colmap::LensGroup;
using internal::colmap::Links;
using internal::colmap::Priors;

internal::Range OwnPoints(const Links& links, const internal::Ranks& ranks) {
  const internal::Range all{0, links.point_count()};
  if (ranks.size() == 1) return all;
  std::vector<int32_t> indices;
  const internal::Range part = all.Part(ranks.rank(), ranks.size());
  for (int64_t point = part.begin; point < part.end; ++point) {
    indices.insert(indices.end(), links.Track(point).size(), static_cast<int32_t>(point));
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
  int64_t marked_points = 0;  // The model's last.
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
        own_points_(OwnPoints(links, ranks_)),
        links_(links),
        start_(model, links_, threads_),
        geometry_(start_),
        constants_(model, links_, start_, options_),
        cheirality_(model, links_, start_, options_.loss) {
    geometry_.LoadPoints(model);
    Priors::MakeCartesian(model, links_, geometry_, task.options, task.findings, task.warnings);
    Begin();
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
      summary.final_cost = Cost();
    }
    if (cheirality_.restored() > 0 && summary.final_cost > initial_cost) {
      geometry_ = start_;
      geometry_.LoadPoints(model_);
      Begin();
      Measure();
      summary.final_cost = initial_cost;
    }
    if (priors_->scales_rigs()) {
      task_.warnings.push_back(absl::StrFormat(
          "the rigs are not in the unit of the known positions, so they are scaled by %.6g",
          geometry_.scale));
    }
    task_.findings.restored_points += cheirality_.restored();
    if (const std::optional<size_t> anchor = Anchor(); anchor && priors_->empty()) {
      geometry_.RestoreGauge(model_, start_, links_, *anchor, ScaleIsFree());
    }
    geometry_.StorePoses(start_, links_, model_);
    model_.cameras.swap(cameras_);
    StorePoints(geometry_, errors_, links_, model_);
  }

  // After Run, and while the model is as that left it.
  void Report() {
    priors_->Report(geometry_, task_.findings, task_.warnings);
    auto& open = task_.findings.open_intrinsics;
    open = FindOpenIntrinsics(model_, links_, geometry_, errors_, *priors_, constants_, options_);
    task_.findings.statistics = Summarize(errors_, links_, threads_);
    if (options_.loss.kind != LossKind::kSquared) {
      task_.findings.median_error = MedianOf(errors_, threads_);
    }
    if (options_.estimate_covariances) {
      internal::colmap::ModelProblem built = BuildProblem();
      task_.findings.covariances =
          EstimateMarginals(model_, links_, geometry_, constants_, groups_, built, task_.context);
    }
    if (!open.empty()) task_.warnings.push_back(internal::colmap::Describe(open));
  }

  bool RemoveOutliers() {
    return internal::colmap::RemoveOutliers(errors_, links_, FirstMarked(), options_.max_error,
                                            threads_, model_, task_.findings);
  }

 private:
  int64_t FirstMarked() const { return links_.point_count() - task_.marked_points; }

  // Whether the whole model may be moved.
  bool Floats() const {
    return options_.refine_points && constants_.points.empty() &&
           std::count(constants_.poses.begin(), constants_.poses.end(), true) == 0;
  }

  // The pose about which the gauge is restored, unless constants fix all of that.
  std::optional<size_t> Anchor() const {
    std::vector<size_t> free, held;
    for (size_t i = 0; i < start_.pose_seen.size(); ++i) {
      if (start_.pose_seen[i]) (constants_.poses[i] ? held : free).push_back(i);
    }
    if (!options_.refine_points || !constants_.points.empty() || free.empty() || held.size() > 1) {
      return std::nullopt;
    }
    return held.empty() ? free[0] : held[0];
  }

  void Begin() {
    priors_.emplace(model_, links_, options_, geometry_, Floats(), ScaleIsFree());
    groups_ = LensGroup::Gather(model_, links_, geometry_, constants_, options_, own_points_,
                                FirstMarked());
  }

  double Cost() const {
    const int64_t marks = links_.track_starts[FirstMarked()];
    const Span<const internal::colmap::ViewError> errors = errors_;
    return CostOf(errors.subspan(0, marks), options_.loss, threads_) +
           CostOf(errors.subspan(marks, errors.size() - marks), {}, threads_) +
           priors_->Cost(geometry_);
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
        options_.refine_points ? cheirality_.Restore(cameras_, constants_, geometry_, errors_) : 0;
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
    internal::colmap::ModelProblem built = BuildProblem();
    built.problem.data().migrate_checkpoint = [this](Span<const double> saved, Span<double> state) {
      for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
        if (!group->Migrate(links_, saved, state)) return false;
      }
      if (saved.size() != state.size()) return false;
      std::copy(saved.begin(), saved.end(), state.begin());  // Poses and mounts.
      return true;
    };
    internal::Solve(built.problem, options, task_.context, control);
  }

  bool ScaleIsFree() const {
    for (size_t i = 0; i < start_.mount_seen.size(); ++i) {
      const Vector<double, 3> baseline = start_.Mount(i).translation;
      if (start_.mount_seen[i] && constants_.mounts[i] && Dot(baseline, baseline) > 0) return false;
    }
    return true;
  }

  Span<double> OwnValues() {
    return {geometry_.points.data() + 3 * own_points_.begin, 3 * own_points_.size()};
  }

  internal::colmap::ModelProblem BuildProblem() {
    internal::colmap::ModelProblem built;
    Problem& problem = built.problem;
    constant_poses_ = geometry_.poses;
    const internal::colmap::GeometryVariables& variables =
        built.geometry = {problem.AddVariables(geometry_.poses, SE3Manifold{}),
                          problem.AddVariables(constant_poses_, SE3Manifold{}),
                          problem.AddVariables(geometry_.mounts, SE3Manifold{}),
                          problem.AddVariables<3>(OwnValues())};
    ThrowIfError(problem.TakeError());
    ThrowIfError(problem.SetLocal(variables.points));
    ThrowIfError(problem.SetConstant(variables.constant_poses));
    for (int32_t i = 0; i < variables.poses.size(); ++i) {
      if (!constants_.poses[i] && start_.pose_seen[i]) continue;
      ThrowIfError(problem.SetConstant(variables.poses[i]));
    }
    for (int32_t i = 0; i < variables.mounts.size(); ++i) {
      if (!constants_.mounts[i] && start_.mount_seen[i]) continue;
      ThrowIfError(problem.SetConstant(variables.mounts[i]));
    }
    if (constants_.all_points) ThrowIfError(problem.SetConstant(variables.points));
    for (const std::vector<int32_t>& points : {constants_.points, cheirality_.Held()}) {
      for (const int32_t point : points) {
        if (point < own_points_.begin || point >= own_points_.end) continue;
        ThrowIfError(
            problem.SetConstant(variables.points[static_cast<int32_t>(point - own_points_.begin)]));
      }
    }
    for (LensGroup& group : groups_) {
      built.lenses.push_back(group.AddTo(problem, variables, options_.loss));
    }
    priors_->AddTo(problem, variables, own_points_, ranks_.first());
    return built;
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
  std::vector<double> constant_poses_;
  const internal::colmap::Constants constants_;
  internal::colmap::Cheirality cheirality_;
  std::optional<Priors> priors_;
  std::vector<LensGroup> groups_;
  std::vector<ColmapModel::Camera> cameras_;  // With the groups' values.
  internal::colmap::ViewErrors errors_;
};

void SolveAndFilter(ColmapModel& model, Links& links, const Options& options, Task& task) {
  internal::ThreadPool& threads = task.context.host().threads();
  KeepLocalPoints(model, task.options, threads, links);
  Adjustment first(model, links, task);
  first.Run(options);
  const bool filters = std::isfinite(task.options.max_error);
  if (filters && internal::WasCutShort(task.control.summary())) {
    task.warnings.emplace_back("the solve was cut short, so no observation was removed");
  } else if (filters && first.RemoveOutliers()) {
    links = {};
    links = internal::colmap::Link(model, threads);
    KeepLocalPoints(model, task.options, threads, links);
    Adjustment second(model, links, task);
    second.Run(options);
    return second.Report();
  }
  first.Report();
}

// With control points, it changes the model even if it then fails.
void SolveWithControl(ColmapModel& model, Links& links, const Options& options, Task& task) {
  const internal::colmap::MarkedPoints marked(model, links, task.options.control_points,
                                              task.context.host().threads(), task.warnings);
  task.marked_points = marked.count();
  SolveAndFilter(model, links, options, task);
  marked.RemoveFrom(model);
  auto& covariances = task.findings.covariances.points;
  if (!covariances.empty()) covariances.resize(model.points.size());
  if (marked.count() > 0 || !task.options.local_images.empty()) {
    task.findings.statistics = *Inspect(model, task.context);
  }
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
    if (colmap.estimate_covariances && internal::Ranks(context).size() > 1) {
      return Unavailable("several ranks cannot estimate a model's covariances");
    }
    if (options.update_values_for_callback) {
      return InvalidInput("a COLMAP model cannot be updated for the callback");
    }
    Summary summary;
    internal::IterationControl control(options, clock, summary);
    Task task{control, context, colmap};
    ThreadPool& threads = context.host().threads();
    if (links.track_starts.empty()) links = Link(model, threads);
    CheckIds(model, colmap);
    std::optional<ColmapModel> copy;  // Where a step may fail after the model has changed.
    if (std::isfinite(colmap.max_error) || !colmap.control_points.empty() ||
        colmap.estimate_covariances) {
      copy = Copy(model, threads);
    }
    SolveWithControl(copy ? *copy : model, links, options, task);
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
