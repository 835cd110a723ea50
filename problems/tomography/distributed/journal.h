// The checkpoint of a reconstruction: its upright volume, and the state of its method.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "base/array.h"
#include "math/imaging_steps.h"
#include "solver/distributed/checkpoint.h"

namespace piazzi::internal {

// Without a path it saves nothing, and resumes nothing.
class Journal {
 public:
  // `shape` is that of this rank's slab. Reads the file, if the run is to go on from it.
  Journal(const Ranks& ranks, const Checkpointing& options, uint64_t fingerprint,
          const Shape& shape, Backend& host);

  // Empty unless the run resumes.
  std::vector<float> TakeVolume() { return std::exchange(saved_, {}); }
  int first_iteration() const { return start_.iteration; }

  // A method shows its volume, for as long as it iterates, and gets the state to go on from.
  MinimizerState& Follow(const Array<float>& volume, IterationControl& control);
  void Save(int iteration, const std::vector<float>& volume);
  // Warns if the latest saving failed, or if the run could only start from the saved volume.
  void Report(Summary& summary) const;

 private:
  std::optional<Checkpoint> checkpoint_;
  Shape shape_;
  Backend& host_;
  MinimizerState start_;
  Progress progress_;
  std::vector<float> saved_;
  double interval_seconds_;
  bool migrated_ = false;
};

}  // namespace piazzi::internal
