#include "piazzi/solver/marginalize.h"

#include <absl/container/fixed_array.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "piazzi/base/internal/guard.h"
#include "piazzi/cpu_kernels/vector_kernels.h"
#include "piazzi/linear_solvers/semidefinite_cholesky.h"
#include "piazzi/solver/internal/information.h"

namespace piazzi {
namespace internal {
namespace {

// The cost x'H x / 2 + g'x, as the row-major matrix [H g].
struct Quadratic {
  explicit Quadratic(int64_t unknowns)
      : size(unknowns), values(size * (size + 1)), reference(size) {}
  double* row(int64_t i) { return &values[i * (size + 1)]; }

  int64_t size;
  std::vector<double> values;
  std::vector<double> reference;  // The diagonal before elimination, which sets H's rounding error.
};

// Minimises over the first `leaving` blocks.
Quadratic Eliminate(Backend& host, const Information& information, int32_t leaving) {
  const BlockPatternView pattern = information.pattern.view();
  const int64_t inner = pattern.first_row[leaving];
  Quadratic kept(information.pattern.order() - inner);
  // Row i joins kept unknown i to those that leave, and the last row is their gradient.
  std::vector<double> border((kept.size + 1) * inner);
  const auto border_row = [&](int64_t i) { return border.data() + i * inner; };
  for (int32_t block = leaving; block < pattern.blocks; ++block) {
    for (int64_t k = pattern.row_start[block]; k < pattern.row_start[block + 1]; ++k) {
      const int64_t column = pattern.first_row[pattern.column[k]];
      const int width = pattern.size(pattern.column[k]);
      for (int64_t r = 0; r < pattern.size(block); ++r) {
        const int64_t i = pattern.first_row[block] + r - inner;
        std::copy_n(&information.matrix[pattern.value_start[k] + r * PaddedWidth(width)], width,
                    column < inner ? border_row(i) + column : kept.row(i) + (column - inner));
      }
    }
  }
  std::copy_n(information.gradient.begin(), inner, border_row(kept.size));

  BlockPatternView corner = pattern;
  corner.blocks = leaving;
  SemidefiniteCholesky cholesky(host, corner, information.matrix.data(), kRankTolerance);
  std::vector<double> half(inner);
  for (int64_t i = 0; i <= kept.size; ++i) {
    cholesky.SolveHalf(border_row(i), half.data());
    std::copy(half.begin(), half.end(), border_row(i));
  }
  auto& vectors = host.kernels<VectorKernels<double>>();
  for (int64_t i = 0; i < kept.size; ++i) {
    const auto product = [&](int64_t j) {
      return vectors.Dot(inner, border_row(i), border_row(j));
    };
    kept.reference[i] = kept.row(i)[i];
    kept.row(i)[kept.size] = information.gradient[inner + i] - product(kept.size);
    for (int64_t j = 0; j <= i; ++j) kept.row(j)[i] = kept.row(i)[j] -= product(j);
  }
  return kept;
}

// The row-major [R e] with R'R = H and R'e = g, by Cholesky's method with the largest pivot first.
// It stops where only rounding error is left, so that a gauge stays free.
std::vector<double> SquareRoot(Backend& host, Quadratic quadratic) {
  auto& vectors = host.kernels<VectorKernels<double>>();
  const int64_t size = quadratic.size;
  std::vector<double> root;
  std::vector<bool> done(size);
  while (true) {
    int64_t pivot = -1;
    double largest = kRankTolerance;
    for (int64_t i = 0; i < size; ++i) {
      const double left = quadratic.row(i)[i], reference = quadratic.reference[i];
      if (done[i] || reference == 0 || left <= largest * reference) continue;
      largest = left / reference;
      pivot = i;
    }
    if (pivot < 0) return root;
    double* row = quadratic.row(pivot);
    vectors.Combine(size + 1, 1 / std::sqrt(row[pivot]), row, 0, row);
    for (int64_t i = 0; i < size; ++i) {
      if (done[i]) {
        row[i] = 0;
      } else if (i != pivot) {
        vectors.Combine(size + 1, -row[i], row, 1, quadratic.row(i));
      }
    }
    done[pivot] = true;
    root.insert(root.end(), row, row + size + 1);
  }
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
  std::vector<VariableId> leaving, kept;
  std::vector<ResidualId> replaced;
  std::shared_ptr<const ResidualFunction> prior;  // Null if nothing is known of the kept variables.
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
  const std::vector<VariableId> kept(blocks.variables().begin() + eliminated,
                                     blocks.variables().end());
  Backend& host = data.DefaultContext().host();
  std::vector<double> root = SquareRoot(
      host, Eliminate(host, GatherInformation(host, data, residuals, blocks), eliminated));
  if (root.empty()) return {};
  return {{}, kept, {}, std::make_shared<PriorFunction>(data, kept, std::move(root))};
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
  PIAZZI_RETURN_IF_ERROR(problem.TakeError());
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
  MarginalPrior prior{{}, replacement.kept};
  if (replacement.prior != nullptr) {
    prior.residual = problem.AddResidual(replacement.prior, replacement.kept);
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
