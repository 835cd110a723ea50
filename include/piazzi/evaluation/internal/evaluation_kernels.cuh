// The kernels of one residual functor. A thread evaluates a residual in FP64.
//
// The main pass goes in the order of the tracks. It stores the cells, and sums the gradient of the
// track variables. The gradient of each other slot comes from a pass in the order of that slot's
// variables, which evaluates the residuals again: that is cheaper than storing FP64 cells.
//
// This file and what it includes hold no host code, so that NVRTC can compile them.
#pragma once

#include "piazzi/cuda_kernels/internal/column_chunks.cuh"
#include "piazzi/cuda_kernels/internal/reduce.cuh"
#include "piazzi/evaluation/internal/device_residual.cuh"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// Of arrays in shared memory with a number for each lane. An odd one has no bank conflicts.
inline constexpr int kPitch = kWarp + 1;

__device__ inline double SumOfRun(const double* values, int begin, int end) {
  double sum = 0;
#pragma unroll 4
  for (int k = begin; k < end; ++k) sum += values[k];
  return sum;
}

// A warp's cells of one slot pass through shared memory, so that they are stored side by side.
PIAZZI_INLINE constexpr int StagingDoubles(int rows, int widest_slot) {
  return (kPitch + 1) * (rows > 2 ? rows : 2) * widest_slot;
}
inline constexpr int kMaxStagingDoubles = 12750;

template <typename SlotList>
PIAZZI_INLINE constexpr int WidestSlot() {
  int widest = 0;
  for (int slot = 0; slot < SlotList::kCount; ++slot) {
    if (SlotList::Size(slot) > widest) widest = SlotList::Size(slot);
  }
  return widest;
}

template <typename F, typename SlotList>
inline constexpr int kStagingDoubles = StagingDoubles(F::kResiduals, WidestSlot<SlotList>());

// Calls body(first residual, count) for the warp's residuals, up to kWarp at a time. It takes spans
// of about `span` of them; with `whole_tracks`, no track is shared with another warp, and those
// that are not busy may be left out.
template <typename Batch, typename Body>
__device__ void ForResidualsOfWarp(const Batch& batch, int span, bool whole_tracks,
                                   const Body& body) {
  const ResidualLaunch& launch = batch.launch;
  const auto boundary = [&](int64_t residual) -> int64_t {
    if (residual >= launch.range.end) return launch.range.end;
    return whole_tracks ? launch.track_start[batch.slots[launch.eliminated_slot].index[residual]]
                        : residual;
  };
  const int64_t stride = int64_t{gridDim.x} * blockDim.x / kWarp * span;
  for (int64_t start = launch.range.begin + GlobalWarp() * span; start < launch.range.end;
       start += stride) {
    const int64_t end = boundary(start + span);
    for (int64_t first = boundary(start); first < end; first += kWarp) {
      const int count = static_cast<int>(min(int64_t{kWarp}, end - first));
      if (const uint8_t* busy = launch.batch.busy_tracks; whole_tracks && busy != nullptr) {
        const int32_t* tracks = batch.slots[launch.eliminated_slot].index + first;
        if (!__any_sync(kWholeWarp, busy[__ldg(tracks + min(Lane(), count - 1))])) continue;
      }
      body(first, count);
    }
  }
}

// Adds the lanes' values to the sums of their tracks. Only this warp adds there, one run of lanes
// after another, so the atomic keeps a fixed order and only spares the wait for a load.
class TrackAdder {
 public:
  __device__ TrackAdder(const int32_t* index, int64_t first, int count)
      : track_(Lane() < count ? __ldg(index + first + Lane()) : -1), tracks_(track_) {
    __syncwarp();
  }

  __device__ void Add(double* sums, int stride, double value) const {
    const double sum = tracks_.Sum(value);
    if (tracks_.leads()) atomicAdd(sums + int64_t{track_} * stride, sum);
  }

  // Adds many kinds of value at once, without a chain of shuffles each. Kind k of the lanes' values
  // is at stage[k * kPitch], and goes to sum_at(track, k). A lane takes one kind of one track.
  template <typename SumAt>
  __device__ void AddStaged(const double* stage, int kinds, const SumAt& sum_at) const {
    unsigned leaders = __ballot_sync(kWholeWarp, tracks_.leads());
    const Teams teams(kinds);
    __syncwarp();
    const auto skip = [&](int count) {
      for (int k = 0; k < count; ++k) leaders &= leaders - 1;
    };
    skip(teams.team);
    for (; __shfl_sync(kWholeWarp, leaders, 0) != 0; skip(teams.count)) {
      const int first = __ffs(static_cast<int>(leaders)) - 1;
      const int32_t track = __shfl_sync(kWholeWarp, track_, first);
      const int end = first + __shfl_sync(kWholeWarp, tracks_.length(), first);
      if (leaders == 0 || teams.team == teams.count) continue;
      atomicAdd(sum_at(track, teams.member), SumOfRun(stage + teams.member * kPitch, first, end));
    }
  }

 private:
  int32_t track_;
  Segments tracks_;
};

__device__ inline void FinishCost(double cost, const GridReduction& reduction) {
  double total[1] = {cost};
  if (reduction.result != nullptr) ReduceGrid(total, reduction);
}

template <typename F, typename SlotList>
__global__ void __launch_bounds__(kWarpsPerBlock* kWarp)
    CostKernel(const __grid_constant__ DeviceBatch<F, SlotList> batch, int span,
               GridReduction reduction) {
  const ResidualLaunch& launch = batch.launch;
  const bool by_track = launch.task == ResidualTask::kTrackCosts;
  double cost = 0;
  ForResidualsOfWarp(batch, span, by_track, [&](int64_t first, int count) {
    DeviceResidual<F, SlotList> residual(batch, first + min(Lane(), count - 1));
    residual.Evaluate();
    if (Lane() < count) cost += residual.cost();
    if (by_track) {
      TrackAdder(batch.slots[launch.eliminated_slot].index, first, count)
          .Add(launch.track_sums, 1, residual.cost());
    }
  });
  FinishCost(cost, reduction);
}

// Stores the cells of the first `count` lanes, whose first is the `first` of the range.
template <typename T, int kRows, int kWidth>
__device__ void StoreCells(const DeviceCell<kRows, kWidth>& cell, int width, T* stage,
                           int64_t first, int count, const SlotOutput& output) {
  __syncwarp();
  PIAZZI_UNROLL
  for (int k = 0; k < kRows * kWidth; ++k) {
    const int r = k / kWidth, t = k % kWidth;
    if (t < width) stage[(Lane() * kRows + r) * width + t] = static_cast<T>(cell.column[t][r]);
  }
  __syncwarp();
  T* cells = static_cast<T*>(output.cells) + first * output.cell_stride;
  if (output.row_stride != width) {
#pragma unroll 1
    for (int k = Lane(); k < count * kRows * width; k += kWarp) {
      cells[k / width * output.row_stride + k % width] = stage[k];
    }
    return;
  }
  constexpr int kEach = kRows % 2 == 0 ? 2 : 1;
  struct alignas(kEach * sizeof(T)) Piece {
    T values[kEach];
  };
#pragma unroll 3
  for (int k = Lane(); k < count * (kRows / kEach) * width; k += kWarp) {
    reinterpret_cast<Piece*>(cells)[k] = reinterpret_cast<const Piece*>(stage)[k];
  }
}

// The lane's share of its track's gradient and diagonal, or of its TrackSumsSize() sums.
template <int kRows, int kWidth>
__device__ void AddToTrack(const ResidualLaunch& launch, const SlotOutput& output,
                           const TrackAdder& adder, int width,
                           const DeviceCell<kRows, kWidth>& cell, const double* residual,
                           double cost, double* stage) {
  if (launch.task == ResidualTask::kLinearize) {
    PIAZZI_UNROLL
    for (int a = 0; a < kWidth; ++a) {
      stage[2 * a * kPitch + Lane()] = cell.Dot(a, residual);
      stage[(2 * a + 1) * kPitch + Lane()] = cell.Dot(a, cell.column[a]);
    }
    return adder.AddStaged(stage, 2 * width, [&](int64_t track, int k) {
      return (k % 2 == 0 ? output.gradient : output.diagonal) + track * width + k / 2;
    });
  }
  // Few solves come here, so the loops are not unrolled, and the cell is in shared memory.
  auto& own = reinterpret_cast<DeviceCell<kRows, kWidth>*>(stage)[Lane()];
  own = cell;
  const int size = TrackSumsSize(width);
  adder.Add(launch.track_sums, size, cost);
#pragma unroll 1
  for (int a = 0; a < width; ++a) {
    adder.Add(launch.track_sums + 1 + a, size, own.Dot(a, residual));
#pragma unroll 1
    for (int b = 0; b <= a; ++b) {
      adder.Add(launch.track_sums + 1 + width + InTriangle(a, b), size, own.Dot(a, own.column[b]));
    }
  }
}

template <int kSlot, typename F, typename SlotList>
__device__ void FinishSlot(const DeviceBatch<F, SlotList>& batch,
                           const DeviceResidual<F, SlotList>& residual, bool by_track,
                           int64_t first, int count) {
  const ResidualLaunch& launch = batch.launch;
  const SlotOutput& output = batch.outputs[kSlot];
  const bool sums = by_track && kSlot == launch.eliminated_slot;
  if (output.cells == nullptr && !sums) return;
  const int width = batch.slots[kSlot].tangent;
  double* stage = SharedOfWarp(kStagingDoubles<F, SlotList>);
  const auto cell = residual.template Cell<kSlot>();
  if (output.cells != nullptr && launch.output.single_precision) {
    StoreCells(cell, width, reinterpret_cast<float*>(stage), first - launch.range.begin, count,
               output);
  } else if (output.cells != nullptr) {
    StoreCells(cell, width, stage, first - launch.range.begin, count, output);
  }
  if (!sums) return;
  AddToTrack(launch, output, TrackAdder(batch.slots[kSlot].index, first, count), width, cell,
             residual.residual(), residual.cost(), stage);
}

// Traffic for each residual: its data and indices in, and its cells out.
template <typename F, typename SlotList, int... kSlot>
__global__ void __launch_bounds__(kWarpsPerBlock* kWarp)
    LinearizeKernel(const __grid_constant__ DeviceBatch<F, SlotList> batch, int span,
                    GridReduction reduction) {
  const ResidualLaunch& launch = batch.launch;
  const bool by_track =
      launch.task == ResidualTask::kTrackSums ||
      (launch.eliminated_slot >= 0 && batch.outputs[launch.eliminated_slot].gradient != nullptr);
  double cost = 0;
  ForResidualsOfWarp(batch, span, by_track, [&](int64_t first, int count) {
    DeviceResidual<F, SlotList> residual(batch, first + min(Lane(), count - 1));
    residual.Linearize();
    if (Lane() < count) cost += residual.cost();
    (FinishSlot<kSlot>(batch, residual, by_track, first, count), ...);
  });
  FinishCost(cost, reduction);
}

template <typename F, typename SlotList, int kSlot>
__global__ void __launch_bounds__(kWarpsPerBlock* kWarp)
    GradientKernel(const __grid_constant__ DeviceBatch<F, SlotList> batch, ColumnIndex index) {
  constexpr int kSize = JacobianWidth<F, SlotList, kSlot>();
  const int width = batch.slots[kSlot].tangent;
  ForVariablesOfChunk(index, [&](int32_t variable, int32_t begin, int32_t end, int64_t place) {
    double gradient[kSize] = {}, diagonal[kSize] = {};
    int32_t next = __ldg(index.order + min(begin + Lane(), end - 1));
#pragma unroll 1
    for (int32_t entry = begin + Lane(); entry < end; entry += kWarp) {
      DeviceResidual<F, SlotList> residual(batch, batch.launch.range.begin + next, kSlot, variable);
      next = __ldg(index.order + min(entry + kWarp, end - 1));
      residual.template Linearize<kStartOf<SlotList, kSlot>, SlotList::Size(kSlot)>();
      const auto cell = residual.template Cell<kSlot>();
      PIAZZI_UNROLL
      for (int t = 0; t < kSize; ++t) {
        gradient[t] += cell.Dot(t, residual.residual());
        diagonal[t] += cell.Dot(t, cell.column[t]);
      }
    }
    // The lanes' sums turn through shared memory, after which each lane adds up one kind.
    double* stage = SharedOfWarp(kStagingDoubles<F, SlotList>);
    __syncwarp();
    PIAZZI_UNROLL
    for (int t = 0; t < kSize; ++t) {
      stage[t * kPitch + Lane()] = gradient[t];
      stage[(kSize + t) * kPitch + Lane()] = diagonal[t];
    }
    __syncwarp();
#pragma unroll 1
    for (int k = Lane(); k < 2 * width; k += kWarp) {
      batch.launch.table[place * 2 * width + k] =
          SumOfRun(stage + (k < width ? k : k - width + kSize) * kPitch, 0, kWarp);
    }
  });
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
