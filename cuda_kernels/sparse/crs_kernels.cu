// Both products use what a general sparse library cannot know: all rows of a panel have one length,
// and the rows of a residual have the same columns. J't is a pass over the columns, whose bits
// repeat.
#include <memory>
#include <type_traits>
#include <vector>

#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/sparse/column_passes.cuh"
#include "kernels/sparse/crs_kernels.h"

namespace piazzi::internal {
namespace {

// Writes are coalesced; the reads of a warp fall in one short stretch of each slot's array.
template <typename T>
__global__ void ScatterKernel(const CellView* slots, int rows, CellChunk chunk, T* values) {
  const auto entry = static_cast<uint32_t>(GlobalThread());
  if (entry >= static_cast<uint32_t>(chunk.count * slots->cell_stride)) return;
  values[slots->Cell(chunk.first_residual) + entry] =
      static_cast<const T*>(chunk.values)[ChunkPosition(slots, rows, chunk.count, entry)];
}

constexpr int kEntriesPerLane = 3;

// 2^shift neighbouring lanes share a row. They read the columns of its residual's first row.
template <typename T, typename V>
__global__ void PanelProductKernel(CrsPanel panel, const T* __restrict__ values, int length,
                                   unsigned rows, int shift, const V* __restrict__ x,
                                   V* __restrict__ t) {
  const int64_t wanted = GlobalThread() >> shift;
  const int row = static_cast<int>(min(wanted, int64_t{panel.rows} - 1)), lanes = 1 << shift;
  const int lane = threadIdx.x & (lanes - 1);
  const int32_t* columns = panel.column + (row - row % rows) * length;
  values += row * length;
  V sum = 0;
  for (int first = lane; first < length; first += kEntriesPerLane * lanes) {
    V terms[kEntriesPerLane];
#pragma unroll
    for (int turn = 0; turn < kEntriesPerLane; ++turn) {
      const int k = min(first + turn * lanes, length - 1);
      terms[turn] = values[k] * x[__ldg(columns + k)];
    }
#pragma unroll
    for (int turn = 0; turn < kEntriesPerLane; ++turn) {
      if (first + turn * lanes < length) sum += terms[turn];
    }
  }
  for (int offset = lanes / 2; offset > 0; offset /= 2)
    sum += __shfl_xor_sync(kWholeWarp, sum, offset);
  if (wanted == row && lane == 0) t[row] = sum;
}

template <typename T>
class GpuCrsProducts final : public CrsProducts {
 public:
  GpuCrsProducts(CudaBackend& gpu, const JacobianView& jacobian, Span<const CrsPanel> panels)
      : gpu_(gpu),
        jacobian_(jacobian),
        panels_(panels.begin(), panels.end()),
        sums_(gpu, jacobian.reduced_columns) {}

  void Multiply(bool fp64, const void* x, void* t) override {
    for (const CrsPanel& panel : panels_) {
      if (panel.rows == 0) continue;
      fp64 ? MultiplyPanel(panel, static_cast<const double*>(x), static_cast<double*>(t))
           : MultiplyPanel(panel, static_cast<const T*>(x), static_cast<T*>(t));
    }
  }

  void MultiplyTransposed(bool fp64, const void* t, double damping, const double* scale,
                          const void* x, void* y, const CgState* cg) override {
    if (fp64) {
      Transposed(static_cast<const double*>(t), damping, scale, static_cast<const double*>(x),
                 static_cast<double*>(y), cg);
    } else {
      Transposed(static_cast<const T*>(t), damping, scale, static_cast<const T*>(x),
                 static_cast<T*>(y), cg);
    }
  }

  template <typename V>
  void Transposed(const V* t, double damping, const double* scale, const V* x, V* y,
                  const CgState* cg) {
    V* table = reinterpret_cast<V*>(table_.Reserve(gpu_, LargestTable(jacobian_)));
    sums_.Zero();
    for (const BatchView& batch : jacobian_.batches) {
      for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
        const ColumnPass<T, V> pass{static_cast<const T*>(jacobian_.values),
                                    slot,
                                    batch.rows,
                                    t + batch.first_row,
                                    batch.rows,
                                    table};
        AddProducts(gpu_.cuda_stream(), pass, sums_.data(), cg);
      }
    }
    const double* sums = sums_.data();
    ForEach(gpu_, sums_.size(), [=] __device__(int64_t i) {
      y[i] = static_cast<V>(sums[i] + damping * scale[i] * x[i]);
    });
  }

 private:
  template <typename V>
  void MultiplyPanel(const CrsPanel& panel, const V* x, V* t) {
    const int length = panel.entries / panel.rows, rows = jacobian_.batches[panel.batch].rows;
    int shift = 0;
    while (1 << shift < kWarp && kEntriesPerLane << shift < length) ++shift;
    gpu_.Launch(PanelProductKernel<T, V>, GridFor(int64_t{panel.rows} << shift), panel,
                static_cast<const T*>(jacobian_.values) + panel.first_value, length, rows, shift, x,
                t + panel.first_row);
  }

  CudaBackend& gpu_;
  JacobianView jacobian_;
  std::vector<CrsPanel> panels_;
  Array<double> sums_, table_;
};

class GpuCrsKernels final : public CrsKernels {
 public:
  explicit GpuCrsKernels(CudaBackend& gpu) : gpu_(gpu) {}

  void BuildStructure(const JacobianView& jacobian, const CrsPanel& panel) override {
    const BatchView& batch = jacobian.batches[panel.batch];
    const CellView* slots = jacobian.backend_slots + batch.first_slot;
    const int rows = batch.rows, length = jacobian.slots[batch.first_slot].row_stride;
    ForEach(gpu_, int64_t{panel.rows} + 1, [=] __device__(int64_t row) {
      panel.row_start[row] = static_cast<int32_t>(row * length);
    });
    ForEach(gpu_, panel.entries, [=] __device__(int64_t entry) {
      panel.column[entry] =
          CrsColumn(slots, rows, panel.residuals.begin, static_cast<uint32_t>(entry));
    });
  }

  void Scatter(const JacobianView& jacobian, const CellChunk& chunk, void* stream) override {
    const BatchView& batch = jacobian.batches[chunk.batch];
    const auto launch = [&](auto* values) {
      Launch(static_cast<cudaStream_t>(stream),
             ScatterKernel<std::remove_pointer_t<decltype(values)>>,
             GridFor(int64_t{chunk.count} * jacobian.slots[batch.first_slot].cell_stride),
             jacobian.backend_slots + batch.first_slot, batch.rows, chunk, values);
    };
    jacobian.single_precision ? launch(static_cast<float*>(jacobian.values))
                              : launch(static_cast<double*>(jacobian.values));
  }

  std::unique_ptr<CrsProducts> MakeProducts(const JacobianView& jacobian,
                                            Span<const CrsPanel> panels) override {
    if (jacobian.single_precision) {
      return std::make_unique<GpuCrsProducts<float>>(gpu_, jacobian, panels);
    }
    return std::make_unique<GpuCrsProducts<double>>(gpu_, jacobian, panels);
  }

 private:
  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(CrsKernels, GpuCrsKernels);

}  // namespace piazzi::internal
