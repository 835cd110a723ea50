#include "solver/linearization/subset_jacobian.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/cholesky/double_double_kernels.h"

namespace piazzi::internal {
namespace {

bool AllFinite(const double* values, int64_t count) {
  return std::all_of(values, values + count, [](double value) { return std::isfinite(value); });
}

}  // namespace

void SubsetJacobian::LayOut(Span<const ResidualList> lists) {
  view_ = {};
  batches_.clear();
  slots_.clear();
  size_t cells = 0;
  for (const ResidualList& list : lists) {
    cells += list.positions.size() * data_.residual_sets[list.set]->variable_sets.size();
  }
  blocks_.resize(cells);
  const int32_t* index = blocks_.data();
  for (const ResidualList& list : lists) {
    const ResidualSet& set = *data_.residual_sets[list.set];
    BatchView& batch = batches_.emplace_back();
    batch.rows = set.kernel->traits().rows;
    batch.count = static_cast<int32_t>(list.positions.size());
    batch.first_slot = static_cast<int>(slots_.size());
    batch.slot_count = static_cast<int>(set.variable_sets.size());
    batch.first_row = view_.row_count;
    view_.row_count += int64_t{batch.count} * batch.rows;
    for (const int32_t variables : set.variable_sets) {
      CellView& slot = slots_.emplace_back();
      slot.width = slot.row_stride = data_.variable_sets[variables]->tangent;
      slot.cell_stride = batch.rows * slot.width;
      slot.index = std::exchange(index, index + batch.count);
      slot.first_value = view_.value_count;
      view_.value_count = slot.Cell(batch.count);
    }
  }
  view_.values = values_.Reserve(host_, view_.value_count + 1);
  residuals_.Reserve(host_, view_.row_count);
  view_.batches = batches_;
  view_.slots = slots_;
}

// Each chunk is evaluated as a small batch whose residuals share no variable.
double SubsetJacobian::LinearizeList(const ResidualList& list, const BatchView& batch,
                                     Columns columns, bool losses) {
  const ResidualSet& set = *data_.residual_sets[list.set];
  const KernelTraits& traits = set.kernel->traits();
  const Span<const CellView> slots = view_.ReducedSlots(batch);
  const auto variables = [&](int s) -> const VariableSet& {
    return *data_.variable_sets[set.variable_sets[s]];
  };
  const auto plus_size = [&](int s) -> int64_t {
    const VariableSet& own = variables(s);
    return own.HasManifold() && traits.tangent_sizes == nullptr ? own.size * own.tangent : 0;
  };
  int32_t lanes[kChunk];
  std::iota(lanes, lanes + kChunk, 0);
  int64_t plus_total = 0;
  for (int s = 0; s < slots.size(); ++s) plus_total += plus_size(s);
  plus_jacobians_.Reserve(host_, kChunk * plus_total);
  pointers_.resize(kChunk * slots.size());
  inputs_.resize(slots.size());
  outputs_.resize(slots.size());
  BatchInput input{set.kernel.get(),
                   traits.rows,
                   traits.data_size,
                   traits.has_loss,
                   inputs_,
                   nullptr,
                   set.data(),
                   set.settings.view(),
                   set.settings.limits_or_null()};
  if (!losses) {
    input.settings.loss = {};
    input.settings.losses = nullptr;
  }

  auto& kernels = host_.kernels<EvaluationKernels>();
  double cost = 0;
  for (int64_t first = 0; first < batch.count; first += kChunk) {
    const int64_t count = std::min<int64_t>(kChunk, batch.count - first);
    input.order = &list.positions[first];
    double* plus = plus_jacobians_.data();
    for (int s = 0; s < slots.size(); ++s) {
      const double** pointers = &pointers_[int64_t{s} * kChunk];
      int32_t* blocks = &blocks_[slots[s].index - blocks_.data() + first];
      const int32_t* indices = set.Indices(s);
      const int64_t each = plus_size(s);
      inputs_[s] = {variables(s).size, slots[s].width,           false, lanes, nullptr,
                    pointers,          each > 0 ? plus : nullptr};
      outputs_[s] = {&values_[slots[s].Cell(first)], slots[s].cell_stride, slots[s].row_stride};
      for (int64_t lane = 0; lane < count; ++lane, plus += each) {
        const int32_t index = indices[input.order[lane]];
        const Column column = columns(set.variable_sets[s], index);
        pointers[lane] = column.values;
        blocks[lane] = column.block;
        inputs_[s].free |= column.block >= 0;
        if (each > 0) variables(s).ManifoldOf(index)->PlusJacobian(column.values, plus);
      }
    }
    cost += kernels.Linearize(
        input, {0, count},
        {outputs_.data(), false, &residuals_[batch.first_row + first * batch.rows]},
        scratch_.Reserve(host_, ResidualScratchSize(input)));
  }
  return cost;
}

double SubsetJacobian::Linearize(Span<const ResidualList> lists, Columns columns, bool losses) {
  LayOut(lists);
  double cost = 0;
  for (int k = 0; k < lists.size(); ++k)
    cost += LinearizeList(lists[k], batches_[k], columns, losses);
  return cost;
}

double SubsetJacobian::Linearize(Span<const ResidualList> lists, const VariableNumbers& blocks,
                                 bool losses) {
  const auto column = [&](int32_t set, int32_t index) {
    return Column{data_.variable_sets[set]->Values(index), blocks.At(set, index)};
  };
  return Linearize(lists, Columns(column), losses);
}

bool SubsetJacobian::IsFinite(const BatchView& batch, int64_t i) const {
  const Span<const CellView> slots = view_.ReducedSlots(batch);
  return AllFinite(Residual(batch, i), batch.rows) &&
         std::all_of(slots.begin(), slots.end(), [&](const CellView& slot) {
           return slot.index[i] < 0 || AllFinite(Cell(slot, i), slot.cell_stride);
         });
}

void SubsetJacobian::CheckFinite(Span<const ResidualList> lists) const {
  for (int k = 0; k < lists.size(); ++k) {
    const BatchView& batch = batches_[k];
    const ResidualSet& set = *data_.residual_sets[lists[k].set];
    for (int32_t i = 0; i < batch.count; ++i) {
      const int32_t position = lists[k].positions[i];
      const auto fail = [&](const std::string& what) {
        throw Failure(NumericalFailure(BatchOf(data_, lists[k].set).Describe(position) + what +
                                       " is not finite"));
      };
      if (!AllFinite(Residual(batch, i), batch.rows)) fail("");
      for (int s = 0; s < batch.slot_count; ++s) {
        const CellView& slot = slots_[batch.first_slot + s];
        if (slot.index[i] < 0 || AllFinite(Cell(slot, i), slot.cell_stride)) continue;
        fail(": its derivative by " +
             NameOf(data_, HandleOf(data_, set.variable_sets[s], set.Indices(s)[position])));
      }
    }
  }
}

void SubsetJacobian::Omit(const BatchView& batch, int64_t i) {
  for (const CellView& slot : view_.ReducedSlots(batch))
    blocks_[slot.index - blocks_.data() + i] = -1;
}

void SubsetJacobian::AddSquare(const SymmetricView& matrix) {
  host_.kernels<AssemblyKernels>().Assemble(view_, {}, matrix, scratch_);
}

void SubsetJacobian::AddSquare(const BlockPatternView& pattern, DoubleDouble* matrix,
                               DoubleDouble* gradient) const {
  const auto& kernels = host_.kernels<DoubleDoubleKernels>();
  for (const BatchView& batch : batches_) {
    for (int32_t i = 0; i < batch.count; ++i) {
      const auto cell = [&](const CellView& slot) {
        return JacobianCell{Cell(slot, i), slot.width, slot.row_stride};
      };
      for (const CellView& left : view_.ReducedSlots(batch)) {
        const int32_t row = left.index[i];
        if (row < 0) continue;
        kernels.AddProduct(batch.rows, {Residual(batch, i), 1, 1}, cell(left), left.width,
                           gradient + pattern.first_row[row]);
        for (const CellView& right : view_.ReducedSlots(batch)) {
          if (right.index[i] < 0 || right.index[i] > row) continue;
          kernels.AddProduct(batch.rows, cell(left), cell(right), PaddedWidth(right.width),
                             matrix + pattern.Find(row, right.index[i]));
        }
      }
    }
  }
}

}  // namespace piazzi::internal
