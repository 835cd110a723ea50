// The Schur complement, or the normal equations, as an explicit symmetric matrix. It is FP64
// whatever the Jacobian is: the complement is a difference of nearly equal matrices, and FP32 would
// lose its small eigenvalues.
#pragma once

#include <cstdint>

#include "kernels/sparse/schur_kernels.h"
#include "math/block_pattern.h"

namespace piazzi::internal {

inline constexpr int32_t kAnyTrack = INT32_MAX;

PIAZZI_INLINE bool IsLongTrack(Span<const BatchView> batches, int64_t point, int32_t max_track) {
  if (max_track == kAnyTrack) return false;
  int64_t length = 0;
  for (const BatchView& batch : batches) {
    if (batch.eliminated.width > 0) length += batch.Tracks({point, point + 1}).size();
  }
  return length > max_track;
}

struct SymmetricView {
  BlockPatternView pattern;
  int64_t order = 0, value_count = 0;
  double* values = nullptr;
  int64_t stored_blocks = 0;  // Only a GPU reads it.
  // A longer track counts as if its eliminated variable were constant, and so causes no fill.
  int32_t max_track = kAnyTrack;
};

PIAZZI_INLINE void DampDiagonalBlock(const SymmetricView& matrix, int32_t row, double damping,
                                     const double* scale) {
  const BlockPatternView& pattern = matrix.pattern;
  double* block = matrix.values + pattern.value_start[pattern.row_start[row + 1] - 1];
  for (int k = 0, size = pattern.size(row); k < size; ++k) {
    block[k * (PaddedWidth(size) + 1)] += damping * scale[pattern.first_row[row] + k];
  }
}

class AssemblyKernels : public Kernels {
 public:
  // Adds one page's F' M F, given its factors. Blocks that the pattern lacks are left out. On the
  // host, where nothing is eliminated, so are the cells that have a negative index.
  virtual void Assemble(const JacobianView& jacobian, const SystemView& system,
                        const SymmetricView& matrix, Array<double>& scratch) = 0;
  virtual void AddDiagonal(const SymmetricView& matrix, double damping, const double* scale) = 0;
};

// Only the host has it, to refine what an FP32 factor gives.
class SymmetricProductKernels : public Kernels {
 public:
  // y = matrix x.
  virtual void Multiply(const SymmetricView& matrix, const double* x, double* y) = 0;
};

AssemblyKernels* MakeHostKernels(Backend&, AssemblyKernels*);
SymmetricProductKernels* MakeHostKernels(Backend&, SymmetricProductKernels*);

}  // namespace piazzi::internal
