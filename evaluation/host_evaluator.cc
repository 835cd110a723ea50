#include "evaluation/host_evaluator.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "evaluation/vectorized_batch.h"
#include "kernels/vector/index_kernels.h"

namespace piazzi::internal {

HostEvaluator::HostEvaluator(Backend& host, Backend& target, const Program& program,
                             const std::vector<OrderedBatch>& ordered,
                             const std::vector<int>& batches)
    : BatchEvaluator(host, host, program, ordered, batches),
      target_(target),
      kernels_(host.kernels<EvaluationKernels>()),
      crs_kernels_(target.is_gpu() ? &target.kernels<CrsKernels>() : nullptr) {
  for (const Member& member : members_) {
    const Array<int32_t>& starts = member.ordered->track_start;
    if (!starts.empty()) track_starts_.push_back(starts.data());
    residual_count_ += member.batch->count;
    max_slots_ = std::max(max_slots_, member.slots.size());
  }
}

void HostEvaluator::Reload() {
  for (Member& member : members_) {
    member.input.settings = member.batch->settings->view();
    if (const VectorizedBatch* whole = VectorizedBatch::Of(*member.batch->kernel)) whole->Forget();
    scratch_size_ = std::max(scratch_size_, ResidualScratchSize(member.input));
    if (member.batch->kernel->guess() == nullptr) continue;
    scratch_size_ = std::max(scratch_size_, ResidualScratchSize(GuessInput(member)));
  }
}

int64_t HostEvaluator::PartCount(int64_t residuals, int64_t sum_count) const {
  constexpr int64_t kMinResiduals = 2048, kSumsPerResidual = 8, kMaxParts = 128;
  const int64_t parts = residuals / std::max(kMinResiduals, sum_count / kSumsPerResidual);
  return parts < 2 ? 1 : std::min(parts & ~1, kMaxParts);
}

double HostEvaluator::ForParts(const JacobianView* page, const LinearSums& sums, Visit visit) {
  const int64_t reduced = sums.gradient != nullptr ? program_.reduced_columns() : 0;
  const int64_t parts = PartCount(residual_count_, 2 * reduced);
  private_sums_ = reduced > 0 && parts > 1;
  workspaces_.resize(std::max<size_t>(workspaces_.size(), side_.threads().OrderedBuffers(parts)));
  for (Workspace& workspace : workspaces_) {
    workspace.scratch.Reserve(side_, scratch_size_);
    workspace.sums.Reserve(side_, private_sums_ ? 2 * reduced : 0);
    workspace.outputs.resize(max_slots_);
  }

  const Range points = page != nullptr ? page->points : Range{0, program_.eliminated_count()};
  const Range weights{WeightBefore(track_starts_, points.begin),
                      WeightBefore(track_starts_, points.end)};
  const auto work = [&](int64_t part, int buffer) {
    Workspace& workspace = workspaces_[buffer];
    if (private_sums_) std::fill_n(workspace.sums.data(), 2 * reduced, 0.0);
    const Range share = weights.Part(part, parts);
    const int32_t first_point = PointAtWeight(track_starts_, points, share.begin);
    const int32_t end_point = PointAtWeight(track_starts_, points, share.end);
    workspace.cost = 0;
    for (const Member& member : members_) {
      Range range{0, member.batch->count};
      if (page != nullptr) {
        const BatchView& view = page->batches[member.index];
        range = {view.first_residual, view.first_residual + view.count};
      }
      const Array<int32_t>& starts = member.ordered->track_start;
      range =
          starts.empty() ? range.Part(part, parts) : Range{starts[first_point], starts[end_point]};
      if (range.size() > 0) workspace.cost += visit(member, range, workspace);
    }
  };
  double cost = 0;
  side_.threads().ForOrdered(parts, work, [&](int64_t, int buffer) {
    const Workspace& workspace = workspaces_[buffer];
    cost += workspace.cost;
    if (!private_sums_) return;
    for (int64_t i = 0; i < reduced; ++i) sums.gradient[i] += workspace.sums[i];
    for (int64_t i = 0; i < reduced; ++i) sums.diagonal[i] += workspace.sums[reduced + i];
  });
  return cost;
}

double HostEvaluator::Cost(const State& x) {
  Bind(x, false);
  return ForParts(nullptr, {}, [&](const Member& member, Range range, Workspace& workspace) {
    return kernels_.Cost(member.input, range, 0, nullptr, workspace.scratch.data());
  });
}

void HostEvaluator::SumTracks(const State& x, TrackQuantity quantity, double* sums) {
  Bind(x, quantity != TrackQuantity::kCost);
  ForParts(nullptr, {}, [&](const Member& member, Range range, Workspace& workspace) {
    const int slot = member.batch->eliminated_slot;
    const bool guess = quantity == TrackQuantity::kGuessSums;
    double* scratch = workspace.scratch.data();
    if (slot < 0 || (guess && member.batch->kernel->guess() == nullptr)) return 0.0;
    if (quantity == TrackQuantity::kCost) {
      return kernels_.Cost(member.input, range, slot, sums, scratch);
    }
    return kernels_.SumTracks(guess ? GuessInput(member) : member.input, range, slot, sums,
                              scratch);
  });
}

void HostEvaluator::AimSums(const Member& member, const LinearSums& sums,
                            Workspace& workspace) const {
  for (int slot = 0; slot < static_cast<int>(member.slots.size()); ++slot) {
    SlotOutput& output = workspace.outputs[slot] = {};
    if (sums.gradient == nullptr || !member.slots[slot].free) continue;
    const int64_t first = program_.groups[member.batch->slots[slot].group].first_column;
    const bool shared = !private_sums_ || slot == member.batch->eliminated_slot;
    double* own = workspace.sums.data();
    output.gradient = (shared ? sums.gradient : own) + first;
    output.diagonal = (shared ? sums.diagonal : own + program_.reduced_columns()) + first;
  }
}

double HostEvaluator::Linearize(const State& x, const Jacobian& jacobian, int page,
                                const LinearSums& sums) {
  Bind(x, true);
  const JacobianView& view = jacobian.page(page);
  const auto fill = [&](const Member& member, Range range, Workspace& workspace) {
    AimSums(member, sums, workspace);
    if (target_.is_gpu()) return Send(member, range, jacobian, page, workspace);
    const BatchView& batch = view.batches[member.index];
    const int64_t first = range.begin - batch.first_residual;
    for (int slot = 0; slot < static_cast<int>(member.slots.size()); ++slot) {
      const CellView* cells = jacobian.Cells(page, member.index, slot);
      if (cells == nullptr) continue;
      SlotOutput& output = workspace.outputs[slot];
      output.cells = jacobian.Address(cells->Cell(first) + jacobian.Offset(member.index, slot));
      output.cell_stride = cells->cell_stride;
      output.row_stride = cells->row_stride;
    }
    double* residuals =
        sums.residuals != nullptr ? sums.residuals + batch.first_row + first * batch.rows : nullptr;
    return kernels_.Linearize(member.input, range,
                              {workspace.outputs.data(), view.single_precision, residuals},
                              workspace.scratch.data());
  };
  if (!target_.is_gpu()) return ForParts(&view, sums, fill);
  auto& gpu = static_cast<GpuBackend&>(target_);
  gpu.ForkTransfers();
  const double cost = ForParts(&view, sums, fill);
  gpu.JoinTransfers();
  return cost;
}

// Fills one buffer after another, each with the cells of every slot in turn. While this thread
// evaluates, earlier ones travel, and the GPU moves those before them to their CRS
// places.
double HostEvaluator::Send(const Member& member, Range range, const Jacobian& jacobian, int page,
                           Workspace& workspace) {
  const JacobianView& view = jacobian.page(page);
  const BatchView& batch = view.batches[member.index];
  const bool scatter = jacobian.layout().form == JacobianForm::kCrs && batch.slot_count > 1;
  const int64_t column_bytes = int64_t{batch.rows} * jacobian.value_bytes();
  const int64_t residual_bytes = column_bytes * program_.Width(*member.batch);
  const int64_t capacity = StagingBuffer::kBytes / std::max<int64_t>(1, residual_bytes);
  if (capacity == 0) {
    throw Failure(Unavailable(member.batch->Describe(0) + " is too large to send to the GPU"));
  }
  const int64_t pieces = DivideUp(range.size(), capacity);
  double cost = 0;
  for (int64_t index = 0; index < pieces; ++index) {
    const Range piece = range.Part(index, pieces);
    const int64_t first = piece.begin - batch.first_residual;
    // Calls body(slot, its cells, their offset in the buffer, their bytes).
    const auto for_slots = [&](const auto& body) {
      int64_t next = 0;
      for (int slot = 0; slot < static_cast<int>(member.slots.size()); ++slot) {
        const CellView* cells = jacobian.Cells(page, member.index, slot);
        if (cells == nullptr || jacobian.Offset(member.index, slot) > 0) continue;
        const int64_t before =
            scatter ? cells->first_value - view.slots[batch.first_slot].first_value : next;
        body(slot, *cells, before * column_bytes * piece.size(),
             cells->width * column_bytes * piece.size());
        next += cells->width;
      }
    };
    static_cast<GpuBackend&>(target_).WithStagingBuffer([&](StagingBuffer& staging) {
      for_slots([&](int slot, const CellView& cells, int64_t offset, int64_t) {
        SlotOutput& output = workspace.outputs[slot];
        output.cells = staging.data() + offset;
        output.cell_stride = batch.rows * cells.width;
        output.row_stride = cells.width;
      });
      for (int slot = 0; slot < static_cast<int>(member.slots.size()); ++slot) {
        const SlotOutput& leader =
            workspace.outputs[jacobian.joined().LeadingSlot(member.index, slot)];
        SlotOutput& output = workspace.outputs[slot];
        if (&output == &leader) continue;
        output.cells = static_cast<std::byte*>(leader.cells) +
                       int64_t{jacobian.Offset(member.index, slot)} * jacobian.value_bytes();
        output.cell_stride = leader.cell_stride;
        output.row_stride = leader.row_stride;
      }
      cost += kernels_.Linearize(member.input, piece,
                                 {workspace.outputs.data(), view.single_precision, nullptr},
                                 workspace.scratch.data());
      if (!scatter) {
        return for_slots([&](int, const CellView& cells, int64_t offset, int64_t bytes) {
          staging.Send(jacobian.Address(cells.Cell(first)), offset, bytes);
        });
      }
      staging.SendAndUnpack(staging.data(), piece.size() * residual_bytes,
                            [&](const std::byte* on_gpu, void* stream) {
                              crs_kernels_->Scatter(
                                  view,
                                  {on_gpu, member.index, static_cast<int32_t>(first),
                                   static_cast<int32_t>(piece.size())},
                                  stream);
                            });
    });
  }
  return cost;
}

std::string HostEvaluator::FindFault(const State& x) {
  Bind(x, true);
  if (workspaces_.empty()) workspaces_.emplace_back();
  for (const Member& member : members_) {
    for (int32_t residual = 0; residual < member.batch->count; ++residual) {
      std::string fault = FaultAt(member, residual);
      if (fault.empty()) continue;
      const int32_t* order = member.input.order;
      return member.batch->Describe(order != nullptr ? order[residual] : residual) + fault;
    }
  }
  return {};
}

std::string HostEvaluator::FaultAt(const Member& member, int32_t residual) {
  const int rows = member.input.rows;
  std::vector<double> cells(int64_t{rows} * program_.Width(*member.batch));
  std::vector<SlotOutput> outputs;
  double* next = cells.data();
  for (const SlotInput& slot : member.slots) {
    outputs.push_back({next, 0, slot.tangent});
    next += slot.free ? rows * slot.tangent : 0;
  }
  const double cost = kernels_.Linearize(member.input, {residual, residual + 1}, {outputs.data()},
                                         workspaces_[0].scratch.Reserve(side_, scratch_size_));
  const auto variable = [&](size_t slot) {
    return program_.groups[member.batch->slots[slot].group].Describe(
        member.slots[slot].index[residual]);
  };
  if (!std::isfinite(cost)) {
    std::string fault = " is not finite; it reads ";
    for (size_t slot = 0; slot < member.slots.size(); ++slot) {
      fault += (slot > 0 ? ", " : "") + variable(slot);
    }
    return fault;
  }
  for (size_t slot = 0; slot < member.slots.size(); ++slot) {
    const int width = member.slots[slot].free ? member.slots[slot].tangent : 0;
    for (int entry = 0; entry < rows * width; ++entry) {
      const double value = static_cast<const double*>(outputs[slot].cells)[entry];
      if (std::isfinite(value * value)) continue;
      return absl::StrFormat(" has a derivative of %g: that of row %d by coordinate %d of %s",
                             value, entry / width, entry % width, variable(slot));
    }
  }
  return {};
}

}  // namespace piazzi::internal
