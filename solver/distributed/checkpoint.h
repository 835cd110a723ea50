// The file from which a run goes on. It is one file at any number of ranks, and another number may
// read it. Only the first rank touches it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/ranks.h"
#include "piazzi/base/span.h"
#include "piazzi/solver/options.h"
#include "solver/minimizer/minimizer.h"

namespace piazzi::internal {

// How far a run has come.
struct Progress {
  MinimizerState state;
  double initial_cost = 0;
  bool raised_precision = false;
};

// Converts the shared values of a file of version 1 to the present ones, which are at their start.
// False if they cannot be this problem's.
using CheckpointMigration = std::function<bool(Span<const double> saved, Span<double> shared)>;

Status CheckCheckpointing(const Checkpointing& checkpoint);

// All ranks make every call. Arrays are on the host: `shared` is the same on each rank, and the
// `own` ones are kept in the order of the ranks.
class Checkpoint {
 public:
  // Throws if the file cannot be written, or if that would replace something else.
  Checkpoint(const Ranks& ranks, const Checkpointing& options, uint64_t fingerprint);

  // T is float or double. A failure leaves the earlier file, and must not end the run.
  template <typename T>
  void Write(const Progress& progress, Span<const T> shared, Span<const T> own) const;
  // Warns if the latest Write() failed.
  void Report(Summary& summary) const;

  // Whether the run is to go on from the file.
  bool resumes() const { return resumes_; }
  // The size of all ranks' own arrays in the file that it resumes from, or else 0.
  int64_t saved_bytes() const { return saved_bytes_; }
  // The size of its shared array if it has version 1, or else -1.
  int64_t first_version_shared_bytes() const { return first_version_shared_bytes_; }
  // Throws if the file is damaged. Returns false if it is of another problem of the same size.
  template <typename T>
  bool ReadAny(Progress& progress, Span<T> shared, Span<T> own) const;

  [[noreturn]] void RefuseProblem() const;

 private:
  Ranks ranks_;
  std::string path_;
  uint64_t fingerprint_;
  bool resumes_ = false;
  int64_t saved_bytes_ = 0, first_version_shared_bytes_ = -1;
  mutable Status written_;
};

}  // namespace piazzi::internal
