#include "ceres/covariance.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <optional>

#include "compat/access.h"
#include "compat/block_evaluator.h"
#include "compat/borrowed_context.h"
#include "compat/manifolds.h"
#include "compat/native_problem.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/linear_solvers/truncation.h"
#include "piazzi/solver/covariance.h"

namespace ceres {
namespace {

using internal::NativeProblem;
using piazzi::Result;
using piazzi::Status;

// The covariance of a native problem, without the directions that the options drop.
class Estimate {
 public:
  Status Compute(const internal::ProblemStore& store, NativeProblem& native,
                 const Covariance::Options& options, piazzi::Context& context) {
    // Rounding alone leaves about this much along a null direction.
    const double least_tolerance = piazzi::CovarianceOptions().rank_tolerance;
    const int to_drop = options.algorithm_type == DENSE_SVD ? options.null_space_rank : 0;
    piazzi::CovarianceOptions request;
    request.pseudo_inverse = to_drop != 0;
    request.rank_tolerance = std::max(options.min_reciprocal_condition_number, least_tolerance);
    Result<piazzi::Covariance> estimate =
        piazzi::EstimateCovariance(native.problem(), request, context);
    if (!estimate.ok()) return estimate.status();
    covariance_.emplace(*std::move(estimate));

    const piazzi::NullSpace& null_space = covariance_->null_space();
    if (to_drop >= 0 && null_space.dimension > to_drop) {
      const auto& slots = store.slots_in_order();
      const auto free = std::find_if(slots.begin(), slots.end(), [&](int32_t slot) {
        return native.ColumnOf(slot).variable == null_space.free_variables.front();
      });
      return piazzi::NumericalFailure(absl::StrFormat(
          "the Jacobian has %d null directions, which move %s; hold blocks constant, or use "
          "DENSE_SVD with null_space_rank = -1",
          null_space.dimension, store.block(*free).Describe()));
    }
    if (to_drop > null_space.dimension) Truncate(store, native, to_drop - null_space.dimension);
    return {};
  }

  // Writes a row-major block of the two columns' tangent vectors.
  void Read(const NativeProblem::Column& first, int rows, const NativeProblem::Column& second,
            int columns, double* target) const {
    const auto copy = [&](const std::vector<double>& joint, int64_t stride, int64_t top,
                          int64_t left) {
      for (int row = 0; row < rows; ++row) {
        std::copy_n(&joint[(top + first.offset + row) * stride + left + second.offset], columns,
                    target + row * columns);
      }
    };
    if (!whole_.empty()) {
      copy(whole_, order_, first_row_.at(Key(first.variable)), first_row_.at(Key(second.variable)));
    } else if (first.variable == second.variable) {
      copy(*covariance_->Marginal(first.variable), first.width, 0, 0);
    } else {
      const piazzi::VariableId pair[] = {first.variable, second.variable};
      copy(*covariance_->Joint(pair), first.width + second.width, 0, first.width);
    }
  }

 private:
  static std::pair<int32_t, int32_t> Key(piazzi::VariableId variable) {
    return {variable.set, variable.index};
  }

  // The weakest directions of J that are not null are the strongest of the covariance.
  void Truncate(const internal::ProblemStore& store, const NativeProblem& native, int64_t count) {
    std::vector<piazzi::VariableId> variables;
    for (const int32_t slot : store.slots_in_order()) {
      const NativeProblem::Column column = native.ColumnOf(slot);
      if (!column.variable.ok() || column.offset > 0) continue;
      variables.push_back(column.variable);
      first_row_[Key(column.variable)] = std::exchange(order_, order_ + column.width);
    }
    whole_ = *covariance_->Joint(variables);
    piazzi::internal::DropLargestEigenvalues(order_, count, whole_.data());
  }

  std::optional<piazzi::Covariance> covariance_;
  // The whole matrix, if it had to be formed.
  std::vector<double> whole_;
  int64_t order_ = 0;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, int64_t> first_row_;
};

}  // namespace

// The blocks that were asked for. It keeps no reference to the problem.
class Covariance::Blocks {
 public:
  using Pair = std::pair<const double*, const double*>;

  Status Compute(internal::ProblemStore& store, const std::vector<Pair>& pairs,
                 const Options& options) {
    for (const auto& [first, second] : pairs) {
      Describe(store, first);
      Describe(store, second);
    }
    if (const std::string misuse = store.misuse(); !misuse.empty())
      return piazzi::InvalidInput(misuse);
    PrepareForEvaluation(store, /*jacobians=*/true, /*new_point=*/true);
    NativeProblem native(store, {options.apply_loss_function, /*bounds=*/false});
    internal::BorrowedContext context(options.num_threads);
    Estimate estimate;
    if (native.counts().residual_blocks > 0)
      PIAZZI_RETURN_IF_ERROR(estimate.Compute(store, native, options, *context));

    for (const Pair& pair : pairs) {
      const int rows = spaces_[pair.first].tangent, columns = spaces_[pair.second].tangent;
      std::vector<double>& entries = tangent_blocks_[pair];
      entries.assign(static_cast<size_t>(rows) * columns, 0);
      const NativeProblem::Column first = native.ColumnOf(store.SlotOf(pair.first));
      const NativeProblem::Column second = native.ColumnOf(store.SlotOf(pair.second));
      if (first.variable.ok() && second.variable.ok())
        estimate.Read(first, rows, second, columns, entries.data());
    }
    return {};
  }

  // Writes the blocks of `rows` by `columns`, as one row-major matrix.
  bool Get(const std::vector<const double*>& rows, const std::vector<const double*>& columns,
           bool ambient, double* matrix) const {
    int stride = 0;
    for (const double* column : columns) stride += SizeOf(column, ambient);
    std::vector<double> block;
    for (const double* row : rows) {
      double* corner = matrix;
      for (const double* column : columns) {
        if (!Find(row, column, ambient, block)) return false;
        internal::CopyBlock(block.data(), SizeOf(row, ambient), SizeOf(column, ambient), corner,
                            stride);
        corner += SizeOf(column, ambient);
      }
      matrix += static_cast<ptrdiff_t>(SizeOf(row, ambient)) * stride;
    }
    return true;
  }

 private:
  struct Space {
    int size = 0, tangent = 0;
    std::vector<double> plus_jacobian;  // Empty without a manifold.
  };

  void Describe(internal::ProblemStore& store, const double* values) {
    const internal::ParameterBlock* block = store.Find("Covariance::Compute", values);
    if (block == nullptr || spaces_.contains(values)) return;
    Space& space = spaces_[values] = {block->size, block->tangent, {}};
    if (block->manifold == nullptr || block->tangent == 0) return;
    space.plus_jacobian.resize(static_cast<size_t>(block->size) * block->tangent);
    block->manifold->PlusJacobian(values, space.plus_jacobian.data());
  }

  int SizeOf(const double* values, bool ambient) const {
    const auto found = spaces_.find(values);
    return found == spaces_.end() ? 0 : ambient ? found->second.size : found->second.tangent;
  }

  // Replaces a block that has a row for each of the space's tangents by its transpose, and with
  // `ambient` takes those rows to the stored values first.
  static void Turn(const Space& space, bool ambient, int columns, std::vector<double>& block) {
    const int rows = ambient ? space.size : space.tangent;
    std::vector<double> lifted = block;
    if (ambient && (!space.plus_jacobian.empty() || space.tangent == 0)) {
      lifted.resize(static_cast<size_t>(rows) * columns);
      internal::Multiply(space.plus_jacobian.data(), block.data(), rows, space.tangent, columns,
                         lifted.data());
    }
    block.resize(lifted.size());
    for (int entry = 0; entry < rows * columns; ++entry)
      block[entry % columns * rows + entry / columns] = lifted[entry];
  }

  bool Find(const double* first, const double* second, bool ambient,
            std::vector<double>& block) const {
    auto found = tangent_blocks_.find({first, second});
    const bool swapped = found == tangent_blocks_.end();
    if (swapped) found = tangent_blocks_.find({second, first});
    if (found == tangent_blocks_.end()) {
      LOG(ERROR) << "Covariance: Compute was not given the pair of blocks at " << first << " and "
                 << second;
      return false;
    }
    const Space &left = spaces_.at(first), &right = spaces_.at(second);
    block = found->second;
    if (swapped) Turn(right, /*ambient=*/false, left.tangent, block);
    Turn(left, ambient, right.tangent, block);
    Turn(right, ambient, SizeOf(first, ambient), block);
    return true;
  }

  absl::flat_hash_map<const double*, Space> spaces_;
  absl::flat_hash_map<Pair, std::vector<double>> tangent_blocks_;
};

Covariance::Covariance(const Options& options)
    : options_(options), blocks_(std::make_unique<Blocks>()) {}
Covariance::~Covariance() = default;

bool Covariance::Compute(
    const std::vector<std::pair<const double*, const double*>>& covariance_blocks,
    Problem* problem) {
  Blocks blocks;
  const Status status = piazzi::internal::Guard([&] {
    return problem == nullptr
               ? piazzi::InvalidInput("the problem is null")
               : blocks.Compute(internal::Access::Store(*problem), covariance_blocks, options_);
  });
  LOG_IF(ERROR, !status.ok()) << "Covariance::Compute: " << status.message();
  *blocks_ = status.ok() ? std::move(blocks) : Blocks();
  return status.ok();
}

bool Covariance::Compute(const std::vector<const double*>& parameter_blocks, Problem* problem) {
  std::vector<Blocks::Pair> pairs;
  for (size_t first = 0; first < parameter_blocks.size(); ++first) {
    for (size_t second = 0; second <= first; ++second)
      pairs.emplace_back(parameter_blocks[first], parameter_blocks[second]);
  }
  return Compute(pairs, problem);
}

bool Covariance::GetCovarianceBlock(const double* first, const double* second,
                                    double* block) const {
  return blocks_->Get({first}, {second}, /*ambient=*/true, block);
}

bool Covariance::GetCovarianceBlockInTangentSpace(const double* first, const double* second,
                                                  double* block) const {
  return blocks_->Get({first}, {second}, /*ambient=*/false, block);
}

bool Covariance::GetCovarianceMatrix(const std::vector<const double*>& parameter_blocks,
                                     double* matrix) const {
  return blocks_->Get(parameter_blocks, parameter_blocks, /*ambient=*/true, matrix);
}

bool Covariance::GetCovarianceMatrixInTangentSpace(
    const std::vector<const double*>& parameter_blocks, double* matrix) const {
  return blocks_->Get(parameter_blocks, parameter_blocks, /*ambient=*/false, matrix);
}

}  // namespace ceres
