#include "solver/planning/problem_shape.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "evaluation/gpu_fit.h"
#include "evaluation/joined_blocks.h"
#include "kernels/sparse/origin_kernels.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

// Judges by a sample: its largest mean coordinate against its largest deviation from the mean.
bool FarFromOrigin(const VariableGroup& group) {
  constexpr int64_t kSamples = 64;
  constexpr double kFar = 100;
  const int64_t samples = std::min<int64_t>(kSamples, group.count);
  const bool lent = group.values.backend() != nullptr;
  const auto downloaded =
      lent ? SampleRows(group.values, group.size, samples) : std::vector<double>();
  double distance = 0, spread = 0;
  for (int k = 0; k < group.size; ++k) {
    double sum = 0, squares = 0;
    for (int64_t sample = 0; sample < samples; ++sample) {
      const double value = lent ? downloaded[sample * group.size + k]
                                : group.Values(sample * group.count / samples)[k];
      sum += value / static_cast<double>(samples);
      squares += value * value / static_cast<double>(samples);
    }
    distance = std::max(distance, std::abs(sum));
    spread = std::max(spread, squares - sum * sum);
  }
  return group.size > 1 && distance > kFar * std::sqrt(spread);
}

}  // namespace

ProblemShape ShapeOf(const Program& program, const Backend* gpu) {
  ProblemShape shape;
  shape.values = program.value_count;
  shape.columns = program.column_count;
  shape.blocks = program.block_count;
  shape.has_bounds = program.HasBounds();
  shape.tracks = program.eliminated_count();
  shape.eliminated_width = program.eliminated_width();
  shape.far_from_origin =
      shape.tracks > 0 && FarFromOrigin(program.groups[program.eliminated_group]);
  const JoinedBlocks joined(program, true);
  for (size_t index = 0; index < program.groups.size(); ++index) {
    const VariableGroup& group = program.groups[index];
    shape.diagonal_entries +=
        group.column_count() * (group.tangent + 2 * joined.groups[index].offset);
    shape.plus_entries += group.manifolds.empty() ? 0 : group.column_count() * group.size;
  }
  for (const ProgramBatch& batch : program.batches) {
    const int64_t count = batch.count, rows = batch.rows();
    const ResidualSettings& settings = *batch.settings;
    shape.residuals += count;
    shape.robust = shape.robust || settings.loss.kind != LossKind::kSquared ||
                   !settings.losses.empty() || batch.kernel->traits().has_loss;
    shape.rows += count * rows;
    shape.jacobian_entries += count * rows * program.Width(batch);
    for (const ProgramSlot& slot : batch.slots) {
      shape.cells += program.groups[slot.group].free ? count : 0;
      shape.joined_cells += joined.groups[slot.group].offset > 0 ? count : 0;
      shape.indices += count;
    }
    shape.max_slots = std::max(shape.max_slots, static_cast<int>(batch.slots.size()));
    const int64_t data = batch.data.on_gpu() ? 0 : batch.kernel->traits().data_size;
    shape.data_bytes += static_cast<int64_t>(
        sizeof(double) * (count * data + settings.weights.size() + settings.information.size()) +
        sizeof(Loss) * settings.losses.size());
    if (batch.settings->limits.empty() && batch.kernel->traits().may_run_on_gpu &&
        (gpu == nullptr || RunsOnGpu(program, batch, *gpu))) {
      shape.gpu_residuals += count;
    }
    if (batch.eliminated_slot < 0) continue;
    constexpr int kFew = 16;
    for (const ProgramSlot& slot : batch.slots) {
      const VariableGroup& group = program.groups[slot.group];
      if (group.free && group.count <= shape.reduced_blocks() / kFew)
        shape.shared_entries += count * rows * group.tangent;
    }
    ++shape.track_batches;
    shape.track_residuals += count;
    shape.track_triangles += count * TriangleSize(batch.rows());
  }
  return shape;
}

}  // namespace piazzi::internal
