// The product with the Schur complement of an FP32 Jacobian, in one pass over the tracks.
//
// Column j of F has a norm of at most D_j. So entry j of the product is at most D_j times a bound
// on |F x|, and its terms can be added in fixed point, in any order.
#include <algorithm>

#include "base/launch_shapes.h"
#include "cuda_kernels/sparse/fixed_point.cuh"
#include "cuda_kernels/sparse/fixed_point_product.cuh"
#include "cuda_kernels/sparse/track_passes.cuh"
#include "piazzi/cuda_kernels/internal/column_table.cuh"
#include "piazzi/cuda_kernels/internal/reduce.cuh"

namespace piazzi::internal {
namespace {

// Three consecutive columns. One load gathers them, since the pass is bound by its requests to the
// second-level cache.
struct alignas(16) ColumnTriple {
  float x[3];
  uint32_t units;  // For each, the top byte of a float below 1 / D, whose other bytes are zero.
};

// A k for which 2^k exceeds the root of `square`. It is odd, as the exponent of such a float is.
__device__ int ExponentAbove(double square) {
  constexpr int kBias = 1023;
  return ((((__double2hiint(square) >> 20) - kBias) >> 1) + 1) | 1;
}

__device__ double PowerOfTwo(int exponent) { return __hiloint2double((exponent + 1023) << 20, 0); }

struct FixedPointProduct {
  ColumnTriple* triples;
  double* bound_square;
  FixedPoint* sums;
  int copies;  // Of the sums; a power of two. They spread the additions to a popular variable.

  // See Tile::Project. It also multiplies each cell by the unit of its column.
  __device__ float Multiply(float* cells, int width, int32_t column) const {
    constexpr int kInFlight = 4;
    const uint32_t first_triple = static_cast<uint32_t>(column) / 3;
    const auto* next = reinterpret_cast<const float4*>(triples) + first_triple;
    float sum = 0;
#pragma unroll 1
    for (int first = 3 * first_triple - column; first < width; first += 3 * kInFlight) {
      float4 held[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k, ++next) {
        if (first + 3 * k < width) held[k] = __ldg(next);
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int left = first + 3 * k;
        const auto add = [&](int c, float x) {
          sum += cells[left + c] * x;
          cells[left + c] *=
              __uint_as_float(__byte_perm(__float_as_uint(held[k].w), 0, c << 12 | 0x444));
        };
        if (left >= 0 && left + 3 <= width) {
          add(0, held[k].x);
          add(1, held[k].y);
          add(2, held[k].z);
        } else if (left < width) {
          if (left >= 0) add(0, held[k].x);
          if (left >= -1 && left + 1 < width) add(1, held[k].y);
          if (left + 2 < width) add(2, held[k].z);
        }
      }
    }
    return sum;
  }
};

// A row of F has at most `row_length` entries.
__global__ void StartProductKernel(int64_t columns, int row_length, const double* scale,
                                   const double* x, FixedPointProduct product,
                                   GridReduction reduction, const CgState* cg) {
  constexpr int kBias = 127;
  if (Stopped(cg)) return;
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  double square[1] = {};
  for (int64_t j = GlobalThread(); j < columns; j += threads) {
    ColumnTriple& triple = product.triples[j / 3];
    triple.x[j % 3] = static_cast<float>(x[j]);
    reinterpret_cast<uint8_t*>(&triple.units)[j % 3] = max(0, kBias - ExponentAbove(scale[j])) / 2;
    square[0] += row_length * scale[j] * x[j] * x[j];
  }
  for (int64_t k = GlobalThread(); k < product.copies * columns; k += threads) product.sums[k] = 0;
  ReduceGrid(square, reduction);
}

// Adds F't to `sums`. Neighbouring threads take neighbouring columns, so that the additions to one
// variable travel together.
template <int kRows>
__device__ void AddTransposed(const Stage<float, kRows>& stage,
                              const typename Stage<float, kRows>::Slot& slot, FixedPoint* sums) {
  const int width = slot.width, lanes = min(width, blockDim.x);
  const int teams = Teams::Divide(blockDim.x, lanes), team = Teams::Divide(threadIdx.x, lanes);
  if (team == teams) return;
#pragma unroll 1
  for (int column = threadIdx.x - team * lanes; column < width; column += lanes) {
    FixedPoint* own = sums + slot.first_column + column;
    asm("" : "+l"(own));  // Else the compiler works out the whole address again for each addition.
    const float* pair = &slot.cells[2 * team * width + column];
#pragma unroll 1
    for (int k = team; k < stage.residuals(); k += teams, pair += 2 * teams * width) {
      float sum = 0;
      if constexpr (kRows == 2) {
        const float2 t = reinterpret_cast<const float2*>(stage.t())[k];
        sum = pair[0] * t.x + pair[width] * t.y;
      } else {
        for (int row = stage.StartOfResidual(k); row < stage.StartOfResidual(k + 1); ++row) {
          sum += slot.cells[row * width + column] * stage.t()[row];
        }
      }
      __builtin_assume(__isGlobal(own));
      AddFixedPoint(own + static_cast<uint32_t>(slot.variables[k] * width), sum);
    }
  }
}

// Traffic for each residual: both cells and their indices; for each point, its factor.
template <typename T, int kRows, int kWidth>
PIAZZI_TILE_KERNEL ProductKernel(const __grid_constant__ JacobianView jacobian,
                                 const __grid_constant__ SystemView system,
                                 FixedPointProduct product, const CgState* cg) {
  if (Stopped(cg)) return;
  const int exponent = ExponentAbove(*product.bound_square);
  Tile<T, kRows, kWidth> tile(jacobian, system);
  tile.Project(nullptr, product);
  FixedPoint* sums = product.sums + (blockIdx.x & (product.copies - 1)) * jacobian.reduced_columns;
  tile.ForProjected(product, kFixedPointRange * PowerOfTwo(-exponent), [&](const auto& stage) {
    stage.ForSlots([&](const auto& slot) { AddTransposed(stage, slot, sums); });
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
         FromFixedPoint(sum) / kFixedPointRange * PowerOfTwo(ExponentAbove(*product.bound_square)) *
             PowerOfTwo(ExponentAbove(system.scale[j]));
}

}  // namespace

void MultiplyTracks(CudaBackend& gpu, const JacobianView& jacobian, const SystemView& system,
                    bool first, const double* x, double* y, const CgState* cg,
                    Array<double>& scratch) {
  constexpr int64_t kThreads = 1024, kMaxBlocks = 64;
  constexpr int64_t kMaxSums = 1 << 19, kMaxCopies = 16;
  const int64_t columns = jacobian.reduced_columns, triples = DivideUp(columns, 3);
  int copies = 1, row_length = 0;
  while (copies < kMaxCopies && 2 * copies * columns <= kMaxSums) copies *= 2;
  for (const BatchView& batch : jacobian.batches)
    row_length = std::max(row_length, batch.reduced_width);

  double* memory = scratch.Reserve(gpu, 2 * triples + copies * columns + 1);
  const FixedPointProduct product{reinterpret_cast<ColumnTriple*>(memory),
                                  memory + 2 * triples + copies * columns,
                                  reinterpret_cast<FixedPoint*>(memory + 2 * triples), copies};
  const auto blocks =
      static_cast<unsigned>(std::min(DivideUp(copies * columns, 4 * kThreads), kMaxBlocks));
  gpu.Launch(StartProductKernel, {blocks, kThreads}, columns, row_length, system.scale, x, product,
             GridReduction{gpu.partials(), gpu.arrival_counter(), product.bound_square}, cg);
  LaunchTuned(gpu, "schur_product", {"2_warps", "4_warps", "8_warps"}, [&](int choice) {
    constexpr int kWarps[] = {2, 4, 8};
    gpu.Launch(PIAZZI_TILE_INSTANCE(jacobian, ProductKernel, float),
               GridOfTiles(jacobian, Cells::kAll, kWarps[choice]), jacobian, system, product, cg);
  });
  gpu.Launch(FinishProductKernel, GridFor(columns, 128), columns, system, first, x, product, y, cg);
}

PIAZZI_PRELOAD_KERNELS()

}  // namespace piazzi::internal
