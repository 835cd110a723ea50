#include "evaluation/ordered_batch.h"

#include "kernels/vector/index_kernels.h"

namespace piazzi::internal {
namespace {

void FindTrackStarts(Backend& backend, const Program& program, const ProgramBatch& batch,
                     OrderedBatch& ordered) {
  if (batch.eliminated_slot < 0) return;
  ordered.track_start = Array<int32_t>(backend, int64_t{program.eliminated_count()} + 1);
  backend.kernels<IndexKernels>().FindStarts(batch.count, ordered.index[batch.eliminated_slot],
                                             program.eliminated_count(),
                                             ordered.track_start.data());
}

void SortByTrack(Backend& backend, const Program& program, const ProgramBatch& batch,
                 OrderedBatch& ordered) {
  auto& kernels = backend.kernels<IndexKernels>();
  ordered.order = Array<int32_t>(backend, batch.count);
  ordered.storage.resize(batch.slots.size());
  const auto replace = [&](size_t slot, const auto& fill) {
    Array<int32_t> sorted(backend, batch.count);
    fill(ordered.index[slot], sorted.data());
    ordered.index[slot] = sorted.data();
    ordered.storage[slot] = std::move(sorted);
    if (backend.is_gpu()) ordered.unsorted[slot] = {};
  };
  replace(batch.eliminated_slot, [&](const int32_t* keys, int32_t* sorted) {
    kernels.Sort(batch.count, keys, program.eliminated_count(), sorted, ordered.order.data());
  });
  for (size_t slot = 0; slot < batch.slots.size(); ++slot) {
    if (static_cast<int>(slot) == batch.eliminated_slot) continue;
    replace(slot, [&](const int32_t* index, int32_t* sorted) {
      kernels.Gather(batch.count, ordered.order.data(), index, sorted);
    });
  }
}

}  // namespace

OrderedBatch OrderBatch(Backend& backend, const Program& program, const ProgramBatch& batch) {
  OrderedBatch ordered;
  ordered.index.reserve(batch.slots.size());
  for (const ProgramSlot& slot : batch.slots) {
    ordered.index.push_back(
        backend.is_gpu() ? ordered.unsorted.emplace_back(slot.index, backend, kGpuAlignment).data()
                         : slot.IndexOnHost());
  }
  bool sorted = true;
  for (int slot = 0; slot < static_cast<int>(batch.slots.size()); ++slot) {
    const int32_t limit = program.groups[batch.slots[slot].group].count;
    const IndexReport report =
        backend.kernels<IndexKernels>().Inspect(batch.count, ordered.index[slot], limit);
    if (report.first_bad >= 0) throw Failure(BadIndex(batch, slot, report.first_bad, limit));
    if (slot == batch.eliminated_slot) sorted = report.sorted;
  }
  if (!sorted) SortByTrack(backend, program, batch, ordered);
  FindTrackStarts(backend, program, batch, ordered);
  return ordered;
}

OrderedBatch UploadBatch(Backend& gpu, const Program& program, const ProgramBatch& batch,
                         const OrderedBatch& on_host) {
  OrderedBatch ordered;
  for (size_t slot = 0; slot < batch.slots.size(); ++slot) {
    const bool needed = program.groups[batch.slots[slot].group].free;
    const Span<const int32_t> index(on_host.index[slot], needed ? batch.count : 0);
    ordered.index.push_back(ordered.storage.emplace_back(gpu, index).data());
  }
  FindTrackStarts(gpu, program, batch, ordered);
  return ordered;
}

}  // namespace piazzi::internal
