// Sums over a variable of the reduced system come from a second pass, over each slot's columns in a
// fixed order. The exception is the product with an FP32 Jacobian, for which fixed point has digits
// enough.
#include <algorithm>
#include <type_traits>

#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/sparse/column_passes.cuh"
#include "cuda_kernels/sparse/fixed_point_product.cuh"
#include "cuda_kernels/sparse/track_passes.cuh"
#include "kernels/sparse/schur_kernels.h"
#include "piazzi/cuda_kernels/internal/wide_loads.cuh"

namespace piazzi::internal {
namespace {

struct PlainVector {
  const double* x;  // The start of an allocation.

  template <typename T>
  __device__ T Multiply(const T* cells, int width, int64_t column) const {
    constexpr int kInFlight = 5;
    // Aligned pairs halve the loads.
    const int odd = column & 1;
    const auto* next = reinterpret_cast<const double2*>(x + column - odd);
    T sum = 0;
#pragma unroll 1
    for (int first = -odd; first < width; first += 2 * kInFlight) {
      double2 held[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k, ++next) {
        const int left = first + 2 * k;
        if (left + 1 < width) held[k] = __ldg(next);
        if (left + 1 == width) held[k].x = __ldg(&next->x);
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int left = first + 2 * k;
        if (left >= 0 && left < width) sum += cells[left] * static_cast<T>(held[k].x);
        if (left + 1 < width) sum += cells[left + 1] * static_cast<T>(held[k].y);
      }
    }
    return sum;
  }
};

template <typename T, int kRows, int kWidth>
PIAZZI_TILE_KERNEL FactorKernel(const __grid_constant__ JacobianView jacobian,
                                const __grid_constant__ SystemView system) {
  Tile<T, kRows, kWidth>(jacobian, system).Factorize();
}

// t = M F x.
template <typename T, int kRows, int kWidth>
PIAZZI_TILE_KERNEL ProjectKernel(const __grid_constant__ JacobianView jacobian,
                                 const __grid_constant__ SystemView system, PlainVector x, T* t,
                                 const CgState* cg) {
  if (Stopped(cg)) return;
  Tile<T, kRows, kWidth> tile(jacobian, system);
  tile.Project(nullptr, x);
  tile.ForProjected(x, 1, [&](const auto& stage) {
    T* rows = t + stage.batch().first_row + stage.first_row();
    ForEachBelow(stage.rows(), [&](int row) { rows[row] = stage.t()[row]; });
  });
}

template <typename T, int kRows, int kWidth>
PIAZZI_TILE_KERNEL BackSubstituteKernel(const __grid_constant__ JacobianView jacobian,
                                        const __grid_constant__ SystemView system, double* step) {
  Tile<T, kRows, kWidth> tile(jacobian, system);
  tile.Project(system.gradient, PlainVector{step});
  tile.StoreNegated(step);
}

// The numbers that the pass over columns needs of a residual: its rows of E C^-1 g, and with
// `weights` the packed triangle of its block of M.
PIAZZI_INLINE constexpr int RecordSize(int rows, bool weights) {
  return rows + (weights ? TriangleSize(rows) : 0);
}

template <typename T>
__device__ void WriteRecord(int rows, int width, const T* cell, const double* factor,
                            const double* gradient, bool weights, T* record) {
  for (int r = 0; r < rows; ++r) {
    double sum = 0;
    for (int e = 0; e < width; ++e) {
      sum += Whitened(width, cell, factor, r, e) * Whitened(width, gradient, factor, 0, e);
    }
    record[r] = static_cast<T>(sum);
    for (int s = 0; weights && s <= r; ++s) {
      record[rows + InTriangle(r, s)] = static_cast<T>(ProjectorEntry(width, cell, factor, r, s));
    }
  }
}

constexpr int kRecordThreads = 256;

// A thread takes a residual of the window. With sizes other than 0 it works in registers, and the
// block stores its records side by side.
template <typename T, int kRows, int kWidth>
__global__ void __launch_bounds__(kRecordThreads)
    RecordsKernel(const T* values, const __grid_constant__ BatchView batch,
                  const __grid_constant__ SystemView system, Range window, bool weights,
                  T* records) {
  const int width = kWidth > 0 ? kWidth : batch.eliminated.width;
  const int size = RecordSize(kRows > 0 ? kRows : batch.rows, weights);
  const int64_t residual = min(window.begin + GlobalThread(), window.end - 1);
  const int64_t point = __ldg(batch.eliminated.index + residual);
  const T* cell = values + batch.eliminated.Cell(residual);
  const double* factor = system.factors + point * TriangleSize(width);
  const double* gradient = system.gradient + batch.eliminated.first_column + point * width;
  if constexpr (kRows == 0) {
    if (GlobalThread() >= window.size()) return;
    WriteRecord(batch.rows, width, cell, factor, gradient, weights,
                records + GlobalThread() * size);
  } else {
    __shared__ T staged[kRecordThreads * RecordSize(kRows, true)];
    T held_cell[kRows * kWidth], record[RecordSize(kRows, true)];
    double held_factor[TriangleSize(kWidth)], held_gradient[kWidth];
    LoadPairs(cell, held_cell);
    LoadPairs(factor, held_factor);
    for (int k = 0; k < kWidth; ++k) held_gradient[k] = __ldg(gradient + k);
    WriteRecord(kRows, kWidth, held_cell, held_factor, held_gradient, true, record);
    for (int k = 0; k < RecordSize(kRows, true); ++k) {
      if (k < size) staged[threadIdx.x * size + k] = record[k];
    }
    __syncthreads();
    const int64_t first = int64_t{blockIdx.x} * kRecordThreads;
    ForEachBelow(static_cast<int>(min(window.size() - first, int64_t{kRecordThreads})) * size,
                 [&](int k) { records[first * size + k] = staged[k]; });
  }
}

// t = J x over all the cells of one batch. A thread takes a row.
template <typename T>
__global__ void RowsKernel(const __grid_constant__ JacobianView jacobian,
                           const __grid_constant__ BatchView batch, PlainVector x, T* t,
                           const CgState* cg) {
  const int64_t row = GlobalThread(), residual = row / batch.rows;
  if (residual >= batch.count || Stopped(cg)) return;
  const auto multiply = [&](const CellView& slot) {
    return x.Multiply(static_cast<const T*>(jacobian.values) + slot.first_value + row * slot.width,
                      slot.width, slot.first_column + int64_t{slot.index[residual]} * slot.width);
  };
  T sum = batch.eliminated.width > 0 ? multiply(batch.eliminated) : 0;
  for (int slot = 0; slot < batch.slot_count; ++slot) {
    sum += multiply(jacobian.backend_slots[batch.first_slot + slot]);
  }
  t[batch.first_row + row] = sum;
}

void StartWithDamping(CudaBackend& gpu, int64_t columns, SystemView system, const double* x,
                      double* y) {
  ForEach(gpu, columns,
          [=] __device__(int64_t j) { y[j] = system.damping * system.scale[j] * x[j]; });
}

template <typename T>
class Passes {
 public:
  Passes(CudaBackend& gpu, const JacobianView& jacobian, Array<double>& scratch)
      : gpu_(gpu), jacobian_(jacobian), scratch_(scratch) {}

  void Eliminate(const SystemView& system, double* rhs, double* diagonal) {
    gpu_.Launch(PIAZZI_TILE_INSTANCE(jacobian_, FactorKernel, T),
                GridOfTiles(jacobian_, Cells::kEliminated, 1), jacobian_, system);
    for (const BatchView& batch : jacobian_.batches) {
      if (batch.eliminated.width > 0 || diagonal != nullptr)
        SumColumns(batch, system, rhs, diagonal);
    }
  }

  void Multiply(const SystemView& system, bool first, const double* x, double* y,
                const CgState* cg) {
    const bool fused = std::is_same_v<T, float> && jacobian_.eliminated_width > 0;
    if (fused) MultiplyTracks(gpu_, jacobian_, system, first, x, y, cg, scratch_);
    const auto left = [&](const BatchView& batch) {
      return batch.slot_count > 0 && (!fused || batch.eliminated.width == 0);
    };
    if (!fused && first) StartWithDamping(gpu_, jacobian_.reduced_columns, system, x, y);
    if (std::none_of(jacobian_.batches.begin(), jacobian_.batches.end(), left)) return;

    T* t = Reserve(jacobian_.row_count + LargestTable(jacobian_));
    if constexpr (std::is_same_v<T, double>) {
      gpu_.Launch(PIAZZI_TILE_INSTANCE(jacobian_, ProjectKernel, T),
                  GridOfTiles(jacobian_, Cells::kAll), jacobian_, system, PlainVector{x}, t, cg);
    }
    for (const BatchView& batch : jacobian_.batches) {
      if (!left(batch)) continue;
      if (batch.eliminated.width == 0) MultiplyRows(batch, x, t, cg);
      for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
        AddProducts(gpu_.cuda_stream(),
                    ColumnPass<T, T>{Values(), slot, batch.rows, t + batch.first_row, batch.rows,
                                     t + jacobian_.row_count},
                    y, cg);
      }
    }
  }

  void BackSubstitute(const SystemView& system, double* step) {
    gpu_.Launch(PIAZZI_TILE_INSTANCE(jacobian_, BackSubstituteKernel, T),
                GridOfTiles(jacobian_, Cells::kAll), jacobian_, system, step);
  }

  double SquaredNorm(const double* x) {
    T* t = Reserve(jacobian_.row_count);
    for (const BatchView& batch : jacobian_.batches) MultiplyRows(batch, x, t, nullptr);
    return Reduce<1>(gpu_, jacobian_.row_count, [t] __device__(int64_t row, double* sum) {
      *sum += static_cast<double>(t[row]) * t[row];
    })[0];
  }

 private:
  const T* Values() const { return static_cast<const T*>(jacobian_.values); }

  T* Reserve(int64_t count) {
    return reinterpret_cast<T*>(
        scratch_.Reserve(gpu_, DivideUp(count * sizeof(T), sizeof(double))));
  }

  // The records of all residuals at once add a ninth to the memory of a solve. Where short tracks
  // already make that large for the residuals, they are made for one window at a time.
  void SumColumns(const BatchView& batch, const SystemView& system, double* rhs, double* diagonal) {
    constexpr int64_t kShortTrack = 5, kWindows = 3, kMinWindow = 1 << 12;
    const bool blocks = diagonal != nullptr, tracked = batch.eliminated.width > 0;
    const int record_size = tracked ? RecordSize(batch.rows, blocks) : 0;
    const bool cut = tracked && blocks && batch.count < kShortTrack * jacobian_.points.size();
    const int64_t length =
        cut ? std::max(kMinWindow, DivideUp(batch.count, kWindows)) : batch.count;
    int64_t size = length * record_size;
    for (const CellView& slot : jacobian_.ReducedSlots(batch)) size += TableSize(slot, blocks);
    T* records = Reserve(size);

    for (int64_t first = 0; first < batch.count && batch.slot_count > 0; first += length) {
      const Range window{first, std::min<int64_t>(first + length, batch.count)};
      if (tracked) {
        gpu_.Launch(batch.eliminated.width == 3 && batch.rows == 2 ? RecordsKernel<T, 2, 3>
                                                                   : RecordsKernel<T, 0, 0>,
                    GridFor(window.size(), kRecordThreads), Values(), batch, system, window, blocks,
                    records);
      }
      T* table = records + length * record_size;
      for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
        const ColumnPass<T, T> pass{Values(),    slot,  batch.rows, tracked ? records : nullptr,
                                    record_size, table, window};
        blocks ? AddProductsAndBlocks(gpu_.cuda_stream(), pass, rhs, diagonal)
               : AddProducts(gpu_.cuda_stream(), pass, rhs, nullptr);
        table += TableSize(slot, blocks);
      }
    }
  }

  void MultiplyRows(const BatchView& batch, const double* x, T* t, const CgState* cg) {
    gpu_.Launch(RowsKernel<T>, GridFor(int64_t{batch.count} * batch.rows), jacobian_, batch,
                PlainVector{x}, t, cg);
  }

  CudaBackend& gpu_;
  const JacobianView& jacobian_;
  Array<double>& scratch_;
};

class GpuSchurKernels final : public SchurKernels {
 public:
  explicit GpuSchurKernels(CudaBackend& gpu) : gpu_(gpu) {}

  void Eliminate(const JacobianView& jacobian, const SystemView& system, double* rhs,
                 double* diagonal, int64_t /*diagonal_size*/, Array<double>& scratch) override {
    With(jacobian, scratch, [&](auto passes) { passes.Eliminate(system, rhs, diagonal); });
  }
  void Multiply(const JacobianView& jacobian, const SystemView& system, bool first, const double* x,
                double* y, const CgState* cg, Array<double>& scratch) override {
    With(jacobian, scratch, [&](auto passes) { passes.Multiply(system, first, x, y, cg); });
  }
  void BackSubstitute(const JacobianView& jacobian, const SystemView& system, double* step,
                      Array<double>& scratch) override {
    With(jacobian, scratch, [&](auto passes) { passes.BackSubstitute(system, step); });
  }
  double SquaredNorm(const JacobianView& jacobian, const double* x,
                     Array<double>& scratch) override {
    double square = 0;
    With(jacobian, scratch, [&](auto passes) { square = passes.SquaredNorm(x); });
    return square;
  }

 private:
  template <typename Run>
  void With(const JacobianView& jacobian, Array<double>& scratch, const Run& run) {
    jacobian.single_precision ? run(Passes<float>(gpu_, jacobian, scratch))
                              : run(Passes<double>(gpu_, jacobian, scratch));
  }

  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(SchurKernels, GpuSchurKernels);

}  // namespace piazzi::internal
