// Passes over the Jacobian in the order of its rows. A block takes a tile of whole tracks. Usually
// all its rows fit shared memory at once; a long track, or one with several batches, takes several
// stages.
#pragma once

#include <algorithm>

#include "cuda_kernels/sparse/tile_stage.cuh"
#include "kernels/sparse/schur_kernels.h"
#include "math/track_math.h"
#include "piazzi/cuda_kernels/internal/warp.cuh"

namespace piazzi::internal {

#define PIAZZI_TILE_KERNEL __global__ void __launch_bounds__(8 * kWarp, 4)

inline bool HasPairsOfRows(const JacobianView& jacobian) {
  return std::all_of(jacobian.batches.begin(), jacobian.batches.end(), [](const BatchView& batch) {
    return batch.eliminated.width == 0 || batch.rows == 2;
  });
}

// The instance that suits a Jacobian, of a kernel with the template parameters of Tile.
#define PIAZZI_TILE_INSTANCE(jacobian, Kernel, T)                               \
  (HasPairsOfRows(jacobian)                                                     \
       ? ((jacobian).eliminated_width == 3 ? Kernel<T, 2, 3> : Kernel<T, 2, 0>) \
       : ((jacobian).eliminated_width == 3 ? Kernel<T, 0, 3> : Kernel<T, 0, 0>))

// A block for each tile. Its shared memory holds a usual tile, and at least a few bands of any.
inline Grid GridOfTiles(const JacobianView& jacobian, Cells cells, unsigned warps = 2) {
  constexpr double kRoom = 1.15;  // Tracks vary in length, and so tiles in size.
  constexpr int64_t kMaxBytes = 40 << 10, kMinBands = 8;
  const int width = jacobian.eliminated_width, band = HasPairsOfRows(jacobian) ? 2 : 1;
  const int64_t point_bytes = 8 * (width + TriangleSize(width)) + 4;
  int64_t total = point_bytes * jacobian.points.size();
  int fixed = 0, widest = 0;
  for (const BatchView& batch : jacobian.batches) {
    if (batch.eliminated.width == 0) continue;
    const StageSize size(batch, cells, band, jacobian.single_precision ? 4 : 8);
    total += int64_t{batch.count} * batch.rows / band * size.band;
    fixed = std::max(fixed, size.fixed + 4 * SharedParts::kAlignment);
    widest = std::max(widest, size.band);
  }
  const auto usual = static_cast<int64_t>(kRoom * total / std::max(1, jacobian.tile_count));
  const int64_t least = point_bytes * jacobian.max_tile_points + kMinBands * widest;
  return {static_cast<unsigned>(jacobian.tile_count), warps * kWarp,
          static_cast<size_t>(fixed + std::max(least, std::min(usual, kMaxBytes)))};
}

// The rows of a residual and the width of an eliminated variable are 0 if known only at run time.
template <typename T, int kRows, int kWidth>
class Tile {
 public:
  using Stage = internal::Stage<T, kRows>;

  __device__ Tile(const JacobianView& jacobian, const SystemView& system)
      : jacobian_(jacobian),
        system_(system),
        first_point_(__ldg(jacobian.tile_start + blockIdx.x)),
        points_(__ldg(jacobian.tile_start + blockIdx.x + 1) - first_point_) {}

  // Writes the factors of C.
  __device__ void Factorize() {
    const int size = TriangleSize(width());
    factors_ = parts_.Take<double>(points_ * size);
    ForEachBelow(points_, [&](int point) {
      StartNormalBlock(width(), system_.damping, system_.scale + FirstColumn() + point * width(),
                       &factors_[point * size]);
    });
    ForStages(Cells::kEliminated, [&] {
      SumTracks<TermsAtOnce(Cells::kEliminated)>(size, factors_, [&](int row, int k) {
        const T* cell = stage_.eliminated() + row * width();
        const int a = RowInTriangle(k);
        return static_cast<double>(cell[a]) * cell[k - TriangleSize(a)];
      });
    });
    __syncthreads();
    ForEachBelow(points_, [&](int point) {
      InRegisters<TriangleSize(kWidth)>(
          &factors_[point * size], [&](double* factor) { InvertPackedFactor(width(), factor); });
    });
    __syncthreads();
    ForEachBelow(points_ * size, [&](int k) { StoredFactors()[k] = factors_[k]; });
  }

  // u = C^-1 (start + E'F x). `start` may be null. x.Multiply(cells, width, column) is the product
  // of a row with x from that column on.
  template <typename Vector>
  __device__ void Project(const double* start, const Vector& x) {
    u_ = parts_.Mirror(start != nullptr, start + FirstColumn(), points_ * width());
    if (start == nullptr) ForEachBelow(points_ * width(), [&](int k) { u_[k] = 0; });
    factors_ = parts_.Mirror(true, StoredFactors(), points_ * TriangleSize(width()));
    ForStages(Cells::kAll, [&] {
      MultiplyReduced(x);
      SumTracks<TermsAtOnce(Cells::kAll)>(width(), u_, [&](int row, int k) {
        return static_cast<double>(stage_.eliminated()[row * width() + k]) * stage_.t()[row];
      });
    });
    AwaitCopies();
    ForEachBelow(points_, [&](int point) {
      InRegisters<kWidth>(&u_[point * width()], [&](double* u) {
        SolveSmall(width(), &factors_[point * TriangleSize(width())], u);
      });
    });
    __syncthreads();
  }

  // After Project(). Calls body(stage) for each stage, whose t is then factor (F x - E u).
  template <typename Vector, typename Body>
  __device__ void ForProjected(const Vector& x, double factor, const Body& body) {
    const auto finish = [&] {
      ForEachBelow(stage_.bands(), [&](int band) {
        const double* u = &u_[(stage_.PointOf(band) - first_point_) * width()];
        const T* cell = stage_.eliminated() + band * kBand * width();
        T *t = stage_.t() + band * kBand, rows[kBand];
        for (int r = 0; r < kBand; ++r) {
          rows[r] = static_cast<T>(factor * (t[r] - RowDot(width(), cell, r, u)));
        }
        for (int r = 0; r < kBand; ++r) t[r] = rows[r];
      });
      __syncthreads();
      body(stage_);
    };
    if (stages_ == 1) return finish();
    ForStages(Cells::kAll, [&] {
      MultiplyReduced(x);
      finish();
    });
  }

  // After Project().
  __device__ void StoreNegated(double* step) const {
    ForEachBelow(points_ * width(), [&](int k) { step[FirstColumn() + k] = -u_[k]; });
  }

 private:
  static constexpr int kBand = Stage::kBand;

  __device__ int width() const { return kWidth > 0 ? kWidth : jacobian_.eliminated_width; }
  __device__ int64_t FirstColumn() const {
    return jacobian_.reduced_columns + int64_t{first_point_} * width();
  }
  __device__ double* StoredFactors() const {
    return system_.factors + int64_t{first_point_} * TriangleSize(width());
  }

  // Lets `change` work on a copy in registers, if the size is known.
  template <int kSize, typename Change>
  __device__ static void InRegisters(double* values, const Change& change) {
    if constexpr (kSize == 0) {
      change(values);
    } else {
      double held[kSize];
      for (int k = 0; k < kSize; ++k) held[k] = values[k];
      change(held);
      for (int k = 0; k < kSize; ++k) values[k] = held[k];
    }
  }

  // Calls body() with each stage in turn as `stage_`.
  template <typename Body>
  __device__ void ForStages(Cells cells, const Body& body) {
    unsigned bytes = 0;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
#pragma unroll 1
    for (int index = 0; index < static_cast<int>(jacobian_.batches.size()); ++index) {
      const BatchView& batch = jacobian_.backend_batches[index];
      if (batch.eliminated.width == 0) continue;
      const Span<const int32_t> tracks(batch.track_start + first_point_, points_ + 1);
      const StageSize size(batch, cells, kBand, sizeof(T));
      const int room = bytes - parts_.used() - size.fixed - 4 * (points_ + 1);
      const int each = kRows > 0 ? 1 : batch.rows;
      const int32_t end = __ldg(&tracks[points_]) - batch.first_residual;
      int32_t first = __ldg(&tracks[0]) - batch.first_residual;
#pragma unroll 1
      for (int skipped = 0; first < end;) {
        const int64_t left = int64_t{end - first} * each - skipped;
        const int bands = left * size.band <= room ? static_cast<int>(left) : room / size.band;
        if (stages_++ > 0) __syncthreads();
        stage_ = Stage(jacobian_, batch, cells, first, skipped, bands, tracks, parts_);
        AwaitCopies();
        body();
        first += stage_.ResidualOf(bands);
        skipped += bands - stage_.ResidualOf(bands) * each;
      }
    }
  }

  // t = F x. With a thread for each row, an odd width has no bank conflicts.
  template <typename Vector>
  __device__ void MultiplyReduced(const Vector& x) const {
    bool first = true;
    stage_.ForSlots([&](const typename Stage::Slot& slot) {
      ForEachBelow(stage_.rows(), [&](int row) {
        const int32_t variable = slot.variables[stage_.ResidualOf(row / unsigned{kBand})];
        const T sum = x.Multiply(&slot.cells[row * slot.width], slot.width,
                                 slot.first_column + variable * slot.width);
        stage_.t()[row] = first ? sum : stage_.t()[row] + sum;
      });
      first = false;
    });
    if (first) ForEachBelow(stage_.rows(), [&](int row) { stage_.t()[row] = 0; });
    __syncthreads();
  }

  // Adds the sum of term(row, k) over each track to totals[point * count + k]. The terms are made
  // by bands, so that the loop whose length varies with the track does nothing but add.
  template <int kAtOnce, typename Term>
  __device__ void SumTracks(int count, SharedArray<double> totals, const Term& term) const {
    const int bands = stage_.bands();
    for (int done = 0; done < count; done += kAtOnce) {
      if (done > 0) __syncthreads();
      ForEachBelow(bands, [&](int band) {
        double sums[kAtOnce] = {};
#pragma unroll
        for (int k = 0; k < kAtOnce * kBand; ++k) {
          if (done + k / kBand < count)
            sums[k / kBand] += term(band * kBand + k % kBand, done + k / kBand);
        }
        for (int k = 0; k < kAtOnce; ++k) stage_.terms()[band * kAtOnce + k] = sums[k];
      });
      __syncthreads();
      ForEachBelow(points_ * kAtOnce, [&](unsigned thread) {
        const int point = thread / kAtOnce, k = thread % kAtOnce;
        if (done + k >= count) return;
        const int end = stage_.StartOfTrack(point + 1);
        double sum = 0;
#pragma unroll 4
        for (int band = stage_.StartOfTrack(point); band < end; ++band) {
          sum += stage_.terms()[band * kAtOnce + k];
        }
        totals[point * count + done + k] += sum;
      });
    }
  }

  const JacobianView& jacobian_;
  const SystemView& system_;
  int32_t first_point_, points_;
  SharedParts parts_;
  SharedArray<double> u_, factors_;  // For each point.
  Stage stage_;
  int stages_ = 0;
};

}  // namespace piazzi::internal
