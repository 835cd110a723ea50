// Adds to a matrix in fixed point the blocks that one slot of one batch has with one slot of
// another.
//
// With W = L^-1 E'F for each cell F of a track, two residuals a and b of it give F_a'F_b if they
// are one, less W_a'W_b. A warp takes some residuals a. Its lanes first take a partner each, find
// the block and work out W_b, and then spread over the entries of those blocks. Partners in a row
// that read one variable, such as shared intrinsics, count as one.
#pragma once

#include "cuda_kernels/sparse/fixed_point.cuh"
#include "kernels/sparse/assembly_kernels.h"
#include "math/track_math.h"
#include "piazzi/cuda_kernels/internal/warp.cuh"

namespace piazzi::internal {

struct PairSide {
  BatchView batch;
  CellView slot;
};

// One block's worth of work.
struct PairItem {
  int64_t start;  // In the matrix.
  int32_t variable;
  int16_t lane;     // Of the residual a.
  bool own;         // It is among the partners.
  bool eliminated;  // The track's W count.
};

struct PairLaunch {
  JacobianView jacobian;
  SymmetricView matrix;
  const double *factors, *units;
  PairSide left, right;
  bool one_batch;
  int lanes;      // That have room in shared memory.
  int residuals;  // For each warp, and at most that many.

  // Odd, against bank conflicts.
  PIAZZI_INLINE int Pitch(const PairSide& side) const {
    return side.slot.width * side.batch.eliminated.width | 1;
  }
  PIAZZI_INLINE int DoublesPerPartner() const {
    return Pitch(right) + static_cast<int>(sizeof(PairItem) / sizeof(double));
  }
  PIAZZI_INLINE int DoublesPerWarp() const {
    return residuals * Pitch(left) + lanes * DoublesPerPartner();
  }
};

// kRows and kDepth are the size of the eliminated cells, or 0 for any.
template <typename T, int kRows, int kDepth>
class PairAssembler {
 public:
  __device__ explicit PairAssembler(const PairLaunch& launch)
      : launch_(launch),
        a_(launch.left),
        b_(launch.right),
        depth_(kDepth > 0 ? kDepth : a_.batch.eliminated.width),
        first_(GlobalWarp() * launch.residuals),
        left_(SharedOfWarp(launch.DoublesPerWarp())),
        right_(left_ + launch.residuals * launch.Pitch(a_)),
        items_(reinterpret_cast<PairItem*>(right_ + launch.lanes * launch.Pitch(b_))) {}

  __device__ void Run() const {
    const Partners own = FindPartners();
    int end = own.items;
    for (int step = 1; step < kWarp; step *= 2) {
      const int earlier = __shfl_up_sync(kWholeWarp, end, step);
      if (Lane() >= step) end += earlier;
    }
    const int total = __shfl_sync(kWholeWarp, end, kWarp - 1);
    for (int done = 0; done < total; done += launch_.lanes) {
      const int item = done + Lane();
      int lane = 0;
      for (int step = kWarp / 2; step > 0; step /= 2) {
        if (__shfl_sync(kWholeWarp, end, lane + step - 1) <= item) lane += step;
      }
      const auto of_lane = [&](int value) { return __shfl_sync(kWholeWarp, value, lane); };
      const Partners partners{of_lane(own.begin), of_lane(own.end), 0, of_lane(own.point)};
      const int32_t partner = partners.begin + item - of_lane(end - own.items);
      const int count = Stage(Lane() < launch_.lanes && item < total, lane, partners, partner);
      if (count > 0) Add(count);
    }
  }

 private:
  struct Partners {
    int32_t begin, end;
    int items;
    int32_t point;  // Negative if nothing is eliminated.
  };

  __device__ const T* Cell(const CellView& slot, int64_t residual) const {
    return static_cast<const T*>(launch_.jacobian.values) + slot.Cell(residual);
  }

  // Of the lane's own residual, whose W it also stages.
  __device__ Partners FindPartners() const {
    const int64_t place = first_ + Lane();
    if (Lane() >= launch_.residuals || place >= a_.batch.count) return {0, 0, 0, -1};
    const auto a = static_cast<int32_t>(place);
    const int32_t point = depth_ > 0 ? __ldg(a_.batch.eliminated.index + a) : -1;
    const Span<const BatchView> batches(launch_.jacobian.backend_batches,
                                        launch_.jacobian.batches.size());
    if (point < 0 || IsLongTrack(batches, point, launch_.matrix.max_track)) {
      return {a, a + 1, launch_.one_batch ? 1 : 0, -1};
    }
    Whiten(a_, point, a, a + 1, left_ + Lane() * launch_.Pitch(a_));
    const Range track = b_.batch.Tracks({point, point + 1});
    const auto begin = static_cast<int32_t>(track.begin), end = static_cast<int32_t>(track.end);
    return {begin, end, begin < end && EndOfRun(begin, end) == end ? 1 : end - begin, point};
  }

  __device__ int32_t EndOfRun(int32_t partner, int32_t end) const {
    const int32_t variable = __ldg(b_.slot.index + partner);
    while (++partner < end && __ldg(b_.slot.index + partner) == variable) {
    }
    return partner;
  }

  // Writes the sum of W over some residuals, by columns.
  __device__ void Whiten(const PairSide& side, int32_t point, int32_t begin, int32_t end,
                         double* __restrict target) const {
    const double* factor = launch_.factors + int64_t{point} * TriangleSize(depth_);
    const int rows = kRows > 0 ? kRows : side.batch.rows, width = side.slot.width;
    for (int32_t residual = begin; residual < end; ++residual) {
      const T* __restrict eliminated = Cell(side.batch.eliminated, residual);
      const T* __restrict cell = Cell(side.slot, residual);
      double whitened[kRows > 0 ? kRows * kDepth : 1];
      for (int k = 0; k < kRows * kDepth; ++k) {
        whitened[k] = Whitened(kDepth, eliminated, factor, k / max(kDepth, 1), k % max(kDepth, 1));
      }
      for (int c = 0; c < width; ++c) {
        for (int e = 0; e < depth_; ++e) {
          double sum = residual == begin ? 0 : target[c * depth_ + e];
          for (int r = 0; r < rows; ++r) {
            sum += (kRows > 0 ? whitened[r * kDepth + e]
                              : Whitened(depth_, eliminated, factor, r, e)) *
                   __ldg(cell + r * side.slot.row_stride + c);
          }
          target[c * depth_ + e] = sum;
        }
      }
    }
  }

  // Packs the lanes' items that have a block, and returns their number.
  __device__ int Stage(bool busy, int lane, const Partners& partners, int32_t partner) const {
    int64_t start = -1;
    int32_t variable = 0;
    if (busy) {
      variable = __ldg(b_.slot.index + partner);
      const int32_t row = a_.slot.first_block + __ldg(a_.slot.index + first_ + lane);
      const int32_t column = b_.slot.first_block + variable;
      const bool leads =
          partner == partners.begin || __ldg(b_.slot.index + partner - 1) != variable;
      if (leads && (column <= row || transposed())) {
        start = launch_.matrix.pattern.Find(max(row, column), min(row, column));
      }
    }
    const unsigned live = __ballot_sync(kWholeWarp, start >= 0);
    __syncwarp();
    if (start >= 0) {
      const int place = __popc(live & ((1U << Lane()) - 1));
      const int32_t end = EndOfRun(partner, partners.end);
      PairItem item{start, variable, static_cast<int16_t>(lane), false, partners.point >= 0};
      item.own = launch_.one_batch && partner <= first_ + lane && first_ + lane < end;
      items_[place] = item;
      if (partners.point >= 0)
        Whiten(b_, partners.point, partner, end, right_ + place * launch_.Pitch(b_));
    }
    __syncwarp();
    return __popc(live);
  }

  // Whether the partners' variables are the matrix's block rows.
  __device__ bool transposed() const { return b_.slot.first_block > a_.slot.first_block; }

  __device__ double Entry(int place, const PairItem& item, int r, int c) const {
    double sum = 0;
    if (item.own) {
      const T *left = Cell(a_.slot, first_ + item.lane) + r,
              *right = Cell(b_.slot, first_ + item.lane) + c;
      for (int q = 0; q < (kRows > 0 ? kRows : a_.batch.rows); ++q) {
        sum += static_cast<double>(__ldg(left + q * a_.slot.row_stride)) *
               __ldg(right + q * b_.slot.row_stride);
      }
    }
    if (!item.eliminated) return sum;
    const double* left = left_ + item.lane * launch_.Pitch(a_) + r * depth_;
    const double* right = right_ + place * launch_.Pitch(b_) + c * depth_;
    for (int e = 0; e < depth_; ++e) sum -= left[e] * right[e];
    return sum;
  }

  // An item's block, as the matrix stores it.
  struct Block {
    FixedPoint* values;
    const double *row_units, *column_units;
    int stride;

    __device__ bool Counts(int row, int column) const {
      return row_units != column_units || column <= row;
    }
    __device__ void Add(int row, int column, double term) const {
      AddFixedPoint(values + row * stride + column,
                    term * __ldg(row_units + row) * __ldg(column_units + column));
    }
  };
  __device__ Block BlockOf(const PairItem& item) const {
    const double* left = launch_.units + a_.slot.first_column +
                         int64_t{__ldg(a_.slot.index + first_ + item.lane)} * a_.slot.width;
    const double* right =
        launch_.units + b_.slot.first_column + int64_t{item.variable} * b_.slot.width;
    auto* values = reinterpret_cast<FixedPoint*>(launch_.matrix.values) + item.start;
    return transposed() ? Block{values, right, left, PaddedWidth(a_.slot.width)}
                        : Block{values, left, right, PaddedWidth(b_.slot.width)};
  }

  __device__ void Add(int count) const {
    const int height = (transposed() ? b_ : a_).slot.width,
              width = (transposed() ? a_ : b_).slot.width;
    const auto entry = [&](int place, const PairItem& item, int row, int column) {
      return Entry(place, item, transposed() ? column : row, transposed() ? row : column);
    };
    // Additions to one place wait for each other, so a block that all have in common gets one.
    if (__all_sync(kWholeWarp, Lane() >= count || items_[Lane()].start == items_[0].start)) {
      const Block block = BlockOf(items_[0]);
      const Teams teams(min(height * width, kWarp));
      for (int first = 0; first < height * width; first += kWarp) {
        const int k = first + teams.member, row = k / width, column = k % width;
        const bool counts = row < height && teams.team < teams.count && block.Counts(row, column);
        double sum = 0;
        for (int place = teams.team; counts && place < count; place += teams.count) {
          sum += entry(place, items_[place], row, column);
        }
        sum = teams.Sum(sum);
        if (counts && teams.team == 0) block.Add(row, column, sum);
      }
      return;
    }
    const Teams teams(min(width, kWarp));
    for (int place = teams.team; teams.team < teams.count && place < count; place += teams.count) {
      const PairItem item = items_[place];
      const Block block = BlockOf(item);
      for (int column = teams.member; column < width; column += kWarp) {
        for (int row = 0; row < height; ++row) {
          if (block.Counts(row, column)) block.Add(row, column, entry(place, item, row, column));
        }
      }
    }
  }

  const PairLaunch& launch_;
  const PairSide &a_, &b_;
  const int depth_;
  const int64_t first_;
  double *left_, *right_;
  PairItem* items_;
};

template <typename T, int kRows, int kDepth>
__global__ void __launch_bounds__(kWarpsPerBlock* kWarp)
    PairKernel(const __grid_constant__ PairLaunch launch) {
  PairAssembler<T, kRows, kDepth>(launch).Run();
}

}  // namespace piazzi::internal
