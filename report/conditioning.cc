#include "report/conditioning.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <set>

#include "piazzi/solver/covariance.h"

namespace piazzi::report {
namespace {

std::string List(const std::vector<VariableId>& variables,
                 const std::function<std::string(VariableId)>& name) {
  constexpr size_t kNamed = 5;
  std::string text;
  for (size_t k = 0; k < std::min(kNamed, variables.size()); ++k) {
    absl::StrAppend(&text, k > 0 ? ", " : "", name(variables[k]));
  }
  if (variables.size() > kNamed)
    absl::StrAppend(&text, " and ", variables.size() - kNamed, " more");
  return text;
}

std::string Directions(int64_t count) {
  return absl::StrCat(count, count == 1 ? " direction" : " directions");
}

}  // namespace

void AddConditioning(const Problem& problem, const Summary& summary,
                     const std::function<std::string(VariableId)>& name, Page& page) {
  constexpr int64_t kSmall = 50000;
  constexpr double kWeak = 1e-10;  // Of J'J, and so 1e-5 of J.
  const LinearSolver solver = summary.plan.linear_solver;
  const bool iterative = solver == LinearSolver::kCgnr || solver == LinearSolver::kIterativeSchur;
  if (solver == LinearSolver::kCgnr || (iterative && summary.parameters > kSmall)) {
    page.facts.emplace_back("Gauge", "not examined, since that would take a factorisation");
    return;
  }
  Context context;
  CovarianceOptions loose;
  loose.rank_tolerance = kWeak;
  const Result<NullSpace> free = FindNullSpace(problem, context);
  const Result<Covariance> weak =
      free.ok() ? EstimateCovariance(problem, loose, context) : free.status();
  if (!weak.ok()) {
    page.facts.emplace_back("Gauge", "not examined: " + weak.status().message());
    return;
  }
  if (free->dimension > 0) {
    page.warnings.push_back(absl::StrFormat(
        "Free gauge: in %s the variables can move without changing any residual, so the result is "
        "one of many. This affects %s. Hold a variable constant, or add a prior.",
        Directions(free->dimension), List(free->free_variables, name)));
  }
  const int64_t more = weak->null_space().dimension - free->dimension;
  if (more <= 0) return;
  std::set<std::pair<int32_t, int32_t>> known;
  for (const VariableId variable : free->free_variables)
    known.emplace(variable.set, variable.index);
  std::vector<VariableId> others;
  for (const VariableId variable : weak->null_space().free_variables) {
    if (known.count({variable.set, variable.index}) == 0) others.push_back(variable);
  }
  page.warnings.push_back(absl::StrFormat(
      "Poor conditioning: in %s the residuals respond over 100,000 times less than they do to a "
      "single parameter, so a little noise moves the result a long way.%s",
      Directions(more), others.empty() ? "" : " This affects " + List(others, name) + "."));
}

}  // namespace piazzi::report
