#include "piazzi/solver/internal/sparse_model.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>
#include <vector>

#include "piazzi/cpu_kernels/vector_kernels.h"
#include "piazzi/solver/internal/solver_choice.h"
#include "piazzi/solver/internal/track_polisher.h"

namespace piazzi::internal {
namespace {

// |D x|^2 over a group's free columns. Which value of a manifold goes with which column is unknown,
// so there the largest value meets the least scale, as a pose's position does.
double ScaledSquare(const VariableGroup& group, const double* x, const double* scale) {
  double sum = 0;
  for (int32_t i = 0; i < group.count; ++i, x += group.size, scale += group.tangent) {
    double largest = 0, least = kHeld;
    for (int k = 0; k < group.size; ++k) largest = std::max(largest, x[k] * x[k]);
    for (int k = 0; k < group.tangent; ++k) least = std::min(least, scale[k]);
    for (int k = 0; k < group.tangent; ++k) {
      if (scale[k] == kHeld) continue;
      sum += group.manifolds.empty() ? scale[k] * x[k] * x[k] : least * largest;
    }
  }
  return sum;
}

}  // namespace

SparseModel::SparseModel(Backend& host, Backend& backend, const Program& program,
                         const ProblemShape& shape, const Options& options, SolvePlan& plan)
    : backend_(backend),
      program_(program),
      plan_(plan),
      kernels_(backend.kernels<StepKernels>()),
      size_(program.column_count),
      has_bounds_(shape.has_bounds),
      evaluator_(host, backend, program, plan.layout, plan.evaluate == Evaluation::kDevice),
      candidate_(host, backend, program.value_count),
      gradient_(backend, size_),
      scale_(backend, size_),
      newton_(backend, size_),
      floor_(backend, size_),
      solver_(MakeStepSolver(evaluator_, shape, options, plan)) {}

void SparseModel::Start(const Options& options, bool reload) {
  if (reload) evaluator_.Reload();
  rule_ = {options.max_linear_iterations, options.linear_tolerance};
  dogleg_ = options.strategy == Strategy::kDogleg;
  first_ = true;
  if (options.max_uphill_steps > 0) Remember();  // So that no later solve has to allocate.
  solver_->Restart();
  State& current = evaluator_.current();
  evaluator_.space().ForBoxes([&](const BoxView& box, const VariableGroup& group) {
    backend_.Zero(newton_.data(), box.size * int64_t{sizeof(double)});
    double* x = current.Write() + group.first_value;
    kernels_.Move(box, x, newton_.data(), x);
  });
  // Steps never write the constant groups, which come last.
  for (const VariableGroup& group : program_.groups) {
    if (group.free) continue;
    backend_.Copy(candidate_.Write() + group.first_value, current.data() + group.first_value,
                  (program_.value_count - group.first_value) * int64_t{sizeof(double)});
    break;
  }
}

Result<Linearization> SparseModel::Linearize() {
  constexpr double kLargestFp32Square = 1e30;
  Linearization result;
  result.cost = evaluator_.Linearize({gradient_.data(), scale_.data(), solver_->residuals()});
  const ColumnExtremes own =
      kernels_.Rescale(size_, first_, gradient_.data(), floor_.data(), scale_.data());
  const ColumnExtremes largest{program_.ranks.Max(own.gradient), program_.ranks.Max(own.diagonal)};
  if (!std::isfinite(result.cost + largest.gradient + largest.diagonal)) {
    const std::string fault = evaluator_.FindFault();
    return NumericalFailure(fault.empty() ? "the cost or its gradient overflows" : fault);
  }
  if (largest.diagonal > kLargestFp32Square && RaisePrecision()) return Linearize();
  if (!fixed_scale_.empty()) scale_.CopyFrom(fixed_scale_.data());
  first_ = false;
  largest_diagonal_ = largest.diagonal;
  solver_->Linearized();
  result.gradient_norm = Hold(-1, gradient_.data()) == 0
                             ? largest.gradient
                             : program_.ranks.Max(backend_.kernels<VectorKernels<double>>().MaxAbs(
                                   size_, gradient_.data()));
  return result;
}

int64_t SparseModel::Hold(double sign, const double* direction) {
  int64_t held = 0;
  evaluator_.space().ForBoxes([&](const BoxView& box, const VariableGroup& group) {
    const int64_t first = group.first_column;
    held += kernels_.Hold(box, evaluator_.current().data() + group.first_value, sign,
                          direction + first, gradient_.data() + first, scale_.data() + first);
  });
  return has_bounds_ ? program_.ranks.Sum(held) : 0;
}

// A variable on a bound may have an inward gradient and still an outward step. Holding it and
// solving again is an active-set method. Some variable with a gradient always stays free.
DampedSolve SparseModel::Solve(double damping, FunctionRef<bool()> stop) {
  constexpr int kMostSolves = 8;
  damping_ = damping;
  DampedSolve result;
  for (int solves = 1;; ++solves) {
    const StepOutcome outcome =
        solver_->Solve({{damping, scale_.data(), gradient_.data()}, rule_, stop}, newton_.data());
    result = {outcome.ok, result.iterations + outcome.iterations};
    if (!outcome.ok || solves == kMostSolves || Hold(1, newton_.data()) == 0) return result;
  }
}

double* SparseModel::MixStep(const StepMix& mix) {
  double* step = mixed_step_.Reserve(backend_, size_);
  kernels_.Mix(size_, mix.newton, newton_.data(), mix.descent, gradient_.data(), scale_.data(),
               step);
  return step;
}

StepSums SparseModel::Sum(const double* step) {
  const int64_t first = program_.ranks.first() ? 0 : program_.kept_columns();
  const StepSums own =
      kernels_.Sum(size_ - first, gradient_.data() + first, scale_.data() + first, step + first);
  double sums[] = {own.slope, own.scaled_square, own.square, own.descent_square};
  program_.ranks.Sum(sums, std::size(sums));
  return {sums[0], sums[1], sums[2], sums[3]};
}

double SparseModel::Overshoot(const double* step) {
  double largest = 0;
  evaluator_.space().ForBoxes([&](const BoxView& box, const VariableGroup& group) {
    largest =
        std::fmax(largest, kernels_.Overshoot(box, evaluator_.current().data() + group.first_value,
                                              step + group.first_column));
  });
  return has_bounds_ ? program_.ranks.Max(largest) : 0;
}

void SparseModel::MakeCandidate(double* step) {
  for (int index = 0; index < static_cast<int>(program_.groups.size()); ++index) {
    const VariableGroup& group = program_.groups[index];
    if (!group.free) break;
    evaluator_.space().Plus(index, evaluator_.current(), step + group.first_column, candidate_);
  }
}

void SparseModel::Predict(const double* step, Trial& trial) {
  const StepSums sums = Sum(step);
  trial.step_norm = std::sqrt(sums.square);
  trial.predicted_decrease = -sums.slope - 0.5 * solver_->SquaredNorm(step);
}

// Projecting a step can meet many bounds at once, but may go uphill. Stopping at the first bound
// never does. The model says which is better.
void SparseModel::MakeClippedCandidate(const StepMix& mix, double overshoot, Trial& trial) {
  constexpr double kPastTheBound = 1 + 1e-12;  // So that the projection lands on it exactly.
  const auto make = [&](double share) {
    double* step = MixStep({share * mix.newton, share * mix.descent});
    MakeCandidate(step);
    Predict(step, trial);
    return trial.predicted_decrease;
  };
  const double stopped = make(kPastTheBound / overshoot);
  if (make(1) < stopped) make(kPastTheBound / overshoot);
  trial.clipped = true;
}

Trial SparseModel::Propose(const StepMix& mix) {
  Trial trial;
  const bool newton = mix.newton == 1 && mix.descent == 0;
  double* step = newton && !has_bounds_ ? newton_.data() : MixStep(mix);
  if (const double overshoot = Overshoot(step); overshoot > 1) {
    MakeClippedCandidate(mix, overshoot, trial);
  } else if (newton) {
    // Direct solves and CG's iterates both have s'(J'J + damping D^2) s = -g's.
    MakeCandidate(step);
    const StepSums sums = Sum(step);
    trial.step_norm = std::sqrt(sums.square);
    trial.predicted_decrease = 0.5 * (damping_ * sums.scaled_square - sums.slope);
  } else {
    MakeCandidate(step);
    Predict(step, trial);
  }
  return trial;
}

Trial SparseModel::Try(const StepMix& mix) {
  Trial trial = Propose(mix);
  trial.cost = evaluator_.Cost(candidate_);
  return trial;
}

Trial SparseModel::TryInPublic(const StepMix& mix, FunctionRef<void()> ready) {
  Trial trial = Propose(mix);
  evaluator_.space().Write(candidate_);
  ready();
  trial.cost = evaluator_.Cost(candidate_);
  return trial;
}

double SparseModel::GradientLength() {
  auto& vectors = backend_.kernels<VectorKernels<double>>();
  return std::sqrt(vectors.Dot(size_, gradient_.data(), gradient_.data()));
}

void SparseModel::Accept() { std::swap(evaluator_.current(), candidate_); }

DoglegTerms SparseModel::Dogleg() {
  const StepSums sums = Sum(newton_.data());
  return {sums.scaled_square, sums.descent_square, -sums.slope,
          solver_->SquaredNorm(MixStep({0, 1}))};
}

double SparseModel::Polish(double cost) {
  // A dogleg needs the solver's step again after a rejection.
  const bool polished =
      PolishTracks(evaluator_, candidate_, dogleg_ ? mixed_step_.data() : newton_.data());
  return program_.ranks.Any(polished) ? evaluator_.Cost(candidate_) : cost;
}

bool SparseModel::IsRounding(double decrease) {
  constexpr double kUnitsInLastPlace = 4;
  const double square = 2 * decrease / std::pow(kUnitsInLastPlace * DBL_EPSILON, 2);
  // A bound spares almost every call the sum, and a GPU its downloads.
  const State& x = evaluator_.current();
  const double largest =
      backend_.kernels<VectorKernels<double>>().MaxAbs(program_.value_count, x.data());
  const double bound = static_cast<double>(size_) * largest_diagonal_ * largest * largest;
  if (!(square <= program_.ranks.Sum(bound))) return false;

  const std::vector<double> downloaded =
      backend_.is_gpu() ? scale_.ToVector() : std::vector<double>();
  const double* scale = backend_.is_gpu() ? downloaded.data() : scale_.data();
  double sum = 0;
  for (const VariableGroup& group : program_.groups) {
    if (!group.free) break;
    if (!program_.ranks.first() && group.first_column < program_.kept_columns()) continue;
    sum += ScaledSquare(group, x.OnHost() + group.first_value, scale + group.first_column);
  }
  return square <= program_.ranks.Sum(sum);
}

bool SparseModel::Remember() {
  const int64_t bytes = program_.value_count * int64_t{sizeof(double)};
  const bool fits = !remembered_.empty() || bytes + Backend::kSlack <= backend_.available_bytes();
  if (!program_.ranks.All(fits)) return false;
  backend_.Copy(remembered_.Reserve(backend_, program_.value_count), evaluator_.current().data(),
                bytes);
  return true;
}

void SparseModel::Return() {
  backend_.Copy(evaluator_.current().Write(), remembered_.data(), remembered_.bytes());
}

bool SparseModel::RaisePrecision() {
  if (!program_.ranks.Any(evaluator_.RaisePrecision())) return false;
  plan_.reason += "; the last iterations were FP64";
  return raised_ = true;
}

void SparseModel::Publish() { evaluator_.space().Write(evaluator_.current()); }

}  // namespace piazzi::internal
