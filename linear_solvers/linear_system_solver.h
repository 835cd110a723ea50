// The linear solvers of a block-sparse problem. Each solves (J'J + damping D^2) step = -g.
#pragma once

#include <memory>

#include "evaluation/evaluator.h"
#include "kernels/sparse/schur_kernels.h"
#include "linear_solvers/cholesky/direct_solver.h"
#include "piazzi/math/internal/cg_recurrence.h"

namespace piazzi::internal {

struct StepRequest {
  SystemView system;  // Without factors.
  CgRule rule;
  FunctionRef<bool()> stop;
};

struct StepOutcome {
  bool ok = false;
  int iterations = 0;
};

class LinearSystemSolver {
 public:
  explicit LinearSystemSolver(Evaluator& evaluator) : evaluator_(evaluator) {}
  virtual ~LinearSystemSolver() = default;

  // Where a linearisation must put the residuals, if the solver needs them.
  virtual double* residuals() { return nullptr; }
  // A new solve of the problem begins.
  virtual void Restart() {}
  // The evaluator has a new Jacobian.
  virtual void Linearized() {}
  virtual StepOutcome Solve(const StepRequest& request, double* step) = 0;
  // |J x|^2.
  virtual double SquaredNorm(const double* x) { return evaluator_.SquaredNorm(x); }
  // True once what a solve has learnt would change the next solve of the same problem.
  virtual bool Adapted() const { return false; }

 protected:
  Evaluator& evaluator_;
};

// These two solve the Schur complement of a Jacobian with eliminated columns, and else the normal
// equations.
std::unique_ptr<LinearSystemSolver> MakeIterativeSchur(Evaluator& evaluator);
std::unique_ptr<LinearSystemSolver> MakeDirectSchur(Evaluator& evaluator, DirectMethod method);

// For a Jacobian in CRS order.
std::unique_ptr<LinearSystemSolver> MakeCgnr(Evaluator& evaluator);
// For an FP64 Jacobian on the host, with nothing eliminated.
std::unique_ptr<LinearSystemSolver> MakeQrSolver(Evaluator& evaluator);

}  // namespace piazzi::internal
