#include "kernels/vector/block_diagonal_kernels.h"

#include "cpu_kernels/host_kernels.h"
#include "kernels/vector/host_loops.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

class HostBlockDiagonalKernels final : public BlockDiagonalKernels {
 public:
  explicit HostBlockDiagonalKernels(Backend& backend) : threads_(backend.threads()) {}

  void Invert(const BlockRun& run, double damping, const double* scale, double* values) override {
    const int64_t size = run.size;
    const auto invert = [&](int64_t i) {
      double* block = values + run.first_value + i * size * size;
      for (int64_t k = 0; k < size; ++k) {
        block[k * (size + 1)] += damping * scale[run.first_row + i * size + k];
      }
      InvertSymmetric(run.size, block);
    };
    ForEach(threads_, run.count, invert, 2 * size * size * size);
  }

 private:
  ThreadPool& threads_;
};

}  // namespace

PIAZZI_HOST_KERNELS(BlockDiagonalKernels, HostBlockDiagonalKernels)

}  // namespace piazzi::internal
