#include "piazzi/solver/covariance.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

#include "base/guard.h"
#include "linear_solvers/inverse/gauge.h"
#include "linear_solvers/inverse/generalized_inverse.h"
#include "solver/linearization/normal_equations.h"

namespace piazzi {
namespace internal {
namespace {

// The factored J'J of a whole problem.
struct FactoredProblem {
  FactoredProblem(Backend& host, const ProblemData& data, double tolerance)
      : blocks(NumberVariables(data, true)),
        equations(host, data, SelectResiduals(data, &IsSwitchedOn), blocks),
        matrix(equations.Sum<double>().matrix),
        inverse(host,
                {equations.pattern().view(), matrix.data(), equations.max_terms(),
                 [this] { return equations.Sum<DoubleDouble>().matrix; }},
                equations.RankTolerance(tolerance)),
        free_rows(inverse.FreeRows(inverse.fixed())) {}

  Range Rows(int32_t block) const {
    return {equations.pattern().first_row[block], equations.pattern().first_row[block + 1]};
  }

  // The variables that have any of these rows.
  std::vector<VariableId> FreeVariables(const std::vector<bool>& free) const {
    std::vector<VariableId> variables;
    for (int32_t block = 0; block < equations.pattern().blocks(); ++block) {
      const auto begin = free.begin() + Rows(block).begin, end = free.begin() + Rows(block).end;
      if (std::find(begin, end, true) != end) variables.push_back(blocks.variables()[block]);
    }
    return variables;
  }

  NullSpace FindNullSpace() const {
    return {static_cast<int64_t>(inverse.fixed().size()), FreeVariables(free_rows)};
  }

  VariableNumbers blocks;
  NormalEquations equations;
  Array<double> matrix;
  GeneralizedInverse inverse;
  std::vector<bool> free_rows;
};

// Of a row-major matrix, or with `lower` of what lies below its diagonal, in tiles that fit the
// cache.
void Transpose(const double* source, int64_t rows, int64_t columns, bool lower, double* target) {
  constexpr int64_t kTile = 16;
  for (int64_t first = 0; first < rows; first += kTile) {
    const int64_t end = std::min(first + kTile, rows);
    for (int64_t j = 0; j < (lower ? end : columns); ++j) {
      for (int64_t i = lower ? std::max(first, j + 1) : first; i < end; ++i) {
        target[j * rows + i] = source[i * columns + j];
      }
    }
  }
}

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
using internal::Transpose;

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
      gauge_.emplace(context_.host(), factored_.inverse, factored_.free_rows, Datum(options));
    }
    for (const VariableId variable :
         gauge_ ? factored_.FreeVariables(factored_.inverse.FreeRows(gauge_->open()))
                : null_space_.free_variables) {
      free_names_.emplace(factored_.blocks.Find(variable), internal::NameOf(data, variable));
    }
    factored_.inverse.Invert();
  }

  const NullSpace& null_space() const { return null_space_; }

  std::vector<double> Joint(Span<const VariableId> variables) {
    const Side side = SideOf(variables);
    std::vector<double> joint = Fill(side, side, /*lower=*/true);
    Transpose(joint.data(), side.size, side.size, /*lower=*/true, joint.data());
    return joint;
  }

  // Solves are for the rows, so the shorter side goes there.
  std::vector<double> Cross(Span<const VariableId> first, Span<const VariableId> second) {
    const Side rows = SideOf(first), columns = SideOf(second);
    if (rows.size <= columns.size) return Fill(rows, columns, /*lower=*/false);
    std::vector<double> cross(rows.size * columns.size);
    Transpose(Fill(columns, rows, /*lower=*/false).data(), columns.size, rows.size, /*lower=*/false,
              cross.data());
    return cross;
  }

 private:
  // A variable's rows in J'J, and its first row or column in the matrix that is asked for.
  struct Part {
    Range rows;
    int64_t place;
  };
  struct Side {
    std::vector<Part> parts;  // Constant variables have none.
    int64_t size = 0;
  };

  Side SideOf(Span<const VariableId> variables) const {
    Side side;
    for (const VariableId variable : variables) {
      const int32_t block = factored_.blocks.Find(variable);
      if (block < 0 && constants_.Find(variable) < 0)
        throw Failure(internal::Unknown("Covariance", variable));
      if (const auto free = free_names_.find(block); free != free_names_.end()) {
        throw Failure(NumericalFailure(absl::StrFormat(
            "%s has no covariance: it is free, in a null space of dimension %d; %s", free->second,
            null_space_.dimension,
            gauge_ ? "the gauge does not settle it"
                   : "hold a variable constant, or ask for a gauge or the pseudo-inverse")));
      }
      if (block >= 0) side.parts.push_back({factored_.Rows(block), side.size});
      side.size += tangents_[variable.set];
    }
    return side;
  }

  std::vector<bool> Datum(const CovarianceOptions& options) const {
    std::vector<bool> datum(factored_.inverse.order(), options.pseudo_inverse);
    for (const VariableId variable : options.gauge) {
      const int32_t block = factored_.blocks.Find(variable);
      if (block >= 0)
        std::fill_n(datum.begin() + factored_.Rows(block).begin, factored_.Rows(block).size(),
                    true);
    }
    return datum;
  }

  // With `lower`, only the blocks up to the diagonal count.
  std::vector<double> Fill(const Side& rows, const Side& columns, bool lower) {
    const int64_t stride = columns.size;
    std::vector<double> matrix(rows.size * stride);
    const auto for_blocks_in = [&](const Part& row, const auto& visit) {
      for (const Part& column : columns.parts) {
        if (lower && column.place > row.place) break;
        if (!visit(column.rows, &matrix[row.place * stride + column.place])) return false;
      }
      return true;
    };
    std::vector<int64_t> unsolved;
    std::vector<double*> targets;
    for (const Part& row : rows.parts) {
      const bool selected = for_blocks_in(row, [&](Range column, double* block) {
        return factored_.inverse.Read(row.rows, column, block, stride);
      });
      for (int64_t r = 0; !selected && r < row.rows.size(); ++r) {
        unsolved.push_back(row.rows.begin + r);
        targets.push_back(&matrix[(row.place + r) * stride]);
      }
    }
    if (!unsolved.empty()) Solve(unsolved, targets, columns);
    for (size_t k = 0; gauge_ && k < rows.parts.size(); ++k) {
      for_blocks_in(rows.parts[k], [&](Range column, double* block) {
        gauge_->Transform(rows.parts[k].rows, column, block, stride);
        return true;
      });
    }
    return matrix;
  }

  void Solve(const std::vector<int64_t>& rows, const std::vector<double*>& targets,
             const Side& side) {
    std::vector<int64_t> columns, places;
    for (const Part& part : side.parts) {
      for (int64_t c = 0; c < part.rows.size(); ++c) {
        columns.push_back(part.rows.begin + c);
        places.push_back(part.place + c);
      }
    }
    const std::lock_guard lock(solve_mutex_);
    factored_.inverse.SolveForEntries(rows, targets.data(), columns, places.data());
  }

  // Its own, since it may be read or destroyed while the caller's serves a solve on another thread.
  Context context_;
  internal::FactoredProblem factored_;
  internal::VariableNumbers constants_;
  NullSpace null_space_;
  std::vector<int> tangents_;                  // By variable set.
  std::map<int32_t, std::string> free_names_;  // By block, of those that the gauge leaves free.
  std::optional<internal::Gauge> gauge_;
  std::mutex solve_mutex_;
};

Covariance::Covariance(std::unique_ptr<State> state) : state_(std::move(state)) {}
Covariance::Covariance(Covariance&&) noexcept = default;
Covariance& Covariance::operator=(Covariance&&) noexcept = default;
Covariance::~Covariance() = default;

const NullSpace& Covariance::null_space() const { return state_->null_space(); }

Result<std::vector<double>> Covariance::Joint(Span<const VariableId> variables) const {
  return internal::Guard([&] { return Result<std::vector<double>>(state_->Joint(variables)); });
}

Result<std::vector<double>> Covariance::Cross(Span<const VariableId> rows,
                                              Span<const VariableId> columns) const {
  return internal::Guard([&] { return Result<std::vector<double>>(state_->Cross(rows, columns)); });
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
    return internal::FactoredProblem(context.host(), problem.data(),
                                     CovarianceOptions().rank_tolerance)
        .FindNullSpace();
  });
}

Result<NullSpace> FindNullSpace(const Problem& problem) {
  Context context;
  return FindNullSpace(problem, context);
}

}  // namespace piazzi
