// The public calls of incremental smoothing.
#include <absl/strings/str_format.h>

#include <memory>
#include <utility>

#include "base/guard.h"
#include "piazzi/solver/incremental.h"
#include "piazzi/solver/solve.h"
#include "solver/incremental/smoother.h"
#include "solver/problem/value_backup.h"

namespace piazzi {
namespace internal {
namespace {

// The problem's smoother, with all edits taken in. The problem has it again only after a call that
// leaves it fit for the next. Otherwise that call starts afresh from the caller's values.
std::unique_ptr<Smoother> TakeSmoother(ProblemData& data, const char* call) {
  ThrowIfError(data.error);
  if (data.solving) ThrowIfError(data.Restructure(call));
  std::unique_ptr<Smoother> smoother(static_cast<Smoother*>(data.smoother.release()));
  if (smoother != nullptr) {
    smoother->problem().Follow(data.edits);
  } else if (data.HasLentArrays()) {
    throw Failure(
        Unavailable(absl::StrFormat("%s needs the problem's arrays in host memory", call)));
  } else {
    smoother = std::make_unique<Smoother>(Context({/*threads=*/1}), data);
  }
  data.edits.clear();
  return smoother;
}

std::unique_ptr<Smoother> SolveFully(Problem& problem, Context context, UpdateSummary& summary) {
  Options options;
  options.device = Device::kCpu;
  const Summary solved = *Solve(problem, options, context);
  if (solved.termination == Termination::kInfeasible)
    throw Failure(NumericalFailure(solved.message));
  summary.full_solve = true;
  summary.converged = solved.termination == Termination::kConverged;
  summary.moved = solved.variables;
  const EditLock lock(problem.data());
  auto smoother = std::make_unique<Smoother>(context, problem.data());
  smoother->Factor();
  for (const int32_t block : smoother->problem().factor().undetermined()) {
    summary.undetermined.push_back(smoother->problem().block(block).variable);
  }
  return smoother;
}

std::vector<double> JointCovariance(const ProblemData& data, LinearizedProblem& linearized,
                                    Span<const VariableId> variables, Status& status) {
  std::vector<int32_t> blocks;
  std::vector<int64_t> places;  // Of the rows that are not those of constants.
  int64_t order = 0;
  VariableId free;
  for (const VariableId variable : variables) {
    const int tangent = data.Find(variable)->tangent;
    if (const int32_t block = linearized.BlockOf(variable); block >= 0) {
      blocks.push_back(block);
      for (int k = 0; k < tangent; ++k) places.push_back(order + k);
    } else if (HasColumns(data, variable)) {
      free = variable;
    }
    order += tangent;
  }
  int32_t free_block = -1;
  const std::vector<double> inverse = linearized.factor().Inverse(blocks, free_block);
  if (inverse.empty() && !blocks.empty()) free = linearized.block(free_block).variable;
  if (free.ok()) {
    status = NumericalFailure(NameOf(data, free) +
                              " has no covariance: the residuals do not determine it");
    return {};
  }
  std::vector<double> joint(order * order);
  const double* entry = inverse.data();
  for (const int64_t row : places) {
    for (const int64_t column : places) joint[row * order + column] = *entry++;
  }
  return joint;
}

}  // namespace
}  // namespace internal

Result<UpdateSummary> Update(Problem& problem, const UpdateOptions& options) {
  return internal::Guard([&]() -> Result<UpdateSummary> {
    if (!(options.tolerance > 0 && options.tolerance < 1)) {
      return InvalidInput(
          absl::StrFormat("tolerance is %g, but must lie between 0 and 1", options.tolerance));
    }
    if (options.max_iterations < 1) {
      return InvalidInput(
          absl::StrFormat("max_iterations is %d, but must be above 0", options.max_iterations));
    }
    internal::ProblemData& data = problem.data();
    auto smoother = internal::TakeSmoother(data, "Update");
    UpdateSummary summary;
    const auto stepped = [&] {
      const internal::EditLock lock(data);
      return smoother->Update(options, summary);
    };
    if (!stepped()) {
      const Context context = std::exchange(smoother, nullptr)->context();
      internal::ValueBackup backup(data);
      smoother = internal::SolveFully(problem, context, summary);
      backup.Cancel();
    }
    data.smoother = std::move(smoother);
    return summary;
  });
}

Result<std::vector<double>> IncrementalCovariance(Problem& problem,
                                                  Span<const VariableId> variables) {
  return internal::Guard([&]() -> Result<std::vector<double>> {
    for (const VariableId variable : variables) {
      if (!problem.Has(variable)) return internal::Unknown("IncrementalCovariance", variable);
    }
    internal::ProblemData& data = problem.data();
    auto smoother = internal::TakeSmoother(data, "IncrementalCovariance");
    const internal::EditLock lock(data);
    smoother->Factor();
    Status status;
    std::vector<double> joint =
        internal::JointCovariance(data, smoother->problem(), variables, status);
    data.smoother = std::move(smoother);
    PIAZZI_RETURN_IF_ERROR(status);
    return joint;
  });
}

Status MarkChanged(Problem& problem, VariableId variable) {
  if (!problem.Has(variable)) return internal::Unknown("MarkChanged", variable);
  problem.data().Note(variable);
  return {};
}

Status MarkChanged(Problem& problem, ResidualId residual) {
  if (!problem.Has(residual)) return internal::Unknown("MarkChanged", residual);
  problem.data().Note(residual);
  return {};
}

}  // namespace piazzi
