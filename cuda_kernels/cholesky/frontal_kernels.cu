#include "cuda_kernels/cholesky/front_factor.cuh"
#include "cuda_kernels/cholesky/front_substitution.cuh"
#include "cuda_kernels/elementwise.cuh"

namespace piazzi::internal {
namespace {

// Calls body(row of the matrix, its block, its place in the block, its column of the factor).
template <typename Body>
void ForUnknowns(CudaBackend& gpu, const FrontsView& view, const BlockPatternView& pattern,
                 const Body& body) {
  ForEach(gpu, view.order, [=] __device__(int64_t row) {
    const auto block =
        static_cast<int32_t>(LowerBound(pattern.first_row, {0, pattern.blocks}, row + 1) - 1);
    const auto within = static_cast<int>(row - pattern.first_row[block]);
    body(row, block, within, view.column_of[block] + within);
  });
}

constexpr int kLanesPerBlock = 8;

// Some rows of one stored block. It goes to the front of whichever of its blocks comes first.
__device__ void LoadBlock(const FrontsView& view, const BlockPatternView& pattern, int64_t stored,
                          int first, const double* values, double shift) {
  int32_t lower = pattern.RowOf(stored);
  int32_t upper = pattern.column[stored];
  int row_step = PaddedWidth(pattern.size(upper)), column_step = 1;
  if (view.column_of[lower] < view.column_of[upper]) {
    upper = lower;
    lower = pattern.column[stored];
    column_step = row_step;
    row_step = 1;
  }
  const Front front = view.fronts[view.front_of[upper]];
  const int32_t row = view.column_of[lower], column = view.column_of[upper];
  int64_t place = row - front.first_column;
  if (place >= front.width) {
    place = front.pivots() + LowerBound(view.rows + front.first_row, {0, front.below}, row);
  }
  const int64_t stride = front.height();
  double* target =
      view.factor + front.first_factor + (column - front.first_column) * stride + place;
  const double* source = values + pattern.value_start[stored];
  for (int r = first, rows = pattern.size(lower); r < rows; r += kLanesPerBlock) {
    for (int c = 0, columns = lower == upper ? r + 1 : pattern.size(upper); c < columns; ++c) {
      target[c * stride + r] =
          source[r * row_step + c * column_step] * view.scale[row + r] * view.scale[column + c] +
          (row + r == column + c ? shift : 0);
    }
  }
}

class GpuFrontalKernels final : public FrontalKernels {
 public:
  explicit GpuFrontalKernels(CudaBackend& gpu) : gpu_(gpu) {}

  void Load(const FrontsView& view, const BlockPatternView& pattern, int64_t stored_blocks,
            const double* values, double shift) override {
    ForUnknowns(gpu_, view, pattern, [=] __device__(int64_t, int32_t block, int k, int32_t column) {
      const double diagonal = values[pattern.value_start[pattern.row_start[block + 1] - 1] +
                                     k * (PaddedWidth(pattern.size(block)) + 1)];
      view.scale[column] = diagonal > 0 ? rsqrt(diagonal) : 1;
    });
    ForEach(gpu_, stored_blocks * kLanesPerBlock, [=] __device__(int64_t i) {
      LoadBlock(view, pattern, i / kLanesPerBlock, static_cast<int>(i % kLanesPerBlock), values,
                shift);
    });
  }

  void Permute(const FrontsView& view, const BlockPatternView& pattern, const double* b,
               double* x) override {
    ForUnknowns(gpu_, view, pattern, [=] __device__(int64_t row, int32_t, int, int32_t column) {
      if (b != nullptr) view.x[column] = b[row] * view.scale[column];
      if (x != nullptr) x[row] = view.x[column] * view.scale[column];
    });
  }

  void Factor(const FrontsView& view, Range tasks, int32_t* tickets) override {
    Launch(FactorKernel, view, tasks, tickets);
  }
  void SolveLower(const FrontsView& view, Range tasks, int32_t* tickets) override {
    Launch(SubstitutionKernel<true>, view, tasks, tickets);
  }
  void SolveUpper(const FrontsView& view, Range tasks, int32_t* tickets) override {
    Launch(SubstitutionKernel<false>, view, tasks, tickets);
  }

 private:
  template <typename Kernel>
  void Launch(Kernel kernel, const FrontsView& view, Range tasks, int32_t* tickets) const {
    gpu_.Launch(kernel, {static_cast<unsigned>(tasks.size()), kFrontThreads}, view,
                view.tasks + tasks.begin, tickets);
  }

  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(FrontalKernels, GpuFrontalKernels);

}  // namespace piazzi::internal
