#include "solver/planning/factor_placement.h"

#include "linear_solvers/cholesky/frontal_layout.h"
#include "solver/planning/sparse_work.h"

namespace piazzi::internal {

FactorPlacement PlaceFactor(Context context, Device device, const BlockPattern& pattern,
                            const SparseAnalysis& analysis, double factorizations) {
  const auto entries = static_cast<double>(analysis.factor_entries);
  const Work travel(Operation::kTransferByte, 8.0 * static_cast<double>(pattern.value_count()));
  FactorPlacement on_host{&context.host(), std::nullopt, HostFactorWork(analysis.flops, entries),
                          Work(Operation::kHostFactorEntry, entries),
                          8 * (pattern.value_count() + 3 * analysis.factor_entries / 2)};
  Hardware hardware = HardwareOf(context);
  const bool resident = device == Device::kGpu;
  // Even a GPU that took no time would not pay.
  if (device == Device::kCpu || analysis.form == FactorForm::kSimplicial ||
      (!resident && ChooseDevice(on_host.factor * factorizations, {}, hardware) == Device::kCpu)) {
    return on_host;
  }

  const FrontalLayout layout(pattern.view(), analysis);
  double path = 0;
  for (const FrontalLayout::Level& level : layout.levels) path += level.widest;
  const Work levels(Operation::kLaunch, static_cast<double>(layout.levels.size()));
  const Work solve = levels * 2 + Work(Operation::kSubstitutedColumn, path) +
                     Work(Operation::kProductEntry, 2 * entries);
  const Work factor = levels * 2 + solve + Work(Operation::kDenseColumn, path) +
                      Work(Operation::kDenseFlop, analysis.flops) +
                      Work(Operation::kFrontTile, static_cast<double>(layout.task_count));
  const int64_t bytes = layout.Bytes() + 8 * pattern.value_count() + 24 * pattern.row_start.back();
  if (!resident && ChooseDevice(on_host.factor * factorizations, (factor + travel) * factorizations,
                                hardware) == Device::kCpu) {
    return on_host;
  }
  if (!AddGpu(context, hardware) || bytes > hardware.gpu_bytes) return on_host;
  const Work host_work = resident ? on_host.factor + travel : on_host.factor;
  const Work gpu_work = resident ? factor : factor + travel;
  if (host_work.Seconds(hardware.gpu) < gpu_work.Seconds(hardware.gpu)) return on_host;
  return {&context.gpu(), hardware.gpu, gpu_work, solve, bytes};
}

}  // namespace piazzi::internal
