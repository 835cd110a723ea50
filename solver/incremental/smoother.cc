#include "solver/incremental/smoother.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "solver/problem/vectorized_batches.h"

namespace piazzi::internal {
namespace {

// These multiply the tolerance times the mean square of a term.
// A change below this is not passed on.
constexpr double kNegligibleChange = 1;
// All terms together may have this error on average, and a single one the second.
constexpr double kMeanError = 0.5, kSingleError = 100;
// Beyond either, the terms above this share of it are linearised again, which leaves room to drift.
constexpr double kHysteresis = 0.25;

}  // namespace

double Smoother::MeanSquare() const {
  constexpr double kExactFit = 1e-12;
  const auto count = static_cast<double>(std::max<int64_t>(problem_.term_count(), 1));
  return std::max(problem_.square() / count, kExactFit);
}

// The error of a linearisation grows with the square of the step, so its terms are measured again
// each time that the step has grown well beyond the longest that was measured.
void Smoother::Move(int32_t index, double mean_square) {
  constexpr double kGrowth = 2,
                   kShareOfNoise = 0.25;  // Both of squares.
  LinearizedProblem::Block& block = problem_.block(index);
  IncrementalCholesky& factor = problem_.factor();
  const double *step = factor.solution(index), *diagonal = factor.diagonal(index);
  if (block.manifold != nullptr) {
    block.manifold->Plus(block.origin(), step, block.estimate());
  } else {
    for (int k = 0; k < block.size; ++k) block.estimate()[k] = block.origin()[k] + step[k];
  }
  if (is_moved_.size() <= static_cast<size_t>(index)) is_moved_.resize(size_t{1} + index);
  if (std::exchange(is_moved_[index], 1) == 0) moved_.push_back(index);

  double* measured = block.measured_step();
  bool near = true;
  for (int k = 0; k < factor.size(index); ++k) {
    near &= (step[k] * step[k] - kGrowth * measured[k] * measured[k]) * diagonal[k] <=
            kShareOfNoise * mean_square;
  }
  if (near) return;
  for (int k = 0; k < factor.size(index); ++k)
    measured[k] = std::max(measured[k], std::abs(step[k]));
  for (const int32_t term : problem_.TermsOf(index)) problem_.QueueMeasurement(term);
}

// It leaves the terms that it measured in `terms_`.
bool Smoother::Step(double tolerance, UpdateSummary& summary) {
  constexpr double kMuchFiner = 8;
  summary.factored += problem_.factor().Factor();
  const double mean_square = MeanSquare(), threshold = kNegligibleChange * tolerance * mean_square;
  const bool everywhere = kMuchFiner * threshold < coarsest_;
  coarsest_ = everywhere ? threshold : std::max(coarsest_, threshold);
  problem_.factor().Solve(threshold, everywhere, changed_);
  constexpr size_t kAhead = 8;
  for (size_t i = 0; i < changed_.size(); ++i) {
    if (i + kAhead < changed_.size()) {
      const auto* later = reinterpret_cast<const char*>(&problem_.block(changed_[i + kAhead]));
      __builtin_prefetch(later);
      __builtin_prefetch(later + sizeof(LinearizedProblem::Block) - 1);
    }
    Move(changed_[i], mean_square);
  }
  return problem_.Measure(terms_);
}

bool Smoother::HasStep(int32_t block) {
  const double* step = problem_.factor().solution(block);
  return std::any_of(step, step + problem_.factor().size(block), [](double x) { return x != 0; });
}

// Moves the origins of those of `terms_` that err too much. A term between a new origin and an old
// one may then err more than before, so it goes on outwards.
bool Smoother::Relinearize(double max_error, UpdateSummary& summary) {
  const IncrementalCholesky& factor = problem_.factor();
  const auto has_step = [this](int32_t block) { return HasStep(block); };
  while (!terms_.empty()) {
    for (const int32_t term : terms_) {
      if (problem_.terms()[term].error <= max_error) continue;
      for (const int32_t block : factor.blocks(term)) {
        if (HasStep(block)) problem_.MoveOrigin(block);
      }
    }
    if (!problem_.Linearize(terms_)) return false;
    summary.linearized += static_cast<int64_t>(terms_.size());
    for (const int32_t term : terms_) {
      if (std::any_of(factor.blocks(term).begin(), factor.blocks(term).end(), has_step)) {
        problem_.QueueMeasurement(term);
      }
    }
    if (!problem_.Measure(terms_)) return false;
  }
  return true;
}

bool Smoother::WentUphill(double tolerance) {
  std::vector<int32_t> terms;
  for (const int32_t block : moved_) {
    terms.insert(terms.end(), problem_.TermsOf(block).begin(), problem_.TermsOf(block).end());
  }
  std::sort(terms.begin(), terms.end());
  terms.erase(std::unique(terms.begin(), terms.end()), terms.end());
  const double before = problem_.Cost(terms, false);
  return !(problem_.Cost(terms, true) <= before + tolerance * std::abs(before));
}

bool Smoother::CrossesBounds() {
  return std::any_of(moved_.begin(), moved_.end(), [this](int32_t index) {
    LinearizedProblem::Block& block = problem_.block(index);
    const VariableSet& set = *data_.variable_sets[block.variable.set];
    for (int64_t k = 0; !set.lower.empty() && k < block.size; ++k) {
      const int64_t at = int64_t{block.variable.index} * block.size + k;
      if (block.estimate()[k] < set.lower[at] || block.estimate()[k] > set.upper[at]) return true;
    }
    return false;
  });
}

bool Smoother::Update(const UpdateOptions& options, UpdateSummary& summary) {
  if (problem_.has_constraints() || !problem_.Linearize(terms_)) return false;
  summary.linearized = static_cast<int64_t>(terms_.size());
  const std::vector<LinearizedProblem::Term>& terms = problem_.terms();
  for (;;) {
    if (!Step(options.tolerance, summary)) return false;
    ++summary.iterations;
    const double unit = options.tolerance * MeanSquare();
    const auto errs = [&](int32_t term) { return terms[term].error > kSingleError * unit; };
    const bool single = std::any_of(terms_.begin(), terms_.end(), errs);
    const bool all =
        problem_.error() > kMeanError * unit * static_cast<double>(problem_.term_count());
    summary.converged = !single && !all;
    if (summary.converged || summary.iterations == options.max_iterations) break;
    if (all) {
      terms_.resize(terms.size());
      std::iota(terms_.begin(), terms_.end(), 0);
    }
    if (!Relinearize(kHysteresis * (all ? kMeanError : kSingleError) * unit, summary)) return false;
  }
  // Steps that needed several linearisations may have settled in a worse valley.
  constexpr int kSureIterations = 3;
  const bool sure = summary.converged && summary.iterations <= kSureIterations;
  if ((!sure && WentUphill(options.tolerance)) || CrossesBounds()) return false;
  for (size_t i = 0; !summary.converged && i < terms_.size(); ++i)
    problem_.QueueMeasurement(terms_[i]);

  for (const int32_t block : problem_.factor().undetermined()) {
    summary.undetermined.push_back(problem_.block(block).variable);
  }
  for (const int32_t index : moved_) {
    LinearizedProblem::Block& block = problem_.block(index);
    double* values = data_.variable_sets[block.variable.set]->Values(block.variable.index);
    for (int k = 0; k < block.size; ++k) values[k] = block.estimate()[k];
    is_moved_[index] = 0;
  }
  summary.moved = static_cast<int64_t>(moved_.size());
  moved_.clear();
  return true;
}

void Smoother::Factor() {
  if (!problem_.Linearize(terms_)) {
    const std::vector<ResidualList> all = SelectResiduals(data_, &IsSwitchedOn);
    SubsetJacobian jacobian(context_.host(), data_);
    for (const ResidualList& list : all) ComputeVectorizedBatch(data_, list.set, true);
    jacobian.Linearize(all, NumberVariables(data_, true));
    jacobian.CheckFinite(all);
    throw Failure(NumericalFailure("a residual or its square is not finite"));
  }
  problem_.factor().Factor();
}

}  // namespace piazzi::internal
