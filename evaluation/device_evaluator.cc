#include "evaluation/device_evaluator.h"

#include <algorithm>
#include <numeric>

namespace piazzi::internal {

DeviceEvaluator::DeviceEvaluator(Backend& host, GpuBackend& gpu, const Program& program,
                                 const std::vector<OrderedBatch>& ordered,
                                 const std::vector<int>& batches, Array<double>& scratch)
    : BatchEvaluator(host, gpu, program, ordered, batches), gpu_(gpu), scratch_(scratch) {
  for (Member& member : members_) {
    entries_.push_back(member.batch->kernel->OnGpu(gpu));
    BatchInput& input = member.input;
    const int64_t count = member.batch->count;
    if (member.batch->data.backend() == nullptr) {
      Mirror(input.data, count * input.data_size);
    } else {
      input.data = lent_data_.emplace_back(member.batch->data, gpu, kGpuAlignment).data();
    }
    Mirror(input.settings.losses, count);
    Mirror(input.settings.weights, count);
    Mirror(input.settings.information, count * input.rows * input.rows);
  }
}

template <typename T>
void DeviceEvaluator::Mirror(const T*& pointer, int64_t count) {
  if (pointer == nullptr || count == 0) return;
  copies_.push_back({Array<std::byte>(gpu_, count * int64_t{sizeof(T)}), pointer});
  pointer = reinterpret_cast<const T*>(copies_.back().array.data());
}

void DeviceEvaluator::Reload() {
  for (Copy& copy : copies_) gpu_.Transfer(copy.array.data(), copy.source, copy.array.bytes());
}

ResidualLaunch DeviceEvaluator::LaunchOf(const Member& member, ResidualTask task) const {
  ResidualLaunch launch;
  launch.gpu = &gpu_;
  launch.task = task;
  launch.batch = member.input;
  launch.range = {0, member.batch->count};
  launch.eliminated_slot = member.batch->eliminated_slot;
  launch.track_start = member.ordered->track_start.data();
  return launch;
}

double DeviceEvaluator::RunAll(ResidualTask task,
                               FunctionRef<void(const Member&, ResidualLaunch&)> adjust) {
  double* costs = gpu_.mapped_results();
  double total = 0;
  for (size_t first = 0; first < members_.size(); first += GpuBackend::kMappedDoubles) {
    const size_t count = std::min<size_t>(members_.size() - first, GpuBackend::kMappedDoubles);
    for (size_t k = 0; k < count; ++k) {
      const Member& member = members_[first + k];
      ResidualLaunch launch = LaunchOf(member, task);
      launch.cost = costs + k;
      adjust(member, launch);
      entries_[first + k](launch);
    }
    gpu_.Synchronize();
    total = std::accumulate(costs, costs + count, total);
  }
  return total;
}

double DeviceEvaluator::Cost(const State& x) {
  Bind(x, false);
  return RunAll(ResidualTask::kCost, [](const Member&, ResidualLaunch&) {});
}

double DeviceEvaluator::Linearize(const State& x, const Jacobian& jacobian, int page,
                                  const LinearSums& sums) {
  Bind(x, true);
  const JacobianView& view = jacobian.page(page);
  const auto aim = [&](const Member& member, ResidualLaunch& launch) {
    const BatchView& batch = view.batches[member.index];
    outputs_.assign(member.slots.size(), {});
    column_indices_.assign(member.slots.size(), {});
    for (int slot = 0; slot < static_cast<int>(member.slots.size()); ++slot) {
      const CellView* cells = jacobian.Cells(page, member.index, slot);
      if (cells == nullptr) continue;
      outputs_[slot] = {jacobian.Address(cells->first_value), cells->cell_stride,
                        cells->row_stride};
      if (sums.gradient == nullptr) continue;
      outputs_[slot].gradient = sums.gradient + cells->first_column;
      outputs_[slot].diagonal = sums.diagonal + cells->first_column;
      if (slot == launch.eliminated_slot) continue;
      column_indices_[slot] = cells->column_index;
      launch.table = scratch_.Reserve(gpu_, cells->column_index.table_size() * 2 * cells->width);
    }
    launch.range = {batch.first_residual, batch.first_residual + batch.count};
    launch.output = {outputs_.data(), view.single_precision, nullptr};
    launch.column_indices = column_indices_.data();
  };
  if (sums.gradient != nullptr) return RunAll(ResidualTask::kLinearize, aim);
  // Recomputing a page needs no cost, and so no wait.
  for (size_t k = 0; k < members_.size(); ++k) {
    ResidualLaunch launch = LaunchOf(members_[k], ResidualTask::kLinearize);
    aim(members_[k], launch);
    entries_[k](launch);
  }
  return 0;
}

void DeviceEvaluator::SumTracks(const State& x, TrackQuantity quantity, double* sums) {
  const bool derivatives = quantity != TrackQuantity::kCost;
  const bool guess = quantity == TrackQuantity::kGuessSums;
  Bind(x, derivatives);
  for (const Member& member : members_) {
    const ResidualKernel* kernel = guess ? member.batch->kernel->guess() : member.batch->kernel;
    if (member.batch->eliminated_slot < 0 || kernel == nullptr) continue;
    ResidualLaunch launch =
        LaunchOf(member, derivatives ? ResidualTask::kTrackSums : ResidualTask::kTrackCosts);
    if (guess) launch.batch = GuessInput(member);
    launch.track_sums = sums;
    kernel->OnGpu(gpu_)(launch);
  }
}

}  // namespace piazzi::internal
