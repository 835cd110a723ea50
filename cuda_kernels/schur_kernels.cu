// A product with the Schur complement is a pass over tracks, which leaves t = M F x, and a pass
// over each slot's columns, which sums F't in a fixed order.
#include "piazzi/cpu_kernels/schur_kernels.h"
#include "piazzi/cuda_kernels/column_passes.cuh"
#include "piazzi/cuda_kernels/elementwise.cuh"
#include "piazzi/cuda_kernels/track_passes.cuh"

namespace piazzi::internal {
namespace {

#define PIAZZI_PASS_KERNEL __global__ void __launch_bounds__(kWarpsPerBlock* kWarp)

// Traffic for each residual: both cells and their indices, and its rows of t; for each point, its
// factor. Unless it is null, y is set to damping D^2 x on the way.
template <typename T, int kWidth>
PIAZZI_PASS_KERNEL ProjectKernel(const __grid_constant__ JacobianView jacobian,
                                 const __grid_constant__ SystemView system, const double* x, T* t,
                                 double* y, const CgState* cg) {
  if (Stopped(cg)) return;
  for (int64_t i = GlobalThread(); y != nullptr && i < jacobian.kept_columns;
       i += int64_t{gridDim.x} * blockDim.x) {
    y[i] = system.damping * system.scale[i] * x[i];
  }
  if (GlobalWarp() >= jacobian.tile_count) return;
  const Tile<T, kWidth> tile(jacobian, system, false);
  tile.Project(nullptr, x, t);
  tile.Subtract(t);
}

template <typename T, int kWidth>
PIAZZI_PASS_KERNEL BackSubstituteKernel(const __grid_constant__ JacobianView jacobian,
                                        const __grid_constant__ SystemView system, double* step) {
  if (GlobalWarp() >= jacobian.tile_count) return;
  const Tile<T, kWidth> tile(jacobian, system, false);
  tile.Project(system.gradient, step, nullptr);
  tile.StoreNegated(step);
}

template <typename T, int kWidth>
PIAZZI_PASS_KERNEL EliminateKernel(const __grid_constant__ JacobianView jacobian,
                                   const __grid_constant__ SystemView system, bool weights,
                                   T* records) {
  if (GlobalWarp() >= jacobian.tile_count) return;
  const Tile<T, kWidth> tile(jacobian, system, true);
  tile.Factorize();
  tile.WriteRecords(weights, records);
}

// t = J x over all the cells of one batch. A warp takes kWarp residuals.
template <typename T>
PIAZZI_PASS_KERNEL RowsKernel(const __grid_constant__ JacobianView jacobian, int index,
                              const double* x, T* t, const CgState* cg) {
  const BatchView& batch = jacobian.backend_batches[index];
  const int64_t base = GlobalWarp() * kWarp;
  if (base >= batch.count || Stopped(cg)) return;
  T* stage = reinterpret_cast<T*>(SharedOfWarp(kStageDoubles<T>));
  const auto total = static_cast<uint32_t>(min(int64_t{kWarp}, batch.count - base) * batch.rows);
  for (uint32_t offset = 0; offset < total; offset += kWarp) {
    const Rows rows(batch.rows, base, offset, total);
    T sum = MultiplyKept(jacobian, batch, rows, x, stage);
    if (batch.eliminated.width > 0) {
      sum += MultiplyRow(static_cast<const T*>(jacobian.values), batch.eliminated, rows, x, stage);
    }
    if (rows.busy) t[batch.first_row + rows.own] = sum;
  }
}

template <typename T>
class Passes {
 public:
  Passes(CudaBackend& gpu, const JacobianView& jacobian, Array<double>& scratch)
      : gpu_(gpu), jacobian_(jacobian), scratch_(scratch), three_(jacobian.eliminated_width == 3) {}

  void Eliminate(const SystemView& system, double* rhs, double* diagonal) {
    const bool blocks = diagonal != nullptr;
    int64_t size = 0;
    for (const BatchView& batch : jacobian_.batches) {
      if (batch.eliminated.width > 0) size += int64_t{batch.count} * RecordSize(batch.rows, blocks);
    }
    const T* records = Reserve(size, LargestTable(jacobian_, blocks));
    gpu_.Launch(three_ ? EliminateKernel<T, 3> : EliminateKernel<T, 0>, TileGrid(true), jacobian_,
                system, blocks, rows_);
    for (const BatchView& batch : jacobian_.batches) {
      const bool tracked = batch.eliminated.width > 0;
      const int record_size = tracked ? RecordSize(batch.rows, blocks) : 0;
      for (const CellView& slot : jacobian_.KeptSlots(batch)) {
        const ColumnPass<T, T> pass{Values(),    slot,  batch.rows, tracked ? records : nullptr,
                                    record_size, table_};
        if (blocks) {
          AddProductsAndBlocks(gpu_.cuda_stream(), pass, rhs, diagonal);
        } else if (tracked) {
          AddProducts(gpu_.cuda_stream(), pass, rhs, nullptr);
        }
      }
      records += int64_t{batch.count} * record_size;
    }
  }

  void Multiply(const SystemView& system, bool first, const double* x, double* y,
                const CgState* cg) {
    Reserve(jacobian_.row_count, LargestTable(jacobian_, false));
    Grid grid = TileGrid(false);
    grid.blocks.x = std::max(grid.blocks.x, GridFor(jacobian_.kept_columns, 1024).blocks.x);
    gpu_.Launch(three_ ? ProjectKernel<T, 3> : ProjectKernel<T, 0>, grid, jacobian_, system, x,
                rows_, first ? y : nullptr, cg);
    for (int index = 0; index < jacobian_.batches.size(); ++index) {
      const BatchView& batch = jacobian_.batches[index];
      if (batch.eliminated.width == 0 && batch.slot_count > 0) MultiplyRows(index, x, cg);
      for (const CellView& slot : jacobian_.KeptSlots(batch)) {
        AddProducts(gpu_.cuda_stream(),
                    ColumnPass<T, T>{Values(), slot, batch.rows, rows_ + batch.first_row,
                                     batch.rows, table_},
                    y, cg);
      }
    }
  }

  void BackSubstitute(const SystemView& system, double* step) {
    gpu_.Launch(three_ ? BackSubstituteKernel<T, 3> : BackSubstituteKernel<T, 0>, TileGrid(false),
                jacobian_, system, step);
  }

  double SquaredNorm(const double* x) {
    const T* t = Reserve(jacobian_.row_count, 0);
    for (int index = 0; index < jacobian_.batches.size(); ++index) MultiplyRows(index, x, nullptr);
    return Reduce<1>(gpu_, jacobian_.row_count, [t] __device__(int64_t row, double* sum) {
      *sum += static_cast<double>(t[row]) * t[row];
    })[0];
  }

 private:
  const T* Values() const { return static_cast<const T*>(jacobian_.values); }

  T* Reserve(int64_t row_count, int64_t table_size) {
    const int64_t doubles = DivideUp((row_count + table_size) * sizeof(T), sizeof(double));
    rows_ = reinterpret_cast<T*>(scratch_.Reserve(gpu_, doubles));
    table_ = rows_ + row_count;
    return rows_;
  }

  Grid TileGrid(bool factoring) const {
    return GridOfWarps(jacobian_.tile_count,
                       Tile<T, 0>::SharedDoubles(jacobian_, factoring) * sizeof(double));
  }

  void MultiplyRows(int index, const double* x, const CgState* cg) {
    gpu_.Launch(RowsKernel<T>,
                GridOfWarps(DivideUp(jacobian_.batches[index].count, kWarp),
                            kStageDoubles<T> * sizeof(double)),
                jacobian_, index, x, rows_, cg);
  }

  CudaBackend& gpu_;
  const JacobianView& jacobian_;
  Array<double>& scratch_;
  bool three_;
  T *rows_ = nullptr, *table_ = nullptr;
};

#define PIAZZI_IN_PRECISION(call)                                          \
  (jacobian.single_precision ? Passes<float>(gpu_, jacobian, scratch).call \
                             : Passes<double>(gpu_, jacobian, scratch).call)

class GpuSchurKernels final : public SchurKernels {
 public:
  explicit GpuSchurKernels(CudaBackend& gpu) : gpu_(gpu) {}

  void Eliminate(const JacobianView& jacobian, const SystemView& system, double* rhs,
                 double* diagonal, int64_t /*diagonal_size*/, Array<double>& scratch) override {
    PIAZZI_IN_PRECISION(Eliminate(system, rhs, diagonal));
  }
  void Multiply(const JacobianView& jacobian, const SystemView& system, bool first, const double* x,
                double* y, const CgState* cg, Array<double>& scratch) override {
    PIAZZI_IN_PRECISION(Multiply(system, first, x, y, cg));
  }
  void BackSubstitute(const JacobianView& jacobian, const SystemView& system, double* step,
                      Array<double>& scratch) override {
    PIAZZI_IN_PRECISION(BackSubstitute(system, step));
  }
  double SquaredNorm(const JacobianView& jacobian, const double* x,
                     Array<double>& scratch) override {
    return PIAZZI_IN_PRECISION(SquaredNorm(x));
  }

 private:
  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(SchurKernels, GpuSchurKernels);

}  // namespace piazzi::internal
