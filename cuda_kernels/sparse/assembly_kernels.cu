// A warp takes a residual, and adds its products with the others of its track to the matrix. While
// that goes on the matrix is in fixed point: entry (j, k) is at most D_j D_k.
#include <algorithm>

#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/sparse/fixed_point.cuh"
#include "kernels/sparse/assembly_kernels.h"
#include "math/track_math.h"
#include "piazzi/cuda_kernels/internal/warp.cuh"

namespace piazzi::internal {
namespace {

// The block row of one slot of one residual.
template <typename T>
class RowAssembler {
 public:
  __device__ RowAssembler(const JacobianView& jacobian, const SymmetricView& matrix,
                          const double* units, const CellView& slot, int32_t row, int max_rows)
      : jacobian_(jacobian),
        matrix_(matrix),
        values_(static_cast<const T*>(jacobian.values)),
        units_(units),
        slot_(slot),
        height_(slot.width),
        depth_(jacobian.eliminated_width),
        row_(row),
        left_(SharedOfWarp((max_rows + depth_) * height_)),
        link_(left_ + max_rows * height_) {}

  __device__ void Add(const SystemView& system, const BatchView& batch, int64_t residual) const {
    const T* reduced = values_ + slot_.Cell(residual);
    const double* units = units_ + matrix_.pattern.first_row[row_];
    const bool tracked = batch.eliminated.width > 0;
    const auto own = [&](int q, int r) { return reduced[q * slot_.row_stride + r] * units[r]; };
    if (!tracked) return AddBlocks(batch, residual, own);

    // Column r of C^-1 E'F goes to link_[r * depth].
    const int64_t point = batch.eliminated.index[residual];
    const T* eliminated = values_ + batch.eliminated.Cell(residual);
    for (int r = Lane(); r < height_; r += kWarp) {
      for (int e = 0; e < depth_; ++e) {
        double sum = 0;
        for (int q = 0; q < batch.rows; ++q) sum += eliminated[q * depth_ + e] * own(q, r);
        link_[r * depth_ + e] = sum;
      }
      SolveSmall(depth_, system.factors + point * TriangleSize(depth_), link_ + r * depth_);
    }
    for (int index = 0; index < jacobian_.batches.size(); ++index) {
      const BatchView& other = jacobian_.backend_batches[index];
      if (other.eliminated.width == 0) continue;
      const Range track = other.Tracks({point, point + 1});
      for (int64_t partner = track.begin; partner < track.end; ++partner) {
        const T* cell = values_ + other.eliminated.Cell(partner);
        AddBlocks(other, partner, [&](int q, int r) {
          return (cell == eliminated ? own(q, r) : 0) - RowDot(depth_, cell, q, link_ + r * depth_);
        });
      }
    }
  }

 private:
  // For each reduced cell F of a residual, adds L'F to its block of this row. left(q, r) gives L.
  template <typename Left>
  __device__ void AddBlocks(const BatchView& batch, int64_t residual, const Left& left) const {
    const int rows = batch.rows;
    bool staged = false;
    for (int index = batch.first_slot; index < batch.first_slot + batch.slot_count; ++index) {
      const CellView& other = jacobian_.backend_slots[index];
      const int32_t variable = __ldg(other.index + residual), column = other.first_block + variable;
      const int64_t start = column <= row_ ? matrix_.pattern.Find(row_, column) : -1;
      if (start < 0) continue;
      if (!staged) {
        __syncwarp();
        for (int k = Lane(); k < rows * height_; k += kWarp)
          left_[k] = left(k / height_, k % height_);
        __syncwarp();
        staged = true;
      }
      const int width = other.width, stride = other.row_stride;
      const T* right = values_ + other.Cell(residual);
      const double* units = units_ + other.first_column + int64_t{variable} * width;
      auto* block = reinterpret_cast<FixedPoint*>(matrix_.values) + start;
      const Teams teams(min(width, kWarp));
      for (int c = teams.member; c < width && teams.team < teams.count; c += kWarp) {
        const double unit = __ldg(units + c);
        for (int r = teams.team; r < height_; r += teams.count) {
          double sum = 0;
          for (int q = 0; q < rows; ++q)
            sum += left_[q * height_ + r] * __ldg(right + q * stride + c);
          AddFixedPoint(block + r * PaddedWidth(width) + c, sum * unit);
        }
      }
    }
  }

  const JacobianView& jacobian_;
  const SymmetricView& matrix_;
  const T* values_;
  const double* units_;
  const CellView& slot_;
  int height_, depth_;
  int32_t row_;
  double *left_, *link_;
};

template <typename T>
__global__ void AssembleKernel(const __grid_constant__ JacobianView jacobian,
                               const __grid_constant__ SystemView system,
                               const __grid_constant__ SymmetricView matrix,
                               const __grid_constant__ BatchView batch,
                               const __grid_constant__ CellView slot, const double* units,
                               int max_rows) {
  const int64_t residual = GlobalWarp();
  if (residual >= batch.count) return;
  const int32_t row = slot.first_block + slot.index[residual];
  RowAssembler<T>(jacobian, matrix, units, slot, row, max_rows).Add(system, batch, residual);
}

// To fixed point or back. The blocks of the grid's second axis share a block row.
__global__ void ConvertKernel(SymmetricView matrix, const double* units, bool to_fixed_point) {
  const BlockPatternView& pattern = matrix.pattern;
  const auto row = static_cast<int32_t>(blockIdx.x);
  const int height = pattern.size(row);
  for (int64_t k = pattern.row_start[row] + blockIdx.y; k < pattern.row_start[row + 1];
       k += gridDim.y) {
    const int width = pattern.size(pattern.column[k]);
    double* block = matrix.values + pattern.value_start[k];
    for (int entry = static_cast<int>(threadIdx.x); entry < height * width; entry += blockDim.x) {
      const int r = entry / width, c = entry % width;
      const double unit =
          units[pattern.first_row[row] + r] * units[pattern.first_row[pattern.column[k]] + c];
      double& value = block[r * PaddedWidth(width) + c];
      value = to_fixed_point ? __longlong_as_double(__double2ll_rn(value * unit))
                             : FromFixedPoint(__double_as_longlong(value)) / unit;
    }
  }
}

// A warp takes a scalar row. It finds the blocks above the diagonal by search.
__global__ void MultiplyKernel(SymmetricView matrix, const double* x, double* y) {
  const BlockPatternView& pattern = matrix.pattern;
  const int64_t row = GlobalWarp();
  if (row >= matrix.order) return;
  const auto block =
      static_cast<int32_t>(LowerBound(pattern.first_row, {0, pattern.blocks}, row + 1) - 1);
  const auto r = static_cast<int>(row - pattern.first_row[block]);
  double sum = 0;
  for (int32_t other = Lane(); other < pattern.blocks; other += kWarp) {
    const int64_t start = pattern.Find(max(block, other), min(block, other));
    const int stride = PaddedWidth(pattern.size(min(block, other)));
    for (int c = 0; start >= 0 && c < pattern.size(other); ++c) {
      const bool below = other < block || (other == block && c <= r);
      sum += matrix.values[start + (below ? r * stride + c : c * stride + r)] *
             x[pattern.first_row[other] + c];
    }
  }
  sum = SumWarp(sum);
  if (Lane() == 0) y[row] = sum;
}

class GpuAssemblyKernels final : public AssemblyKernels {
 public:
  explicit GpuAssemblyKernels(CudaBackend& gpu) : gpu_(gpu) {}

  void Assemble(const JacobianView& jacobian, const SystemView& system, const SymmetricView& matrix,
                Array<double>& scratch) override {
    constexpr int64_t kBusyBlocks = 8192;
    double* units = scratch.Reserve(gpu_, matrix.order);
    ForEach(gpu_, matrix.order, [=, scale = system.scale] __device__(int64_t j) {
      units[j] = kFixedPointRoot * rsqrt(scale[j]);
    });
    int max_rows = 0;
    for (const BatchView& batch : jacobian.batches) max_rows = std::max(max_rows, batch.rows);
    const auto shares =
        std::min<int64_t>(DivideUp(kBusyBlocks, matrix.pattern.blocks), matrix.pattern.blocks);
    const Grid blocks{{static_cast<unsigned>(matrix.pattern.blocks), static_cast<unsigned>(shares)},
                      3 * kWarp};

    gpu_.Launch(ConvertKernel, blocks, matrix, units, true);
    for (const BatchView& batch : jacobian.batches) {
      for (const CellView& slot : jacobian.ReducedSlots(batch)) {
        const size_t shared = sizeof(double) * (max_rows + jacobian.eliminated_width) * slot.width;
        gpu_.Launch(jacobian.single_precision ? AssembleKernel<float> : AssembleKernel<double>,
                    GridOfWarps(batch.count, shared), jacobian, system, matrix, batch, slot, units,
                    max_rows);
      }
    }
    gpu_.Launch(ConvertKernel, blocks, matrix, units, false);
  }

  void AddDiagonal(const SymmetricView& matrix, double damping, const double* scale) override {
    ForEach(gpu_, matrix.pattern.blocks, [=] __device__(int64_t row) {
      DampDiagonalBlock(matrix, static_cast<int32_t>(row), damping, scale);
    });
  }

  void Multiply(const SymmetricView& matrix, const double* x, double* y) override {
    gpu_.Launch(MultiplyKernel, GridOfWarps(matrix.order), matrix, x, y);
  }

 private:
  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(AssemblyKernels, GpuAssemblyKernels);

}  // namespace piazzi::internal
