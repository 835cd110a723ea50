#include "solver/minimizer/sparse_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/vector/vector_kernels.h"
#include "piazzi/math/internal/trust_region_rules.h"
#include "solver/minimizer/inner_iterations.h"
#include "solver/planning/solver_choice.h"

namespace piazzi::internal {
namespace {

bool HasLoss(const ProgramBatch& batch) {
  const auto robust = [](const Loss& loss) { return loss.kind != LossKind::kSquared; };
  const std::vector<Loss>& losses = batch.settings->losses;
  return batch.kernel->traits().has_loss ||
         (losses.empty() ? robust(batch.settings->loss)
                         : std::any_of(losses.begin(), losses.end(), robust));
}

}  // namespace

SparseModel::SparseModel(Backend& host, Backend& backend, const PlannedProgram& planned)
    : backend_(backend),
      program_(planned.program),
      plan_(planned.plan),
      kernels_(backend.kernels<StepKernels>()),
      size_(program_.column_count),
      has_bounds_(planned.shape.has_bounds),
      evaluator_(host, backend, program_, plan_.layout, plan_.evaluate == Evaluation::kDevice),
      candidate_(host, backend, program_.value_count),
      gradient_(backend, size_),
      newton_(backend, size_),
      scaling_(backend, program_),
      solver_(MakeLinearSystemSolver(evaluator_, planned, changes_)) {
  if (!program_.ranks.distributed() && SmallFit::Suits(program_)) {
    small_fit_.emplace(host, size_);
    scaling_.ReserveSizes();
    mixed_step_.Reserve(backend, size_);
    bookmarks_[static_cast<int>(Bookmark::kBestTry)].Reserve(backend, size_);
  }
}

// As a bundle has: most variables are eliminable, and each is seen by a few residuals only. Every
// rank's problem is such a one.
bool SparseModel::HasLandmarks() const {
  return program_.ranks.distributed() ||
         (program_.eliminated_count() > 1 && program_.reduced_columns() > 0 &&
          2 * int64_t{program_.eliminated_count()} >= program_.block_count);
}

// The constant groups come last, and steps never write them.
int64_t SparseModel::FreeValues() const {
  for (const VariableGroup& group : program_.groups) {
    if (!group.free) return group.first_value;
  }
  return program_.value_count;
}

void SparseModel::Start(const Options& options, bool reload) {
  if (reload) evaluator_.Reload();
  rule_ = {options.max_linear_iterations, options.linear_tolerance};
  dogleg_ = options.strategy == Strategy::kDogleg;
  function_tolerance_ = options.function_tolerance;
  has_callback_ = options.callback != nullptr;
  min_curvature_ = 1;
  robust_ =
      program_.ranks.Any(std::any_of(program_.batches.begin(), program_.batches.end(), HasLoss));
  // A lone variable's own step is the whole step, without its damping.
  allows_inner_iterations_ =
      options.polish == Polish::kAlways || program_.eliminated_count() > 1 || HasLandmarks();
  step_bound_ = 0;
  RenewScaling();
  if (options.max_uphill_steps > 0 && damping_range().starts_undamped()) {
    Remember(Bookmark::kBeforeUphill);  // So that no later solve has to allocate.
  }
  solver_->Restart();
  State& current = evaluator_.current();
  evaluator_.space().ForBoxes([&](const BoxView& box, const VariableGroup& group) {
    backend_.Zero(newton_.data(), box.size * int64_t{sizeof(double)});
    double* x = current.Write() + group.first_value;
    kernels_.Move(box, x, newton_.data(), x);
  });
  const int64_t free = FreeValues();
  if (free < program_.value_count) {
    backend_.Copy(candidate_.Write() + free, current.data() + free,
                  (program_.value_count - free) * int64_t{sizeof(double)});
  }
  if (small_fit_) small_fit_->Start(current.OnHost());
}

Result<Linearization> SparseModel::Linearize() {
  constexpr double kMaxFp32Square = 1e30;
  if (has_callback_) evaluator_.ReloadMerged();
  Linearization result;
  cost_ = result.cost = evaluator_.Linearize(
      {gradient_.data(), scaling_.data(), solver_->residuals()}, min_curvature_);
  if (cautious_) scaling_.Follow(small_fit_->Sizes());
  const ColumnExtremes own = scaling_.Update(gradient_.data());
  double largest[] = {own.gradient, own.diagonal, own.inverse_diagonal, own.overdamping};
  program_.ranks.Max(largest, std::size(largest));
  const auto [gradient, diagonal, inverse_diagonal, overdamping] = largest;
  if (!std::isfinite(result.cost + gradient + diagonal)) {
    const std::string fault = evaluator_.FindFault();
    return NumericalFailure(fault.empty() ? "the cost or its gradient overflows" : fault);
  }
  if (std::max(diagonal, inverse_diagonal) > kMaxFp32Square && RaisePrecision()) return Linearize();
  largest_diagonal_ = diagonal;
  solver_->Linearized();
  result.overdamping = std::max(1.0, overdamping);
  result.faded = overdamping > 1 && !scaling_.follows_sizes();
  result.gradient_norm = AddToActiveSet(-1, gradient_.data()) == 0
                             ? gradient
                             : program_.ranks.Max(backend_.kernels<VectorKernels<double>>().MaxAbs(
                                   size_, gradient_.data()));
  return result;
}

// The depth of a landmark may be all but unobserved, and an undamped step would throw it far away.
DampingRange SparseModel::damping_range() const {
  const DampingRange inexact;
  constexpr double kTightTolerance = 1e-6;
  const bool truncated = solver_->IsIterative() && rule_.model_tolerance > kTightTolerance;
  // CG's first steps are crude, and less damping only makes them dearer.
  if (truncated) return {10 * inexact.first, inexact.small, inexact.least};
  if (plan_.layout.single_precision && !raised_) return inexact;
  DampingRange range = kExactSteps;
  if (HasLandmarks()) range = {inexact.first, range.small, small_fit_ ? range.least : range.small};
  if (cautious_) range = {kExactSteps.first, 1, range.least};
  return range;
}

void SparseModel::RenewScaling() {
  scaling_.Renew();
  cautious_ = false;
}

double SparseModel::StartOver(Caution caution) {
  constexpr double kCautiousDamping = 1e-3;
  backend_.Upload(evaluator_.current().Write(), small_fit_->Restart(),
                  size_ * int64_t{sizeof(double)});
  RenewScaling();
  allows_inner_iterations_ = false;
  step_bound_ = 0;
  cautious_ = caution == Caution::kBySize;
  if (!cautious_ || !Linearize().ok()) return kCautiousDamping;
  // |D s| is at most |D^-1 g| / damping.
  const double damping = std::sqrt(Sum(gradient_.data()).descent_square) / scaling_.reach();
  return std::isnormal(damping) ? damping : kCautiousDamping;
}

int64_t SparseModel::AddToActiveSet(double sign, const double* direction) {
  int64_t added = 0;
  evaluator_.space().ForBoxes([&](const BoxView& box, const VariableGroup& group) {
    const int64_t first = group.first_column;
    added += kernels_.AddToActiveSet(box, evaluator_.current().data() + group.first_value, sign,
                                     direction + first, gradient_.data() + first,
                                     scaling_.data() + first);
  });
  return has_bounds_ ? program_.ranks.Sum(added) : 0;
}

// A variable on a bound may have an inward gradient and still an outward step. Fixing it there and
// solving again is an active-set method. Some variable with a gradient always stays free.
DampedSolve SparseModel::Solve(double damping, FunctionRef<bool()> stop) {
  constexpr int kMaxSolves = 8;
  damping_ = damping;
  DampedSolve result;
  for (int solves = 1;; ++solves) {
    const StepOutcome outcome =
        solver_->Solve({{damping, scaling_.data(), gradient_.data()}, rule_, stop}, newton_.data());
    result = {outcome.ok, result.iterations + outcome.iterations};
    if (!outcome.ok || solves == kMaxSolves || AddToActiveSet(1, newton_.data()) == 0)
      return result;
  }
}

bool SparseModel::SolveFor(double damping, bool again, double* b) {
  const bool ok = solver_
                      ->Solve({{damping, scaling_.data(), b}, rule_, [] { return false; }, again},
                              newton_.data())
                      .ok;
  backend_.kernels<VectorKernels<double>>().Combine(size_, -1, newton_.data(), 0, b);
  return ok;
}

double* SparseModel::MixStep(const StepMix& mix) {
  double* step = mixed_step_.Reserve(backend_, size_);
  kernels_.Mix(size_, mix.newton, newton_.data(), mix.descent, gradient_.data(), scaling_.data(),
               step);
  return step;
}

StepSums SparseModel::Sum(const double* step) {
  const int64_t first = program_.ranks.first() ? 0 : program_.reduced_columns();
  const StepSums own =
      kernels_.Sum(size_ - first, gradient_.data() + first, scaling_.data() + first, step + first);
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
  trial.scaled_norm = std::sqrt(sums.scaled_square);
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
  if (has_callback_) evaluator_.ReloadMerged();
  double share = 1;
  if (step_bound_ > 0) {
    const StepSums step = Sum(MixStep(mix));
    share = BoundedShare(step_bound_, Sum(evaluator_.current().data()).scaled_square,
                         step.scaled_square, -step.slope, cost_);
    if (share == 1) step_bound_ = 0;
  }
  Trial trial = Move({share * mix.newton, share * mix.descent});
  trial.clipped = trial.clipped || share < 1;
  if (small_fit_ && !has_bounds_ && !backend_.is_gpu()) {
    small_fit_->ClearCancelled(evaluator_.current().data(), candidate_.Write());
  }
  return trial;
}

Trial SparseModel::Move(const StepMix& mix) {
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
    trial.scaled_norm = std::sqrt(sums.scaled_square);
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
  if (step_bound_ > 0)
    step_bound_ = NextBound(step_bound_, (cost_ - trial.cost) / trial.predicted_decrease);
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

void SparseModel::Accept() {
  std::swap(evaluator_.current(), candidate_);
  if (small_fit_) small_fit_->Visit(evaluator_.current().OnHost());
}

DoglegTerms SparseModel::Dogleg() {
  const StepSums sums = Sum(newton_.data());
  return {sums.scaled_square, sums.descent_square, -sums.slope,
          solver_->SquaredNorm(MixStep({0, 1}))};
}

// In a bundle each landmark finds its minimum by itself. A pose graph can slip from one to another
// for as long as it moves.
double SparseModel::settled_share() const { return !robust_ ? 0 : HasLandmarks() ? 1e-2 : 1e-5; }

// Tracks are fitted no more closely than the next step will leave them. Once the others have all
// but stopped moving, a guess would only repeat the last.
double SparseModel::InnerIteration(const Trial& trial) {
  constexpr double kShareOfStep = 0.01, kTolerancesForGuess = 100;
  if (!allows_inner_iterations_) return trial.cost;
  InnerEffort effort;
  if (robust_ && HasLandmarks()) {
    const double tolerance = function_tolerance_ * std::abs(cost_);
    effort = {true, std::max(tolerance, kShareOfStep * trial.predicted_decrease),
              trial.predicted_decrease > kTolerancesForGuess * tolerance};
  }
  // A dogleg needs the solver's step again after a rejection.
  const bool improved = RunInnerIteration(evaluator_, effort, candidate_,
                                          dogleg_ ? mixed_step_.data() : newton_.data());
  return program_.ranks.Any(improved) ? evaluator_.Cost(candidate_) : trial.cost;
}

bool SparseModel::IsRounding(double decrease) {
  // A bound spares almost every call the sum, and a GPU its downloads.
  const State& x = evaluator_.current();
  const double largest =
      backend_.kernels<VectorKernels<double>>().MaxAbs(program_.value_count, x.data());
  const double bound = static_cast<double>(size_) * largest_diagonal_ *
                       std::pow(ColumnScaling::kRounding * largest, 2);
  return 2 * decrease <= program_.ranks.Sum(bound) &&
         2 * decrease <= program_.ranks.Sum(scaling_.RoundingSquare(x.OnHost(), newton_));
}

// A value that tends to 0 is measured against the share of its largest so far. The values of a
// manifold are measured together.
bool SparseModel::IsShort(double share) {
  const double *from = evaluator_.current().OnHost(), *to = candidate_.OnHost();
  bool is_short = true;
  for (const VariableGroup& group : program_.groups) {
    const int64_t together = group.manifolds.empty() ? 1 : group.size;
    for (int64_t i = 0; group.free && is_short && i < group.value_count(); i += together) {
      double size = small_fit_ ? share * small_fit_->largest(group.first_value + i) : 0, step = 0;
      for (int64_t k = group.first_value + i; k < group.first_value + i + together; ++k) {
        size = std::max(size, std::abs(from[k]));
        step = std::max(step, std::abs(to[k] - from[k]));
      }
      is_short = step <= share * size;
    }
  }
  return program_.ranks.All(is_short);
}

bool SparseModel::Remember(Bookmark bookmark) {
  Array<double>& copy = bookmarks_[static_cast<int>(bookmark)];
  const int64_t bytes = FreeValues() * int64_t{sizeof(double)};
  const bool fits = !copy.empty() || bytes + Backend::kSlack <= backend_.available_bytes();
  if (!program_.ranks.All(fits)) return false;
  copy.Reserve(backend_, FreeValues());
  copy.CopyFrom(evaluator_.current().data());
  return true;
}

void SparseModel::Return(Bookmark bookmark) {
  const Array<double>& copy = bookmarks_[static_cast<int>(bookmark)];
  backend_.Copy(evaluator_.current().Write(), copy.data(), copy.bytes());
}

bool SparseModel::RaisePrecision() {
  if (!program_.ranks.Any(evaluator_.RaisePrecision())) return false;
  changes_.emplace_back(RaisedToFp64{});
  return raised_ = true;
}

void SparseModel::Publish() { evaluator_.space().Write(evaluator_.current()); }

}  // namespace piazzi::internal
