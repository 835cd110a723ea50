#include "evaluation/device_evaluator.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace piazzi::internal {

DeviceEvaluator::DeviceEvaluator(Backend& host, GpuBackend& gpu, const Program& program,
                                 const std::vector<OrderedBatch>& ordered,
                                 const std::vector<int>& batches, Array<double>& scratch)
    : BatchEvaluator(host, gpu, program, ordered, batches), gpu_(gpu), scratch_(scratch) {
  for (Member& member : members_) {
    entries_.push_back(member.batch->kernel->OnGpu(gpu));
    if (member.batch->data.backend() == nullptr) continue;
    member.input.data = lent_data_.emplace_back(member.batch->data, gpu, kGpuAlignment).data();
  }
  copies_.resize(members_.size());
  Mirror(false);  // So that the first Reload() has no need to wait.
}

// A setting may have been given, changed or taken away since the last solve.
void DeviceEvaluator::Mirror(bool fill) {
  for (size_t k = 0; k < members_.size(); ++k) {
    const ProgramBatch& batch = *members_[k].batch;
    BatchInput& input = members_[k].input;
    const auto mirror = [&](const auto* source, int64_t count, auto& copy) {
      if (source == nullptr || count == 0) return source;
      if (copy.empty()) {
        copy.Reserve(gpu_, count);
        if (fill) gpu_.ForkTransfers();  // They must wait for the new memory.
      }
      if (fill) gpu_.Transfer(copy.data(), source, copy.bytes());
      return std::as_const(copy).data();
    };
    Copies& copies = copies_[k];
    if (batch.data.backend() == nullptr) {
      input.data = mirror(batch.data.data(), batch.data.size(), copies.data);
    }
    const SettingsView own = batch.settings->view();
    input.settings = {own.loss, mirror(own.losses, batch.count, copies.losses),
                      mirror(own.weights, batch.count, copies.weights),
                      mirror(own.information, int64_t{batch.count} * input.rows * input.rows,
                             copies.information)};
  }
}

void DeviceEvaluator::Reload() { Mirror(true); }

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
      outputs_[slot] = {jacobian.Address(cells->first_value + jacobian.Offset(member.index, slot)),
                        cells->cell_stride, cells->row_stride};
      if (sums.gradient == nullptr) continue;
      const int64_t first = program_.groups[member.batch->slots[slot].group].first_column;
      outputs_[slot].gradient = sums.gradient + first;
      outputs_[slot].diagonal = sums.diagonal + first;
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
