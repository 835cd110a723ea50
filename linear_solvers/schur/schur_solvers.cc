// Elimination of the eliminated group, and the two ways to solve what is left.
#include <algorithm>
#include <utility>

#include "kernels/vector/vector_kernels.h"
#include "linear_solvers/iterative/block_jacobi.h"
#include "linear_solvers/iterative/conjugate_gradients.h"
#include "linear_solvers/linear_system_solver.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

class SchurSolver : public LinearSystemSolver {
 public:
  explicit SchurSolver(JacobianOperator& jacobian)
      : LinearSystemSolver(jacobian),
        backend_(jacobian.backend()),
        ranks_(jacobian.ranks()),
        kernels_(backend_.kernels<SchurKernels>()),
        scratch_(jacobian.scratch()),
        width_(jacobian.first_page().eliminated_width),
        rhs_(backend_, jacobian.first_page().reduced_columns),
        factors_(backend_, int64_t{jacobian.eliminated_count()} * TriangleSize(width_)) {}

  StepOutcome Solve(const StepRequest& original, double* step) final {
    StepRequest request = original;
    request.system.factors = factors_.data();
    backend_.kernels<VectorKernels<double>>().Combine(rhs_.size(), ranks_.first() ? -1 : 0,
                                                      request.system.gradient, 0, rhs_.data());
    const StepOutcome outcome = SolveReduced(request, step);
    if (outcome.ok && width_ > 0) {
      jacobian_.ForEachPage([&](const JacobianView& page) {
        kernels_.BackSubstitute(page, request.system, step, scratch_);
      });
    }
    return outcome;
  }

 protected:
  // Eliminates, which completes `rhs_`, and solves for the reduced columns.
  virtual StepOutcome SolveReduced(const StepRequest& request, double* step) = 0;

  // By the damped Schur complement, through the Jacobian.
  void Multiply(const SystemView& system, const double* x, double* y, const CgState* cg) {
    bool first = ranks_.first();
    if (!first) backend_.Zero(y, rhs_.bytes());
    jacobian_.ForEachPage([&](const JacobianView& page) {
      kernels_.Multiply(page, system, std::exchange(first, false), x, y, cg, scratch_);
    });
    ranks_.Sum(backend_, y, rhs_.size());
  }

  Backend& backend_;
  // Each rank adds the terms of its own tracks to the reduced system. The first adds all others.
  const Ranks& ranks_;
  SchurKernels& kernels_;
  Array<double>& scratch_;
  int width_;
  Array<double> rhs_, factors_;
};

class IterativeSchur final : public SchurSolver {
 public:
  explicit IterativeSchur(JacobianOperator& jacobian)
      : SchurSolver(jacobian), preconditioner_(jacobian), cg_(backend_, rhs_.size()) {}

  bool IsIterative() const override { return true; }

 private:
  StepOutcome SolveReduced(const StepRequest& request, double* step) override {
    const SystemView& system = request.system;
    Array<double>& blocks = preconditioner_.values();
    blocks.Zero();
    jacobian_.ForEachPage([&](const JacobianView& page) {
      kernels_.Eliminate(page, system, rhs_.data(), blocks.data(), blocks.size(), scratch_);
    });
    if (rhs_.empty()) return {true, 0};
    ranks_.Sum(backend_, rhs_.data(), rhs_.size());
    ranks_.Sum(backend_, blocks.data(), blocks.size());
    preconditioner_.Invert(system.damping, system.scale);

    const auto multiply = [&](const double* x, double* y, const CgState* cg) {
      Multiply(system, x, y, cg);
    };
    const CgState state =
        cg_.Solve(multiply, preconditioner_.view(), request.rule, rhs_.data(), step, request.stop);
    return {state.usable(), state.iterations};
  }

  BlockJacobi preconditioner_;
  ConjugateGradients<double> cg_;
};

// Factors the reduced system. In three cases the factor only preconditions CG, whose products go
// through the Jacobian:
//
// - Forming the matrix rounds away its eigenvalues below about 1e-16, which a long chain or a fit
//   over timestamps has. So where the damping is too small to factor with, the factor has more.
// - The matrix leaves out the few tracks that would fill it.
// - A dear factor serves later iterations too, for as long as CG needs few steps with it.
class DirectSchur final : public SchurSolver {
 public:
  DirectSchur(JacobianOperator& jacobian, DirectMethod method) : SchurSolver(jacobian) {
    if (rhs_.empty()) return;
    solver_.emplace(backend_, std::move(method));
    cg_.emplace(backend_, rhs_.size());
  }

  void Restart() override { pause_ = turns_to_wait_ = 1; }
  bool Adapted() const override { return solver_ && solver_->fell_back(); }

 private:
  StepOutcome SolveReduced(const StepRequest& request, double* step) override {
    exact_ &= request.same_matrix;
    const bool reuses = solver_ && solver_->method().max_reuse_steps > 0 && turns_to_wait_ == 0;
    if (solver_ && !exact_ && !reuses) return Refactor(request, true, step);
    jacobian_.ForEachPage([&](const JacobianView& page) { Eliminate(page, request.system); });
    if (!solver_) return {true, 0};
    ranks_.Sum(backend_, rhs_.data(), rhs_.size());
    if (exact_) {
      solver_->SolveAgain(rhs_.data(), step);
      return {true, 0};
    }
    const double tolerance =
        std::min(Tolerance(request),
                 request.system.damping < kMinFactorDamping ? kNearlyExact * kNearlyExact : 1);
    const CgState state = Iterate(request, {solver_->method().max_reuse_steps, tolerance}, step);
    if (state.stop == CgStop::kConverged) return {true, state.iterations};
    if (request.stop()) return {};
    turns_to_wait_ = pause_ *= 2;  // Each failure doubles the wait for the next try.
    const StepOutcome outcome = Refactor(request, false, step);
    return {outcome.ok, outcome.iterations + state.iterations};
  }

  void Eliminate(const JacobianView& page, const SystemView& system) {
    if (width_ > 0) kernels_.Eliminate(page, system, rhs_.data(), nullptr, 0, scratch_);
  }

  StepOutcome Refactor(const StepRequest& request, bool eliminate, double* step) {
    const SystemView& system = request.system;
    auto& assembly = backend_.kernels<AssemblyKernels>();
    const SymmetricView& matrix = solver_->Clear();
    jacobian_.ForEachPage([&](const JacobianView& page) {
      if (eliminate) Eliminate(page, system);
      assembly.Assemble(page, system, matrix, scratch_);
    });
    ranks_.Sum(backend_, matrix.values, matrix.value_count);
    assembly.AddDiagonal(matrix, std::max(system.damping, kMinFactorDamping), system.scale);
    if (request.stop()) return {};
    if (eliminate) ranks_.Sum(backend_, rhs_.data(), rhs_.size());
    if (!solver_->Solve(rhs_.data(), step, request.stop)) return {};
    turns_to_wait_ = std::max(turns_to_wait_ - 1, 0);
    exact_ = matrix.max_track == kAnyTrack;

    const bool too_soft =
        system.damping < kMinFactorDamping && !ranks_.Any(jacobian_.first_page().single_precision);
    if (!too_soft && exact_) return {true, 0};
    const CgState state = Iterate(
        request, too_soft ? kRefinement : CgRule{request.rule.max_iterations, Tolerance(request)},
        step);
    return {state.usable(), state.iterations};
  }

  static double Tolerance(const StepRequest& request) {
    return std::min(kNearlyExact, request.rule.model_tolerance);
  }

  CgState Iterate(const StepRequest& request, const CgRule& rule, double* step) {
    return cg_->Solve(
        [&](const double* x, double* y, const CgState* cg) { Multiply(request.system, x, y, cg); },
        [&](const double* r, double* z, const CgState*) { solver_->SolveAgain(r, z); }, rule,
        rhs_.data(), step, request.stop);
  }

  static constexpr double kMinFactorDamping = 1e-13, kNearlyExact = 1e-3;
  static constexpr CgRule kRefinement{50, 1e-9};

  std::optional<DirectSolver> solver_;  // Empty if every column is eliminated.
  std::optional<ConjugateGradients<double>> cg_;
  int turns_to_wait_ = 1, pause_ = 1;  // In factorisations, until one is reused.
  bool exact_ = false;                 // Whether the factor is that of the last request's matrix.
};

}  // namespace

std::unique_ptr<LinearSystemSolver> MakeIterativeSchur(JacobianOperator& jacobian) {
  return std::make_unique<IterativeSchur>(jacobian);
}

std::unique_ptr<LinearSystemSolver> MakeDirectSchur(JacobianOperator& jacobian,
                                                    DirectMethod method) {
  return std::make_unique<DirectSchur>(jacobian, std::move(method));
}

}  // namespace piazzi::internal
