// Products with the block-sparse Jacobian J = [F E], whose columns E are eliminated.
//
// With C = E'E + damping D^2, which is block diagonal, the reduced system's variables solve the
// Schur complement
//
//   (F' M F + damping D^2) x = -g_reduced + F' E C^-1 g_eliminated,     M = I - E C^-1 E'.
//
// M acts on each track on its own. Where nothing is eliminated M is the identity, and this is the
// normal equations. Products with F run in the precision of the Jacobian; the work within a track
// is FP64, because C is often badly conditioned.
#pragma once

#include <cstdint>

#include "base/array.h"
#include "math/block_pattern.h"
#include "piazzi/kernels/internal/jacobian_view.h"
#include "piazzi/math/internal/cg_recurrence.h"

namespace piazzi::internal {

// The arrays of the damped system. Those of doubles have an entry for each column of J.
struct SystemView {
  double damping = 0;
  const double* scale = nullptr;  // D^2, which is at least the diagonal of J'J.
  const double* gradient = nullptr;
  double* factors = nullptr;  // For each eliminated variable, the packed inverse factor of C.
};

// Each call handles one page, and grows `scratch` to what it needs.
class SchurKernels : public Kernels {
 public:
  // Writes the factors, and adds F' E C^-1 g to `rhs`. Unless it is null, adds to `diagonal` the
  // `diagonal_size` values of the diagonal blocks of F' M F, without the terms that join two
  // residuals of a track.
  virtual void Eliminate(const JacobianView& jacobian, const SystemView& system, double* rhs,
                         double* diagonal, int64_t diagonal_size, Array<double>& scratch) = 0;

  // Adds F' M F x to y. With `first`, y starts as damping D^2 x.
  virtual void Multiply(const JacobianView& jacobian, const SystemView& system, bool first,
                        const double* x, double* y, const CgState* cg, Array<double>& scratch) = 0;

  // Given the reduced part of `step`, writes the eliminated part: -C^-1 (g + E' F step).
  virtual void BackSubstitute(const JacobianView& jacobian, const SystemView& system, double* step,
                              Array<double>& scratch) = 0;

  // |J x|^2, for x over all columns.
  virtual double SquaredNorm(const JacobianView& jacobian, const double* x,
                             Array<double>& scratch) = 0;
};

SchurKernels* MakeHostKernels(Backend&, SchurKernels*);

}  // namespace piazzi::internal
