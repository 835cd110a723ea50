#include "problems/tomography/operators/memory_plan.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "piazzi/base/status.h"

namespace piazzi::internal {
namespace {

// Beyond these, more memory buys no speed.
constexpr int64_t kGpuScratchBytes = int64_t{256} << 20, kHostScratchBytes = int64_t{32} << 20;
constexpr int64_t kUpdateSlabBytes = int64_t{256} << 20;

int Count(int64_t bytes, int64_t each, int maximum) {
  return static_cast<int>(std::clamp<int64_t>(bytes / each, 1, maximum));
}

[[noreturn]] void Refuse(int64_t needed, int64_t available, bool gpu) {
  throw Failure(Status(StatusCode::kOutOfMemory,
                       absl::StrFormat("this scan needs at least %d bytes of %s memory, and %d are "
                                       "allowed",
                                       needed, gpu ? "GPU" : "working", available)));
}

MemoryPlan PlanDirect(const ScanSizes& sizes, const MemoryNeed& need, int64_t available, bool gpu) {
  const bool updates = need.update_views > 0;
  const int64_t min_scratch = sizes.scratch_bytes_per_view;
  const int64_t more_scratch =
      std::min(min_scratch * ((updates ? need.update_views : sizes.views) - 1),
               gpu ? kGpuScratchBytes : kHostScratchBytes);
  MemoryPlan plan;

  // An update back-projects corrections, and ones, into two slabs.
  const int64_t update_line = updates ? 2 * sizes.line_bytes : 0;
  int64_t spare = available - need.array_bytes - min_scratch -
                  need.update_views * sizes.view_bytes - update_line;
  if (spare >= 0) {
    plan.scratch_bytes = min_scratch + std::min(more_scratch, spare / 2);
    spare -= plan.scratch_bytes - min_scratch;
    plan.batch_views = sizes.views;
    plan.slab_lines = updates ? Count(std::min(spare + update_line, 2 * kUpdateSlabBytes),
                                      update_line, sizes.lines)
                              : sizes.lines;
    return plan;
  }

  if (need.resident) Refuse(available - spare, available, gpu);

  // Slabs and batches each have two buffers, so that one travels while the other is in use.
  const int64_t line = 2 * sizes.line_bytes + update_line;
  const int64_t view = (updates ? 3 : 2) * sizes.view_bytes;
  spare = available - min_scratch - line - view;
  if (spare < 0) Refuse(available - spare, available, gpu);
  plan.streamed = true;
  plan.scratch_bytes = min_scratch + std::min(more_scratch, spare / 8);
  plan.batch_views = Count(spare / 3 + view, view, updates ? need.update_views : sizes.views);
  plan.slab_lines =
      Count(available - plan.scratch_bytes - plan.batch_views * view, line, sizes.lines);
  return plan;
}

}  // namespace

// On the CPU, the Fourier projector also reaches arrays that are streamed.
MemoryPlan PlanMemory(const ScanSizes& sizes, const MemoryNeed& need, int64_t available, bool gpu) {
  if (!sizes.gridding) return PlanDirect(sizes, need, available, gpu);
  GriddingPass pass = *sizes.gridding;
  const int64_t direct = sizes.scratch_bytes_per_view + 4 * sizes.line_bytes + 3 * sizes.view_bytes;
  const int64_t resident = direct + need.array_bytes + need.update_views * sizes.view_bytes;
  const auto fits = [&](int64_t others) {
    return pass.ScratchBytes(gpu, pass.slices_at_once) <= available - others;
  };
  pass.slices_at_once = std::min(pass.slices, GriddingPass::kMaxSlicesAtOnce / (gpu ? 1 : 2));
  while (pass.slices_at_once > 1 && !fits(resident)) pass.slices_at_once /= 2;
  const int64_t scratch = pass.ScratchBytes(gpu, pass.slices_at_once),
                others = gpu ? resident : direct;
  if (!fits(others)) {
    if (sizes.must_grid) Refuse(scratch + others, available, gpu);
    return PlanDirect(sizes, need, available, gpu);
  }
  MemoryPlan plan = PlanDirect(sizes, need, available - scratch, gpu);
  plan.gridding = pass;
  return plan;
}

}  // namespace piazzi::internal
