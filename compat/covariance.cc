#include "ceres/covariance.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <functional>
#include <memory>

#include "base/guard.h"
#include "compat/borrowed_context.h"
#include "compat/manifolds.h"
#include "compat/numerics/truncated_covariance.h"
#include "compat/problem/access.h"
#include "compat/problem/block_evaluator.h"
#include "compat/problem/native_problem.h"
#include "piazzi/solver/covariance.h"

namespace ceres {
namespace {

using internal::NativeProblem;
using piazzi::Status;
using Variables = piazzi::Span<const piazzi::VariableId>;

// Gives the covariance between two lists of variables, row-major.
using CrossCovariance = std::function<std::vector<double>(Variables rows, Variables columns)>;

CrossCovariance Estimate(const internal::ProblemStore& store, NativeProblem& native,
                         const Covariance::Options& options, piazzi::Context& context) {
  if (options.algorithm_type == DENSE_SVD) {
    const auto truncated = std::make_shared<piazzi::internal::TruncatedCovariance>(
        native.problem(),
        piazzi::internal::Truncation{options.min_reciprocal_condition_number,
                                     options.null_space_rank},
        context);
    return
        [truncated](Variables rows, Variables columns) { return truncated->Cross(rows, columns); };
  }
  const auto covariance = std::make_shared<piazzi::Covariance>(
      *piazzi::EstimateCovariance(native.problem(), {}, context));
  if (const piazzi::NullSpace& null_space = covariance->null_space(); null_space.dimension > 0) {
    const auto& slots = store.slots_in_order();
    const auto free = std::find_if(slots.begin(), slots.end(), [&](int32_t slot) {
      return native.ColumnOf(slot).variable == null_space.free_variables.front();
    });
    throw piazzi::Failure(piazzi::NumericalFailure(absl::StrFormat(
        "the Jacobian has %d null directions, which move %s; hold blocks constant, or use "
        "DENSE_SVD with null_space_rank = -1",
        null_space.dimension, store.block(*free).Describe())));
  }
  return [covariance](Variables rows, Variables columns) {
    return rows.data() == columns.data() ? *covariance->Joint(rows)
                                         : *covariance->Cross(rows, columns);
  };
}

}  // namespace

// The blocks that were asked for. It keeps no reference to the problem.
class Covariance::Blocks {
 public:
  using Pair = std::pair<const double*, const double*>;

  // For `pairs`, and for all pairs of `all`.
  bool Replace(Problem* problem, const std::vector<Pair>& pairs,
               const std::vector<const double*>& all, const Options& options) {
    *this = {};
    const Status status = piazzi::internal::Guard([&] {
      return problem == nullptr ? piazzi::InvalidInput("the problem is null")
                                : Compute(internal::Access::Store(*problem), pairs, all, options);
    });
    LOG_IF(ERROR, !status.ok()) << "Covariance::Compute: " << status.message();
    if (!status.ok()) *this = {};
    return status.ok();
  }

  // Writes the blocks of `rows` by `columns`, as one row-major matrix.
  bool Get(const std::vector<const double*>& rows, const std::vector<const double*>& columns,
           bool ambient, double* matrix) const {
    int stride = 0;
    for (const double* column : columns) stride += SizeOf(column, ambient);
    for (const double* row : rows) {
      double* corner = matrix;
      for (const double* column : columns) {
        if (!Write(row, column, ambient, corner, stride)) return false;
        corner += SizeOf(column, ambient);
      }
      matrix += static_cast<ptrdiff_t>(SizeOf(row, ambient)) * stride;
    }
    return true;
  }

 private:
  // Of one parameter block.
  struct Space {
    int32_t slot = 0;
    int size = 0, tangent = 0;
    std::vector<double> plus_jacobian = {};  // Empty without a manifold.
    NativeProblem::Column column = {};
    std::vector<int32_t> partners = {};  // Ascending: those that it was paired with.
    int64_t place = 0;                   // Its first row in the whole matrix, if there is one.
    // Else its rows of the pairs that it keeps, and for each partner the first column there.
    std::vector<double> rows = {};
    std::vector<int64_t> places = {};
  };

  // Some variables' tangent vectors, one after another.
  struct Layout {
    // Returns the place of the block's own.
    int64_t Add(const NativeProblem::Column& column) {
      const auto [known, added] =
          first.try_emplace({column.variable.set, column.variable.index}, size);
      if (added) variables.push_back(column.variable);
      if (added) size += column.width;
      return known->second + column.offset;
    }

    std::vector<piazzi::VariableId> variables;
    absl::flat_hash_map<std::pair<int32_t, int32_t>, int64_t> first;
    int64_t size = 0;
  };

  Status Compute(internal::ProblemStore& store, const std::vector<Pair>& pairs,
                 const std::vector<const double*>& all, const Options& options) {
    for (const double* block : all) Describe(store, block);
    all_pairs_ = !all.empty();
    for (const auto& [first, second] : pairs) {
      const int32_t a = Describe(store, first), b = Describe(store, second);
      if (a < 0 || b < 0) continue;
      spaces_[a].partners.push_back(b);
      if (a != b) spaces_[b].partners.push_back(a);
    }
    if (const std::string misuse = store.misuse(); !misuse.empty())
      return piazzi::InvalidInput(misuse);
    PrepareForEvaluation(store, /*jacobians=*/true, /*new_point=*/true);
    NativeProblem native(store, {options.apply_loss_function, /*bounds=*/false});
    for (Space& space : spaces_) {
      space.column = native.ColumnOf(space.slot);
      std::sort(space.partners.begin(), space.partners.end());
      space.partners.erase(std::unique(space.partners.begin(), space.partners.end()),
                           space.partners.end());
    }
    if (native.counts().residual_blocks == 0) return {};
    internal::BorrowedContext context(options.num_threads);
    const CrossCovariance cross = Estimate(store, native, options, *context);
    // One matrix is far quicker than as many rows, and may be a few times too large for that.
    constexpr size_t kMaxWaste = 16;
    if (all_pairs_ || spaces_.size() * spaces_.size() <= kMaxWaste * pairs.size()) {
      ReadWhole(cross);
    } else {
      for (int32_t space = 0; space < static_cast<int32_t>(spaces_.size()); ++space) {
        ReadRow(cross, space);
      }
    }
    return {};
  }

  // Returns its number, or -1 if the problem lacks it.
  int32_t Describe(internal::ProblemStore& store, const double* values) {
    if (const auto known = numbers_.find(values); known != numbers_.end()) return known->second;
    const internal::ParameterBlock* block = store.Find("Covariance::Compute", values);
    if (block == nullptr) return -1;
    Space& space = spaces_.emplace_back(Space{store.SlotOf(values), block->size, block->tangent});
    if (block->manifold != nullptr && block->tangent > 0) {
      space.plus_jacobian.resize(static_cast<size_t>(block->size) * block->tangent);
      block->manifold->PlusJacobian(values, space.plus_jacobian.data());
    }
    return numbers_[values] = static_cast<int32_t>(spaces_.size() - 1);
  }

  void ReadWhole(const CrossCovariance& cross) {
    Layout layout;
    for (Space& space : spaces_) {
      if (space.column.variable.ok()) space.place = layout.Add(space.column);
    }
    whole_ = cross(layout.variables, layout.variables);
    order_ = layout.size;
  }

  // Of a pair, the block with more partners keeps it, since one solve serves all that it keeps.
  bool Keeps(int32_t own, int32_t other) const {
    return std::pair(spaces_[own].partners.size(), own) >=
           std::pair(spaces_[other].partners.size(), other);
  }

  void ReadRow(const CrossCovariance& cross, int32_t own) {
    Space& space = spaces_[own];
    if (!space.column.variable.ok()) return;
    Layout layout;
    for (const int32_t other : space.partners) {
      const NativeProblem::Column& column = spaces_[other].column;
      space.places.push_back(Keeps(own, other) && column.variable.ok() ? layout.Add(column) : -1);
    }
    if (layout.size == 0) return;
    const std::vector<double> rows = cross({&space.column.variable, 1}, layout.variables);
    const auto first = rows.begin() + space.column.offset * layout.size;
    space.rows.assign(first, first + space.tangent * layout.size);
  }

  int SizeOf(const double* values, bool ambient) const {
    const auto found = numbers_.find(values);
    if (found == numbers_.end()) return 0;
    return ambient ? spaces_[found->second].size : spaces_[found->second].tangent;
  }

  // Writes the block of a pair's tangent vectors. It is zero if one of them is constant.
  void WriteTangents(int32_t a, int32_t b, double* target, int64_t stride) const {
    const Space &left = spaces_[a], &right = spaces_[b];
    const double kZero = 0;
    const double* source = &kZero;
    int64_t down = 0, across = 0;
    if (const bool moves = left.column.variable.ok() && right.column.variable.ok();
        moves && !whole_.empty()) {
      source = &whole_[left.place * order_ + right.place];
      down = order_;
      across = 1;
    } else if (moves) {
      const Space& keeper = Keeps(a, b) ? left : right;
      const auto partner =
          std::lower_bound(keeper.partners.begin(), keeper.partners.end(), Keeps(a, b) ? b : a);
      source = &keeper.rows[keeper.places[partner - keeper.partners.begin()]];
      down = static_cast<int64_t>(keeper.rows.size()) / keeper.tangent;
      across = 1;
      if (!Keeps(a, b)) std::swap(down, across);
    }
    for (int64_t r = 0; r < left.tangent; ++r) {
      for (int64_t c = 0; c < right.tangent; ++c)
        target[r * stride + c] = source[r * down + c * across];
    }
  }

  // Takes the rows of a block from the space's tangents to its stored values, and transposes it.
  static std::vector<double> Lift(const Space& space, int columns, std::vector<double> block) {
    std::vector<double> turned(static_cast<size_t>(space.size) * columns);
    if (!space.plus_jacobian.empty() || space.tangent == 0) {
      internal::Multiply(space.plus_jacobian.data(), block.data(), space.size, space.tangent,
                         columns, turned.data());
      block = turned;
    }
    for (int entry = 0; entry < space.size * columns; ++entry)
      turned[entry % columns * space.size + entry / columns] = block[entry];
    return turned;
  }

  bool Write(const double* first, const double* second, bool ambient, double* target,
             int stride) const {
    const auto a = numbers_.find(first), b = numbers_.find(second);
    const auto paired = [&](const std::vector<int32_t>& partners) {
      return all_pairs_ || std::binary_search(partners.begin(), partners.end(), b->second);
    };
    if (a == numbers_.end() || b == numbers_.end() || !paired(spaces_[a->second].partners)) {
      LOG(ERROR) << "Covariance: Compute was not given the pair of blocks at " << first << " and "
                 << second;
      return false;
    }
    const Space &left = spaces_[a->second], &right = spaces_[b->second];
    const auto is_flat = [](const Space& space) {
      return space.plus_jacobian.empty() && space.tangent == space.size;
    };
    if (!ambient || (is_flat(left) && is_flat(right))) {
      WriteTangents(a->second, b->second, target, stride);
      return true;
    }
    std::vector<double> block(static_cast<size_t>(left.tangent) * right.tangent);
    WriteTangents(a->second, b->second, block.data(), right.tangent);
    block = Lift(right, left.size, Lift(left, right.tangent, std::move(block)));
    internal::CopyBlock(block.data(), left.size, right.size, target, stride);
    return true;
  }

  absl::flat_hash_map<const double*, int32_t> numbers_;
  std::vector<Space> spaces_;
  bool all_pairs_ = false;
  std::vector<double> whole_;
  int64_t order_ = 0;
};

Covariance::Covariance(const Options& options)
    : options_(options), blocks_(std::make_unique<Blocks>()) {}
Covariance::~Covariance() = default;

bool Covariance::Compute(
    const std::vector<std::pair<const double*, const double*>>& covariance_blocks,
    Problem* problem) {
  return blocks_->Replace(problem, covariance_blocks, {}, options_);
}

bool Covariance::Compute(const std::vector<const double*>& parameter_blocks, Problem* problem) {
  return blocks_->Replace(problem, {}, parameter_blocks, options_);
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
