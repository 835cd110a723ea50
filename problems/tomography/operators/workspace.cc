#include "problems/tomography/operators/workspace.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <vector>

#include "problems/tomography/operators/projector.h"
#include "problems/tomography/operators/spill_backend.h"

namespace piazzi::internal {

Work ProjectorWork(double updates) {
  constexpr double kLaunches = 400;
  return Work(Operation::kVoxelUpdate, updates) + Work(Operation::kLaunch, kLaunches);
}

ScanSizes SizesOf(const tomography::Geometry& upright) {
  const auto& size = upright.grid.size;
  return {size[1], static_cast<int>(upright.views.size()), kFloatBytes * size[0] * size[2],
          kFloatBytes * upright.pixels_per_view(), ProjectorPlan(upright).ScratchBytesPerView()};
}

Workspace::Workspace(Context& context, Device device, ScanSizes sizes, MemoryNeed need, Slabs slabs)
    : host_(context.host()),
      device_(device == Device::kGpu ? &context.gpu() : &host_),
      memory_(*device_, context.options().memory_limit),
      slabs_(std::move(slabs)) {
  const bool gpu = device == Device::kGpu;
  slabs_.AddNeeds(sizes, need);
  plan_ = PlanMemory(sizes, need, device_->available_bytes(), gpu);
  // Arrays travel only between homes of one kind.
  if (slabs_.ranks().Any(plan_.streamed) && !plan_.streamed) {
    need.array_bytes = device_->available_bytes();
    plan_ = PlanMemory(sizes, need, device_->available_bytes(), gpu);
  }
  if (plan_.streamed) overflow_ = (gpu ? MakeHostBackend : MakeSpillBackend)(host_.threads());
  if (plan_.streamed) overflow_memory_.emplace(*overflow_, 0);
  if (slabs_.divided()) divided_.emplace(slabs_, home());
}

Array<float> Workspace::Filled(int64_t count, double value) {
  Array<float> array(home(), count);
  vectors().Fill(count, value, array.data());
  return array;
}

Stored Workspace::Keep(Array<float> array, const StoredScan& scan) {
  const int64_t voxels = scan.geometry.grid.count();
  if (home().is_gpu() && scan.projections.on_gpu()) return {home(), std::move(array), voxels};
  return {host_, Stored::Borrow(home(), {array.data(), voxels}).ToVector()};
}

Array<float> Workspace::Import(const Permutation& permutation, const float* host, bool at_home) {
  Array<float> array(home(), permutation.shape.count());
  if (at_home || !home().is_gpu()) {
    imaging().Permute(permutation, host, array.data());
  } else if (home().available_bytes() >= array.bytes()) {
    const Array<float> copy(home(), {host, array.size()});
    imaging().Permute(permutation, copy.data(), array.data());
  } else {
    std::vector<float> copy(array.size());
    host_.kernels<ImagingKernels>().Permute(permutation, host, copy.data());
    array.Upload(copy.data());
  }
  return array;
}

void Workspace::Export(const Permutation& permutation, const Array<float>& array, float* host,
                       bool at_home) {
  if (at_home || !home().is_gpu()) {
    imaging().Permute(permutation, array.data(), host);
  } else if (home().available_bytes() >= array.bytes()) {
    Array<float> copy(home(), array.size());
    imaging().Permute(permutation, array.data(), copy.data());
    copy.Download(host);
  } else {
    host_.kernels<ImagingKernels>().Permute(permutation, array.ToVector().data(), host);
  }
}

void Workspace::Describe(Summary& summary) {
  const bool gpu = device_->is_gpu();
  summary.plan = {gpu ? Device::kGpu : Device::kCpu, gpu ? Evaluation::kDevice : Evaluation::kHost,
                  LinearSolver::kCgnr, Precision::kMixed,
                  "a matrix-free projector, with all arrays in memory"};
  if (plan_.streamed) {
    summary.plan.reason = absl::StrFormat(
        "a matrix-free projector, fed slabs %d voxels thick and batches of %d views to fit the "
        "memory limit",
        plan_.slab_lines, plan_.batch_views);
  }
  int64_t& peak = gpu ? summary.peak_device_bytes : summary.peak_host_bytes;
  peak = std::max(peak, memory_.peak_bytes());
  if (gpu && plan_.streamed) {
    summary.peak_host_bytes = std::max(summary.peak_host_bytes, overflow_memory_->peak_bytes());
  }
}

}  // namespace piazzi::internal
