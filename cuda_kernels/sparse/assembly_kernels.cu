// While its terms are added the matrix is in fixed point: entry (j, k) is at most D_j D_k.
#include <algorithm>

#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/sparse/pair_assembly.cuh"

namespace piazzi::internal {
namespace {

class GpuAssemblyKernels final : public AssemblyKernels {
 public:
  explicit GpuAssemblyKernels(CudaBackend& gpu) : gpu_(gpu) {}

  void MarkLinks(const JacobianView& jacobian, const LinkTable& table) override {
    const Span<const BatchView> batches(jacobian.backend_batches, jacobian.batches.size());
    for (int batch = 0; batch < batches.size(); ++batch) {
      ForEach(gpu_, jacobian.batches[batch].count,
              [=, slots = jacobian.backend_slots] __device__(int64_t residual) {
                table.Mark(batches, slots, batch, residual);
              });
    }
  }

  void Assemble(const JacobianView& jacobian, const SystemView& system, const SymmetricView& matrix,
                Array<double>& scratch) override {
    double* units = scratch.Reserve(gpu_, matrix.order);
    ForEach(gpu_, matrix.order, [=, scale = system.scale] __device__(int64_t j) {
      units[j] = kFixedPointRoot * rsqrt(scale[j]);
    });
    Convert(matrix, units, true);
    for (const BatchView& a : jacobian.batches) {
      for (const BatchView& b : jacobian.batches) {
        if (&a != &b && (a.eliminated.width == 0 || b.eliminated.width == 0)) continue;
        for (const CellView& left : jacobian.ReducedSlots(a)) {
          for (const CellView& right : jacobian.ReducedSlots(b)) {
            // Of two groups, that with fewer variables gives the partners, which then often merge.
            if (std::pair(left.column_index.variables, left.first_block) <
                std::pair(right.column_index.variables, right.first_block)) {
              continue;
            }
            AddPairs(
                {jacobian, matrix, system.factors, units, {a, left}, {b, right}, &a == &b, 0, 0});
          }
        }
      }
    }
    Convert(matrix, units, false);
  }

  void AddDiagonal(const SymmetricView& matrix, double damping, const double* scale) override {
    ForEach(gpu_, matrix.pattern.blocks, [=] __device__(int64_t row) {
      DampDiagonalBlock(matrix, static_cast<int32_t>(row), damping, scale);
    });
  }

  // To fixed point or back. A few threads share a stored block.
  void Convert(const SymmetricView& matrix, const double* units, bool to_fixed_point) {
    constexpr int kShare = 4;
    ForEach(gpu_, kShare * matrix.stored_blocks, [=] __device__(int64_t thread) {
      const BlockPatternView& pattern = matrix.pattern;
      const int64_t stored = thread / kShare;
      const int32_t row = pattern.RowOf(stored), column = pattern.column[stored];
      const int height = pattern.size(row), width = pattern.size(column);
      for (int r = 0; r < height; ++r) {
        for (auto c = static_cast<int>(thread % kShare); c < width; c += kShare) {
          const double unit =
              units[pattern.first_row[row] + r] * units[pattern.first_row[column] + c];
          double& value = matrix.values[pattern.value_start[stored] + r * PaddedWidth(width) + c];
          value = to_fixed_point ? __longlong_as_double(__double2ll_rn(value * unit))
                                 : FromFixedPoint(__double_as_longlong(value)) / unit;
        }
      }
    });
  }

 private:
  void AddPairs(PairLaunch launch) {
    constexpr int kSharedDoubles = 6 << 10;  // What a block may have on any GPU.
    const int each = launch.Pitch(launch.left) + launch.DoublesPerPartner();
    if (each > kSharedDoubles) throw Failure(Unavailable("a variable is too large for the GPU"));
    launch.lanes = std::min(kWarp, kSharedDoubles / each);
    // A residual of a track has several partners, so fewer fill a warp. A small batch needs that.
    constexpr int kBusyWarps = 8192, kFewestResiduals = 4;
    const BatchView& batch = launch.left.batch;
    const int wanted =
        batch.eliminated.width > 0 ? std::max(kFewestResiduals, batch.count / kBusyWarps) : kWarp;
    launch.residuals = std::min(launch.lanes, wanted);
    const int warps = std::clamp(kSharedDoubles / 2 / launch.DoublesPerWarp(), 1, kWarpsPerBlock);
    const bool pixels =
        batch.eliminated.width == 3 && batch.rows == 2 && launch.right.batch.rows == 2;
    const auto kernel = launch.jacobian.single_precision
                            ? (pixels ? PairKernel<float, 2, 3> : PairKernel<float, 0, 0>)
                            : (pixels ? PairKernel<double, 2, 3> : PairKernel<double, 0, 0>);
    gpu_.Launch(kernel,
                GridOfWarps(DivideUp(batch.count, launch.residuals),
                            sizeof(double) * launch.DoublesPerWarp(), warps),
                launch);
  }

  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(AssemblyKernels, GpuAssemblyKernels);

}  // namespace piazzi::internal
