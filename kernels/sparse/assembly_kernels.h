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

// A bit for each block below the diagonal of the reduced system, in rows of `words`.
struct LinkTable {
  uint32_t* bits;
  int64_t words;
  const uint8_t* free;  // A constant variable is linked to none.
  int32_t max_track;

  // Links the variables of a residual to each other, and to those of the earlier ones of its track.
  PIAZZI_INLINE void Mark(Span<const BatchView> batches, const CellView* slots, int batch,
                          int64_t residual) const {
    const BatchView& own = batches[batch];
    const int64_t point = own.eliminated.width > 0 ? own.eliminated.index[residual] : -1;
    const bool alone = point < 0 || IsLongTrack(batches, point, max_track);
    for (int other = alone ? batch : 0; other <= batch; ++other) {
      const BatchView& theirs = batches[other];
      if (!alone && theirs.eliminated.width == 0) continue;
      Range partners = alone ? Range{residual, residual + 1} : theirs.Tracks({point, point + 1});
      if (other == batch) partners.end = residual + 1;
      for (int a = own.first_slot; a < own.first_slot + own.slot_count; ++a) {
        const int32_t block = slots[a].first_block + slots[a].index[residual];
        for (int b = 0; free[block] != 0 && b < theirs.slot_count; ++b) {
          const CellView& slot = slots[theirs.first_slot + b];
          for (int64_t i = partners.begin; i < partners.end; ++i) {
            Link(block, slot.first_block + slot.index[i]);
          }
        }
      }
    }
  }

  PIAZZI_INLINE void Link(int32_t a, int32_t b) const {
    const int32_t row = a > b ? a : b, column = a + b - row;
    uint32_t* word = bits + row * words + (column >> 5);
    const uint32_t bit = uint32_t{free[b]} << (column & 31);
#ifdef __CUDA_ARCH__
    if ((*word & bit) != bit) atomicOr(word, bit);
#else
    if ((__atomic_load_n(word, __ATOMIC_RELAXED) & bit) != bit)
      __atomic_fetch_or(word, bit, __ATOMIC_RELAXED);
#endif
  }
};

class AssemblyKernels : public Kernels {
 public:
  virtual void MarkLinks(const JacobianView& jacobian, const LinkTable& table) = 0;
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
