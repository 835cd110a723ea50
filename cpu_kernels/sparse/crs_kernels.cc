#include "kernels/sparse/crs_kernels.h"

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/sparse/cell_loops.h"
#include "kernels/vector/host_loops.h"

namespace piazzi::internal {
namespace {

// On the host the block structure beats the column array: it is a ninth of the bytes, and it lets
// the loops run on whole rows of cells.
class HostCrsProducts final : public CrsProducts {
 public:
  HostCrsProducts(Backend& backend, const JacobianView& jacobian)
      : backend_(backend), jacobian_(jacobian) {}

  void Multiply(bool fp64, const void* x, void* t) override {
    InPrecision(fp64, [&](const auto* values, auto zero) {
      using V = decltype(zero);
      const int64_t parts = PartCount(jacobian_, 0);
      backend_.threads().For(parts, [&](int64_t part, int) {
        ForPieces(part, parts, [&](const BatchView& batch, Range range, int64_t first_row) {
          V* rows = static_cast<V*>(t) + first_row;
          std::fill_n(rows, range.size() * batch.rows, zero);
          for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
            AddProduct(values, slot, batch.rows, range, static_cast<const V*>(x), rows);
          }
        });
      });
    });
  }

  void MultiplyTransposed(bool fp64, const void* t, double damping, const double* scale,
                          const void* x, void* y, const CgState* /*cg*/) override {
    InPrecision(fp64, [&](const auto* values, auto zero) {
      using V = decltype(zero);
      ThreadPool& threads = backend_.threads();
      const int64_t size = jacobian_.reduced_columns, parts = PartCount(jacobian_, size / 2);
      const int64_t totals = Carry<V>::Size(jacobian_, parts, size);
      V* result = static_cast<V*>(y);
      ForEach(threads, size, [=](int64_t i) {
        result[i] = static_cast<V>(damping * scale[i] * static_cast<const V*>(x)[i]);
      });
      const auto work = [&](int64_t part, V* first, double* temporary) {
        const Carry<V> sums(first, temporary, totals);
        ForPieces(part, parts, [&](const BatchView& batch, Range range, int64_t first_row) {
          for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
            sums.AddTransposed(values, slot, batch.rows, range,
                               static_cast<const V*>(t) + first_row);
          }
        });
      };
      SumParts<V>(threads, parts, size, totals,
                  scratch_.Reserve(backend_, SumPartsSize<V>(threads, parts, size, totals)), work,
                  [&](const V* sums) { AddInto(size, sums, result); });
    });
  }

 private:
  // Calls body(the values, a zero of the vectors' type).
  template <typename Body>
  void InPrecision(bool fp64, const Body& body) const {
    if (!jacobian_.single_precision) return body(static_cast<const double*>(jacobian_.values), 0.0);
    const auto* values = static_cast<const float*>(jacobian_.values);
    return fp64 ? body(values, 0.0) : body(values, 0.0F);
  }

  template <typename Body>
  void ForPieces(int64_t part, int64_t parts, const Body& body) const {
    VisitPart(
        jacobian_, part, parts, [](Range) {},
        [&](const BatchView& batch, Range range) {
          body(batch, range, batch.first_row + range.begin * batch.rows);
        });
  }

  Backend& backend_;
  JacobianView jacobian_;
  Array<double> scratch_;
};

class HostCrsKernels final : public CrsKernels {
 public:
  explicit HostCrsKernels(Backend& backend) : backend_(backend) {}

  void BuildStructure(const JacobianView& jacobian, const CrsPanel& panel) override {
    const BatchView& batch = jacobian.batches[panel.batch];
    const CellView* slots = &jacobian.slots[batch.first_slot];
    ForEach(backend_.threads(), int64_t{panel.rows} + 1, [&](int64_t row) {
      panel.row_start[row] = static_cast<int32_t>(row * slots->row_stride);
    });
    const auto fill = [&](int64_t i) {
      int32_t* column = panel.column + i * slots->cell_stride;
      for (int row = 0; row < batch.rows; ++row) {
        for (const CellView& slot : jacobian.ReducedSlots(batch)) {
          const int64_t first =
              slot.first_column + int64_t{slot.index[panel.residuals.begin + i]} * slot.width;
          for (int c = 0; c < slot.width; ++c) *column++ = static_cast<int32_t>(first + c);
        }
      }
    };
    ForEach(backend_.threads(), panel.residuals.size(), fill, slots->cell_stride);
  }

  void Scatter(const JacobianView& jacobian, const CellChunk& chunk, void* /*stream*/) override {
    const auto scatter = jacobian.single_precision ? ScatterAs<float> : ScatterAs<double>;
    scatter(jacobian, chunk);
  }

  std::unique_ptr<CrsProducts> MakeProducts(const JacobianView& jacobian,
                                            Span<const CrsPanel> /*panels*/) override {
    return std::make_unique<HostCrsProducts>(backend_, jacobian);
  }

 private:
  template <typename T>
  static void ScatterAs(const JacobianView& jacobian, const CellChunk& chunk) {
    const BatchView& batch = jacobian.batches[chunk.batch];
    const CellView* slots = &jacobian.slots[batch.first_slot];
    T* target = static_cast<T*>(jacobian.values) + slots->Cell(chunk.first_residual);
    for (int entry = 0; entry < chunk.count * slots->cell_stride; ++entry) {
      target[entry] =
          static_cast<const T*>(chunk.values)[ChunkPosition(slots, batch.rows, chunk.count, entry)];
    }
  }

  Backend& backend_;
};

}  // namespace

PIAZZI_HOST_KERNELS(CrsKernels, HostCrsKernels)

}  // namespace piazzi::internal
