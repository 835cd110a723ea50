#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/internal/collectives.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/base/internal/text.h"
#include "piazzi/evaluation/manifolds.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "piazzi/problems/bundle_adjustment/internal/colmap/errors.h"
#include "piazzi/problems/bundle_adjustment/internal/colmap/lens_groups.h"
#include "piazzi/problems/bundle_adjustment/internal/colmap/residuals.h"
#include "piazzi/problems/bundle_adjustment/internal/shares.h"
#include "piazzi/problems/bundle_adjustment/internal/solve_since.h"

namespace piazzi {
namespace {

using internal::ThrowIfError;
using internal::colmap::Geometry;
using internal::colmap::LensGroup;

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

// One solve of a model, which it leaves alone until it has a result. Each rank has the whole model,
// and solves for some of its points.
class Adjustment {
 public:
  Adjustment(ColmapModel& model, const ColmapOptions& options, const Context& context)
      : model_(model),
        options_(options),
        ranks_(context),
        own_points_(OwnPoints(model, ranks_)),
        links_(internal::colmap::Link(model)),
        start_(model, links_),
        geometry_(start_) {
    CheckSupported(model, links_);
    groups_ = LensGroup::Gather(model, links_, geometry_, options, own_points_);
    MatchPriors();
  }

  Summary Run(const internal::Stopwatch& clock, const Options& options, Context& context) {
    const bool floats = options_.refine_poses && options_.refine_points;
    const bool aligns = floats && !options_.priors.empty();
    if (aligns) geometry_.AlignTo(priors_, ScaleIsFree());
    Problem problem = BuildProblem();
    Summary summary = Minimize(clock, problem, options, context);
    if (ranks_.size() > 1) {
      const std::vector<double> all = internal::AllGather<double>(ranks_, OwnValues());
      std::copy(all.begin(), all.end(), geometry_.points.begin());
    }
    // Only weak priors, or none, resist a similarity, so damped steps are slow to find the best.
    if (aligns) {
      geometry_.AlignTo(priors_, ScaleIsFree());
      summary.final_cost = ranks_.Sum(*problem.Cost());
    } else if (floats) {
      geometry_.RestoreGauge(start_, links_, ScaleIsFree());
    }
    geometry_.Store(start_, links_, model_);
    for (const LensGroup& group : groups_) group.Store(model_);
    errors_ = MeasureErrors(model_, links_, context.host().threads());
    RecordErrors(errors_, model_);
    if (const size_t unused = options_.priors.size() - priors_.poses.size(); unused > 0) {
      summary.warnings.push_back(
          absl::StrCat("position priors of no image that has observations: ", unused));
    }
    return summary;
  }

  bool RemoveOutliers() {
    return internal::colmap::RemoveOutliers(errors_, links_, options_.max_error, model_);
  }

 private:
  // Rendered models start at an exact fit, which the minimizer finds out only once its steps fail.
  // Here the unit is known, so we can tell at once.
  Summary Minimize(const internal::Stopwatch& clock, Problem& problem, const Options& options,
                   Context& context) const {
    constexpr double kExactPixels = 1e-9;
    const double exact = kExactPixels * std::min(1.0, options_.loss.scale);
    const double exact_cost = exact * exact * static_cast<double>(links_.view_images.size()) / 2;
    Options watched = options;
    watched.callback = [&](const Iteration& step) {
      const Action action = options.callback ? options.callback(step) : Action::kContinue;
      return step.cost < exact_cost ? Action::kStop : action;
    };
    Summary summary = *internal::SolveSince(clock, problem, watched, context);
    if (summary.final_cost < exact_cost) {
      summary.termination = Termination::kConverged;
      summary.message = absl::StrCat("the fit is exact: the RMS error is below ", exact, " pixels");
    }
    return summary;
  }

  void MatchPriors() {
    if (options_.priors.empty()) return;
    std::unordered_map<std::string_view, size_t> images;
    for (size_t i = 0; i < model_.images.size(); ++i) {
      if (links_.images[i].views > 0) images.emplace(model_.images[i].name, i);
    }
    for (const PositionPrior& prior : options_.priors) {
      const auto& [x, y, z] = prior.position;
      if (!std::isfinite(x + y + z) || !(prior.sigma >= 1e-100 && prior.sigma <= 1e100)) {
        throw Failure(InvalidInput("the position prior of " +
                                   internal::QuotedName(prior.image_name) +
                                   " needs a finite position, and a sigma above 0"));
      }
      const auto found = images.find(prior.image_name);
      if (found == images.end()) continue;
      priors_.data.insert(priors_.data.end(), {x, y, z, 1 / prior.sigma});
      priors_.poses.push_back(geometry_.PoseOf(links_.images[found->second], found->second));
      priors_.mounts.push_back(geometry_.MountOf(links_.images[found->second]));
    }
    if (priors_.poses.empty()) {
      throw Failure(
          InvalidInput("no position prior names an image that has observations; the "
                       "first names " +
                       internal::QuotedName(options_.priors[0].image_name)));
    }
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
    for (LensGroup& group : groups_) group.AddTo(problem, variables, options_.loss);
    if (!priors_.poses.empty() && ranks_.first()) {
      problem.AddResiduals(internal::colmap::CentreError{}, priors_.data,
                           variables.poses.At(priors_.poses), variables.mounts.At(priors_.mounts));
    }
    return problem;
  }

  ColmapModel& model_;
  const ColmapOptions& options_;
  const internal::Ranks ranks_;
  const internal::Range own_points_;
  const internal::colmap::Links links_;
  const Geometry start_;
  Geometry geometry_;
  std::vector<LensGroup> groups_;
  internal::colmap::Priors priors_;
  std::vector<internal::colmap::ViewError> errors_;
};

// The summary of two solves in a row, the second of which counts its seconds from the first's
// start.
Summary Join(const Summary& first, Summary second) {
  for (Iteration& step : second.iterations) step.index += first.iterations.back().index + 1;
  second.iterations.insert(second.iterations.begin(), first.iterations.begin(),
                           first.iterations.end());
  second.initial_cost = first.initial_cost;
  second.setup_seconds += first.setup_seconds - first.total_seconds;
  second.linearize_seconds += first.linearize_seconds;
  second.linear_solver_seconds += first.linear_solver_seconds;
  second.step_seconds += first.step_seconds;
  second.context_seconds += first.context_seconds;
  second.peak_device_bytes = std::max(first.peak_device_bytes, second.peak_device_bytes);
  second.peak_host_bytes = std::max(first.peak_host_bytes, second.peak_host_bytes);
  return second;
}

Summary SolveAndFilter(ColmapModel& model, const internal::Stopwatch& clock, Options options,
                       Context& context, const ColmapOptions& colmap) {
  Adjustment adjustment(model, colmap, context);
  Summary first = adjustment.Run(clock, options, context);
  if (first.termination == Termination::kInterrupted ||
      first.termination == Termination::kTimeLimit) {
    first.warnings.emplace_back("the solve was cut short, so no observation was removed");
    return first;
  }
  if (!adjustment.RemoveOutliers()) return first;
  options.max_iterations = std::max(options.max_iterations - first.iterations.back().index, 0);
  options
      .checkpoint = {};  // The file stays that of the first solve, whose problem is the caller's.
  return Join(first, Adjustment(model, colmap, context).Run(clock, options, context));
}

}  // namespace

Result<Summary> Solve(ColmapModel& model, const Options& options, Context context,
                      const ColmapOptions& colmap) {
  const internal::Stopwatch clock;
  return Together(internal::Ranks(context), [&]() -> Result<Summary> {
    if (!(colmap.max_error > 0)) return InvalidInput("max_error must be above 0");
    if (!colmap.refine_poses && !colmap.priors.empty()) {
      return InvalidInput("position priors have no effect on fixed poses");
    }
    if (options.update_values_for_callback) {
      return InvalidInput("a COLMAP model cannot be updated for the callback");
    }
    if (std::isinf(colmap.max_error))
      return Adjustment(model, colmap, context).Run(clock, options, context);
    ColmapModel copy = model;  // The second solve may fail.
    Summary summary = SolveAndFilter(copy, clock, options, context, colmap);
    model = std::move(copy);
    return summary;
  });
}

}  // namespace piazzi
