// Brings the rows of a tile into a block's shared memory, so that a pass reads them from the GPU's
// memory once. The copies are asynchronous, and move whole sectors at any block size.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda_kernels/imaging/divider.cuh"
#include "piazzi/cuda_kernels/internal/launch.cuh"
#include "piazzi/kernels/internal/jacobian_view.h"

namespace piazzi::internal {

// The threads of a block share the calls.
template <typename Body>
__device__ void ForEachBelow(int count, const Body& body) {
#pragma unroll 1
  for (int k = threadIdx.x; k < count; k += blockDim.x) body(k);
}

// An array in the block's dynamic shared memory.
template <typename T>
struct SharedArray {
  int offset = 0;

  __device__ T* data() const {
    extern __shared__ __align__(16) char shared_bytes[];
    return reinterpret_cast<T*>(shared_bytes + offset);
  }
  __device__ T& operator[](int index) const { return data()[index]; }
};

// Hands out consecutive arrays. The same requests in the same order give the same arrays.
class SharedParts {
 public:
  static constexpr int kAlignment = 16;

  __device__ int used() const { return used_; }

  template <typename T>
  __device__ SharedArray<T> Take(int count) {
    const SharedArray<T> part{used_};
    used_ += (count * static_cast<int>(sizeof(T)) + kAlignment - 1) & -kAlignment;
    return part;
  }

  // With `copy`, the block starts to fill the array from `source`. See AwaitCopies().
  template <typename T>
  __device__ SharedArray<T> Mirror(bool copy, const T* source, int count) {
    const SharedArray<T> part = Take<T>(count);
    if (copy)
      ForEachBelow(count, [&](int k) { __pipeline_memcpy_async(&part[k], source + k, sizeof(T)); });
    return part;
  }

  // The same in wide pieces, for a source that is padded to the alignment at both ends. The threads
  // line up with the cache's lines: a request that straddles two counts twice.
  template <typename T>
  __device__ SharedArray<T> MirrorPadded(bool copy, const T* source, int count) {
    constexpr unsigned kLine = 128;
    const auto before = static_cast<int>(reinterpret_cast<uintptr_t>(source) % kLine);
    const int first = before & -kAlignment, end = before + count * static_cast<int>(sizeof(T));
    const SharedArray<char> part = Take<char>(end - first);
    const int stride = blockDim.x * kAlignment;
    int k = threadIdx.x * kAlignment - first;
    if (k < 0) k += stride;
    const char* from = reinterpret_cast<const char*>(source) - (before - first) + k;
#pragma unroll 1
    for (; copy && k < end - first; k += stride, from += stride) {
      __pipeline_memcpy_async(&part[k], from, kAlignment);
    }
    return {part.offset + before - first};
  }

 private:
  int used_ = 0;
};

__device__ inline void AwaitCopies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

// What a pass needs of a tile: only the eliminated cells, or the reduced ones and a vector t too.
enum class Cells { kEliminated, kAll };

// The terms of sums over tracks that a stage holds for each band.
PIAZZI_INLINE constexpr int TermsAtOnce(Cells cells) { return cells == Cells::kAll ? 3 : 6; }

// The bytes that a stage takes for each band of rows, and for its alignment.
struct StageSize {
  PIAZZI_INLINE StageSize(const BatchView& batch, Cells cells, int band_rows, int value_bytes)
      : band(band_rows * value_bytes * batch.eliminated.width + 8 * TermsAtOnce(cells)),
        fixed(3 * SharedParts::kAlignment * (2 + batch.slot_count)) {
    if (cells == Cells::kEliminated) return;
    band += band_rows * value_bytes * (batch.reduced_width + 1) + 4 * (batch.slot_count + 1);
  }

  int band, fixed;
};

// Consecutive rows of one batch, with their cells. Where every residual has kRows rows, a band is a
// residual. With kRows 0 it is a row, so that a residual of any size can be cut.
template <typename T, int kRows>
class Stage {
 public:
  static constexpr int kBand = kRows > 0 ? kRows : 1;

  // The part of one reduced slot. Its variables start with that of the first band.
  struct Slot {
    int width;
    int32_t first_column;
    SharedArray<T> cells;
    SharedArray<int32_t> variables;
  };

  Stage() = default;
  // Starts to copy `bands` bands, from band `skipped` of residual `first` on.
  __device__ Stage(const JacobianView& jacobian, const BatchView& batch, Cells cells, int32_t first,
                   int skipped, int bands, Span<const int32_t> tracks, SharedParts parts)
      : values_(static_cast<const T*>(jacobian.values)),
        batch_(&batch),
        slots_(jacobian.backend_slots + batch.first_slot, batch.slot_count),
        first_(first),
        skipped_(skipped),
        bands_(bands),
        residual_bands_(batch.rows),
        by_residual_(kRows > 0 ? 1 : batch.rows) {
    tracks_ = parts.Mirror(true, tracks.data(), static_cast<int>(tracks.size()));
    eliminated_ = MirrorCells(true, batch.eliminated.first_value, batch.eliminated.width, parts);
    terms_ = parts.Take<double>(bands * TermsAtOnce(cells));
    if (cells == Cells::kEliminated) return;
    points_ = parts.Mirror(true, batch.eliminated.index + first, residuals());
    t_ = parts.Take<T>(rows());
    slot_parts_ = parts;
    ForSlots([](const Slot&) {}, true);
  }

  __device__ const BatchView& batch() const { return *batch_; }
  __device__ int64_t first_row() const {  // In the batch.
    return int64_t{first_} * kBand * BandsOfResidual() + (kRows > 0 ? 0 : skipped_);
  }
  __device__ int bands() const { return bands_; }
  __device__ int rows() const { return bands_ * kBand; }
  __device__ int residuals() const { return ResidualOf(bands_ - 1) + 1; }

  __device__ const T* eliminated() const { return eliminated_.data(); }
  __device__ double* terms() const { return terms_.data(); }
  __device__ T* t() const { return t_.data(); }

  // Residuals count from that of the first band.
  __device__ int ResidualOf(int band) const {
    return kRows > 0 ? band : by_residual_(skipped_ + band);
  }
  __device__ int32_t PointOf(int band) const { return points_[ResidualOf(band)]; }
  // These two give a band, clamped to the stage.
  __device__ int StartOfResidual(int residual) const {
    return kRows > 0 ? residual : min(max(residual * residual_bands_ - skipped_, 0), bands_);
  }
  __device__ int StartOfTrack(int point) const {
    const int32_t residual = tracks_[point] - batch_->first_residual - first_;
    return StartOfResidual(min(max(residual, 0), residuals()));
  }

  // Calls body(Slot) for each reduced slot.
  template <typename Body>
  __device__ void ForSlots(const Body& body, bool copy = false) const {
    SharedParts parts = slot_parts_;
#pragma unroll 1
    for (const CellView& view : slots_) {
      Slot slot{__ldg(&view.width), static_cast<int32_t>(__ldg(&view.first_column))};
      slot.cells = MirrorCells(copy, __ldg(&view.first_value), slot.width, parts);
      slot.variables = parts.Mirror(copy, view.index + first_, residuals());
      body(slot);
    }
  }

 private:
  __device__ int BandsOfResidual() const { return kRows > 0 ? 1 : residual_bands_; }
  __device__ SharedArray<T> MirrorCells(bool copy, int64_t first_value, int width,
                                        SharedParts& parts) const {
    return parts.MirrorPadded(copy, values_ + first_value + first_row() * width, rows() * width);
  }

  const T* values_;
  const BatchView* batch_;
  Span<const CellView> slots_;
  int32_t first_;
  int skipped_, bands_, residual_bands_;
  Divider by_residual_{1};
  SharedArray<int32_t> tracks_, points_;
  SharedArray<T> eliminated_, t_;
  SharedArray<double> terms_;
  SharedParts slot_parts_;
};

}  // namespace piazzi::internal
