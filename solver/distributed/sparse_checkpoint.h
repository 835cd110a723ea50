#pragma once

#include "solver/distributed/checkpoint.h"
#include "solver/minimizer/iteration_control.h"
#include "solver/minimizer/sparse_model.h"

namespace piazzi::internal {

// The checkpoint of a block-sparse problem: its free variables, and the state of the minimizer.
class SparseCheckpoint {
 public:
  // The model is at its start. If the solve resumes, this moves it and `state` to what was saved.
  SparseCheckpoint(const Checkpointing& options, SparseModel& model, IterationControl& control,
                   const CheckpointMigration& migrate, MinimizerState& state);
  SparseCheckpoint(const SparseCheckpoint&) = delete;
  SparseCheckpoint& operator=(const SparseCheckpoint&) = delete;

  // Saves the end of the solve, and warns if that fails.
  void Finish();

 private:
  void Save();

  Checkpoint file_;
  SparseModel& model_;
  IterationControl& control_;
  const MinimizerState& state_;
  Progress progress_;
};

}  // namespace piazzi::internal
