// Building the CRS view on the GPU, and updating its values from pinned memory.
#include <absl/strings/str_format.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "evaluation/jacobian.h"
#include "kernel_benchmark.h"
#include "stored_permutation.h"

namespace benchmarks {
namespace {

using namespace piazzi::internal;  // NOLINT(google-build-using-namespace)

void Print(const char* name, double amount, const char* unit, double base) {
  absl::PrintF("  %-36s %9.2f %s %7.3f\n", name, amount, unit, amount / base);
}

void MeasureStructure(GpuBackend& gpu, Backend& host, const Program& program,
                      const Jacobian& jacobian) {
  const CrsPanel& panel = jacobian.panels()[0];
  const double on_gpu =
      Seconds(gpu, 1, [&] { gpu.kernels<CrsKernels>().BuildStructure(jacobian.page(0), panel); });

  std::vector<OrderedBatch> batches;
  batches.push_back(OrderBatch(host, program, program.batches[0]));
  const Jacobian twin(host, program, batches, jacobian.layout());
  Array<int32_t> row_start(host, panel.rows + 1), column(host, panel.entries);
  CrsPanel host_panel = panel;
  host_panel.row_start = row_start.data();
  host_panel.column = column.data();
  const double on_host = Seconds(gpu, 1, [&] {
    host.kernels<CrsKernels>().BuildStructure(twin.page(0), host_panel);
    gpu.Upload(panel.row_start, row_start.data(), row_start.bytes());
    gpu.Upload(panel.column, column.data(), column.bytes());
  });
  Print("structure built on the GPU", 1e3 * on_gpu, "ms", 1e3 * on_gpu);
  Print("built on the CPU, and uploaded", 1e3 * on_host, "ms", 1e3 * on_gpu);
}

void MeasureUpdate(GpuBackend& gpu, const Jacobian& jacobian) {
  const JacobianView& view = jacobian.page(0);
  const BatchView& batch = view.batches[0];
  const int64_t entries = jacobian.panels()[0].entries, each = view.slots[0].cell_stride;
  const int64_t value_bytes = jacobian.value_bytes(), bytes = entries * value_bytes;
  const int64_t chunk_size = StagingBuffer::kBytes / value_bytes / each;
  const std::shared_ptr<std::byte> pinned = gpu.AllocatePinned(bytes);
  auto* words = reinterpret_cast<uint32_t*>(pinned.get());
  std::iota(words, words + bytes / 4, 0U);

  const auto for_chunks = [&](const auto& body) {
    for (int64_t first = 0; first < batch.count; first += chunk_size) {
      body(static_cast<int32_t>(first),
           static_cast<int32_t>(std::min(chunk_size, batch.count - first)));
    }
  };
  const auto update = [&](const auto& unpack) {
    gpu.ForkTransfers();
    for_chunks([&](int32_t first, int32_t count) {
      gpu.WithStagingBuffer([&](StagingBuffer& staging) {
        staging.SendAndUnpack(pinned.get() + first * each * value_bytes, count * each * value_bytes,
                              [&](const std::byte* values, void* stream) {
                                unpack(CellChunk{values, 0, first, count}, stream);
                              });
      });
    });
    gpu.JoinTransfers();
  };
  const auto download = [&] {
    std::vector<std::byte> values(bytes);
    gpu.Download(values.data(), view.values, bytes);
    gpu.Zero(view.values, bytes);
    return values;
  };

  std::vector<uint32_t> positions;
  positions.reserve(entries);
  for_chunks([&](int32_t, int32_t count) {
    for (int64_t entry = 0; entry < count * each; ++entry) {
      positions.push_back(ChunkPosition(view.slots.data(), batch.rows, count, entry));
    }
  });
  const Array<uint32_t> table(gpu, positions);
  auto& kernels = gpu.kernels<CrsKernels>();
  const auto compute = [&] {
    update([&](const CellChunk& chunk, void* stream) { kernels.Scatter(view, chunk, stream); });
  };
  const auto look_up = [&] {
    update([&](const CellChunk& chunk, void* stream) {
      const int64_t first = chunk.first_residual * each;
      Permute(stream, jacobian.value_bytes(), chunk.count * each, table.data() + first,
              chunk.values, jacobian.Address(first));
    });
  };
  // The speed of the bus drifts, so the three take turns, and each keeps its best round.
  double copy = HUGE_VAL, computed = HUGE_VAL, stored = HUGE_VAL;
  for (int round = 0; round < 4; ++round) {
    copy = std::min(copy, Seconds(gpu, 1, [&] { gpu.Upload(view.values, pinned.get(), bytes); }));
    computed = std::min(computed, Seconds(gpu, 1, compute));
    stored = std::min(stored, Seconds(gpu, 1, look_up));
  }
  const std::vector<std::byte> expected = download();
  compute();
  Print("plain pinned copy", 1e3 * copy, "ms", 1e3 * copy);
  Print("update, positions computed", 1e3 * computed, "ms", 1e3 * copy);
  Print("update, positions stored", 1e3 * stored, "ms", 1e3 * copy);
  if (download() != expected) absl::PrintF("  THE TWO UPDATES DIFFER\n");
}

}  // namespace

void MeasureCrs(piazzi::Context& context, const Program& program, bool single_precision) {
  GpuBackend& gpu = context.gpu();
  const auto megabytes = [&] { return static_cast<double>(gpu.used_bytes()) / 1e6; };
  const double idle = megabytes();
  std::vector<OrderedBatch> batches;
  batches.push_back(UploadBatch(gpu, program, program.batches[0],
                                OrderBatch(context.host(), program, program.batches[0])));
  const double blocks = megabytes() - idle;
  const Jacobian jacobian(gpu, program, batches, {JacobianForm::kCrs, single_precision});
  const CrsPanel& panel = jacobian.panels()[0];
  const double matrix = ((4.0 + jacobian.value_bytes()) * panel.entries + 4.0 * panel.rows) / 1e6;

  absl::PrintF("CRS view in %s\n", single_precision ? "FP32" : "FP64");
  Print("matrix", matrix, "MB", matrix);
  Print("block structure, while building", blocks, "MB", matrix);
  Print("index of the transposed product", megabytes() - idle - blocks - matrix, "MB", matrix);
  Print("a stored permutation would add", 4e-6 * panel.entries, "MB", matrix);
  MeasureStructure(gpu, context.host(), program, jacobian);
  MeasureUpdate(gpu, jacobian);
}

}  // namespace benchmarks
