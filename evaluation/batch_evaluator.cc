#include "evaluation/batch_evaluator.h"

#include "evaluation/vectorized_batch.h"

namespace piazzi::internal {

BatchInput InputOf(const ProgramBatch& batch, Span<const SlotInput> slots) {
  const KernelTraits& traits = batch.kernel->traits();
  return {batch.kernel,
          traits.rows,
          traits.data_size,
          traits.has_loss,
          slots,
          nullptr,
          batch.data.data(),
          batch.settings->view(),
          batch.settings->limits_or_null()};
}

BatchEvaluator::BatchEvaluator(Backend& host, Backend& side, const Program& program,
                               const std::vector<OrderedBatch>& ordered,
                               const std::vector<int>& batches)
    : side_(side), program_(program), plus_jacobians_(host, side, program) {
  members_.reserve(batches.size());
  for (const int index : batches) {
    const ProgramBatch& batch = program.batches[index];
    Member& member = members_.emplace_back(Member{index, &batch, &ordered[index], {}, {}});
    const bool tangent = batch.kernel->traits().tangent_sizes != nullptr;
    member.slots.reserve(batch.slots.size());
    for (size_t slot = 0; slot < batch.slots.size(); ++slot) {
      const int place = batch.slots[slot].group;
      const VariableGroup& group = program.groups[place];
      member.slots.push_back({group.size, group.tangent, group.free, ordered[index].index[slot],
                              nullptr, nullptr, tangent ? nullptr : plus_jacobians_.Require(place),
                              Constants(place)});
    }
    member.input = InputOf(batch, member.slots);
    if (!side.is_gpu() && batch.data.on_gpu()) {
      member.input.data = downloads_.emplace_back(batch.data, side).data();
    }
    member.input.order = ordered[index].order.data();
    if (batch.eliminated_slot < 0) continue;
    has_tracks_ = true;
    if (VectorizedBatch::Of(*batch.kernel) != nullptr) has_vectorized_tracks_ = true;
  }
}

void BatchEvaluator::Configure(double min_curvature, const uint8_t* busy_tracks) {
  for (Member& member : members_) {
    member.input.min_curvature = min_curvature;
    member.input.busy_tracks = busy_tracks;
  }
}

const uint8_t* BatchEvaluator::Constants(int group) {
  const std::vector<uint8_t>& constant = program_.groups[group].constant;
  if (constant.empty()) return nullptr;
  if (!side_.is_gpu()) return constant.data();
  constants_.resize(program_.groups.size());
  if (constants_[group].empty()) constants_[group] = Array<uint8_t>(side_, constant);
  return constants_[group].data();
}

void BatchEvaluator::Bind(const State& x, bool derivatives) {
  const double* values = side_.is_gpu() ? x.data() : x.OnHost();
  for (Member& member : members_) {
    for (size_t slot = 0; slot < member.slots.size(); ++slot) {
      member.slots[slot].values =
          values + program_.groups[member.batch->slots[slot].group].first_value;
    }
  }
  if (derivatives) plus_jacobians_.Update(x);
  for (const Member& member : members_) {
    const VectorizedBatch* vectorized = VectorizedBatch::Of(*member.batch->kernel);
    for (int slot = 0; vectorized != nullptr && slot < vectorized->traits().slot_count; ++slot) {
      vectorized->Load(slot, member.batch->slots[slot].IndexOnHost(), member.slots[slot].values);
    }
  }
  for (const Member& member : members_) {
    if (const VectorizedBatch* vectorized = VectorizedBatch::Of(*member.batch->kernel)) {
      vectorized->SetMinCurvature(member.input.min_curvature);
      vectorized->Compute(derivatives);
    }
  }
}

BatchInput BatchEvaluator::GuessInput(const Member& member) {
  const ResidualKernel& guess = *member.batch->kernel->guess();
  BatchInput input = member.input;
  input.function = &guess;
  input.rows = guess.traits().rows;
  input.has_loss = guess.traits().has_loss;
  input.settings = {};
  input.limits = nullptr;
  input.settings.weights = member.input.settings.weights;
  return input;
}

}  // namespace piazzi::internal
