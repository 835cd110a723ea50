// One tile of a front, from its parts to its place in the factor or in the update matrix. Each
// thread keeps a quad of 4 x 4 entries in registers throughout.
#pragma once

#include "cuda_kernels/cholesky/front_tiles.cuh"

namespace piazzi::internal {

// Four consecutive entries of a column.
struct alignas(16) Quad {
  double at[kFrontQuad];

  // Past the first-level cache, since other blocks write these.
  __device__ static Quad Fetch(const double* source) {
    const double2 a = __ldcg(reinterpret_cast<const double2*>(source));
    const double2 b = __ldcg(reinterpret_cast<const double2*>(source) + 1);
    return {{a.x, a.y, b.x, b.y}};
  }
};

class TileFactor {
 public:
  static constexpr int kQuads = kFrontTile / kFrontQuad;
  using Column = Quad[kQuads];

  // `columns` is shared memory for a whole tile, and `panels` for two quads of columns.
  __device__ TileFactor(const FrontsView& view, FrontTask task, Column* columns, Column* panels)
      : view_(view),
        front_(view.fronts[task.front]),
        task_(task),
        top_(task.row * kFrontTile),
        left_(task.column * kFrontTile),
        // A warp has 8 x 4 quads, in an order that reads shared memory without bank conflicts.
        y_(static_cast<int>((threadIdx.x & 3) | (threadIdx.x >> 2 & 12))),
        x_(static_cast<int>((threadIdx.x >> 2 & 3) | (threadIdx.x >> 4 & 12))),
        row_(top_ + kFrontQuad * y_),
        column_(left_ + kFrontQuad * x_),
        active_(row_ < front_.height() && column_ <= row_),
        columns_(columns),
        panels_(panels) {}

  __device__ void Run() {
    Gather();
    SubtractEarlierColumns();
    const int steps = min(kFrontTile, front_.pivots() - left_) / kFrontQuad;
    if (steps > 0) Eliminate(steps);
    Store();
    if (steps > 0) Announce(Progress(task_.row), task_.column + 1);
  }

 private:
  // How many tiles of a row are in the factor.
  __device__ int32_t* Progress(int row) const { return view_.progress + front_.first_tile + row; }
  __device__ double* InFactor(int row, int column) const {
    return view_.factor + front_.first_factor + int64_t{column} * front_.height() + row;
  }

  // The matrix's own entries, and the children's updates.
  __device__ void Gather() {
    const bool own = active_ && column_ < front_.pivots();
    PIAZZI_UNROLL
    for (int c = 0; c < kFrontQuad; ++c) {
      sums_[c] = own ? Quad::Fetch(InFactor(row_, column_ + c)) : Quad{};
      if (own && row_ == column_ && column_ + c >= front_.width) sums_[c].at[c] = 1;
    }
    if (front_.first_child == front_.end_child) return;
    PIAZZI_UNROLL
    for (int c = 0; c < kFrontQuad; ++c) columns_[kFrontQuad * x_ + c][y_] = sums_[c];
    ForChildren(view_, front_, top_, left_, [&](const Overlap& child) {
      constexpr int kStep = kFrontThreads / kFrontTile, kInFlight = 4;
      const int row = child.bounds[0] + static_cast<int>(threadIdx.x % kFrontTile);
      if (row >= child.bounds[1]) return;
      const int32_t* places = view_.places + child.first_row;
      const double* source = view_.updates + child.first_update + row;
      double* target = reinterpret_cast<double*>(columns_) + (places[row] - top_);
      const int end = min(child.bounds[3], row + 1);
      for (int first = child.bounds[2] + static_cast<int>(threadIdx.x / kFrontTile); first < end;
           first += kStep * kInFlight) {
        double values[kInFlight];
        int targets[kInFlight];
        PIAZZI_UNROLL
        for (int k = 0; k < kInFlight; ++k) {
          const int column = min(first + k * kStep, end - 1);
          values[k] = source[int64_t{column} * child.stride];
          targets[k] = (places[column] - left_) * kFrontTile;
        }
        PIAZZI_UNROLL
        for (int k = 0; k < kInFlight; ++k) {
          if (first + k * kStep < end) target[targets[k]] += values[k];
        }
      }
    });
    PIAZZI_UNROLL
    for (int c = 0; c < kFrontQuad; ++c) sums_[c] = columns_[kFrontQuad * x_ + c][y_];
  }

  template <int kDepth>
  __device__ void Subtract(const Column* rows, const Column* columns) {
    PIAZZI_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      const Quad a = rows[k][y_], b = columns[k][x_];
      PIAZZI_UNROLL
      for (int i = 0; i < kFrontQuad * kFrontQuad; ++i) {
        sums_[i / kFrontQuad].at[i % kFrontQuad] -= a.at[i % kFrontQuad] * b.at[i / kFrontQuad];
      }
    }
  }

  // A quad of the factor, or zeros outside it. The threads together take kQuads columns of a tile.
  __device__ Quad FetchStrip(int top, int first_column) const {
    const int row = top + kFrontQuad * static_cast<int>(threadIdx.x % kQuads);
    const int column = first_column + static_cast<int>(threadIdx.x / kQuads);
    const bool inside = row < front_.height() && column < front_.pivots();
    return inside ? Quad::Fetch(InFactor(row, column)) : Quad{};
  }
  __device__ static Quad& InStrip(Column* strip) {
    return reinterpret_cast<Quad*>(strip)[threadIdx.x];
  }

  // The next strips travel while these are multiplied, in the other half of the shared tile.
  __device__ void SubtractEarlierColumns() {
    const int end = min(left_, front_.pivots());
    for (int done = 0; done < end;) {
      const int ready = min(
          end, kFrontTile * Await(Progress(task_.row), Progress(task_.column), done / kFrontTile));
      Quad rows = FetchStrip(top_, done), columns = FetchStrip(left_, done);
      for (; done < ready; done += kQuads) {
        Column* strips = columns_ + done / kQuads % 2 * 2 * kQuads;
        InStrip(strips) = rows;
        InStrip(strips + kQuads) = columns;
        __syncthreads();
        if (done + kQuads < ready) {
          rows = FetchStrip(top_, done + kQuads);
          columns = FetchStrip(left_, done + kQuads);
        }
        if (active_) Subtract<kQuads>(strips, strips + kQuads);
      }
    }
  }

  __device__ void FactorQuad() {
    PIAZZI_UNROLL
    for (int c = 0; c < kFrontQuad; ++c) {
      double& pivot = sums_[c].at[c];
      if (!(pivot > 0)) *view_.failed = 1;
      pivot = rsqrt(pivot);
      PIAZZI_UNROLL
      for (int r = c + 1; r < kFrontQuad; ++r) {
        sums_[c].at[r] *= pivot;
        PIAZZI_UNROLL
        for (int k = c + 1; k <= r; ++k) sums_[k].at[r] -= sums_[c].at[r] * sums_[c].at[k];
      }
    }
  }

  // By the diagonal quad of these columns.
  __device__ void DivideQuad(const Column* square) {
    PIAZZI_UNROLL
    for (int c = 0; c < kFrontQuad; ++c) {
      const Quad lower = square[c][x_];
      PIAZZI_UNROLL
      for (int r = 0; r < kFrontQuad; ++r) {
        sums_[c].at[r] *= lower.at[c];
        PIAZZI_UNROLL
        for (int k = c + 1; k < kFrontQuad; ++k) sums_[k].at[r] -= sums_[c].at[r] * lower.at[k];
      }
    }
  }

  __device__ void Share(Column* panel) const {
    PIAZZI_UNROLL
    for (int c = 0; c < kFrontQuad; ++c) panel[c][y_] = sums_[c];
  }

  // A quad of columns at a time. The shared tile holds the factor's diagonal tile, as that is made
  // or once it is there.
  __device__ void Eliminate(int steps) {
    const bool diagonal = top_ == left_;
    if (!diagonal) {
      Await(Progress(task_.column), Progress(task_.column), task_.column);
      PIAZZI_UNROLL
      for (int first = 0; first < kFrontTile; first += kQuads) {
        InStrip(columns_ + first) = FetchStrip(left_, left_ + first);
      }
    }
    __syncthreads();
    for (int step = 0; step < steps; ++step) {
      Column* square = columns_ + kFrontQuad * step;
      Column* panel = diagonal ? square : panels_ + step % 2 * kFrontQuad;
      if (diagonal) {
        if (x_ == step && y_ == step) {
          FactorQuad();
          Share(square);
        }
        __syncthreads();
      }
      if (x_ == step && active_ && row_ > column_) {
        DivideQuad(square);
        Share(panel);
      }
      __syncthreads();
      if (x_ > step && active_) Subtract<kFrontQuad>(panel, square);
    }
  }

  __device__ void Store() const {
    if (!active_) return;
    const int pivots = front_.pivots();
    const bool own = column_ < pivots;
    const int64_t stride = own ? front_.height() : front_.rest();
    double* target =
        own ? InFactor(row_, column_)
            : view_.updates + front_.first_update + (column_ - pivots) * stride + (row_ - pivots);
    PIAZZI_UNROLL
    for (int c = 0; c < kFrontQuad; ++c) *reinterpret_cast<Quad*>(target + c * stride) = sums_[c];
  }

  const FrontsView& view_;
  const Front front_;
  const FrontTask task_;
  const int top_, left_;
  const int y_, x_;         // Of the thread's quad, in the tile.
  const int row_, column_;  // Of its first entry, in the front.
  const bool active_;
  Column *columns_, *panels_;
  Quad sums_[kFrontQuad];
};

__global__ void __launch_bounds__(kFrontThreads, 3)
    FactorKernel(const __grid_constant__ FrontsView view, const FrontTask* tasks,
                 int32_t* tickets) {
  __shared__ TileFactor::Column columns[kFrontTile], panels[2 * kFrontQuad];
  TileFactor(view, TakeTask(tasks, tickets), columns, panels).Run();
}

}  // namespace piazzi::internal
