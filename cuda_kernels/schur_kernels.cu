// A product with the Schur complement is one pass over the tracks of an FP32 Jacobian, whose sums
// over the columns are in fixed point. FP64 needs more digits than that has, so it leaves t = M F x
// for a second pass, over each slot's columns in a fixed order.
#include <algorithm>
#include <type_traits>

#include "piazzi/base/internal/launch_shapes.h"
#include "piazzi/cpu_kernels/schur_kernels.h"
#include "piazzi/cuda_kernels/column_passes.cuh"
#include "piazzi/cuda_kernels/elementwise.cuh"
#include "piazzi/cuda_kernels/track_passes.cuh"

namespace piazzi::internal {
namespace {

#define PIAZZI_PASS_KERNEL __global__ void __launch_bounds__(8 * kWarp, 4)

// The arrays of an FP32 product. Column j of F has a norm of at most D_j, and so entry j of the
// product is at most D_j times `bound`, which is at least |F x|.
struct FixedPointProduct {
  float *x, *units;  // units = 1 / D.
  double* bound_square;
  FixedPoint* sums;
  int copies;  // Of the sums; a power of two. They spread the additions to a popular variable.
};

__global__ void StartProductKernel(int64_t columns, int row_length, const double* scale,
                                   const double* x, FixedPointProduct product,
                                   GridReduction reduction, const CgState* cg) {
  if (Stopped(cg)) return;
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  double square[1] = {};
  for (int64_t j = GlobalThread(); j < columns; j += threads) {
    product.x[j] = static_cast<float>(x[j]);
    product.units[j] = static_cast<float>(rsqrt(scale[j]));
    square[0] += row_length * scale[j] * x[j] * x[j];
  }
  for (int64_t k = GlobalThread(); k < product.copies * columns; k += threads) product.sums[k] = 0;
  ReduceGrid(square, reduction);
}

// Traffic for each residual: both cells and their indices; for each point, its factor. The second
// reading of a tile comes from the caches.
template <int kBand, int kWidth>
PIAZZI_PASS_KERNEL ProductKernel(const __grid_constant__ JacobianView jacobian,
                                 const __grid_constant__ SystemView system, TileMemory memory,
                                 FixedPointProduct product, float* t, const CgState* cg) {
  if (GlobalWarp() >= jacobian.tile_count || Stopped(cg)) return;
  const Tile<float, kBand, kWidth> tile(jacobian, system, memory);
  tile.Project(nullptr, product.x, t);
  FixedPoint* sums = product.sums + (GlobalWarp() & (product.copies - 1)) * jacobian.kept_columns;
  const double square = *product.bound_square;
  tile.ForProjected(t, square > 0 ? kFixedPointRange * rsqrt(square) : 0,
                    [&](const BatchView& batch, const Bands& bands, const auto& rows) {
#pragma unroll 1
                      for (int slot = 0; slot < batch.slot_count; ++slot) {
                        AddTransposedBands(static_cast<const float*>(jacobian.values),
                                           jacobian.backend_slots[batch.first_slot + slot], bands,
                                           rows, product.units, sums);
                      }
                    });
}

__global__ void FinishProductKernel(int64_t columns, SystemView system, bool first, const double* x,
                                    FixedPointProduct product, double* y, const CgState* cg) {
  const int64_t j = GlobalThread();
  if (j >= columns || Stopped(cg)) return;
  FixedPoint sum = 0;
#pragma unroll 16
  for (int copy = 0; copy < product.copies; ++copy) sum += product.sums[copy * columns + j];
  y[j] = (first ? system.damping * system.scale[j] * x[j] : y[j]) +
         FromFixedPoint(sum) * sqrt(system.scale[j] * *product.bound_square) / kFixedPointRange;
}

// t = M F x.
template <typename T, int kBand, int kWidth>
PIAZZI_PASS_KERNEL ProjectKernel(const __grid_constant__ JacobianView jacobian,
                                 const __grid_constant__ SystemView system, TileMemory memory,
                                 const double* x, T* t, const CgState* cg) {
  if (GlobalWarp() >= jacobian.tile_count || Stopped(cg)) return;
  const Tile<T, kBand, kWidth> tile(jacobian, system, memory);
  tile.Project(nullptr, x, t);
  tile.ForProjected(t, 1, [&](const BatchView& batch, const Bands& bands, const auto& rows) {
    if (bands.busy) tile.RowsOf(t, batch, bands) = rows;
  });
}

template <typename T, int kBand, int kWidth>
PIAZZI_PASS_KERNEL BackSubstituteKernel(const __grid_constant__ JacobianView jacobian,
                                        const __grid_constant__ SystemView system,
                                        TileMemory memory, double* step) {
  if (GlobalWarp() >= jacobian.tile_count) return;
  const Tile<T, kBand, kWidth> tile(jacobian, system, memory);
  tile.Project(system.gradient, step, static_cast<T*>(nullptr));
  tile.StoreNegated(step);
}

template <typename T, int kBand, int kWidth>
PIAZZI_PASS_KERNEL EliminateKernel(const __grid_constant__ JacobianView jacobian,
                                   const __grid_constant__ SystemView system, TileMemory memory,
                                   bool weights, T* records) {
  if (GlobalWarp() >= jacobian.tile_count) return;
  const Tile<T, kBand, kWidth> tile(jacobian, system, memory);
  tile.Factorize();
  tile.WriteRecords(weights, records);
}

// t = J x over all the cells of one batch. A warp takes kWarp residuals.
template <typename T>
PIAZZI_PASS_KERNEL RowsKernel(const __grid_constant__ JacobianView jacobian, int index,
                              int stage_doubles, const double* x, T* t, const CgState* cg) {
  const BatchView& batch = jacobian.backend_batches[index];
  const int64_t base = GlobalWarp() * kWarp;
  if (base >= batch.count || Stopped(cg)) return;
  auto* stage = reinterpret_cast<Band<T, 1>*>(SharedOfWarp(stage_doubles));
  const auto total = static_cast<uint32_t>(min(int64_t{kWarp}, batch.count - base) * batch.rows);
  for (uint32_t offset = 0; offset < total; offset += kWarp) {
    const Bands rows(batch.rows, base, offset, total);
    Band<T, 1> sum = MultiplyKept(jacobian, batch, rows, x, stage);
    if (batch.eliminated.width > 0) {
      MultiplyBands(static_cast<const T*>(jacobian.values), batch.eliminated, rows, x, stage, sum);
    }
    if (rows.busy) t[batch.first_row + rows.own] = sum.row[0];
  }
}

void StartWithDamping(CudaBackend& gpu, int64_t columns, SystemView system, const double* x,
                      double* y) {
  ForEach(gpu, columns,
          [=] __device__(int64_t j) { y[j] = system.damping * system.scale[j] * x[j]; });
}

// A lane takes two rows if every residual has an even number of them.
template <typename T, int kBand>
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
    LaunchTiles(three_ ? EliminateKernel<T, kBand, 3> : EliminateKernel<T, kBand, 0>, true,
                kWarpsPerBlock, system, blocks, rows_);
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
    const bool fused = std::is_same_v<T, float> && jacobian_.eliminated_width > 0;
    if constexpr (std::is_same_v<T, float>) {
      if (fused) MultiplyTracks(system, first, x, y, cg);
    }
    Reserve(jacobian_.row_count, LargestTable(jacobian_, false));
    if (!fused && first) StartWithDamping(gpu_, jacobian_.kept_columns, system, x, y);
    if constexpr (std::is_same_v<T, double>) {
      LaunchTiles(three_ ? ProjectKernel<T, kBand, 3> : ProjectKernel<T, kBand, 0>, false,
                  kWarpsPerBlock, system, x, rows_, cg);
    }
    for (int index = 0; index < jacobian_.batches.size(); ++index) {
      const BatchView& batch = jacobian_.batches[index];
      const bool tracked = batch.eliminated.width > 0;
      if (tracked && fused) continue;
      if (!tracked && batch.slot_count > 0) MultiplyRows(index, x, cg);
      for (const CellView& slot : jacobian_.KeptSlots(batch)) {
        AddProducts(gpu_.cuda_stream(),
                    ColumnPass<T, T>{Values(), slot, batch.rows, rows_ + batch.first_row,
                                     batch.rows, table_},
                    y, cg);
      }
    }
  }

  void BackSubstitute(const SystemView& system, double* step) {
    LaunchTiles(three_ ? BackSubstituteKernel<T, kBand, 3> : BackSubstituteKernel<T, kBand, 0>,
                false, kWarpsPerBlock, system, step);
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

  template <typename Kernel, typename... Arguments>
  void LaunchTiles(Kernel kernel, bool factoring, int warps, const SystemView& system,
                   const Arguments&... arguments) const {
    const TileMemory memory = Tile<T, kBand, 0>::Memory(jacobian_, factoring);
    gpu_.Launch(
        kernel,
        GridOfWarps(jacobian_.tile_count, sizeof(double) * (memory.points + memory.spare), warps),
        jacobian_, system, memory, arguments...);
  }

  void MultiplyTracks(const SystemView& system, bool first, const double* x, double* y,
                      const CgState* cg) {
    constexpr int64_t kThreads = 1024, kMostBlocks = 64;
    constexpr int64_t kMostSums = 1 << 17, kMostCopies = 16;
    const int64_t columns = jacobian_.kept_columns;
    int copies = 1, row_length = 0;
    while (copies < kMostCopies && 2 * copies * columns <= kMostSums) copies *= 2;
    for (const CellView& slot : jacobian_.slots) row_length += slot.width;

    const int64_t row_doubles = DivideUp(jacobian_.row_count, 2);
    double* memory = scratch_.Reserve(gpu_, (copies + 1) * columns + row_doubles + 1);
    auto* floats = reinterpret_cast<float*>(memory + copies * columns);
    const FixedPointProduct product{floats, floats + columns,
                                    memory + (copies + 1) * columns + row_doubles,
                                    reinterpret_cast<FixedPoint*>(memory), copies};
    const auto blocks =
        static_cast<unsigned>(std::min(DivideUp(copies * columns, 4 * kThreads), kMostBlocks));
    gpu_.Launch(StartProductKernel, {blocks, kThreads}, columns, row_length, system.scale, x,
                product,
                GridReduction{gpu_.partials(), gpu_.arrival_counter(), product.bound_square}, cg);
    LaunchTuned(gpu_, "schur_product", {"4_warps", "2_warps", "8_warps"}, [&](int shape) {
      constexpr int kWarps[] = {4, 2, 8};
      LaunchTiles(three_ ? ProductKernel<kBand, 3> : ProductKernel<kBand, 0>, false, kWarps[shape],
                  system, product, floats + 2 * columns, cg);
    });
    gpu_.Launch(FinishProductKernel, GridFor(columns, 128), columns, system, first, x, product, y,
                cg);
  }

  void MultiplyRows(int index, const double* x, const CgState* cg) {
    const int stage = StageDoubles<T, 1>(jacobian_);
    gpu_.Launch(
        RowsKernel<T>,
        GridOfWarps(DivideUp(jacobian_.batches[index].count, kWarp), stage * sizeof(double)),
        jacobian_, index, stage, x, rows_, cg);
  }

  CudaBackend& gpu_;
  const JacobianView& jacobian_;
  Array<double>& scratch_;
  bool three_;
  T *rows_ = nullptr, *table_ = nullptr;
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
    const bool even =
        std::all_of(jacobian.batches.begin(), jacobian.batches.end(), [](const BatchView& batch) {
          return batch.eliminated.width == 0 || (batch.rows % 2 == 0 && batch.first_row % 2 == 0);
        });
    if (jacobian.single_precision) {
      even ? run(Passes<float, 2>(gpu_, jacobian, scratch))
           : run(Passes<float, 1>(gpu_, jacobian, scratch));
    } else {
      even ? run(Passes<double, 2>(gpu_, jacobian, scratch))
           : run(Passes<double, 1>(gpu_, jacobian, scratch));
    }
  }

  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(SchurKernels, GpuSchurKernels);

}  // namespace piazzi::internal
