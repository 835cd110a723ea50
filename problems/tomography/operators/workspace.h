// Where a call's arrays live and its kernels run.
#pragma once

#include <memory>
#include <optional>

#include "problems/imaging/caller_arrays.h"
#include "problems/imaging/regularized_model.h"
#include "problems/tomography/distributed/slab_kernels.h"
#include "problems/tomography/distributed/slabs.h"
#include "problems/tomography/operators/memory_plan.h"
#include "problems/tomography/operators/scan_arrays.h"

namespace piazzi::internal {

inline constexpr int64_t kFloatBytes = sizeof(float);

// Of so many voxel updates by a projector, with the transfers that a GPU would add.
Work ProjectorWork(double updates);

ScanSizes SizesOf(const tomography::Geometry& canonical,
                  tomography::ProjectorKind kind = tomography::ProjectorKind::kDirect);
// Those of one projection, or their equivalent.
double VoxelUpdates(const tomography::Geometry& canonical, const ScanSizes& sizes);

// The back ends of one call. Arrays must not outlive them.
struct Backends {
  // With `spills`, host arrays lie in temporary files.
  Backends(Backend& chosen, int64_t limit, bool spills = false);

  Backend& device;
  const MemoryScope memory;
  // For what passes between the stages, or overflows a GPU. It has no limit.
  const std::unique_ptr<Backend> host;
  const MemoryScope host_memory;
};

// One method's plan of memory, and the kernels for its arrays.
class Workspace {
 public:
  // With slabs, the sizes are those of this rank's parts.
  Workspace(Backends& backends, ScanSizes sizes, MemoryNeed need, Slabs slabs = {});

  const Slabs& slabs() const { return slabs_; }
  const MemoryPlan& plan() const { return plan_; }
  // The projector runs on device(). The method's arrays, and the kernels below, are on backend(),
  // which is the same unless the plan is streamed.
  Backend& device() { return device_; }
  Backend& backend() { return *kernels_.backend; }
  const ImagingBackend& kernels() { return kernels_; }
  VectorKernels<float>& vectors() { return *kernels_.vectors; }
  ImagingKernels& imaging() { return *kernels_.steps; }

  Array<float> Filled(int64_t count, double value);
  std::string Describe() const;

 private:
  Backend& device_;
  std::unique_ptr<Backend> spill_;
  MemoryPlan plan_;
  Slabs slabs_;
  std::optional<SlabKernels> divided_;
  ImagingBackend kernels_;
};

}  // namespace piazzi::internal
