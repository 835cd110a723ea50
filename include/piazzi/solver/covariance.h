// How well a problem determines its variables, at their present values.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "piazzi/base/context.h"
#include "piazzi/base/span.h"
#include "piazzi/base/status.h"
#include "piazzi/solver/problem.h"

namespace piazzi {

// The directions in which the variables can move without changing any residual, to first order.
struct NullSpace {
  int64_t dimension = 0;
  // Those that any such direction moves: they are part of a gauge, or not fully observed.
  std::vector<VariableId> free_variables;
};

// How EstimateCovariance finds and treats a null space.
struct CovarianceOptions {
  // A free variable has no covariance until one of these two settles the null space.
  //
  // The pseudo-inverse of J'J, which is the gauge of all variables together.
  bool pseudo_inverse = false;
  // The covariance relative to these variables, whose total variance is made least. They may be a
  // single pose, or a few control points. Null directions that move none of them stay free.
  std::vector<VariableId> gauge;

  // With the columns of J scaled to unit length, a unit direction v is null if |J v|^2 is below
  // this. If some derivatives are finite differences, it counts as at least 1e-16.
  double rank_tolerance = 1e-24;
};

// The inverse of J'J, with J by the variables' tangent vectors and weighted as a solve weights it.
// That is the covariance if the residuals have unit variance; bounds are ignored. It keeps no
// reference to the problem or to the context, and several threads may read it at once.
class Covariance {
 public:
  Covariance(Covariance&&) noexcept;
  Covariance& operator=(Covariance&&) noexcept;
  ~Covariance();

  // The null space of J, whatever the gauge.
  const NullSpace& null_space() const;

  // The covariance of one variable: a symmetric matrix of its tangent size. It is zero for a
  // constant variable, and an error for a free one.
  Result<std::vector<double>> Marginal(VariableId variable) const { return Joint({&variable, 1}); }
  // The same for the variables' tangent vectors one after another. Variables that share a residual
  // are looked up, and others cost triangular solves.
  Result<std::vector<double>> Joint(Span<const VariableId> variables) const;
  // The part of a joint covariance in the rows of some variables and the columns of others.
  Result<std::vector<double>> Cross(Span<const VariableId> rows,
                                    Span<const VariableId> columns) const;

  // Internal.
  class State;
  explicit Covariance(std::unique_ptr<State> state);

 private:
  std::unique_ptr<State> state_;
};

// Computes the covariance at the variables' present values, and makes every marginal ready. It runs
// on the CPU with as many threads as the context has, for the price of about four sparse
// factorisations. An ill-conditioned J takes ten times as long, and loses no more digits than its
// own condition number demands.
Result<Covariance> EstimateCovariance(const Problem& problem, const CovarianceOptions& options,
                                      Context& context);
// The same with a thread for each processor.
Result<Covariance> EstimateCovariance(const Problem& problem,
                                      const CovarianceOptions& options = {});

// Finds the null space alone, for the price of about two factorisations.
Result<NullSpace> FindNullSpace(const Problem& problem, Context& context);
Result<NullSpace> FindNullSpace(const Problem& problem);

}  // namespace piazzi
