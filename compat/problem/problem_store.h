// What a ceres::Problem holds. It is lowered to a native problem for each solve, since Ceres lets
// manifolds and constants change at any time.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ceres/cost_function.h"
#include "ceres/problem.h"
#include "compat/problem/address_index.h"
#include "compat/problem/large_vector.h"
#include "piazzi/base/span.h"
#include "solver/planning/ordering_memory.h"

namespace ceres::internal {

inline constexpr double kNoBound = std::numeric_limits<double>::max();

struct ParameterBlock {
  // What few blocks have.
  struct Extras {
    const LocalParameterization* parameterization = nullptr;
    std::vector<double> lower, upper;               // Both empty, or both of the block's size.
    absl::flat_hash_set<ResidualBlock*> residuals;  // With enable_fast_removal.
  };

  double* values = nullptr;
  const Manifold* manifold = nullptr;
  std::unique_ptr<Extras> extras;
  int size = 0, tangent = 0;
  int32_t position = 0;  // In the problem's order.
  bool constant = false;

  bool IsConstant() const { return constant || tangent == 0; }
  bool HasBounds() const { return extras != nullptr && !extras->lower.empty(); }
  double Lower(int index) const { return HasBounds() ? extras->lower[index] : -kNoBound; }
  double Upper(int index) const { return HasBounds() ? extras->upper[index] : kNoBound; }
  // Moves a value of this block onto its bounds.
  void Project(double* point) const {
    for (int k = 0; HasBounds() && k < size; ++k)
      point[k] = std::min(std::max(point[k], Lower(k)), Upper(k));
  }
  Extras& MakeExtras() {
    return *(extras != nullptr ? extras : extras = std::make_unique<Extras>());
  }
  std::string Describe() const;
};

struct ResidualBlock {
  const CostFunction* function = nullptr;  // Null once it is removed.
  const LossFunction* loss = nullptr;
  absl::InlinedVector<int32_t, 4> slots;  // Of its parameter blocks.
  // Copied from the function, so that sorting into batches need not visit it.
  StridedEvaluator evaluator = nullptr;
  int rows = 0;
  int32_t position = 0;  // In the problem's order.
};

class ProblemStore {
 public:
  explicit ProblemStore(const Problem::Options& options) : options_(options) {}
  ~ProblemStore();

  const Problem::Options& options() const { return options_; }

  // A parameter block keeps its slot for life. A slot is below slot_count().
  const ParameterBlock& block(int32_t slot) const { return blocks_[slot]; }
  size_t slot_count() const { return blocks_.size(); }
  const std::vector<int32_t>& slots_in_order() const { return slots_in_order_; }
  const LargeVector<ResidualBlock*>& residuals() const { return residuals_; }
  int64_t value_count() const { return value_count_; }
  int64_t row_count() const { return row_count_; }

  // The order of elimination that the solves of this problem pass on.
  const std::shared_ptr<piazzi::internal::OrderingMemory>& ordering() const { return ordering_; }

  // -1 if there is none.
  int32_t SlotOf(const double* values) const { return addresses_.Find(values); }
  // These two refuse `call` and give null if the problem has no such block.
  ParameterBlock* Find(const char* call, const double* values);
  ResidualBlock* Find(const char* call, ResidualBlock* residual);

  void AddParameterBlock(double* values, int size);
  ResidualBlock* AddResidualBlock(const CostFunction* function, const LossFunction* loss,
                                  piazzi::Span<double* const> blocks);
  void Remove(ParameterBlock& block);
  void Remove(ResidualBlock& residual);
  // In the problem's order.
  std::vector<ResidualBlock*> ResidualsOf(const ParameterBlock& block) const;

  void SetManifold(const char* call, const double* values, const Manifold* manifold);
  void SetParameterization(const double* values, const LocalParameterization* parameterization);

  // Logs a misuse, and remembers the first. Queries may call it from several threads.
  void Refuse(const char* call, const std::string& cause);
  // Empty if there has been none.
  std::string misuse() const;

  std::string Describe(const ResidualBlock& residual) const;

 private:
  // Why a block with these values cannot be added, or be the one in this slot; or nothing.
  std::string CheckBlock(const double* values, int size, int32_t slot) const;
  std::string CheckResidual(const ResidualBlock& residual,
                            piazzi::Span<double* const> blocks) const;
  int32_t Insert(double* values, int size);
  ResidualBlock* Allocate();
  ParameterBlock* Attach(const char* call, const double* values, const Manifold* manifold);
  void Release(const ResidualBlock& residual);

  Problem::Options options_;
  std::shared_ptr<piazzi::internal::OrderingMemory> ordering_ =
      std::make_shared<piazzi::internal::OrderingMemory>();

  LargeVector<ParameterBlock> blocks_;
  std::vector<int32_t> slots_in_order_, unused_slots_;
  AddressIndex addresses_;

  // Residual blocks never move, since their addresses are their ids. A removed one is used again as
  // late as possible, so that a stale id is likely to be noticed.
  std::vector<LargeVector<ResidualBlock>> slabs_;
  std::deque<ResidualBlock*> unused_residuals_;
  LargeVector<ResidualBlock*> residuals_;
  std::vector<ResidualBlock> refused_;  // Their functions are still ours to delete.
  int64_t value_count_ = 0, row_count_ = 0;

  // These last as long as the problem.
  absl::flat_hash_set<const Manifold*> owned_manifolds_;
  absl::flat_hash_map<const LocalParameterization*, std::unique_ptr<Manifold>> adapters_;

  mutable std::mutex misuse_mutex_;
  std::string misuse_;
};

}  // namespace ceres::internal
