// The Gauss-Newton steps of an update, and the rules for what they leave alone.
#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/solver/incremental.h"
#include "solver/incremental/linearized_problem.h"

namespace piazzi::internal {

// Every threshold is a share of the mean square of the residuals, so none depends on the units.
class Smoother final : public SolveCache {
 public:
  // The problem outlives it.
  Smoother(const Context& context, const ProblemData& data)
      : context_(context), data_(data), problem_(context_.host(), data) {}

  Context& context() { return context_; }
  LinearizedProblem& problem() { return problem_; }

  // Steps to the optimum, and writes it to the caller's variables. If the steps cannot be trusted,
  // it writes nothing, returns false, and is of no further use.
  bool Update(const UpdateOptions& options, UpdateSummary& summary);
  // Only brings the factor up to date. It throws if a residual is not finite.
  void Factor();

 private:
  double MeanSquare() const;
  bool Step(double tolerance, UpdateSummary& summary);
  void Move(int32_t index, double mean_square);
  bool Relinearize(double max_error, UpdateSummary& summary);
  bool HasStep(int32_t block);
  bool WentUphill(double tolerance);
  bool CrossesBounds();

  Context context_;
  const ProblemData& data_;
  LinearizedProblem problem_;
  double coarsest_ = 0;  // The highest threshold since all supernodes were last looked at.
  std::vector<int32_t> terms_, changed_;
  std::vector<int32_t> moved_;  // The blocks whose estimates the caller does not have.
  std::vector<uint8_t> is_moved_;
};

}  // namespace piazzi::internal
