// The checkpoint of a reconstruction: its canonical volume, and the state of its method.
#pragma once

#include <optional>

#include "problems/tomography/operators/scan_arrays.h"
#include "solver/distributed/checkpoint.h"

namespace piazzi::internal {

// Without a path it saves nothing, and resumes nothing.
class VolumeCheckpoint {
 public:
  // `shape` is that of this rank's slab.
  VolumeCheckpoint(const Ranks& ranks, const Checkpointing& options, uint64_t fingerprint,
                   const Shape& shape, Backend& host);

  // Gives the saved volume and takes up its state. Empty unless the run resumes.
  Array<float> Resume();
  MinimizerState& state() { return progress_.state; }

  // Has the control save what `volume` gives, as often as the options ask.
  void Follow(IterationControl& control, std::function<ArrayView<const float>()> volume);
  // Saves the end of a run. Warns if that fails, or if the saved volume could only be a start.
  void Finish(ArrayView<const float> volume, Summary& summary);

 private:
  void Save(int iteration, ArrayView<const float> volume);

  std::optional<Checkpoint> file_;
  Shape shape_;
  Backend& host_;
  Progress progress_;
  double interval_seconds_;
  bool migrated_ = false;
};

}  // namespace piazzi::internal
