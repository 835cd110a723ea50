// Forward and back substitution. A block solves for the unknowns of one diagonal tile. A thread has
// one row of each tile that it reads, and a quarter of its columns.
#pragma once

#include "cuda_kernels/cholesky/front_tiles.cuh"

namespace piazzi::internal {

class TileSubstitution {
 public:
  static constexpr int kParts = kFrontThreads / kFrontTile, kEach = kFrontTile / kParts;
  struct Shared {
    double square[kFrontTile][kFrontTile + 1];  // The diagonal tile, by columns.
    double parts[kParts][kFrontTile], x[kFrontTile];
  };

  __device__ TileSubstitution(const FrontsView& view, const Front& front, int tile, Shared& shared)
      : view_(view),
        front_(front),
        tile_(tile),
        first_(tile * kFrontTile),
        unknowns_(max(0, min(kFrontTile, front.width - first_))),
        row_(static_cast<int>(threadIdx.x % kFrontTile)),
        part_(static_cast<int>(threadIdx.x / kFrontTile)),
        x_(view.x + front.first_column),
        done_(view.progress + front.first_tile),
        shared_(shared) {
    double values[kEach];
    Fetch(tile, tile, values);
    PIAZZI_UNROLL
    for (int k = 0; k < kEach; ++k) shared.square[part_ * kEach + k][row_] = values[k];
    if (part_ == 0) shared.x[row_] = row_ < unknowns_ ? x_[first_ + row_] : 0;
  }

  __device__ void SolveLower() {
    ForChildren(view_, front_, first_, first_, [&](const Overlap& child) {
      const int64_t row = child.first_row + child.bounds[0] + threadIdx.x;
      if (row < child.first_row + child.bounds[1]) {
        shared_.x[view_.places[row] - first_] += view_.carried[row];
      }
    });
    double sum = 0;
    for (int tile = 0; tile < tile_ && tile * kFrontTile < front_.width; ++tile) {
      double values[kEach];
      Fetch(tile_, tile, values);
      Await(done_ + tile, done_ + tile, 0);
      PIAZZI_UNROLL
      for (int k = 0; k < kEach; ++k) {
        const int column = tile * kFrontTile + part_ * kEach + k;
        if (column < front_.width) sum += values[k] * __ldcg(x_ + column);
      }
    }
    shared_.parts[part_][row_] = sum;
    __syncthreads();
    if (threadIdx.x < kWarp) Substitute<true>(kParts);
    if (unknowns_ > 0) Announce(done_ + tile_, 1);
  }

  __device__ void SolveUpper() {
    double sums[kEach] = {};
    for (int tile = (front_.height() - 1) / kFrontTile; tile >= tile_; --tile) {
      double values[kEach];
      Fetch(tile, tile_, values);
      if (tile > tile_ && tile * kFrontTile < front_.width) Await(done_ + tile, done_ + tile, 0);
      const int row = tile * kFrontTile + row_, below = row - front_.pivots();
      double known = 0;
      if (below >= 0 && below < front_.below) {
        known = view_.x[view_.rows[front_.first_row + below]];
      } else if (tile > tile_ && row < front_.width) {
        known = __ldcg(x_ + row);
      }
      PIAZZI_UNROLL
      for (int k = 0; k < kEach; ++k) sums[k] += values[k] * known;
    }
    PIAZZI_UNROLL
    for (int k = 0; k < kEach; ++k) {
      const double sum = SumWarp(sums[k]);
      if (Lane() == 0) shared_.parts[row_ / kWarp][part_ * kEach + k] = sum;
    }
    __syncthreads();
    if (threadIdx.x < kWarp) Substitute<false>(kFrontTile / kWarp);
    Announce(done_ + tile_, 1);
  }

 private:
  // The thread's entries of a tile of the factor, and zeros where that has none.
  __device__ void Fetch(int row_tile, int column_tile, double (&values)[kEach]) const {
    const int row = row_tile * kFrontTile + row_, height = front_.height();
    const double* source = view_.factor + front_.first_factor + row;
    PIAZZI_UNROLL
    for (int k = 0; k < kEach; ++k) {
      const int column = column_tile * kFrontTile + part_ * kEach + k;
      const bool inside = row < height && column < front_.width && column <= row;
      values[k] = inside ? __ldg(source + int64_t{column} * height) : 0;
    }
  }

  // By one warp, of which each lane has two rows.
  template <bool kLower>
  __device__ void Substitute(int parts) const {
    double x[2];
    PIAZZI_UNROLL
    for (int half = 0; half < 2; ++half) {
      x[half] = shared_.x[half * kWarp + Lane()];
      for (int part = 0; part < parts; ++part)
        x[half] -= shared_.parts[part][half * kWarp + Lane()];
    }
#pragma unroll 4
    for (int step = 0; step < unknowns_; ++step) {
      const int c = kLower ? step : unknowns_ - 1 - step;
      const double solved =
          __shfl_sync(kWholeWarp, c < kWarp ? x[0] : x[1], c % kWarp) * shared_.square[c][c];
      PIAZZI_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int r = half * kWarp + Lane();
        const double entry = kLower ? shared_.square[c][r] : shared_.square[r][c];
        x[half] = r == c ? solved : x[half] - entry * solved;
      }
    }
    PIAZZI_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int row = first_ + half * kWarp + Lane(), below = row - front_.pivots();
      if (row < front_.width) x_[row] = x[half];
      if (kLower && below >= 0 && below < front_.below)
        view_.carried[front_.first_row + below] = x[half];
    }
  }

  const FrontsView& view_;
  const Front& front_;
  const int tile_, first_, unknowns_;
  const int row_, part_;
  double* x_;
  int32_t* done_;
  Shared& shared_;
};

template <bool kLower>
__global__ void __launch_bounds__(kFrontThreads)
    SubstitutionKernel(const __grid_constant__ FrontsView view, const FrontTask* tasks,
                       int32_t* tickets) {
  __shared__ TileSubstitution::Shared shared;
  const FrontTask task = TakeTask(tasks, tickets);
  const Front front = view.fronts[task.front];
  if constexpr (kLower) {
    TileSubstitution(view, front, task.row, shared).SolveLower();
  } else if (const int tile = (front.width - 1) / kFrontTile - task.row; tile >= 0) {
    TileSubstitution(view, front, tile, shared).SolveUpper();
  }
}

}  // namespace piazzi::internal
