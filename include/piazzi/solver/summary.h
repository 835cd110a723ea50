// What a solve reports.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "piazzi/base/traffic.h"
#include "piazzi/solver/handles.h"
#include "piazzi/solver/options.h"

namespace piazzi {

// The choices that the solve ran with, and the reason for them. No field is kAuto.
struct Plan {
  Device device = Device::kCpu;
  Evaluation evaluate = Evaluation::kHost;
  LinearSolver linear_solver = LinearSolver::kDenseCholesky;
  Precision precision = Precision::kDouble;
  std::string reason;
};

// The record of one step. Iteration 0 is the starting point. Costs are half the sum of rho(|r|^2).
struct Iteration {
  int index = 0;
  double cost = 0;     // Of the best point so far.
  double seconds = 0;  // Since the solve began.
  bool accepted = true;
  int linear_iterations = 0;
  double gradient_norm = 0;  // The largest free component, where the step began.
  double step_norm = 0;
  double gain = 0;    // The fall in cost over the predicted fall.
  double radius = 0;  // For the next step.
};

// Why a solve stopped. Each of these leaves the best point so far in the variables. A solve that
// has no usable result returns an error instead.
enum class Termination {
  kConverged,
  kMaxIterations,
  kTimeLimit,
  kInterrupted,  // By the callback or by Options::interrupt.
  kStalled,      // No step lowers the cost, though no tolerance is met.
  kInfeasible,   // No point nearby meets the constraints. This one violates them least.
};

// The name that the command line and the report use.
const char* Name(Termination termination);

// The Lagrange multipliers of a batch of constraints or of a single one. Each is the rate at which
// the optimal cost falls as its row's limit rises: positive at an upper limit, negative at a lower
// one, and 0 between them.
struct Multipliers {
  ResidualId constraint;       // For a batch, its first.
  std::vector<double> values;  // For each row of each constraint.
};

// The outcome of a solve, with its plan, its history, and the time and memory that it took.
struct Summary {
  double initial_cost = 0, final_cost = 0;
  Termination termination = Termination::kConverged;
  std::string message;  // Why it stopped, with the numbers.
  Plan plan;
  std::vector<Iteration> iterations;
  std::vector<std::string> warnings;

  int64_t variables = 0, parameters = 0;     // Free blocks, and their tangent dimensions.
  int64_t residuals = 0, residual_rows = 0;  // Blocks, and their dimensions.

  // The total includes the next four, and leaves out starting the Context.
  double total_seconds = 0;
  double setup_seconds = 0, linearize_seconds = 0, linear_solver_seconds = 0, step_seconds = 0;
  double context_seconds = 0;
  int64_t peak_device_bytes = 0, peak_host_bytes = 0;  // Working arrays, without the caller's.

  // With several ranks, the counts above are totals, and the peaks are the largest of any rank.
  int ranks = 1;
  Traffic traffic;

  double violation = 0;  // The largest distance of a constraint's row from its limits.
  std::vector<Multipliers> multipliers;  // Of all constraints.
};

}  // namespace piazzi
