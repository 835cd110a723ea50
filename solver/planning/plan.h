// How a problem is to be solved. A plan never changes: what a solve learns later is a PlanChange.
#pragma once

#include <cstdint>
#include <tuple>
#include <variant>
#include <vector>

#include "evaluation/jacobian.h"
#include "piazzi/solver/summary.h"
#include "solver/planning/cost_model.h"
#include "solver/planning/problem_shape.h"

namespace piazzi::internal {

// The options that a plan depends on.
struct Requests {
  Requests(const Options& options)
      : device(options.device),
        evaluate(options.evaluate),
        linear_solver(options.linear_solver),
        precision(options.precision),
        ordering(options.ordering),
        strategy(options.strategy) {}

  auto Tied() const {
    return std::tie(device, evaluate, linear_solver, precision, ordering, strategy);
  }

  Device device;
  Evaluation evaluate;
  LinearSolver linear_solver;
  Precision precision;
  Ordering ordering;
  Strategy strategy;
  const char* why_solver = "the linear solver was requested";
};

struct SolvePlan : Plan {
  JacobianLayout layout;
  bool adaptive = false;  // The linear solver is ours to change as more becomes known.
  int64_t bytes = 0;      // The peak on the device that solves, without a sparse factor.
  int64_t host_limit = Backend::kUnlimited;
};

// A program with all that was decided about it.
struct PlannedProgram {
  Context context;  // Keeps its back ends alive.
  Requests requests;
  Program program;
  ProblemShape shape;  // With several ranks, that of the whole.
  Hardware hardware;
  SolvePlan plan;
};

// The pattern is known, and with it the form of the factor.
struct FactorChosen {
  LinearSolver solver;
};
// A GPU factors for a solve that is otherwise on the CPU.
struct FactorMovedToGpu {
  int64_t bytes;
};
struct OnlyFactorIsFp32 {};
struct LongTracksLeftToCg {
  int32_t max_track;
};
struct TooMuchFill {};
// CG gave way to a factorisation after a solve of so many steps.
struct CgTookTooLong {
  int steps;
};
struct RaisedToFp64 {};

using PlanChange = std::variant<FactorChosen, FactorMovedToGpu, OnlyFactorIsFp32,
                                LongTracksLeftToCg, TooMuchFill, CgTookTooLong, RaisedToFp64>;
using PlanChanges = std::vector<PlanChange>;

// abseil appends in a destructor, where a failed allocation would end the process. So a reason has
// this much room from the start.
inline constexpr int kLongestReason = 640;

// Writes what ran to the summary, in the memory that its plan has.
void Describe(const SolvePlan& plan, const PlanChanges& changes, Summary& summary);

}  // namespace piazzi::internal
