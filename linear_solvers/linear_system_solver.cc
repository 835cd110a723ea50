#include "linear_solvers/linear_system_solver.h"

namespace piazzi::internal {

double LinearSystemSolver::SquaredNorm(const double* x) {
  double sum = 0;
  jacobian_.ForEachPage([&](const JacobianView& page) {
    sum += jacobian_.backend().kernels<SchurKernels>().SquaredNorm(page, x, jacobian_.scratch());
  });
  return jacobian_.ranks().Sum(sum);
}

}  // namespace piazzi::internal
