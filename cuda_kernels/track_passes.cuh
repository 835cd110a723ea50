// Passes over the Jacobian in the order of its rows. A lane takes a row, and a warp a tile of whole
// tracks of any length, whose sums stay in its shared memory.
#pragma once

#include <type_traits>

#include "piazzi/cpu_kernels/schur_kernels.h"
#include "piazzi/cuda_kernels/column_table.cuh"
#include "piazzi/math/internal/track_math.h"

namespace piazzi::internal {

// Cells are read in strips of up to this many columns.
inline constexpr int kStrip = 9;
template <typename T>
inline constexpr int kStageDoubles = kWarp* kStrip * sizeof(T) / sizeof(double);

// Up to kWarp consecutive rows of a batch, as one lane sees them.
struct Rows {
  // Rows from `offset` on, of the `total` that start with residual `base`.
  __device__ Rows(int rows, int64_t base, uint32_t offset, uint32_t total)
      : first(base * rows + offset),
        count(static_cast<int>(min(total - offset, uint32_t{kWarp}))),
        busy(Lane() < count) {
    const uint32_t local = offset + min(Lane(), count - 1), quotient = local / rows;
    own = base * rows + local;
    residual = base + quotient;
    within = static_cast<int>(local - quotient * rows);
  }

  int64_t first;
  int count;
  bool busy;
  int64_t own, residual;  // An idle lane repeats the last row.
  int within;
};

// The warp reads a strip as a flat array, so that both the cells and x arrive in whole sectors, and
// then each lane adds up the products of its own row.
template <int kColumns, typename T>
__device__ T MultiplyStrip(const T* cells, int width, int count, const double* x, int32_t column,
                           T* stage) {
  constexpr int kPitch = kColumns | 1;  // An odd pitch has no bank conflicts.
  T products[kColumns];
#pragma unroll
  for (int k = 0; k < kColumns; ++k) {
    const int element = Lane() + k * kWarp, row = min(element / kColumns, count - 1),
              c = element % kColumns;
    products[k] = __ldg(cells + row * width + c) *
                  static_cast<T>(x[__shfl_sync(kWholeWarp, column, row) + c]);
  }
  __syncwarp();
#pragma unroll
  for (int k = 0; k < kColumns; ++k) {
    const int element = Lane() + k * kWarp;
    stage[element / kColumns * kPitch + element % kColumns] = products[k];
  }
  __syncwarp();
  T sum = 0;
#pragma unroll
  for (int c = 0; c < kColumns; ++c) sum += stage[Lane() * kPitch + c];
  return sum;
}

// The product of the lane's row of a slot with x.
template <typename T>
__device__ T MultiplyRow(const T* values, const CellView& slot, const Rows& rows, const double* x,
                         T* stage) {
  const int width = slot.width;
  const int32_t column = __ldg(slot.index + rows.residual) * width;
  const T* cells = values + slot.first_value + rows.first * width;
  x += slot.first_column;
  T sum = 0;
  for (int done = 0, strip = 0; done < width; done += strip) {
    const int left = width - done;
    strip = left >= 9 ? 9 : left >= 6 ? 6 : min(left, 4);
    const auto multiply = [&](auto columns) {
      sum += MultiplyStrip<columns.value>(cells + done, width, rows.count, x + done, column, stage);
    };
    switch (strip) {
      // clang-format off
      case 9: multiply(std::integral_constant<int, 9>()); break;
      case 6: multiply(std::integral_constant<int, 6>()); break;
      case 4: multiply(std::integral_constant<int, 4>()); break;
      case 3: multiply(std::integral_constant<int, 3>()); break;
      case 2: multiply(std::integral_constant<int, 2>()); break;
      default: multiply(std::integral_constant<int, 1>()); break;
        // clang-format on
    }
  }
  return sum;
}

template <typename T>
__device__ T MultiplyKept(const JacobianView& jacobian, const BatchView& batch, const Rows& rows,
                          const double* x, T* stage) {
  T sum = 0;
  for (int slot = batch.first_slot; slot < batch.first_slot + batch.slot_count; ++slot) {
    sum += MultiplyRow(static_cast<const T*>(jacobian.values), jacobian.backend_slots[slot], rows,
                       x, stage);
  }
  return sum;
}

// The numbers that elimination leaves for a residual: its rows of E C^-1 g, and with `weights` the
// packed triangle of its block of M.
PIAZZI_INLINE int RecordSize(int rows, bool weights) {
  return rows + (weights ? TriangleSize(rows) : 0);
}

// kWidth is that of the eliminated variables, or 0 if it is known only at run time.
template <typename T, int kWidth>
class Tile {
 public:
  static PIAZZI_INLINE int SharedDoubles(const JacobianView& jacobian, bool factoring) {
    const int width = jacobian.eliminated_width;
    return jacobian.most_tile_points * width +
           (factoring ? jacobian.most_tile_points * TriangleSize(width) : kStageDoubles<T>);
  }

  __device__ Tile(const JacobianView& jacobian, const SystemView& system, bool factoring)
      : jacobian_(jacobian),
        system_(system),
        first_point_(jacobian.tile_start[GlobalWarp()]),
        points_(jacobian.tile_start[GlobalWarp() + 1] - first_point_),
        u_(SharedOfWarp(SharedDoubles(jacobian, factoring))),
        spare_(u_ + jacobian.most_tile_points * width()) {}

  // u = C^-1 (start + E'F x). Unless it is null, t gets F x. `start` may be null.
  __device__ void Project(const double* start, const double* x, T* t) const {
    for (int k = Lane(); k < points_ * width(); k += kWarp) {
      u_[k] = start != nullptr ? start[FirstColumn() + k] : 0;
    }
    __syncwarp();
    ForRows([&](const BatchView& batch, const Rows& rows, int point, const T* e, int64_t) {
      T held[kHeld];
      for (int k = 0; k < kWidth; ++k) held[k] = __ldg(e + k);
      const T product = MultiplyKept(jacobian_, batch, rows, x, reinterpret_cast<T*>(spare_));
      if (t != nullptr && rows.busy) t[batch.first_row + rows.own] = product;
      const Segments tracks(rows.busy ? point : -1);
      for (int k = 0; k < width(); ++k) {
        const double sum = tracks.Sum(static_cast<double>(kWidth > 0 ? held[k] : e[k]) * product);
        if (tracks.leads()) u_[point * width() + k] += sum;
      }
      __syncwarp();
    });
    for (int point = Lane(); point < points_; point += kWarp) Solve(point, Factor(point));
    __syncwarp();
  }

  // t -= E u.
  __device__ void Subtract(T* t) const {
    ForRows([&](const BatchView& batch, const Rows& rows, int point, const T* e, int64_t) {
      if (!rows.busy) return;
      T& entry = t[batch.first_row + rows.own];
      entry = static_cast<T>(entry - RowDot(width(), e, 0, u_ + point * width()));
    });
  }

  __device__ void StoreNegated(double* step) const {
    for (int k = Lane(); k < points_ * width(); k += kWarp) step[FirstColumn() + k] = -u_[k];
  }

  // Writes the factors, and leaves u = C^-1 g.
  __device__ void Factorize() const {
    const int size = TriangleSize(width());
    for (int point = Lane(); point < points_; point += kWarp) {
      const int64_t column = FirstColumn() + point * width();
      StartNormalBlock(width(), system_.damping, system_.scale + column, spare_ + point * size);
      for (int k = 0; k < width(); ++k) u_[point * width() + k] = system_.gradient[column + k];
    }
    __syncwarp();
    ForRows([&](const BatchView&, const Rows& rows, int point, const T* e, int64_t) {
      const Segments tracks(rows.busy ? point : -1);
      for (int a = 0; a < width(); ++a) {
        for (int b = 0; b <= a; ++b) {
          const double sum = tracks.Sum(static_cast<double>(__ldg(e + a)) * __ldg(e + b));
          if (tracks.leads()) spare_[point * size + InTriangle(a, b)] += sum;
        }
      }
      __syncwarp();
    });
    for (int point = Lane(); point < points_; point += kWarp) {
      InvertPackedFactor(width(), spare_ + point * size);
      Solve(point, spare_ + point * size);
    }
    __syncwarp();
    for (int k = Lane(); k < points_ * size; k += kWarp) Factor(0)[k] = spare_[k];
  }

  // After Factorize(). The records of the batches with tracks follow each other.
  __device__ void WriteRecords(bool weights, T* records) const {
    const auto write = [&](const BatchView& batch, const Rows& rows, int point, const T* e,
                           int64_t before) {
      if (!rows.busy) return;
      const int r = rows.within;
      T* record = records + before + rows.residual * RecordSize(batch.rows, weights);
      record[r] = static_cast<T>(RowDot(width(), e, 0, u_ + point * width()));
      const double* factor = spare_ + point * TriangleSize(width());
      const T* cell = e - r * width();
      for (int s = 0; weights && s <= r; ++s) {
        record[batch.rows + InTriangle(r, s)] =
            static_cast<T>(ProjectorEntry(width(), cell, factor, r, s));
      }
    };
    ForRows(write, weights);
  }

 private:
  static constexpr int kHeld = kWidth > 0 ? kWidth : 1;

  __device__ int width() const { return kWidth > 0 ? kWidth : jacobian_.eliminated_width; }
  __device__ int64_t FirstColumn() const {
    return jacobian_.kept_columns + int64_t{first_point_} * width();
  }
  __device__ double* Factor(int point) const {
    return system_.factors + (int64_t{first_point_} + point) * TriangleSize(width());
  }

  __device__ void Solve(int point, const double* factor) const {
    double* u = u_ + point * width();
    if constexpr (kWidth == 0) {
      SolveSmall(width(), factor, u);
    } else {
      double held[kWidth];
      for (int k = 0; k < kWidth; ++k) held[k] = u[k];
      SolveSmall(kWidth, factor, held);
      for (int k = 0; k < kWidth; ++k) u[k] = held[k];
    }
  }

  // Calls body(batch, rows, the lane's point within the tile, its row of E, the numbers in the
  // records of earlier batches).
  template <typename Body>
  __device__ void ForRows(const Body& body, bool weights = false) const {
    int64_t before = 0;
    for (int index = 0; index < jacobian_.batches.size(); ++index) {
      const BatchView& batch = jacobian_.backend_batches[index];
      if (batch.eliminated.width == 0) continue;
      const int height = batch.rows;
      const Range range = batch.Tracks({first_point_, first_point_ + points_});
      const T* cells = static_cast<const T*>(jacobian_.values) + batch.eliminated.first_value;
      const int32_t* points = batch.eliminated.index;
      const auto total = static_cast<uint32_t>(range.size() * height);
      for (uint32_t offset = 0; offset < total; offset += kWarp) {
        const Rows rows(height, range.begin, offset, total);
        body(batch, rows, __ldg(points + rows.residual) - first_point_, cells + rows.own * width(),
             before);
      }
      before += int64_t{batch.count} * RecordSize(height, weights);
    }
  }

  const JacobianView& jacobian_;
  const SystemView& system_;
  int32_t first_point_, points_;
  double* u_;      // For each point.
  double* spare_;  // The factors while factoring; else the stage of the products.
};

}  // namespace piazzi::internal
