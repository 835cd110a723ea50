#include "solver/planning/cost_model.h"

#include <algorithm>

#include "base/control_groups.h"
#include "base/opencl_module.h"

namespace piazzi::internal {
namespace {

// What an operation waits for on a machine with a GPU.
enum class Bound { kLatency, kGpuMemory, kGpuFp64, kHost };

struct Price {
  double core_seconds, gpu_seconds;
  Bound bound;
};

// Measured on a Zen 4 core and on an H100, in the order of Operation.
constexpr Price kPrices[] = {
    {0, 1e-5, Bound::kLatency},               // kLaunch
    {0, 4e-11, Bound::kLatency},              // kTransferByte
    {2.5e-9, 8e-12, Bound::kGpuFp64},         // kDerivative
    {2.5e-9, 0, Bound::kHost},                // kHostDerivative
    {7e-10, 3e-12, Bound::kGpuMemory},        // kProductEntry
    {3e-10, 4e-12, Bound::kGpuMemory},        // kAssemblyUpdate
    {1.5e-8, 2e-10, Bound::kGpuMemory},       // kBlockSearch
    {8e-9, 5e-11, Bound::kGpuMemory},         // kPatternResidual
    {2e-9, 2e-11, Bound::kGpuMemory},         // kPatternPair
    {1.5e-6, 1.5e-6, Bound::kLatency},        // kOrderedBlock
    {2e-7, 2e-7, Bound::kLatency},            // kOrderedLink
    {1 / 9e10, 1 / 1.4e13, Bound::kGpuFp64},  // kDenseFlop
    {1e-9, 0, Bound::kGpuMemory},             // kDenseEntry
    {0, 4.3e-7, Bound::kLatency},             // kDenseColumn
    {0, 1.5e-7, Bound::kLatency},             // kSubstitutedColumn
    {0, 4e-8, Bound::kGpuMemory},             // kFrontTile
    {1 / 6e10, 0, Bound::kHost},              // kHostFactorFlop
    {1e-9, 0, Bound::kHost},                  // kHostFactorEntry
    {4e-10, 1.5e-12, Bound::kGpuMemory},      // kVoxelUpdate
    {1e-9, 5e-12, Bound::kGpuMemory},         // kPixelPass
};
static_assert(std::size(kPrices) == static_cast<size_t>(Operation::kCount));

constexpr int kReferenceMultiprocessors = 132, kReferenceFp64Slowdown = 2;
constexpr double kOpeningSeconds = 0.4;
// What a workstation's cores gain over one of them, and what starting a loop on them takes.
constexpr double kThreadedSpeedUp = 4, kThreadedLaunchSeconds = 3e-6;

GpuInfo ReferenceGpu() { return {"", 0, kReferenceMultiprocessors, kReferenceFp64Slowdown}; }

double PriceOn(const GpuInfo& gpu, const Price& price) {
  const double smaller = 1.0 * kReferenceMultiprocessors / std::max(1, gpu.multiprocessors);
  switch (price.bound) {
    case Bound::kGpuMemory:
      return price.gpu_seconds * smaller;
    case Bound::kGpuFp64:
      return price.gpu_seconds * smaller * std::max(1, gpu.fp64_slowdown / kReferenceFp64Slowdown);
    case Bound::kHost:
      return price.core_seconds / kThreadedSpeedUp;
    default:
      return price.gpu_seconds;
  }
}

}  // namespace

Work Work::operator+(const Work& other) const {
  Work sum = *this;
  for (size_t k = 0; k < counts_.size(); ++k) sum.counts_[k] += other.counts_[k];
  return sum;
}

Work Work::operator*(double times) const {
  Work product = *this;
  for (double& count : product.counts_) count *= times;
  return product;
}

double Work::Seconds(const std::optional<GpuInfo>& gpu) const {
  double seconds = 0;
  for (size_t k = 0; k < counts_.size(); ++k) {
    seconds += counts_[k] * (gpu ? PriceOn(*gpu, kPrices[k]) : kPrices[k].core_seconds);
  }
  return seconds;
}

double Work::ThreadedSeconds() const {
  const double launches = counts_[static_cast<int>(Operation::kLaunch)];
  return std::min(Seconds(), Seconds() / kThreadedSpeedUp + launches * kThreadedLaunchSeconds);
}

Hardware HardwareOf(const Context& context) {
  const ContextOptions& options = context.options();
  Hardware hardware;
  hardware.host_bytes = HostMemoryBudget(options.memory_limit);
  hardware.free_to_open = options.many_solves;
  return hardware;
}

bool AddGpu(Context& context, Hardware& hardware) {
  const Result<GpuInfo> gpu = context.OpenGpu();
  hardware.why_no_gpu = gpu.status().message();
  if (!gpu.ok()) return false;
  hardware.gpu = *gpu;
  hardware.gpu_bytes = context.gpu().available_bytes();
  if (const int64_t limit = context.options().memory_limit; limit > 0) {
    hardware.gpu_bytes = std::min(hardware.gpu_bytes, limit);
  }
  return true;
}

Device ChooseDevice(const Work& on_cpu, const Work& on_gpu, const Hardware& hardware) {
  const double opening = hardware.gpu || hardware.free_to_open ? 0 : kOpeningSeconds;
  const double cpu = on_cpu.ThreadedSeconds();
  return cpu > opening && cpu > opening + on_gpu.Seconds(hardware.gpu.value_or(ReferenceGpu()))
             ? Device::kGpu
             : Device::kCpu;
}

Device ChooseDevice(Context& context, Device asked, const Work& on_cpu, const Work& on_gpu) {
  if (asked == Device::kOpenCl) throw Failure(NotForOpenCl("this job"));
  if (asked != Device::kAuto) return asked;
  Hardware hardware = HardwareOf(context);
  if (ChooseDevice(on_cpu, on_gpu, hardware) == Device::kCpu || !AddGpu(context, hardware)) {
    return Device::kCpu;
  }
  return ChooseDevice(on_cpu, on_gpu, hardware);
}

}  // namespace piazzi::internal
