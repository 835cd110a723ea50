// J x is cuSPARSE's, but for FP32 times FP64, which it has only from CUDA 12.5 on. Its transposed
// product does not repeat bit for bit, so J't is our own pass over the columns.
#include <cusparse.h>

#include <array>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/sparse/column_passes.cuh"
#include "kernels/sparse/crs_kernels.h"

namespace piazzi::internal {
namespace {

void Check(cusparseStatus_t status, const char* what) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  throw Failure(Status(StatusCode::kDeviceFailure,
                       std::string(what) + ": " + cusparseGetErrorString(status)));
}

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <typename T>
constexpr cudaDataType kDataType = std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_64F;

// Writes are coalesced; the reads of a warp fall in one short stretch of each slot's array.
template <typename T>
__global__ void ScatterKernel(const CellView* slots, int rows, CellChunk chunk, T* values) {
  const auto entry = static_cast<uint32_t>(GlobalThread());
  if (entry >= static_cast<uint32_t>(chunk.count * slots->cell_stride)) return;
  values[slots->Cell(chunk.first_residual) + entry] =
      static_cast<const T*>(chunk.values)[ChunkPosition(slots, rows, chunk.count, entry)];
}

constexpr int kLanesPerRow = 4;

// All rows of a panel have one length.
__global__ void MixedProductKernel(const float* values, const int32_t* columns, int rows,
                                   int length, const double* x, double* t) {
  const int64_t row = GlobalThread() / kLanesPerRow;
  double sum = 0;
  for (int k = threadIdx.x % kLanesPerRow; row < rows && k < length; k += kLanesPerRow) {
    sum += values[row * length + k] * __ldg(x + columns[row * length + k]);
  }
  for (int offset = kLanesPerRow / 2; offset > 0; offset /= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, offset);
  }
  if (row < rows && threadIdx.x % kLanesPerRow == 0) t[row] = sum;
}

// One panel times vectors.
template <typename T>
class PanelProduct {
 public:
  PanelProduct(const JacobianView& jacobian, const CrsPanel& panel)
      : panel_(panel),
        columns_(jacobian.reduced_columns),
        values_(static_cast<T*>(jacobian.values) + panel.first_value) {
    cusparseSpMatDescr_t matrix = nullptr;
    Check(cusparseCreateCsr(&matrix, panel.rows, columns_, panel.entries, panel.row_start,
                            panel.column, values_, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_BASE_ZERO, kDataType<T>),
          "describing the CRS matrix");
    matrix_ = {matrix, cusparseDestroySpMat};
  }

  void Multiply(CudaBackend& gpu, cusparseHandle_t library, const T* x, T* t) {
    const T one = 1, zero = 0;
    const auto input = Describe(columns_, const_cast<T*>(x)),
               output = Describe(panel_.rows, t + panel_.first_row);
    const auto call = [&](auto function, auto last) {
      Check(function(library, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix_.get(), input.get(),
                     &zero, output.get(), kDataType<T>, CUSPARSE_SPMV_CSR_ALG2, last),
            "multiplying by the CRS matrix");
    };
    if (buffer_.empty()) {
      size_t bytes = 0;
      call(cusparseSpMV_bufferSize, &bytes);
      buffer_ = Array<std::byte>(gpu, static_cast<int64_t>(bytes) + 1);
    }
    call(cusparseSpMV, buffer_.data());
  }

  template <typename V>
  void Multiply(CudaBackend& gpu, cusparseHandle_t /*library*/, const V* x, V* t) {
    if (panel_.rows == 0) return;
    gpu.Launch(MixedProductKernel, GridFor(int64_t{panel_.rows} * kLanesPerRow), values_,
               panel_.column, panel_.rows, panel_.entries / panel_.rows, x, t + panel_.first_row);
  }

 private:
  static Owned<cusparseDnVecDescr_t> Describe(int64_t size, T* values) {
    cusparseDnVecDescr_t vector = nullptr;
    Check(cusparseCreateDnVec(&vector, size, values, kDataType<T>), "describing a vector");
    return {vector, cusparseDestroyDnVec};
  }

  CrsPanel panel_;
  int64_t columns_;
  T* values_;
  Owned<cusparseSpMatDescr_t> matrix_;
  Array<std::byte> buffer_;
};

template <typename T>
class GpuCrsProducts final : public CrsProducts {
 public:
  GpuCrsProducts(CudaBackend& gpu, cusparseHandle_t library, const JacobianView& jacobian,
                 Span<const CrsPanel> panels)
      : gpu_(gpu), library_(library), jacobian_(jacobian), sums_(gpu, jacobian.reduced_columns) {
    for (const CrsPanel& panel : panels) panels_.emplace_back(jacobian, panel);
  }

  void Multiply(bool fp64, const void* x, void* t) override {
    if (fp64) {
      for (auto& panel : panels_)
        panel.Multiply(gpu_, library_, static_cast<const double*>(x), static_cast<double*>(t));
    } else {
      for (auto& panel : panels_)
        panel.Multiply(gpu_, library_, static_cast<const T*>(x), static_cast<T*>(t));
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
  CudaBackend& gpu_;
  cusparseHandle_t library_;
  JacobianView jacobian_;
  std::vector<PanelProduct<T>> panels_;
  Array<double> sums_, table_;
};

class GpuCrsKernels final : public CrsKernels {
 public:
  explicit GpuCrsKernels(CudaBackend& gpu) : gpu_(gpu) {
    cusparseHandle_t library = nullptr;
    Check(cusparseCreate(&library), "starting cuSPARSE");
    library_ = {library, cusparseDestroy};
    Check(cusparseSetStream(library, gpu_.cuda_stream()), "starting cuSPARSE");
    WarmUp<float>();
    WarmUp<double>();
  }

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
      return std::make_unique<GpuCrsProducts<float>>(gpu_, library_.get(), jacobian, panels);
    }
    return std::make_unique<GpuCrsProducts<double>>(gpu_, library_.get(), jacobian, panels);
  }

 private:
  // cuSPARSE loads each kernel at its first use. This multiplies by a matrix of one zero.
  template <typename T>
  void WarmUp() {
    const int32_t starts[] = {0, 1};
    Array<int32_t> row_start(gpu_, Span<const int32_t>(starts, 2));
    Array<T> zero(gpu_, 1), product(gpu_, 1);
    zero.Zero();
    JacobianView matrix;
    matrix.values = zero.data();
    matrix.reduced_columns = 1;
    PanelProduct<T>(matrix, {0, {0, 1}, 0, 0, 1, 1, row_start.data(), row_start.data()})
        .Multiply(gpu_, library_.get(), zero.data(), product.data());
  }

  CudaBackend& gpu_;
  Owned<cusparseHandle_t> library_;
};

const bool kPrepared = PrepareOnOpening([](CudaBackend& gpu) { gpu.gpu_kernels<CrsKernels>(); });

}  // namespace

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(CrsKernels, GpuCrsKernels);

}  // namespace piazzi::internal
