// A problem as the solver sees it: groups of like variables, and batches that index them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/array_view.h"
#include "base/ranks.h"
#include "kernels/sparse/row_limits.h"
#include "piazzi/base/status.h"
#include "piazzi/evaluation/internal/residual_kernel.h"
#include "piazzi/evaluation/manifold.h"
#include "piazzi/math/internal/residual_settings.h"

namespace piazzi::internal {

class OrderingMemory;

// The owner of what a SettingsView refers to.
struct ResidualSettings {
  Loss loss;
  std::vector<Loss> losses;
  std::vector<double> weights, information;
  std::vector<RowLimits>
      limits;  // Empty unless there are constraints, which only the host evaluates.

  const RowLimits* limits_or_null() const { return limits.empty() ? nullptr : limits.data(); }
  SettingsView view() const {
    const auto or_null = [](const auto& array) { return array.empty() ? nullptr : array.data(); };
    return {loss, or_null(losses), or_null(weights), or_null(information)};
  }
};

// Variables of one size and one role. A constant variable in a group that has free ones keeps its
// columns, which are zero.
struct VariableGroup {
  int size = 0, tangent = 0;
  int32_t count = 0;

  // The caller's memory: one array, or else a pointer for each variable.
  ArrayView<double> values;
  std::vector<double*> pointers;
  // Empty, or one for all, or one for each.
  std::vector<const Manifold*> manifolds;
  std::vector<uint8_t> constant;     // Empty if none is.
  std::vector<double> lower, upper;  // Empty if there are no bounds.
  bool free = true;                  // False if all are constant; then it has no columns.

  int64_t first_value = 0;   // In the state.
  int64_t first_column = 0;  // In the Jacobian.
  int32_t first_block = 0;

  // Which of the problem's variables these are. Without members, all of that set in order.
  int32_t set = 0;
  std::vector<int32_t> members;
  const std::map<int32_t, std::string>* names = nullptr;

  int64_t value_count() const { return int64_t{count} * size; }
  int64_t column_count() const { return free ? int64_t{count} * tangent : 0; }
  double* Values(int64_t variable) const {
    return pointers.empty() ? values.data() + variable * size : pointers[variable];
  }
  bool IsConstant(int32_t variable) const {
    return !free || (!constant.empty() && constant[variable] != 0);
  }
  const Manifold& ManifoldOf(int64_t variable) const {
    return *manifolds[manifolds.size() == 1 ? 0 : variable];
  }
  std::string Describe(int32_t variable) const;
};

struct ProgramSlot {
  int group = 0;
  ArrayView<const int32_t> index;        // Not yet checked against the group.
  mutable std::vector<int32_t> storage;  // What `index` points to, or its download.

  // The first call is outside any threaded loop.
  const int32_t* IndexOnHost() const {
    if (!index.on_gpu()) return index.data();
    if (storage.empty()) storage = index.ToVector();
    return storage.data();
  }
};

class MergedBatch;

struct ProgramBatch {
  const ResidualKernel* kernel = nullptr;
  int32_t count = 0;
  std::vector<ProgramSlot> slots;
  ArrayView<const double> data;
  const ResidualSettings* settings = nullptr;
  int eliminated_slot = -1;  // The slot that reads the eliminated group, if any.

  int32_t set = 0;
  const int32_t* ids = nullptr;         // The index of each position's handle; null if they agree.
  std::shared_ptr<MergedBatch> merged;  // If it stands for several of the problem's batches.

  int rows() const { return kernel->traits().rows; }
  std::string Describe(int32_t position) const;
};

// Groups with columns come first, in the order of their columns.
//
// The eliminated group is the largest one of which no residual reads two variables, such as the
// points of a bundle adjustment. The residuals that read one of its variables are that variable's
// track. Its columns come last, and the Schur solvers eliminate them; the others form the reduced
// system.
struct Program {
  std::vector<VariableGroup> groups;
  std::vector<ProgramBatch> batches;
  int eliminated_group = -1;
  int64_t value_count = 0, column_count = 0;
  int32_t block_count = 0;
  // Each of these has its own tracks and residuals, and a copy of the reduced system's variables.
  Ranks ranks;
  OrderingMemory* ordering = nullptr;  // From the problem's earlier solves, if it keeps any.

  int64_t reduced_columns() const {
    return eliminated_group < 0 ? column_count : groups[eliminated_group].first_column;
  }
  int32_t eliminated_count() const {
    return eliminated_group < 0 ? 0 : groups[eliminated_group].count;
  }
  int eliminated_width() const {
    return eliminated_group < 0 ? 0 : groups[eliminated_group].tangent;
  }
  bool HasBounds() const;
  // The free columns of one residual of the batch.
  int Width(const ProgramBatch& batch) const;
};

// The error for an index that is not below `limit`.
Status BadIndex(const ProgramBatch& batch, int slot, int32_t position, int32_t limit);

}  // namespace piazzi::internal
