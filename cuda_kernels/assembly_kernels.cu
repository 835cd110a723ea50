// One warp owns a block row of the matrix, and one of its lanes each entry. So the atomic additions
// below never contend: they keep the order of that lane, and only spare it waiting for a load. When
// rows are too few to fill the GPU, their residuals are shared among several copies of the matrix.
#include <algorithm>

#include "piazzi/cpu_kernels/assembly_kernels.h"
#include "piazzi/cuda_kernels/elementwise.cuh"
#include "piazzi/cuda_kernels/warp.cuh"
#include "piazzi/math/internal/track_math.h"

namespace piazzi::internal {
namespace {

template <typename T>
class RowAssembler {
 public:
  __device__ RowAssembler(const JacobianView& jacobian, const SystemView& system,
                          const BlockPatternView& pattern, const BatchView& batch,
                          const CellView& slot, int32_t variable, double* matrix)
      : jacobian_(jacobian),
        system_(system),
        pattern_(pattern),
        batch_(batch),
        slot_(slot),
        values_(static_cast<const T*>(jacobian.values)),
        depth_(jacobian.eliminated_width),
        row_(slot.first_block + variable),
        matrix_(matrix),
        link_(SharedOfWarp(depth_ * slot.width)) {}

  __device__ void Add(int64_t residual) const {
    const T* left = values_ + slot_.Cell(residual);
    ForBlocks(batch_, residual,
              [&](int q, int r) { return static_cast<double>(left[q * slot_.row_stride + r]); });
    if (batch_.eliminated.width == 0) return;
    const int64_t point = batch_.eliminated.index[residual];
    MakeLink(residual, point);
    for (int index = 0; index < jacobian_.batches.size(); ++index) {
      const BatchView& batch = jacobian_.backend_batches[index];
      if (batch.eliminated.width == 0) continue;
      const Range track = batch.Tracks({point, point + 1});
      for (int64_t partner = track.begin; partner < track.end; ++partner) {
        const T* cell = values_ + batch.eliminated.Cell(partner);
        ForBlocks(batch, partner,
                  [&](int q, int r) { return -RowDot(depth_, cell, q, link_ + r * depth_); });
      }
    }
  }

 private:
  // Column r of C^-1 E'F goes to link_[r * depth].
  __device__ void MakeLink(int64_t residual, int64_t point) const {
    const T* kept = values_ + slot_.Cell(residual);
    const T* eliminated = values_ + batch_.eliminated.Cell(residual);
    __syncwarp();
    for (int r = Lane(); r < slot_.width; r += kWarp) {
      for (int e = 0; e < depth_; ++e) {
        double sum = 0;
        for (int q = 0; q < batch_.rows; ++q) {
          sum += static_cast<double>(eliminated[q * depth_ + e]) * kept[q * slot_.row_stride + r];
        }
        link_[r * depth_ + e] = sum;
      }
      SolveSmall(depth_, system_.factors + point * TriangleSize(depth_), link_ + r * depth_);
    }
    __syncwarp();
  }

  // For each kept cell F of a residual, adds L'F to its block of this row. left(q, r) gives L.
  template <typename Left>
  __device__ void ForBlocks(const BatchView& batch, int64_t residual, const Left& left) const {
    for (int index = batch.first_slot; index < batch.first_slot + batch.slot_count; ++index) {
      const CellView& other = jacobian_.backend_slots[index];
      const int32_t column = other.first_block + other.index[residual];
      const int64_t start = column <= row_ ? pattern_.Find(row_, column) : -1;
      if (start < 0) continue;
      const T* right = values_ + other.Cell(residual);
      const int width = other.width;
      for (int entry = Lane(); entry < slot_.width * width; entry += kWarp) {
        const int r = entry / width, c = entry - r * width;
        double sum = 0;
        for (int q = 0; q < batch.rows; ++q) sum += left(q, r) * right[q * other.row_stride + c];
        atomicAdd(matrix_ + start + r * PaddedWidth(width) + c, sum);
      }
    }
  }

  const JacobianView& jacobian_;
  const SystemView& system_;
  const BlockPatternView& pattern_;
  const BatchView& batch_;
  const CellView& slot_;
  const T* values_;
  int depth_;
  int32_t row_;
  double *matrix_, *link_;
};

template <typename T>
__global__ void AssembleKernel(const __grid_constant__ JacobianView jacobian,
                               const __grid_constant__ SystemView system,
                               const __grid_constant__ SymmetricView copies,
                               const __grid_constant__ BatchView batch,
                               const __grid_constant__ CellView slot, Range variables) {
  const ColumnIndex& index = slot.column_index;
  const auto variable = static_cast<int32_t>(variables.begin + GlobalWarp());
  if (variable >= variables.end) return;
  const RowAssembler<T> assembler(
      jacobian, system, copies.pattern, batch, slot, variable,
      copies.values + blockIdx.y * copies.value_count - copies.first_value);
  const Range share =
      Range{index.start[variable], index.start[variable + 1]}.Part(blockIdx.y, gridDim.y);
  for (int64_t entry = share.begin; entry < share.end; ++entry) assembler.Add(index.order[entry]);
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
    constexpr int64_t kBusyWarps = 8192;
    // The copies take no more memory than a quarter of an FP32 Jacobian.
    const int64_t count = std::max<int64_t>(
        1,
        std::min(kBusyWarps / matrix.rows.size(), jacobian.value_count / 8 / matrix.value_count));
    SymmetricView copies = matrix;
    if (count > 1) {
      copies.values = scratch.Reserve(gpu_, count * matrix.value_count);
      gpu_.Zero(copies.values, count * matrix.value_count * int64_t{sizeof(double)});
    }
    for (const BatchView& batch : jacobian.batches) {
      for (const CellView& slot : jacobian.KeptSlots(batch)) {
        const Range variables{
            std::max<int64_t>(0, matrix.rows.begin - slot.first_block),
            std::min<int64_t>(slot.column_index.variables, matrix.rows.end - slot.first_block)};
        if (variables.size() <= 0) continue;
        Grid grid =
            GridOfWarps(variables.size(), sizeof(double) * jacobian.eliminated_width * slot.width);
        grid.blocks.y = static_cast<unsigned>(count);
        gpu_.Launch(jacobian.single_precision ? AssembleKernel<float> : AssembleKernel<double>,
                    grid, jacobian, system, copies, batch, slot, variables);
      }
    }
    if (count == 1) return;
    ForEach(gpu_, matrix.value_count, [=] __device__(int64_t i) {
      double sum = matrix.values[i];
      for (int64_t copy = 0; copy < count; ++copy)
        sum += copies.values[copy * matrix.value_count + i];
      matrix.values[i] = sum;
    });
  }

  void AddDiagonal(const SymmetricView& matrix, double damping, const double* scale) override {
    ForEach(gpu_, matrix.rows.size(), [=] __device__(int64_t row) {
      DampDiagonalBlock(matrix, static_cast<int32_t>(matrix.rows.begin + row), damping, scale);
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
