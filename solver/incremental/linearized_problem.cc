#include "solver/incremental/linearized_problem.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "solver/problem/vectorized_batches.h"

namespace piazzi::internal {
namespace {

template <typename T>
T& Grown(std::vector<T>& items, int32_t index, const T& blank = {}) {
  if (items.size() <= static_cast<size_t>(index)) items.resize(size_t{1} + index, blank);
  return items[index];
}

// The indices that an edit stands for, in a set that has `count`.
Range IndicesOf(const Edit& edit, size_t count) {
  const auto end = static_cast<int64_t>(count);
  return edit.index == Edit::kAll ? Range{0, end}
                                  : Range{edit.index, std::min<int64_t>(edit.index + 1, end)};
}

}  // namespace

LinearizedProblem::LinearizedProblem(Backend& host, const ProblemData& data)
    : data_(data), factor_(host), jacobian_(host, data) {
  std::vector<Edit> all;
  for (int32_t set = 0; set < static_cast<int32_t>(data.residual_sets.size()); ++set) {
    all.push_back({Edit::kResidual, set, Edit::kAll});
  }
  Follow(all);
}

// All that an edit concerns is first removed, since its handle's index may have a new owner.
void LinearizedProblem::Follow(const std::vector<Edit>& edits) {
  std::vector<Edit> residuals;
  for (const Edit& edit : edits) {
    if (edit.subject == Edit::kResidual) {
      residuals.push_back(edit);
      continue;
    }
    if (const auto& set = Grown(variables_, edit.set);
        static_cast<size_t>(edit.index) < set.size()) {
      for (const int32_t term : set[edit.index].terms) {
        residuals.push_back(
            {Edit::kResidual, terms_[term].residual.set, terms_[term].residual.index});
      }
    }
  }
  for (const Edit& edit : residuals) {
    const std::vector<int32_t>& terms = Grown(term_of_, edit.set);
    for (Range range = IndicesOf(edit, terms.size()); range.begin < range.end; ++range.begin) {
      if (terms[range.begin] >= 0) Remove(terms[range.begin]);
    }
  }
  for (const Edit& edit : residuals) {
    const ResidualSet* set = data_.residual_sets[edit.set].get();
    if (set == nullptr) continue;
    for (Range range = IndicesOf(edit, set->handles.capacity()); range.begin < range.end;
         ++range.begin) {
      Add(edit.set, static_cast<int32_t>(range.begin));
    }
  }
}

void LinearizedProblem::Add(int32_t set, int32_t index) {
  const ResidualSet& residuals = *data_.residual_sets[set];
  const uint64_t serial = residuals.handles.serial(index);
  if (serial == 0 || Grown(term_of_[set], index, -1) >= 0) return;
  const int32_t position = residuals.Position(index);
  if (!IsSwitchedOn(residuals, position)) return;
  CheckIndices(data_, set, {position, position + 1});
  Term term;
  term.residual = {{set, index, serial}};
  term.rows = residuals.kernel->traits().rows;
  term.constraint = IsConstraint(residuals, position);
  IncrementalCholesky::Blocks blocks;
  for (size_t slot = 0; slot < residuals.variable_sets.size(); ++slot) {
    const std::pair variable(residuals.variable_sets[slot], residuals.Indices(slot)[position]);
    if (std::count(term.variables.begin(), term.variables.end(), variable) > 0) continue;
    term.variables.push_back(variable);
    if (const int32_t block = Enter(variable.first, variable.second); block >= 0)
      blocks.push_back(block);
  }
  const int32_t number = term_of_[set][index] = factor_.AddTerm(blocks);
  for (const auto& [variables, variable] : term.variables)
    variables_[variables][variable].terms.push_back(number);
  ++term_count_;
  constraint_count_ += term.constraint ? 1 : 0;
  Grown(terms_, number) = std::move(term);
  QueueLinearization(number);
  QueueMeasurement(number);
}

// Returns the block of a variable that a new term reads.
int32_t LinearizedProblem::Enter(int32_t set, int32_t index) {
  const VariableSet& source = *data_.variable_sets[set];
  Variable& variable = Grown(Grown(variables_, set), index);
  if (source.tangent == 0 || source.IsConstant(index)) return -1;
  const bool is_new = variable.block < 0;
  if (is_new) {
    variable.block = factor_.AddBlock(source.tangent);
    Block& block = Grown(blocks_, variable.block);
    block.variable = HandleOf(data_, set, index);
    block.manifold = source.ManifoldOf(index);
    block.size = source.size;
    block.numbers.resize(2 * source.size + source.tangent);
  }
  // The caller may have written a better guess.
  double* estimate = blocks_[variable.block].estimate();
  if (is_new || !std::equal(estimate, estimate + source.size, source.Values(index))) {
    std::copy_n(source.Values(index), source.size, estimate);
    MoveOrigin(variable.block);
  }
  return variable.block;
}

void LinearizedProblem::Remove(int32_t number) {
  Term& term = terms_[number];
  factor_.RemoveTerm(number);
  for (const auto& [set, index] : term.variables) {
    Variable& variable = variables_[set][index];
    *std::find(variable.terms.begin(), variable.terms.end(), number) = variable.terms.back();
    variable.terms.pop_back();
    if (variable.terms.empty() && variable.block >= 0)
      factor_.RemoveBlock(std::exchange(variable.block, -1));
  }
  SetMeasures(term, 0, 0);
  --term_count_;
  constraint_count_ -= term.constraint ? 1 : 0;
  term_of_[term.residual.set][term.residual.index] = -1;
  term = {};
}

int32_t LinearizedProblem::BlockOf(VariableId variable) const {
  const bool known = static_cast<size_t>(variable.set) < variables_.size() &&
                     static_cast<size_t>(variable.index) < variables_[variable.set].size();
  return known ? variables_[variable.set][variable.index].block : -1;
}

void LinearizedProblem::MoveOrigin(int32_t index) {
  Block& block = blocks_[index];
  std::copy_n(block.estimate(), block.size, block.origin());
  std::fill_n(block.measured_step(), factor_.size(index), 0.0);
  std::fill_n(factor_.solution(index), factor_.size(index), 0.0);
  for (const int32_t term : TermsOf(index)) QueueLinearization(term);
}

void LinearizedProblem::QueueLinearization(int32_t term) {
  if (!std::exchange(terms_[term].to_linearize, true)) to_linearize_.push_back(term);
}

void LinearizedProblem::QueueMeasurement(int32_t term) {
  if (!std::exchange(terms_[term].to_measure, true)) to_measure_.push_back(term);
}

void LinearizedProblem::SetMeasures(Term& term, double square, double error) {
  square_ += DoubleDouble(square) - std::exchange(term.square, square);
  error_ += DoubleDouble(error) - std::exchange(term.error, error);
}

double LinearizedProblem::Evaluate(const std::vector<int32_t>& terms, Point point,
                                   FunctionRef<void(int32_t, const BatchView&, int32_t)> use) {
  constexpr size_t kPage = size_t{4} * kChunk;  // Residuals, whose cells stay in the cache.
  const auto column = [&](int32_t set, int32_t index) -> SubsetJacobian::Column {
    const std::vector<Variable>& known = variables_[set];
    const int32_t block = static_cast<size_t>(index) < known.size() ? known[index].block : -1;
    if (block < 0 || point == Point::kCallers)
      return {data_.variable_sets[set]->Values(index), block};
    return {point == Point::kOrigin ? blocks_[block].origin() : blocks_[block].estimate(), block};
  };
  sets_.clear();
  for (const int32_t term : terms) {
    std::vector<int32_t>& members = Grown(by_set_, terms_[term].residual.set);
    if (members.empty()) sets_.push_back(terms_[term].residual.set);
    members.push_back(term);
  }
  double cost = 0;
  for (const int32_t set : sets_) {
    std::vector<int32_t>& members = by_set_[set];
    ComputeVectorizedBatch(data_, set, true, [&](int32_t variables, int32_t index) {
      return column(variables, index).values;
    });
    page_.set = set;
    for (size_t first = 0; first < members.size(); first += kPage) {
      page_.positions.resize(std::min(kPage, members.size() - first));
      for (size_t i = 0; i < page_.positions.size(); ++i) {
        page_.positions[i] =
            data_.residual_sets[set]->Position(terms_[members[first + i]].residual.index);
      }
      cost += jacobian_.Linearize({&page_, 1}, SubsetJacobian::Columns(column));
      const BatchView& batch = jacobian_.view().batches[0];
      for (int32_t i = 0; i < batch.count; ++i) use(members[first + i], batch, i);
    }
    members.clear();
  }
  return cost;
}

// Gathers [J r], and returns whether its squares are finite.
bool LinearizedProblem::Pack(int32_t term, const BatchView& batch, int32_t i,
                             std::vector<double>& jacobian) const {
  const int64_t stride = factor_.columns(term) + 1;
  jacobian.assign(batch.rows * stride + Backend::kSlack / sizeof(double), 0.0);
  double sum = 0;
  for (const CellView& slot : jacobian_.view().ReducedSlots(batch)) {
    if (slot.index[i] < 0) continue;
    double* target = jacobian.data();
    for (const int32_t* block = factor_.blocks(term).data(); *block != slot.index[i]; ++block) {
      target += factor_.size(*block);
    }
    const double* cell = jacobian_.Cell(slot, i);
    for (int row = 0; row < batch.rows; ++row, target += stride, cell += slot.width) {
      double square = 0;
      for (int k = 0; k < slot.width; ++k) {
        target[k] += cell[k];
        square += cell[k] * cell[k];
      }
      sum += square;
    }
  }
  const double* residual = jacobian_.Residual(batch, i);
  for (int row = 0; row < batch.rows; ++row) {
    jacobian[(row + 1) * stride - 1] = residual[row];
    sum += residual[row] * residual[row];
  }
  return std::isfinite(sum);
}

bool LinearizedProblem::Linearize(std::vector<int32_t>& terms) {
  terms.clear();
  for (const int32_t term : to_linearize_) {
    if (std::exchange(terms_[term].to_linearize, false)) terms.push_back(term);
  }
  to_linearize_.clear();
  bool finite = true;
  Evaluate(terms, Point::kOrigin, [&](int32_t number, const BatchView& batch, int32_t i) {
    Term& term = terms_[number];
    finite = finite && Pack(number, batch, i, term.jacobian);
    if (finite) factor_.SetTerm(number, term.jacobian.data(), term.rows);
    SetMeasures(term, term.square, 0);
  });
  return finite;
}

// A linearisation errs in the residual, and in the gradient. To first order the second moves an
// unknown by its error over the diagonal, and further where its neighbours give way.
bool LinearizedProblem::Measure(std::vector<int32_t>& terms) {
  constexpr double kCompliance = 4;
  terms.clear();
  for (const int32_t term : to_measure_) {
    if (std::exchange(terms_[term].to_measure, false)) terms.push_back(term);
  }
  to_measure_.clear();
  bool finite = true;
  Evaluate(terms, Point::kEstimate, [&](int32_t number, const BatchView& batch, int32_t i) {
    finite = finite && Pack(number, batch, i, packed_);
    if (!finite) return;
    Term& term = terms_[number];
    const int columns = factor_.columns(number);
    step_.assign(size_t{2} * columns, 0.0);
    double *step = step_.data(), *gradient = step + columns;
    for (const int32_t block : factor_.blocks(number)) {
      for (int k = 0; k < factor_.size(block); ++k) *step++ = factor_.solution(block)[k];
    }
    double square = 0, predicted_square = 0, error = 0;
    const double *old = term.jacobian.data(), *now = packed_.data();
    for (int row = 0; row < term.rows; ++row, old += columns + 1, now += columns + 1) {
      const double residual = now[columns];
      double predicted = old[columns];
      for (int k = 0; k < columns; ++k) {
        predicted += old[k] * step_[k];
        gradient[k] += (now[k] - old[k]) * residual;
      }
      square += residual * residual;
      predicted_square += predicted * predicted;
      error += (residual - predicted) * (residual - predicted);
    }
    for (const int32_t block : factor_.blocks(number)) {
      const double* diagonal = factor_.diagonal(block);
      for (int k = 0; k < factor_.size(block); ++k, ++gradient) {
        if (diagonal[k] > 0) error += kCompliance * *gradient * *gradient / diagonal[k];
      }
    }
    finite = std::isfinite(error);
    if (finite) SetMeasures(term, std::min(square, predicted_square), error);
  });
  return finite;
}

double LinearizedProblem::Cost(const std::vector<int32_t>& terms, bool at_estimates) {
  return Evaluate(terms, at_estimates ? Point::kEstimate : Point::kCallers,
                  [](int32_t, const BatchView&, int32_t) {});
}

}  // namespace piazzi::internal
