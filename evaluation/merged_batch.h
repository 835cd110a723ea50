// Many small batches as one. The solver pays for each batch at each track, so a batch for each
// frame would cost frames times landmarks.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "evaluation/program.h"

namespace piazzi::internal {

// Holds a copy of its parts' measurements and settings.
class MergedBatch {
 public:
  // The parts have one type of functor, the same sizes and the same variable sets, and together
  // fewer than 2^31 residuals. Unless all have the same functor, only the host can evaluate them.
  // A residual reads `columns` values.
  static ProgramBatch Merge(std::vector<ProgramBatch> parts, int columns);

  // Reads the parts' measurements and settings again. An array that was not empty stays in place.
  void Reload();
  // Names a residual as its own part does.
  std::string Describe(int32_t position) const;

  struct Part {
    ProgramBatch batch;
    int32_t first = 0;  // Its first position in the whole.
  };

 private:
  void ReloadSettings();

  std::vector<Part> parts_;
  std::vector<double> data_;
  ResidualSettings settings_;
  std::unique_ptr<ResidualKernel> kernel_;  // Null if the first part's serves all.
};

}  // namespace piazzi::internal
