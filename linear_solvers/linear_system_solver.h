// The linear solvers of a block-sparse problem. Each solves (J'J + damping D^2) step = -g.
#pragma once

#include <memory>

#include "kernels/sparse/schur_kernels.h"
#include "linear_solvers/cholesky/direct_solver.h"
#include "linear_solvers/jacobian_operator.h"
#include "piazzi/math/internal/cg_recurrence.h"

namespace piazzi::internal {

struct StepRequest {
  SystemView system;  // Without factors.
  CgRule rule;
  FunctionRef<bool()> stop;
  bool same_matrix = false;  // Only the gradient differs from that of the request before.
};

struct StepOutcome {
  bool ok = false;
  int iterations = 0;
};

class LinearSystemSolver {
 public:
  explicit LinearSystemSolver(JacobianOperator& jacobian) : jacobian_(jacobian) {}
  virtual ~LinearSystemSolver() = default;

  // Where a linearisation must put the residuals, if the solver needs them.
  virtual double* residuals() { return nullptr; }
  // A new solve of the problem begins.
  virtual void Restart() {}
  // The Jacobian has new values.
  virtual void Linearized() {}
  virtual StepOutcome Solve(const StepRequest& request, double* step) = 0;
  // |J x|^2.
  virtual double SquaredNorm(const double* x);
  // Whether its steps are those of a CG that stops early.
  virtual bool IsIterative() const { return false; }
  // True once what a solve has learnt would change the next solve of the same problem.
  virtual bool Adapted() const { return false; }

 protected:
  JacobianOperator& jacobian_;
};

// These two solve the Schur complement of a Jacobian with eliminated columns, and else the normal
// equations.
std::unique_ptr<LinearSystemSolver> MakeIterativeSchur(JacobianOperator& jacobian);
std::unique_ptr<LinearSystemSolver> MakeDirectSchur(JacobianOperator& jacobian,
                                                    DirectMethod method);

// For a Jacobian in CRS order.
std::unique_ptr<LinearSystemSolver> MakeCgnr(JacobianOperator& jacobian);
// For an FP64 Jacobian on the host, with nothing eliminated.
std::unique_ptr<LinearSystemSolver> MakeQrSolver(JacobianOperator& jacobian);

// For a Jacobian whose first columns are those of the vectors in another order: its kth is their
// columns[k]. The vectors have `size` entries.
std::unique_ptr<LinearSystemSolver> MakePermuted(JacobianOperator& jacobian,
                                                 std::unique_ptr<LinearSystemSolver> solver,
                                                 const std::vector<int32_t>& columns, int64_t size);

}  // namespace piazzi::internal
