// Turns evaluated chunks into costs, cells and sums over tracks.
#include "kernels/sparse/evaluation_kernels.h"

#include <type_traits>

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/packed.h"
#include "cpu_kernels/sparse/chunk.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

// Turns the lanes of one strip of a slot into cells, and sums the gradient before rounding.
template <typename T, int kWidth>
void WriteStrip(const Chunk& chunk, int rows, int column, const int32_t* index, int64_t tangent,
                const SlotOutput& output) {
  using Row = Packed<double, kWidth>;
  const double* first_row = chunk.derivative(0, column);
  const int64_t row_step = chunk.derivative(1, column) - first_row;
  const double* residuals = chunk.residual(0);
  const SlotOutput out = output;
  const int count = chunk.count();
  // The sums of one variable stay in registers, where they do not wait for each other's stores.
  const bool shared = AllEqual(index, count);
  Row gradient{}, diagonal{};
  for (int lane = 0; lane < count; ++lane) {
    for (int row = 0; row < rows; ++row) {
      const Row entries = Row::Gather(first_row + row * row_step + lane, kChunk);
      if (out.cells != nullptr) {
        entries.Store(static_cast<T*>(out.cells) + lane * out.cell_stride + row * out.row_stride);
      }
      gradient += residuals[row * kChunk + lane] * entries;
      diagonal += entries * entries;
    }
    if (out.gradient == nullptr || (shared && lane + 1 < count)) continue;
    gradient.AddTo(out.gradient + index[lane] * tangent);
    diagonal.AddTo(out.diagonal + index[lane] * tangent);
    gradient = diagonal = Row{};
  }
}

template <typename T>
void WriteSlots(const Chunk& chunk, int rows, int64_t first, int64_t done,
                const SlotOutput* outputs) {
  chunk.ForFreeSlots([&](const SlotInput& slot, int s, int column) {
    ForStrips(slot.tangent, [&](auto width, int strip) {
      SlotOutput output = outputs[s];
      if (output.cells != nullptr) {
        output.cells = static_cast<T*>(output.cells) + done * output.cell_stride + strip;
      }
      if (output.gradient != nullptr) {
        output.gradient += strip;
        output.diagonal += strip;
      }
      WriteStrip<T, width>(chunk, rows, column + strip, slot.index + first, slot.tangent, output);
    });
  });
}

// Adds the chunk to the TrackSumsSize() sums of the variables whose columns begin at `column`.
template <typename Rows, typename Width>
void AddToTracks(const Chunk& chunk, Rows rows, Width width, int column, const int32_t* index,
                 double* sums) {
  double terms[TrackSumsSize(kLargestEliminated) * kChunk];
  const int count = chunk.count(), size = TrackSumsSize(width);
  const double *cells = chunk.derivative(0, column), *residuals = chunk.residual(0);
  const int64_t row_step = chunk.derivative(1, column) - cells;
  for (int lane = 0; lane < count; lane += kLanes) {
    // One of the sums is the dot product of two columns.
    const auto dot = [&](int sum, int a, const double* other, int64_t other_step) {
      Lanes product = 0.0;
      for (int row = 0; row < rows; ++row) {
        product += LoadLanes(cells + row * row_step + a * kChunk + lane) *
                   LoadLanes(other + row * other_step + lane);
      }
      StoreLanes(product, terms + sum * kChunk + lane);
    };
    for (int a = 0; a < width; ++a) {
      dot(1 + a, a, residuals, kChunk);
      for (int b = 0; b <= a; ++b) {
        dot(1 + width + InTriangle(a, b), a, cells + b * kChunk, row_step);
      }
    }
  }
  for (int lane = 0; lane < count; ++lane) terms[lane] = chunk.cost(lane);
  const auto add = [&](auto strip_width, int strip) {
    for (int lane = 0; lane < count; ++lane) {
      Packed<double, strip_width>::Gather(terms + strip * kChunk + lane, kChunk)
          .AddTo(sums + int64_t{index[chunk.member(lane)]} * size + strip);
    }
  };
  if constexpr (std::is_same_v<Width, int>) {
    ForStrips(size, add);
  } else {
    add(Fixed<TrackSumsSize(Width())>(), 0);
  }
}

class HostEvaluationKernels final : public EvaluationKernels {
 public:
  explicit HostEvaluationKernels(Backend& /*backend*/) {}

  double Cost(const BatchInput& batch, Range range, int slot, double* track_costs,
              double* scratch) override {
    Chunk chunk(batch, scratch);
    if (track_costs != nullptr) chunk.FollowTracks(slot);
    return chunk.ForEach(range, false, [&] {
      for (int lane = 0; track_costs != nullptr && lane < chunk.count(); ++lane) {
        track_costs[batch.slots[slot].index[chunk.member(lane)]] += chunk.cost(lane);
      }
    });
  }

  double Linearize(const BatchInput& batch, Range range, const BatchOutput& output,
                   double* scratch) override {
    Chunk chunk(batch, scratch);
    const auto write = output.single_precision ? WriteSlots<float> : WriteSlots<double>;
    return chunk.ForEach(range, true, [&] {
      const int64_t first = chunk.member(0);
      write(chunk, batch.rows, first, first - range.begin, output.slots);
      if (output.residuals != nullptr) {
        chunk.WriteResiduals(output.residuals + (first - range.begin) * batch.rows);
      }
    });
  }

  double SumTracks(const BatchInput& batch, Range range, int slot, double* sums,
                   double* scratch) override {
    Chunk chunk(batch, scratch);
    chunk.WantOnly(slot);
    chunk.FollowTracks(slot);
    const SlotInput& input = batch.slots[slot];
    int column = 0;
    for (int s = 0; s < slot; ++s) column += batch.slots[s].size;
    return chunk.ForEach(range, true, [&] {
      if (input.tangent == 3 && batch.rows == 2) {
        return AddToTracks(chunk, Fixed<2>(), Fixed<3>(), column, input.index, sums);
      }
      AddToTracks(chunk, batch.rows, input.tangent, column, input.index, sums);
    });
  }

  double Residuals(const BatchInput& batch, Range range, double* residuals,
                   double* scratch) override {
    Chunk chunk(batch, scratch);
    return chunk.ForEach(range, false, [&] {
      chunk.WriteResiduals(residuals + (chunk.member(0) - range.begin) * batch.rows);
    });
  }
};

}  // namespace

PIAZZI_HOST_KERNELS(EvaluationKernels, HostEvaluationKernels)

}  // namespace piazzi::internal
