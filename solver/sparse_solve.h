// A solve of a Problem in its three stages, for callers that must see more of it than Solve shows.
#pragma once

#include <memory>
#include <optional>

#include "base/memory_scope.h"
#include "piazzi/solver/solve.h"
#include "solver/minimizer/iteration_control.h"
#include "solver/minimizer/sparse_model.h"
#include "solver/problem/problem_data.h"

namespace piazzi::internal {

struct Preprocessed;

// All stages throw Failure. With ranks, they run within Together().
class SparseSolve {
 public:
  SparseSolve(Problem& problem, const Options& options, Context& context,
              IterationControl& control);
  SparseSolve(const SparseSolve&) = delete;
  SparseSolve& operator=(const SparseSolve&) = delete;
  ~SparseSolve();

  // Compiles and plans the problem, unless it has kept that from its last solve, and reads the
  // caller's values.
  SparseModel& Preprocess(const Requests& requests);
  // With the checkpoint, if there is one.
  void Minimize();
  // Writes the best point to the caller's variables, and completes the summary.
  void Finish();

 private:
  void Count();
  bool IsWorthKeeping() const;

  ProblemData& data_;
  const Options& options_;
  Context& context_;
  IterationControl& control_;
  Ranks ranks_;
  Traffic traffic_before_;
  std::unique_ptr<Preprocessed> preprocessed_;
  std::optional<EditLock> lock_;
  std::optional<MemoryScope> host_memory_, gpu_memory_;
};

// The three stages in a row, as one solve of a call that has begun earlier or has several.
void Solve(Problem& problem, const Options& options, Context& context, IterationControl& control);
Summary Solve(Problem& problem, const Options& options, Context& context, SolveClock& clock);

}  // namespace piazzi::internal
