#include "piazzi/solver/marginalize.h"

#include <absl/container/fixed_array.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/guard.h"
#include "kernels/cholesky/double_double_kernels.h"
#include "linear_solvers/inverse/dense_root.h"
#include "linear_solvers/inverse/semidefinite_cholesky.h"
#include "piazzi/solver/covariance.h"
#include "solver/linearization/normal_equations.h"

namespace piazzi {
namespace internal {
namespace {

// Minimises over the first `leaving` blocks. What is known of the others is a difference of nearly
// equal matrices, and after a long trajectory a very small one, so all of this is in double-double
// arithmetic.
Quadratic Eliminate(Backend& host, const NormalEquations& equations, int32_t leaving,
                    double tolerance) {
  const NormalEquations::Sums<DoubleDouble> sums = equations.Sum<DoubleDouble>();
  BlockPatternView pattern = equations.pattern().view();
  const int64_t inner = pattern.first_row[leaving];
  Quadratic remaining(host, pattern, sums.matrix.data(), leaving);
  // Column i joins remaining unknown i to those that leave, and the last column is their gradient.
  const int width = remaining.size + 1;
  std::vector<DoubleDouble> border(inner * width, 0);
  ForEachRowOfBlocks(pattern, leaving, [&](int64_t row, Range columns, int64_t value) {
    for (int64_t c = columns.begin; c < std::min(columns.end, inner); ++c) {
      border[c * width + row - inner] = sums.matrix[value + c - columns.begin];
    }
  });
  for (int64_t i = 0; i < inner; ++i) border[i * width + remaining.size] = sums.gradient[i];
  for (int i = 0; i < remaining.size; ++i)
    remaining.at(remaining.size, i) = sums.gradient[inner + i];

  pattern.blocks = leaving;
  SemidefiniteCholesky<DoubleDouble> cholesky(host, pattern, AnalyzePattern(pattern),
                                              sums.matrix.data());
  cholesky.Factor({}, tolerance);
  const Array<DoubleDouble> half = cholesky.SolveHalf(width, border.data());
  host.kernels<DoubleDoubleKernels>().SubtractProduct(width, remaining.size,
                                                      static_cast<int>(inner), width, half.data(),
                                                      half.data(), remaining.values.data());
  return remaining;
}

// See MarginalPrior.
class PriorFunction final : public ResidualFunction {
 public:
  PriorFunction(const ProblemData& data, const std::vector<VariableId>& variables,
                std::vector<double> root)
      : root_(std::move(root)) {
    for (const VariableId variable : variables) {
      const VariableSet& set = *data.Find(variable);
      const double* values = set.Values(variable.index);
      Part part{set.own_manifolds.empty() ? set.manifold : set.own_manifolds[variable.index],
                {values, values + set.size},
                set.tangent,
                width_};
      width_ += set.tangent;
      if (part.manifold != nullptr &&
          !part.manifold->Minus(values, values, Scratch(set.tangent).data(), nullptr)) {
        throw Failure(InvalidInput("Marginalize: the prior would read " + NameOf(data, variable) +
                                   ", whose manifold has no Minus"));
      }
      parts_.push_back(std::move(part));
    }
    ++width_;
  }

  int residual_size() const override { return static_cast<int>(root_.size() / width_); }

  bool Evaluate(const double* const* variables, double* residuals,
                double** jacobians) const override {
    for (int64_t r = 0; r < residual_size(); ++r) residuals[r] = root_[(r + 1) * width_ - 1];
    for (size_t k = 0; k < parts_.size(); ++k) {
      if (!Add(parts_[k], variables[k], residuals, jacobians != nullptr ? jacobians[k] : nullptr))
        return false;
    }
    return true;
  }

 private:
  // On the stack for every ready manifold, so that a solve allocates nothing.
  using Scratch = absl::FixedArray<double, 512>;

  struct Part {
    std::shared_ptr<const Manifold> manifold;
    std::vector<double> origin;
    int64_t tangent, first_column;
  };

  bool Add(const Part& part, const double* x, double* residuals, double* jacobian) const {
    const auto size = static_cast<int64_t>(part.origin.size());
    Scratch scratch((part.manifold != nullptr ? size + 1 : 1) * part.tangent);
    double *delta = scratch.data(), *slope = jacobian != nullptr ? delta + part.tangent : nullptr;
    if (part.manifold == nullptr) {
      for (int64_t t = 0; t < size; ++t) delta[t] = x[t] - part.origin[t];
    } else if (!part.manifold->Minus(x, part.origin.data(), delta, slope)) {
      return false;
    }
    for (int64_t r = 0, rows = residual_size(); r < rows; ++r) {
      const double* row = &root_[r * width_ + part.first_column];
      for (int64_t t = 0; t < part.tangent; ++t) residuals[r] += row[t] * delta[t];
      for (int64_t a = 0; jacobian != nullptr && a < size; ++a) {
        double sum = 0;
        for (int64_t t = 0; part.manifold != nullptr && t < part.tangent; ++t) {
          sum += row[t] * slope[t * size + a];
        }
        jacobian[r * size + a] = part.manifold != nullptr ? sum : row[a];
      }
    }
    return true;
  }

  std::vector<Part> parts_;
  int64_t width_ = 0;
  std::vector<double> root_;
};

bool Reads(const ResidualSet& set, int32_t position, const VariableNumbers& variables) {
  for (size_t slot = 0; slot < set.variable_sets.size(); ++slot) {
    if (variables.At(set.variable_sets[slot], set.Indices(slot)[position]) >= 0) return true;
  }
  return false;
}

// What is to become of a problem.
struct Replacement {
  std::vector<VariableId> leaving, remaining;
  std::vector<ResidualId> replaced;
  std::shared_ptr<const ResidualFunction>
      prior;  // Null if nothing is known of the remaining variables.
};

Replacement MakePrior(const Problem& problem, const std::vector<ResidualList>& residuals,
                      const VariableNumbers& leaving) {
  ProblemData& data = problem.data();
  VariableNumbers blocks(data);
  for (const VariableId variable : leaving.variables()) {
    if (HasColumns(data, variable)) blocks.Add(variable);
  }
  const auto eliminated = static_cast<int32_t>(blocks.variables().size());
  for (const ResidualList& list : residuals) {
    const ResidualSet& set = *data.residual_sets[list.set];
    for (const int32_t position : list.positions) {
      for (size_t slot = 0; slot < set.variable_sets.size(); ++slot) {
        const VariableId variable =
            HandleOf(data, set.variable_sets[slot], set.Indices(slot)[position]);
        if (HasColumns(data, variable)) blocks.Add(variable);
      }
    }
  }
  const std::vector<VariableId> remaining(blocks.variables().begin() + eliminated,
                                          blocks.variables().end());
  Backend& host = data.DefaultContext().host();
  const NormalEquations equations(host, data, residuals, blocks);
  const double tolerance = equations.RankTolerance(CovarianceOptions().rank_tolerance);
  std::vector<double> root =
      PivotedRoot(host, Eliminate(host, equations, eliminated, tolerance), tolerance);
  if (root.empty()) return {};
  return {{}, remaining, {}, std::make_shared<PriorFunction>(data, remaining, std::move(root))};
}

std::vector<ResidualId> HandlesOf(const ProblemData& data,
                                  const std::vector<ResidualList>& residuals) {
  std::vector<ResidualId> handles;
  for (const ResidualList& list : residuals) {
    const ResidualSet& set = *data.residual_sets[list.set];
    for (const int32_t position : list.positions) {
      const int32_t id = set.handles.bulk() ? position : set.id_at_position[position];
      handles.push_back({{list.set, id, set.handles.serial(id)}});
    }
  }
  return handles;
}

Result<Replacement> FindReplacement(Problem& problem, Span<const VariableId> variables) {
  // A prior that lacks a refused residual could never be put right.
  PIAZZI_RETURN_IF_ERROR(problem.data().error);
  PIAZZI_RETURN_IF_ERROR(problem.data().Restructure("Marginalize"));
  const ProblemData& data = problem.data();
  VariableNumbers leaving(data);
  for (const VariableId variable : variables) {
    if (!problem.Has(variable)) return Unknown("Marginalize", variable);
    leaving.Add(variable);
  }
  const std::vector<ResidualList> residuals =
      SelectResiduals(data, [&](const ResidualSet& set, int32_t position) {
        return IsSwitchedOn(set, position) && Reads(set, position, leaving);
      });
  for (const auto& [set, positions] : residuals) {
    for (const int32_t position : positions) {
      if (!IsConstraint(*data.residual_sets[set], position)) continue;
      return InvalidInput("Marginalize: a prior cannot stand for " +
                          BatchOf(data, set).Describe(position) +
                          ", which is a constraint; remove it first");
    }
  }
  Replacement replacement = MakePrior(problem, residuals, leaving);
  replacement.leaving = leaving.variables();
  replacement.replaced = HandlesOf(data, residuals);
  return replacement;
}

// Gives members of arrays and batches the memory that marks them, and changes nothing else.
void MakeRoomForMarks(const ProblemData& data, const Replacement& replacement) {
  for (const ResidualId residual : replacement.replaced) {
    ResidualSet& set = *data.Find(residual);
    if (set.handles.bulk()) set.settings.weights.resize(set.count(), 1);
  }
  for (const VariableId variable : replacement.leaving) {
    VariableSet& set = *data.Find(variable);
    if (set.handles.bulk()) set.constant.resize(set.handles.capacity());
  }
}

// Nothing can fail once the prior has been added.
Result<MarginalPrior> Replace(Problem& problem, const Replacement& replacement) {
  const ProblemData& data = problem.data();
  MakeRoomForMarks(data, replacement);
  MarginalPrior prior{{}, replacement.remaining};
  if (replacement.prior != nullptr) {
    prior.residual = problem.AddResidual(replacement.prior, replacement.remaining);
    PIAZZI_RETURN_IF_ERROR(problem.TakeError());
  }
  for (const ResidualId residual : replacement.replaced) {
    ThrowIfError(data.Find(residual)->handles.bulk() ? problem.SetEnabled(residual, false)
                                                     : problem.Remove(residual));
  }
  for (const VariableId variable : replacement.leaving) {
    ThrowIfError(data.Find(variable)->handles.bulk() ? problem.SetConstant(variable)
                                                     : problem.Remove(variable));
  }
  return prior;
}

}  // namespace
}  // namespace internal

Result<MarginalPrior> Marginalize(Problem& problem, Span<const VariableId> variables) {
  return internal::Guard(
      [&] { return internal::Replace(problem, *internal::FindReplacement(problem, variables)); });
}

}  // namespace piazzi
