#include "piazzi/solver/covariance.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

#include "piazzi/base/internal/guard.h"
#include "piazzi/linear_solvers/gauge.h"
#include "piazzi/linear_solvers/selected_inverse.h"
#include "piazzi/linear_solvers/semidefinite_cholesky.h"
#include "piazzi/solver/internal/information.h"

namespace piazzi {
namespace internal {
namespace {

// Numbers the variables that have columns, or else the constant ones.
VariableNumbers NumberVariables(const ProblemData& data, bool with_columns) {
  VariableNumbers numbers(data);
  for (int32_t set = 0; set < static_cast<int32_t>(data.variable_sets.size()); ++set) {
    if (data.variable_sets[set] == nullptr) continue;
    for (int32_t index = 0; index < data.variable_sets[set]->handles.capacity(); ++index) {
      const VariableId variable = HandleOf(data, set, index);
      if (data.Find(variable) != nullptr && HasColumns(data, variable) == with_columns)
        numbers.Add(variable);
    }
  }
  return numbers;
}

// The factored J'J of a whole problem.
struct FactoredProblem {
  FactoredProblem(Backend& host, const ProblemData& data, double tolerance)
      : blocks(NumberVariables(data, true)),
        information(GatherInformation(host, data, SelectResiduals(data, &IsSwitchedOn), blocks)),
        cholesky(host, information.pattern.view(), information.matrix.data(), tolerance) {}

  Range Rows(int32_t block) const {
    return {information.pattern.first_row[block], information.pattern.first_row[block + 1]};
  }

  // The variables that move with these held unknowns.
  std::vector<VariableId> FreeVariables(const std::vector<int64_t>& moved) {
    const std::vector<bool> free = cholesky.FreeRows(moved);
    std::vector<VariableId> variables;
    for (int32_t block = 0; block < information.pattern.blocks(); ++block) {
      const auto begin = free.begin() + Rows(block).begin, end = free.begin() + Rows(block).end;
      if (std::find(begin, end, true) != end) variables.push_back(blocks.variables()[block]);
    }
    return variables;
  }

  NullSpace FindNullSpace() {
    return {static_cast<int64_t>(cholesky.held().size()), FreeVariables(cholesky.held())};
  }

  VariableNumbers blocks;
  Information information;
  SemidefiniteCholesky cholesky;
};

Status CheckCovarianceOptions(const Problem& problem, const CovarianceOptions& options) {
  if (!(options.rank_tolerance >= 0 && options.rank_tolerance < 1)) {
    return InvalidInput(absl::StrFormat("rank_tolerance is %g, but must be at least 0 and below 1",
                                        options.rank_tolerance));
  }
  if (options.pseudo_inverse && !options.gauge.empty()) {
    return InvalidInput("EstimateCovariance: ask for the pseudo-inverse or for a gauge, not both");
  }
  for (const VariableId variable : options.gauge) {
    if (!problem.Has(variable)) return Unknown("EstimateCovariance", variable);
  }
  return {};
}

}  // namespace
}  // namespace internal

using internal::Range;

class Covariance::State {
 public:
  State(const internal::ProblemData& data, const CovarianceOptions& options, int threads)
      : context_({threads}),
        factored_(context_.host(), data, options.rank_tolerance),
        constants_(internal::NumberVariables(data, false)),
        null_space_(factored_.FindNullSpace()) {
    for (const auto& set : data.variable_sets)
      tangents_.push_back(set != nullptr ? set->tangent : 0);
    if (null_space_.dimension > 0 && (options.pseudo_inverse || !options.gauge.empty())) {
      gauge_.emplace(context_.host(), factored_.cholesky, Datum(options));
    }
    for (const VariableId variable :
         gauge_ ? factored_.FreeVariables(gauge_->open()) : null_space_.free_variables) {
      free_names_.emplace(factored_.blocks.Find(variable), internal::NameOf(data, variable));
    }
    selected_.emplace(context_.host(), factored_.cholesky.cholesky());
  }

  const NullSpace& null_space() const { return null_space_; }

  Result<std::vector<double>> Joint(Span<const VariableId> variables) {
    std::vector<Part> parts;
    int64_t size = 0;
    for (const VariableId variable : variables) {
      const int32_t block = factored_.blocks.Find(variable);
      if (block < 0 && constants_.Find(variable) < 0)
        return internal::Unknown("Covariance", variable);
      if (const auto free = free_names_.find(block); free != free_names_.end()) {
        return NumericalFailure(absl::StrFormat(
            "%s has no covariance: it is free, in a null space of dimension %d; %s", free->second,
            null_space_.dimension,
            gauge_ ? "the gauge does not settle it"
                   : "hold a variable constant, or ask for a gauge or the pseudo-inverse"));
      }
      if (block >= 0) parts.push_back({factored_.Rows(block), size});
      size += tangents_[variable.set];
    }
    std::vector<double> joint(size * size);
    for (size_t k = 0; k < parts.size(); ++k) FillRows(parts, k, joint.data(), size);
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < i; ++j) joint[j * size + i] = joint[i * size + j];
    }
    return joint;
  }

 private:
  // A variable's rows in J'J, and its first row in a joint covariance.
  struct Part {
    Range rows;
    int64_t place;
  };

  std::vector<bool> Datum(const CovarianceOptions& options) const {
    std::vector<bool> datum(factored_.cholesky.order(), options.pseudo_inverse);
    for (const VariableId variable : options.gauge) {
      const int32_t block = factored_.blocks.Find(variable);
      if (block >= 0)
        std::fill_n(datum.begin() + factored_.Rows(block).begin, factored_.Rows(block).size(),
                    true);
    }
    return datum;
  }

  // Fills the rows of one part, up to the diagonal.
  void FillRows(const std::vector<Part>& parts, size_t last, double* joint, int64_t stride) {
    const Range rows = parts[last].rows;
    double* target = joint + parts[last].place * stride;
    bool selected = true;
    for (size_t k = 0; selected && k <= last; ++k) {
      selected = selected_->Read(rows, parts[k].rows, target + parts[k].place, stride);
    }
    for (int64_t r = 0; !selected && r < rows.size(); ++r) {
      const std::vector<double> row = SolveForRow(rows.begin + r);
      for (size_t k = 0; k <= last; ++k) {
        std::copy_n(&row[parts[k].rows.begin], parts[k].rows.size(),
                    target + r * stride + parts[k].place);
      }
    }
    for (size_t k = 0; gauge_ && k <= last; ++k) {
      gauge_->Transform(rows, parts[k].rows, target + parts[k].place, stride);
    }
  }

  std::vector<double> SolveForRow(int64_t row) {
    std::vector<double> x(factored_.cholesky.order());
    x[row] = 1;
    const std::lock_guard lock(solve_mutex_);
    internal::SemidefiniteCholesky& cholesky = factored_.cholesky;
    // The selected inverse took the place of the first factor.
    if (cholesky.cholesky().factor() == nullptr) cholesky.Hold(cholesky.held());
    cholesky.Solve(x.data(), x.data());
    return x;
  }

  // Its own, since it may be read or destroyed while the caller's serves a solve on another thread.
  Context context_;
  internal::FactoredProblem factored_;
  internal::VariableNumbers constants_;
  NullSpace null_space_;
  std::vector<int> tangents_;                  // By variable set.
  std::map<int32_t, std::string> free_names_;  // By block, of those that the gauge leaves free.
  std::optional<internal::Gauge> gauge_;
  std::optional<internal::SelectedInverse> selected_;
  std::mutex solve_mutex_;
};

Covariance::Covariance(std::unique_ptr<State> state) : state_(std::move(state)) {}
Covariance::Covariance(Covariance&&) noexcept = default;
Covariance& Covariance::operator=(Covariance&&) noexcept = default;
Covariance::~Covariance() = default;

const NullSpace& Covariance::null_space() const { return state_->null_space(); }

Result<std::vector<double>> Covariance::Joint(Span<const VariableId> variables) const {
  return internal::Guard([&] { return state_->Joint(variables); });
}

Result<Covariance> EstimateCovariance(const Problem& problem, const CovarianceOptions& options,
                                      Context& context) {
  return internal::Guard([&]() -> Result<Covariance> {
    PIAZZI_RETURN_IF_ERROR(problem.data().error);
    PIAZZI_RETURN_IF_ERROR(internal::CheckCovarianceOptions(problem, options));
    return Covariance(
        std::make_unique<Covariance::State>(problem.data(), options, context.threads()));
  });
}

Result<Covariance> EstimateCovariance(const Problem& problem, const CovarianceOptions& options) {
  Context context;
  return EstimateCovariance(problem, options, context);
}

Result<NullSpace> FindNullSpace(const Problem& problem, Context& context) {
  return internal::Guard([&]() -> Result<NullSpace> {
    PIAZZI_RETURN_IF_ERROR(problem.data().error);
    return internal::FactoredProblem(context.host(), problem.data(), internal::kRankTolerance)
        .FindNullSpace();
  });
}

Result<NullSpace> FindNullSpace(const Problem& problem) {
  Context context;
  return FindNullSpace(problem, context);
}

}  // namespace piazzi
