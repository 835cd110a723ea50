#include "problems/tomography/operators/workspace.h"

#include <absl/strings/str_format.h>

#include "problems/tomography/operators/fourier_projector.h"
#include "problems/tomography/operators/spill_backend.h"

namespace piazzi::internal {

Work ProjectorWork(double updates) {
  constexpr double kLaunches = 400;
  return Work(Operation::kVoxelUpdate, updates) + Work(Operation::kLaunch, kLaunches);
}

ScanSizes SizesOf(const tomography::Geometry& canonical, tomography::ProjectorKind kind) {
  const auto& size = canonical.grid.size;
  const ProjectorPlan plan(canonical);
  return {size[1],
          static_cast<int>(canonical.views.size()),
          kFloatBytes * size[0] * size[2],
          kFloatBytes * canonical.pixels_per_view(),
          plan.ScratchBytesPerView(),
          PlanGridding(canonical, plan.pass.planar && plan.warps.empty(), kind),
          kind == tomography::ProjectorKind::kFourier};
}

double VoxelUpdates(const tomography::Geometry& canonical, const ScanSizes& sizes) {
  return sizes.gridding ? EquivalentUpdates(*sizes.gridding) * canonical.rows
                        : static_cast<double>(canonical.grid.count()) * sizes.views;
}

Backends::Backends(Backend& chosen, int64_t limit, bool spills)
    : device(chosen),
      memory(chosen, limit),
      host((spills ? MakeSpillBackend : MakeHostBackend)(chosen.threads())),
      host_memory(*host, 0) {}

Workspace::Workspace(Backends& backends, ScanSizes sizes, MemoryNeed need, Slabs slabs)
    : device_(backends.device), slabs_(std::move(slabs)), kernels_(device_) {
  const bool gpu = device_.is_gpu();
  slabs_.AddNeeds(sizes, need);
  plan_ = PlanMemory(sizes, need, device_.available_bytes(), gpu);
  // Arrays travel only between back ends of one kind.
  if (slabs_.ranks().Any(plan_.streamed) && !plan_.streamed) {
    need.array_bytes = device_.available_bytes();
    plan_ = PlanMemory(sizes, need, device_.available_bytes(), gpu);
  }
  if (plan_.streamed && !gpu) spill_ = MakeSpillBackend(device_.threads());
  if (plan_.streamed) kernels_ = ImagingBackend(gpu ? *backends.host : *spill_);
  if (!slabs_.divided()) return;
  divided_.emplace(slabs_, backend());
  kernels_.vectors = divided_->vectors.get();
  kernels_.steps = divided_->imaging.get();
  kernels_.cg = divided_->cg.get();
}

Array<float> Workspace::Filled(int64_t count, double value) {
  Array<float> array(backend(), count);
  vectors().Fill(count, value, array.data());
  return array;
}

std::string Workspace::Describe() const {
  if (plan_.gridding) return "a Fourier projector";
  if (!plan_.streamed) return "a matrix-free projector, with all arrays in memory";
  return absl::StrFormat(
      "a matrix-free projector, fed slabs %d voxels thick and batches of %d views to fit the "
      "memory limit",
      plan_.slab_lines, plan_.batch_views);
}

}  // namespace piazzi::internal
