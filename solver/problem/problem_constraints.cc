// The calls of Problem that make constraints of residuals.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include <cmath>

#include "piazzi/solver/problem.h"
#include "solver/problem/problem_data.h"

namespace piazzi {
namespace {

using internal::Range;

Status WriteLimits(internal::ResidualSet& set, Range positions, const Limits& limits) {
  const size_t rows = set.kernel->traits().rows, count = rows * positions.size();
  for (const std::vector<double>* side : {&limits.lower, &limits.upper}) {
    if (side->size() == 1 || side->size() == rows || side->size() == count) continue;
    return InvalidInput(
        absl::StrFormat("a side of the limits has %d numbers, but needs 1, one for each of the %d "
                        "rows, or %d for all constraints",
                        side->size(), rows, count));
  }
  const auto at = [](const std::vector<double>& side, size_t k) { return side[k % side.size()]; };
  for (size_t k = 0; k < count; ++k) {
    const double lower = at(limits.lower, k), upper = at(limits.upper, k);
    if (lower <= upper && lower < HUGE_VAL && upper > -HUGE_VAL) continue;
    return InvalidInput(absl::StrFormat("the limits [%g, %g] hold no number", lower, upper));
  }
  set.settings.limits.resize(rows * set.count());
  for (size_t k = 0; k < count; ++k) {
    internal::RowLimits& row = set.settings.limits[positions.begin * rows + k];
    row.lower = at(limits.lower, k);
    row.upper = at(limits.upper, k);
    row.constraint = true;
  }
  return {};
}

// Gives the handle back with its limits set, or else removes what it stands for.
template <typename Handle>
Handle Constrained(Problem& problem, const Handle& added, const Limits& limits) {
  if (!added.ok()) return added;
  return problem.data().KeepError<Handle>([&]() -> Result<Handle> {
    absl::Cleanup undo = [&] { static_cast<void>(problem.Remove(added)); };
    PIAZZI_RETURN_IF_ERROR(problem.SetLimits(added, limits));
    std::move(undo).Cancel();
    return added;
  });
}

}  // namespace

Status Problem::SetLimits(ResidualId residual, const Limits& limits) {
  internal::ResidualSet* set = data_->Find(residual);
  if (set == nullptr) return Unknown("SetLimits", residual);
  if (data_->solving || set->settings.limits.empty())
    PIAZZI_RETURN_IF_ERROR(data_->Restructure("SetLimits"));
  data_->Note(residual);
  const int32_t position = set->Position(residual.index);
  return internal::Guard([&] { return WriteLimits(*set, {position, position + 1}, limits); });
}

Status Problem::SetLimits(const Residuals& residuals, const Limits& limits) {
  internal::ResidualSet* set = data_->FindWhole(residuals.first);
  if (set == nullptr) return Unknown("SetLimits", residuals.first);
  if (data_->solving || set->settings.limits.empty())
    PIAZZI_RETURN_IF_ERROR(data_->Restructure("SetLimits"));
  data_->Note(residuals);
  return internal::Guard([&] { return WriteLimits(*set, {0, set->count()}, limits); });
}

ResidualId Problem::Constrain(ResidualId added, const Limits& limits) {
  return Constrained(*this, added, limits);
}

Residuals Problem::Constrain(const Residuals& added, const Limits& limits) {
  return Constrained(*this, added, limits);
}

}  // namespace piazzi
