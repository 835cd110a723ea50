#include "solver/covariance/information.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cholesky/double_double_kernels.h"
#include "kernels/sparse/evaluation_kernels.h"
#include "kernels/vector/vector_kernels.h"
#include "solver/problem/vectorized_batches.h"

namespace piazzi::internal {
namespace {

template <typename T>
bool AllFinite(const T* values, int64_t count) {
  return std::all_of(values, values + count,
                     [](T value) { return std::isfinite(static_cast<double>(value)); });
}

BlockPattern FindPattern(const ProblemData& data, const std::vector<ResidualList>& residuals,
                         const VariableNumbers& blocks, int64_t& max_terms) {
  std::vector<std::vector<int32_t>> before(blocks.variables().size());
  std::vector<int64_t> terms(before.size());
  for (const ResidualList& list : residuals) {
    const ResidualSet& set = *data.residual_sets[list.set];
    for (const int32_t position : list.positions) {
      const auto block = [&](size_t slot) {
        return blocks.At(set.variable_sets[slot], set.Indices(slot)[position]);
      };
      for (size_t a = 0; a < set.variable_sets.size(); ++a) {
        if (block(a) >= 0) max_terms = std::max(max_terms, ++terms[block(a)]);
        for (size_t b = 0; b < a; ++b) {
          const auto [column, row] = std::minmax({block(a), block(b)});
          if (column >= 0 && column != row) before[row].push_back(column);
        }
      }
    }
  }
  BlockPattern pattern;
  for (const VariableId variable : blocks.variables()) {
    std::vector<int32_t>& row = before[pattern.blocks()];
    std::sort(row.begin(), row.end());
    row.erase(std::unique(row.begin(), row.end()), row.end());
    pattern.AddRow(data.Find(variable)->tangent, row);
  }
  return pattern;
}

// Linearises a list piece by piece, each as a small batch whose residuals share no variable.
class Accumulator {
 public:
  Accumulator(Backend& host, const ProblemData& data, const ResidualList& list,
              const VariableNumbers& blocks, const BlockPatternView& pattern)
      : host_(host),
        precise_(host.kernels<DoubleDoubleKernels>()),
        pattern_(pattern),
        data_(data),
        list_(list),
        set_(*data.residual_sets[list.set]),
        blocks_(blocks),
        rows_(set_.kernel->traits().rows),
        piece_(std::min<int64_t>(kChunk, static_cast<int64_t>(list.positions.size()))),
        slots_(set_.variable_sets.size()),
        residuals_(piece_ * rows_) {
    std::iota(std::begin(lanes_), std::end(lanes_), 0);
    const KernelTraits& traits = set_.kernel->traits();
    for (size_t s = 0; s < slots_.size(); ++s) {
      Slot& slot = slots_[s];
      const VariableSet& variables = *data.variable_sets[set_.variable_sets[s]];
      slot.width = PaddedWidth(variables.tangent);
      slot.cells.resize(piece_ * rows_ * slot.width + Backend::kSlack / sizeof(double));
      const bool curved = variables.manifold != nullptr || !variables.own_manifolds.empty();
      if (curved && traits.tangent_sizes == nullptr) {
        slot.plus_jacobians.resize(piece_ * variables.size * variables.tangent);
      }
      SlotInput& input = inputs_.emplace_back();
      input.size = variables.size;
      input.tangent = variables.tangent;
      input.index = lanes_;
      input.pointers = slot.values;
      input.plus_jacobians = slot.plus_jacobians.empty() ? nullptr : slot.plus_jacobians.data();
      outputs_.push_back({slot.cells.data(), rows_ * slot.width, slot.width});
    }
    batch_.function = set_.kernel.get();
    batch_.rows = rows_;
    batch_.data_size = traits.data_size;
    batch_.has_loss = traits.has_loss;
    batch_.slots = inputs_;
    batch_.data = set_.data();
    batch_.settings = set_.settings.view();
  }

  template <typename T>
  void AddTo(Information::Sums<T>& sums) {
    auto& kernels = host_.kernels<EvaluationKernels>();
    auto& vectors = host_.kernels<VectorKernels<double>>();
    std::vector<double> scratch(ResidualScratchSize(batch_));
    const auto total = static_cast<int64_t>(list_.positions.size());
    for (int64_t first = 0; first < total; first += piece_) {
      const int64_t count = std::min(piece_, total - first);
      batch_.order = list_.positions.data() + first;
      for (size_t s = 0; s < slots_.size(); ++s) Gather(s, count);
      kernels.Linearize(batch_, {0, count}, {outputs_.data(), false, residuals_.data()},
                        scratch.data());
      const bool suspect = !IsPieceFinite(count, vectors);
      for (int64_t lane = 0; lane < count; ++lane) {
        if (suspect) CheckFinite(lane);
        AddOne(lane, sums);
      }
    }
  }

 private:
  struct Slot {
    int width = 0;  // Of the rows of `cells`.
    int32_t blocks[kChunk] = {};
    const double* values[kChunk] = {};
    std::vector<double> plus_jacobians, cells;
  };

  const double* Cell(const Slot& slot, int64_t lane) const {
    return slot.cells.data() + lane * rows_ * slot.width;
  }

  void Gather(size_t s, int64_t count) {
    Slot& slot = slots_[s];
    const VariableSet& variables = *data_.variable_sets[set_.variable_sets[s]];
    inputs_[s].free = false;
    for (int64_t lane = 0; lane < count; ++lane) {
      const int32_t index = set_.Indices(s)[batch_.order[lane]];
      slot.values[lane] = variables.Values(index);
      slot.blocks[lane] = blocks_.At(set_.variable_sets[s], index);
      if (slot.blocks[lane] < 0) continue;
      inputs_[s].free = true;
      if (slot.plus_jacobians.empty()) continue;
      variables.ManifoldOf(index)->PlusJacobian(
          slot.values[lane], &slot.plus_jacobians[lane * variables.size * variables.tangent]);
    }
  }

  bool IsPieceFinite(int64_t count, VectorKernels<double>& vectors) const {
    double sum = vectors.Dot(count * rows_, residuals_.data(), residuals_.data());
    for (const Slot& slot : slots_) {
      sum += vectors.Dot(count * rows_ * slot.width, slot.cells.data(), slot.cells.data());
    }
    return std::isfinite(sum);
  }

  void CheckFinite(int64_t lane) const {
    const auto fail = [&](const std::string& what) {
      throw Failure(NumericalFailure(BatchOf(data_, list_.set).Describe(batch_.order[lane]) + what +
                                     " is not finite"));
    };
    if (!AllFinite(&residuals_[lane * rows_], rows_)) fail("");
    for (const Slot& slot : slots_) {
      if (slot.blocks[lane] < 0 || AllFinite(Cell(slot, lane), int64_t{rows_} * slot.width))
        continue;
      fail(": its derivative by " + NameOf(data_, blocks_.variables()[slot.blocks[lane]]));
    }
  }

  template <typename T>
  void AddOne(int64_t lane, Information::Sums<T>& sums) const {
    const auto cell_of = [&](const Slot& slot) {
      return JacobianCell{Cell(slot, lane), pattern_.size(slot.blocks[lane]), slot.width};
    };
    for (const Slot& left : slots_) {
      const int32_t row = left.blocks[lane];
      if (row < 0) continue;
      AddGradient(&residuals_[lane * rows_], cell_of(left),
                  &sums.gradient[pattern_.first_row[row]]);
      for (const Slot& right : slots_) {
        const int32_t column = right.blocks[lane];
        if (column < 0 || column > row) continue;
        AddProduct(cell_of(left), cell_of(right), row == column,
                   &sums.matrix[pattern_.Find(row, column)]);
      }
    }
  }

  // Only marginalisation reads the gradient, and it sums in double-double arithmetic.
  void AddGradient(const double* /*residual*/, const JacobianCell& /*cell*/,
                   double* /*target*/) const {}
  void AddGradient(const double* residual, const JacobianCell& cell, DoubleDouble* target) const {
    precise_.AddProduct(rows_, {residual, 1, 1}, cell, cell.columns, target);
  }

  // target += left' right. With `lower`, what lies above the diagonal may be left out.
  void AddProduct(const JacobianCell& left, const JacobianCell& right, bool lower,
                  double* target) const {
    constexpr int kStep = PaddedWidth(1);
    for (int64_t i = 0; i < left.columns; ++i) {
      for (int64_t j = 0; j < (lower ? i + 1 : right.stride); j += kStep) {
        double sums[kStep] = {};
        for (int64_t r = 0; r < rows_; ++r) {
          for (int k = 0; k < kStep; ++k)
            sums[k] += left.values[r * left.stride + i] * right.values[r * right.stride + j + k];
        }
        for (int k = 0; k < kStep; ++k) target[i * right.stride + j + k] += sums[k];
      }
    }
  }
  void AddProduct(const JacobianCell& left, const JacobianCell& right, bool /*lower*/,
                  DoubleDouble* target) const {
    precise_.AddProduct(rows_, left, right, right.stride, target);
  }

  Backend& host_;
  const DoubleDoubleKernels& precise_;
  BlockPatternView pattern_;
  const ProblemData& data_;
  const ResidualList& list_;
  const ResidualSet& set_;
  const VariableNumbers& blocks_;
  int rows_;
  int64_t piece_;
  int32_t lanes_[kChunk] = {};
  std::vector<Slot> slots_;
  std::vector<double> residuals_;
  std::vector<SlotInput> inputs_;
  std::vector<SlotOutput> outputs_;
  BatchInput batch_;
};

}  // namespace

std::vector<ResidualList> SelectResiduals(const ProblemData& data,
                                          FunctionRef<bool(const ResidualSet&, int32_t)> wanted) {
  std::vector<ResidualList> lists;
  for (int32_t place = 0; place < static_cast<int32_t>(data.residual_sets.size()); ++place) {
    const ResidualSet* set = data.residual_sets[place].get();
    if (set == nullptr) continue;
    CheckIndices(data, place, {0, set->count()});
    ResidualList list{place, {}};
    for (int32_t position = 0; position < set->count(); ++position) {
      if (wanted(*set, position)) list.positions.push_back(position);
    }
    if (!list.positions.empty()) lists.push_back(std::move(list));
  }
  return lists;
}

VariableNumbers::VariableNumbers(const ProblemData& data) {
  for (const auto& set : data.variable_sets) {
    numbers_.emplace_back(set != nullptr ? set->handles.capacity() : 0, -1);
  }
}

void VariableNumbers::Add(VariableId variable) {
  int32_t& number = numbers_[variable.set][variable.index];
  if (number >= 0) return;
  number = static_cast<int32_t>(variables_.size());
  variables_.push_back(variable);
}

int32_t VariableNumbers::Find(VariableId variable) const {
  if (static_cast<size_t>(variable.set) >= numbers_.size() ||
      static_cast<size_t>(variable.index) >= numbers_[variable.set].size()) {
    return -1;
  }
  const int32_t number = At(variable.set, variable.index);
  return number >= 0 && variables_[number] == variable ? number : -1;
}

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

Information::Information(const ProblemData& data, std::vector<ResidualList> residuals,
                         const VariableNumbers& blocks)
    : data_(data), residuals_(std::move(residuals)), blocks_(blocks) {
  pattern_ = FindPattern(data, residuals_, blocks, max_terms_);
  for (const ResidualList& list : residuals_) ComputeVectorizedBatch(data, list.set, true);
}

double Information::RankTolerance(double wanted) const {
  constexpr double kOfRounding = 1e-30, kOfDifferences = 1e-16;
  const bool differences = std::any_of(residuals_.begin(), residuals_.end(), [&](const auto& list) {
    return data_.residual_sets[list.set]->kernel->traits().by_differences;
  });
  return std::max(wanted, differences ? kOfDifferences : kOfRounding);
}

template <typename T>
Information::Sums<T> Information::Sum(Backend& host) const {
  Sums<T> sums{{host, pattern_.value_count()}, {host, pattern_.order()}};
  sums.matrix.Zero();
  sums.gradient.Zero();
  for (const ResidualList& list : residuals_) {
    Accumulator(host, data_, list, blocks_, pattern_.view()).AddTo(sums);
  }
  if (!AllFinite(sums.matrix.data(), sums.matrix.size())) {
    throw Failure(
        NumericalFailure("the squares of the derivatives overflow; rescale the residuals"));
  }
  return sums;
}

template Information::Sums<double> Information::Sum(Backend&) const;
template Information::Sums<DoubleDouble> Information::Sum(Backend&) const;

}  // namespace piazzi::internal
