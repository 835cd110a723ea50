// Launches the kernels of evaluation_kernels.cuh, whether nvcc or NVRTC has compiled them.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "piazzi/cuda_kernels/internal/column_table.cuh"
#include "piazzi/evaluation/internal/evaluation_kernels.cuh"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// The kernels of one functor, as LaunchKernel takes them. A Guess functor is only ever asked for
// the sums over tracks, and so has `linearize` alone.
struct ResidualCode {
  const void *cost = nullptr, *linearize = nullptr;
  const void* const* gradients = nullptr;  // For each slot.
  int staging_doubles = 0;
  int functor_bytes = 0, functor_alignment = 1;
};

// The bytes of a DeviceBatch.
inline std::vector<char> PackBatch(const ResidualCode& code, const void* functor,
                                   const ResidualLaunch& launch) {
  const int64_t slots = launch.batch.slots.size();
  const int64_t inputs_at = sizeof(launch), outputs_at = inputs_at + slots * sizeof(SlotInput);
  const int64_t functor_at =
      RoundUp(outputs_at + slots * sizeof(SlotOutput), code.functor_alignment);
  std::vector<char> bytes(RoundUp(functor_at + code.functor_bytes, alignof(ResidualLaunch)));
  std::memcpy(bytes.data(), &launch, sizeof(launch));
  std::memcpy(&bytes[inputs_at], launch.batch.slots.data(), slots * sizeof(SlotInput));
  if (launch.output.slots != nullptr) {
    std::memcpy(&bytes[outputs_at], launch.output.slots, slots * sizeof(SlotOutput));
  }
  std::memcpy(&bytes[functor_at], functor, code.functor_bytes);
  return bytes;
}

inline void LaunchResidual(const ResidualCode& code, const void* functor,
                           const ResidualLaunch& launch) {
  constexpr int64_t kBusyWarps = 4096, kLongestSpan = 256, kMaxWarps = GpuBackend::kPartialDoubles;
  constexpr int kMaxStagingInSharedBlock = 1360;  // A warp that needs more has a block to itself.
  GpuBackend& gpu = *launch.gpu;
  const auto stream = static_cast<cudaStream_t>(gpu.stream());
  const std::vector<char> batch = PackBatch(code, functor, launch);
  const auto span = static_cast<int>(
      std::clamp<int64_t>(RoundUp(launch.range.size() / kBusyWarps, kWarp), kWarp, kLongestSpan));
  const int64_t warps = std::clamp<int64_t>(DivideUp(launch.range.size(), span), 1, kMaxWarps);
  const GridReduction reduction{gpu.partials(), gpu.arrival_counter(), launch.cost};
  const void* const arguments[] = {batch.data(), &span, &reduction};
  if (launch.task == ResidualTask::kCost || launch.task == ResidualTask::kTrackCosts) {
    return LaunchKernel(stream, code.cost, GridOfWarps(warps), arguments);
  }

  const auto staged = [&](int64_t count) {
    return GridOfWarps(count, sizeof(double) * code.staging_doubles,
                       code.staging_doubles <= kMaxStagingInSharedBlock ? kWarpsPerBlock : 1);
  };
  LaunchKernel(stream, code.linearize, staged(warps), arguments);
  if (launch.output.slots == nullptr) return;
  for (int slot = 0; slot < launch.batch.slots.size(); ++slot) {
    const SlotOutput& output = launch.output.slots[slot];
    if (output.gradient == nullptr || slot == launch.eliminated_slot) continue;
    const ColumnIndex& index = launch.column_indices[slot];
    const void* const of_slot[] = {batch.data(), &index};
    LaunchKernel(stream, code.gradients[slot], staged(index.chunks()), of_slot);
    AddTable(stream, index, static_cast<const double*>(launch.table),
             {launch.batch.slots[slot].tangent, output.gradient, output.diagonal});
  }
}

// The entry point of a functor that nvcc compiles.
template <typename F, typename SlotList, bool kGuess,
          typename Order = std::make_integer_sequence<int, SlotList::kCount>>
struct CompiledResidual;

template <typename F, typename SlotList, bool kGuess, int... kSlot>
struct CompiledResidual<F, SlotList, kGuess, std::integer_sequence<int, kSlot...>> {
  static_assert(kStagingDoubles<F, SlotList> <= kMaxStagingDoubles,
                "the cells of this residual are too large for the GPU");

  static void Launch(const void* functor, const ResidualLaunch& launch) {
    const void* gradients[SlotList::kCount] = {};
    ResidualCode code{
        nullptr,   reinterpret_cast<const void*>(&LinearizeKernel<F, SlotList, kSlot...>),
        gradients, kStagingDoubles<F, SlotList>,
        sizeof(F), alignof(F)};
    if constexpr (!kGuess) {
      code.cost = reinterpret_cast<const void*>(&CostKernel<F, SlotList>);
      ((gradients[kSlot] = reinterpret_cast<const void*>(&GradientKernel<F, SlotList, kSlot>)),
       ...);
    }
    LaunchResidual(code, functor, launch);
  }
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
