// Where one method's arrays live and its kernels run.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/array.h"
#include "base/memory_scope.h"
#include "kernels/imaging/imaging_kernels.h"
#include "kernels/vector/vector_kernels.h"
#include "piazzi/base/context.h"
#include "piazzi/problems/tomography/geometry.h"
#include "piazzi/solver/summary.h"
#include "problems/tomography/distributed/slab_kernels.h"
#include "problems/tomography/distributed/slabs.h"
#include "problems/tomography/operators/memory_plan.h"
#include "problems/tomography/operators/stored.h"
#include "solver/planning/cost_model.h"

namespace piazzi::internal {

inline constexpr int64_t kFloatBytes = sizeof(float);

// Of so many voxel updates by a projector, with the transfers that a GPU would add.
Work ProjectorWork(double updates);

ScanSizes SizesOf(const tomography::Geometry& upright);

// Arrays must not outlive their workspace.
class Workspace {
 public:
  // `device` is not kAuto. With slabs, the sizes are those of this rank's parts.
  Workspace(Context& context, Device device, ScanSizes sizes, MemoryNeed need, Slabs slabs = {});

  const Slabs& slabs() const { return slabs_; }
  const MemoryPlan& plan() const { return plan_; }
  // The projector runs on device(). The method's arrays, and the kernels below, are on home(),
  // which is the same back end unless the plan is streamed.
  Backend& device() { return *device_; }
  Backend& home() { return overflow_ != nullptr ? *overflow_ : *device_; }
  VectorKernels<float>& vectors() {
    return divided_ ? *divided_->vectors : home().kernels<VectorKernels<float>>();
  }
  ImagingKernels& imaging() {
    return divided_ ? *divided_->imaging : home().kernels<ImagingKernels>();
  }
  CgKernels<float>& cg() { return divided_ ? *divided_->cg : home().kernels<CgKernels<float>>(); }

  Array<float> Filled(int64_t count, double value);
  // The volume of a scan, from the start of an array at home, in a form that outlives this.
  Stored Keep(Array<float> array, const StoredScan& scan);
  // Between an array at home and the caller's, on whichever side is faster and has room. The
  // caller's is on the host unless it is `at_home`.
  Array<float> Import(const Permutation& permutation, const float* host, bool at_home = false);
  void Export(const Permutation& permutation, const Array<float>& array, float* host,
              bool at_home = false);

  // Adds the plan and the peak of memory.
  void Describe(Summary& summary);

 private:
  Backend& host_;
  std::unique_ptr<Backend> overflow_;
  Backend* device_;
  MemoryScope memory_;
  std::optional<MemoryScope> overflow_memory_;
  MemoryPlan plan_;
  Slabs slabs_;
  std::optional<SlabKernels> divided_;
};

}  // namespace piazzi::internal
