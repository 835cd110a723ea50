// Passes over the Jacobian in the order of its rows. A lane takes a band of rows, and a warp a tile
// of whole tracks of any length, whose sums stay in its shared memory.
#pragma once

#include "piazzi/cpu_kernels/schur_kernels.h"
#include "piazzi/cuda_kernels/row_products.cuh"
#include "piazzi/math/internal/track_math.h"

namespace piazzi::internal {

template <int kBand, typename T, typename V>
__device__ Band<T, kBand> MultiplyKept(const JacobianView& jacobian, const BatchView& batch,
                                       const Bands& bands, const V* x, Band<T, kBand>* stage) {
  Band<T, kBand> sum{};
#pragma unroll 1
  for (int slot = batch.first_slot; slot < batch.first_slot + batch.slot_count; ++slot) {
    MultiplyBands(static_cast<const T*>(jacobian.values), jacobian.backend_slots[slot], bands, x,
                  stage, sum);
  }
  return sum;
}

// The numbers that elimination leaves for a residual: its rows of E C^-1 g, and with `weights` the
// packed triangle of its block of M.
PIAZZI_INLINE int RecordSize(int rows, bool weights) {
  return rows + (weights ? TriangleSize(rows) : 0);
}

// The doubles of a warp's shared memory: for each point of its tile, and then spare ones.
struct TileMemory {
  int points, spare;
};

// kWidth is that of the eliminated variables, or 0 if it is known only at run time.
template <typename T, int kBand, int kWidth>
class Tile {
 public:
  using Rows = Band<T, kBand>;

  static TileMemory Memory(const JacobianView& jacobian, bool factoring) {
    const auto for_points = [&](int each) {
      return static_cast<int>(RoundUp(int64_t{jacobian.most_tile_points} * each, 2));
    };
    return {for_points(jacobian.eliminated_width),
            factoring ? for_points(TriangleSize(jacobian.eliminated_width))
                      : StageDoubles<T, kBand>(jacobian)};
  }

  __device__ Tile(const JacobianView& jacobian, const SystemView& system, TileMemory memory)
      : jacobian_(jacobian),
        system_(system),
        first_point_(jacobian.tile_start[GlobalWarp()]),
        points_(jacobian.tile_start[GlobalWarp() + 1] - first_point_),
        u_(SharedOfWarp(memory.points + memory.spare)),
        spare_(u_ + memory.points) {}

  // u = C^-1 (start + E'F x). Unless it is null, t gets F x. `start` may be null.
  template <typename V>
  __device__ void Project(const double* start, const V* x, T* t) const {
    for (int k = Lane(); k < points_ * width(); k += kWarp) {
      u_[k] = start != nullptr ? start[FirstColumn() + k] : 0;
    }
    __syncwarp();
    ForBands([&](const BatchView& batch, const Bands& bands, int point, const T* e, int64_t) {
      const Rows product =
          MultiplyKept(jacobian_, batch, bands, x, reinterpret_cast<Rows*>(spare_));
      if (t != nullptr && bands.busy) RowsOf(t, batch, bands) = product;
      const Segments tracks(bands.busy ? point : -1);
      for (int k = 0; k < width(); ++k) {
        const double sum = tracks.Sum(ColumnDot(kBand, width(), e, k, product.row));
        if (tracks.leads()) u_[point * width() + k] += sum;
      }
      __syncwarp();
    });
    for (int point = Lane(); point < points_; point += kWarp) Solve(point, Factor(point));
    __syncwarp();
  }

  // Calls body(batch, bands, the lane's rows of factor (t - E u)).
  template <typename Body>
  __device__ void ForProjected(T* t, double factor, const Body& body) const {
    ForBands([&](const BatchView& batch, const Bands& bands, int point, const T* e, int64_t) {
      Rows rows = bands.busy ? RowsOf(t, batch, bands) : Rows{};
      for (int r = 0; r < kBand; ++r) {
        rows.row[r] =
            static_cast<T>(factor * (rows.row[r] - RowDot(width(), e, r, u_ + point * width())));
      }
      body(batch, bands, rows);
    });
  }

  __device__ static Rows& RowsOf(T* t, const BatchView& batch, const Bands& bands) {
    return reinterpret_cast<Rows*>(t + batch.first_row)[bands.own];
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
    ForBands([&](const BatchView&, const Bands& bands, int point, const T* e, int64_t) {
      const Segments tracks(bands.busy ? point : -1);
      for (int a = 0; a < width(); ++a) {
        for (int b = 0; b <= a; ++b) {
          T column[kBand];
          for (int r = 0; r < kBand; ++r) column[r] = e[r * width() + b];
          const double sum = tracks.Sum(ColumnDot(kBand, width(), e, a, column));
          if (tracks.leads()) spare_[point * size + InTriangle(a, b)] += sum;
        }
      }
      __syncwarp();
    });
    for (int point = Lane(); point < points_; point += kWarp) {
      InRegisters<TriangleSize(kWidth)>(spare_ + point * size, [&](double* factor) {
        InvertPackedFactor(width(), factor);
        Solve(point, factor);
      });
    }
    __syncwarp();
    for (int k = Lane(); k < points_ * size; k += kWarp) Factor(0)[k] = spare_[k];
  }

  // After Factorize(). The records of the batches with tracks follow each other.
  __device__ void WriteRecords(bool weights, T* records) const {
    const auto write = [&](const BatchView& batch, const Bands& bands, int point, const T* e,
                           int64_t before) {
      if (!bands.busy) return;
      const int top = bands.within * kBand;
      const double* factor = spare_ + point * TriangleSize(width());
      T own[kBand][1 + kBand];
      for (int r = 0; r < kBand; ++r) {
        own[r][0] = static_cast<T>(RowDot(width(), e, r, u_ + point * width()));
        for (int s = 0; s <= r; ++s) {
          own[r][1 + s] = static_cast<T>(ProjectorEntry(width(), e, factor, r, s));
        }
      }
      T* record = records + before + bands.residual * RecordSize(batch.rows, weights);
      const T* cell = Values() + batch.eliminated.Cell(bands.residual);
#pragma unroll
      for (int r = 0; r < kBand; ++r) {
        record[top + r] = own[r][0];
        if (!weights) continue;
        T* row = record + batch.rows + InTriangle(top + r, 0);
        for (int s = 0; s <= r; ++s) row[top + s] = own[r][1 + s];
#pragma unroll 1
        for (int s = 0; s < top; ++s) {
          row[s] = static_cast<T>(ProjectorEntry(width(), cell, factor, top + r, s));
        }
      }
    };
    ForBands(write, weights);
  }

 private:
  __device__ int width() const { return kWidth > 0 ? kWidth : jacobian_.eliminated_width; }
  __device__ const T* Values() const { return static_cast<const T*>(jacobian_.values); }
  __device__ int64_t FirstColumn() const {
    return jacobian_.kept_columns + int64_t{first_point_} * width();
  }
  __device__ double* Factor(int point) const {
    return system_.factors + (int64_t{first_point_} + point) * TriangleSize(width());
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

  __device__ void Solve(int point, const double* factor) const {
    InRegisters<kWidth>(u_ + point * width(), [&](double* u) { SolveSmall(width(), factor, u); });
  }

  // Calls body(batch, bands, the lane's point within the tile, its rows of E, the numbers in the
  // records of earlier batches).
  template <typename Body>
  __device__ void ForBands(const Body& body, bool weights = false) const {
    int64_t before = 0;
#pragma unroll 1
    for (int index = 0; index < jacobian_.batches.size(); ++index) {
      const BatchView& batch = jacobian_.backend_batches[index];
      if (batch.eliminated.width == 0) continue;
      const int per_residual = batch.rows / kBand;
      const Range range = batch.Tracks({first_point_, first_point_ + points_});
      const auto total = static_cast<uint32_t>(range.size() * per_residual);
#pragma unroll 1
      for (uint32_t offset = 0; offset < total; offset += kWarp) {
        const Bands bands(per_residual, range.begin, offset, total);
        const int point = __ldg(batch.eliminated.index + bands.residual) - first_point_;
        const T* e = Values() + batch.eliminated.first_value + bands.own * kBand * width();
        if constexpr (kWidth == 0) {
          body(batch, bands, point, e, before);
        } else {
          T held[kBand * kWidth];
          for (int k = 0; k < kWidth; ++k) {
            const Rows some = reinterpret_cast<const Rows*>(e)[k];
            for (int r = 0; r < kBand; ++r) held[k * kBand + r] = some.row[r];
          }
          body(batch, bands, point, held, before);
        }
      }
      before += int64_t{batch.count} * RecordSize(batch.rows, weights);
    }
  }

  const JacobianView& jacobian_;
  const SystemView& system_;
  int32_t first_point_, points_;
  double* u_;      // For each point.
  double* spare_;  // The factors while factoring; else the stage of the products.
};

}  // namespace piazzi::internal
