#include "solver/planning/plan.h"

#include <absl/strings/str_format.h>

#include <algorithm>

namespace piazzi::internal {
namespace {

struct Describer {
  void operator()(const FactorChosen& change) const { plan.linear_solver = change.solver; }
  void operator()(const FactorMovedToGpu& change) const {
    plan.reason += "; the fill is heavy, so the GPU factors";
    peak_device_bytes = std::max(peak_device_bytes, change.bytes);
  }
  void operator()(OnlyFactorIsFp32 /*change*/) const {
    plan.precision = Precision::kMixed;
    plan.reason += "; only the factor is FP32, while its pivots allow";
  }
  void operator()(const LongTracksLeftToCg& change) const {
    absl::StrAppendFormat(&plan.reason,
                          "; CG adds the tracks of more than %d residuals to the factor",
                          change.max_track);
  }
  void operator()(TooMuchFill /*change*/) const {
    plan.linear_solver = LinearSolver::kIterativeSchur;
    plan.reason += "; a factorisation would fill in too much";
  }
  void operator()(const CgTookTooLong& change) const {
    absl::StrAppendFormat(&plan.reason, "; CG came first, until a solve took %d steps",
                          change.steps);
  }
  void operator()(RaisedToFp64 /*change*/) const {
    plan.reason += "; the last iterations were FP64";
  }

  Plan& plan;
  int64_t& peak_device_bytes;
};

}  // namespace

void Describe(const SolvePlan& plan, const PlanChanges& changes, Summary& summary) {
  summary.plan.reason.reserve(kLongestReason);
  summary.plan = plan;
  for (const PlanChange& change : changes) {
    std::visit(Describer{summary.plan, summary.peak_device_bytes}, change);
  }
}

}  // namespace piazzi::internal
