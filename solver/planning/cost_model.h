// What work takes on the CPU and on a GPU, and so which of them gets a job. No choice here sees the
// number of threads, a clock or an earlier call, so none of those can change a result.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "piazzi/base/context.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

// The units in which work is counted. cost_model.cc has the price of each.
enum class Operation {
  kLaunch,          // A kernel, or a threaded loop, that the next one waits for.
  kTransferByte,    // To the GPU or back.
  kDerivative,      // An entry of the Jacobian: evaluated, summed and eliminated.
  kHostDerivative,  // The same, by a functor that has no GPU code.
  kProductEntry,    // An entry of the Jacobian, in a product with the reduced system.
  kAssemblyUpdate,  // An entry of a product of two cells, added to an explicit matrix.
  kBlockSearch,     // Finding the block for such a product.
  kPatternResidual,
  kPatternPair,  // Of residuals that share a track, while the pattern is found.
  kOrderedBlock,
  kOrderedLink,  // Between two blocks.
  kDenseFlop,
  kDenseEntry,
  kDenseColumn,
  kSubstitutedColumn,  // On the longest path of a GPU's triangular solves.
  kFrontTile,
  kHostFactorFlop,  // Of a sparse factor.
  kHostFactorEntry,
  kVoxelUpdate,  // A voxel in one view of a projector.
  kPixelPass,    // A pixel in one pass of a short filter.
  kCount,
};

class Work {
 public:
  Work() = default;
  Work(Operation operation, double count) { counts_[static_cast<int>(operation)] = count; }

  Work operator+(const Work& other) const;
  Work operator*(double times) const;

  // In seconds: on one core if there is no `gpu`.
  double Seconds(const std::optional<GpuInfo>& gpu = {}) const;
  // On the cores of a usual workstation.
  double ThreadedSeconds() const;

 private:
  std::array<double, static_cast<int>(Operation::kCount)> counts_ = {};
};

struct Hardware {
  std::optional<GpuInfo> gpu;  // Empty until it is open.
  std::string why_no_gpu;
  int64_t gpu_bytes = 0;  // Free, and within the limit.
  int64_t host_bytes = Backend::kUnlimited;
  bool free_to_open = false;  // The time that a GPU takes to open does not count.
};

// What a context has, without opening its GPU.
Hardware HardwareOf(const Context& context);
// Opens the GPU and adds it, or else the reason why there is none. True if there is one.
bool AddGpu(Context& context, Hardware& hardware);

// The device that would finish first. A GPU that is not open yet is taken to be a fast one, and
// must also repay its opening.
Device ChooseDevice(const Work& on_cpu, const Work& on_gpu, const Hardware& hardware);

// Settles kAuto. It opens the GPU only where a fast one would pay, and then judges the real card.
Device ChooseDevice(Context& context, Device asked, const Work& on_cpu, const Work& on_gpu);
inline Device ChooseDevice(Context& context, Device asked, const Work& work) {
  return ChooseDevice(context, asked, work, work);
}

}  // namespace piazzi::internal
