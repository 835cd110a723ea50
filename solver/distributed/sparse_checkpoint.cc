#include "solver/distributed/sparse_checkpoint.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/fingerprint.h"

namespace piazzi::internal {
namespace {

// Where the reduced and the eliminated variables lie in a state.
struct Parts {
  explicit Parts(const Program& program) {
    for (int index = 0; index < static_cast<int>(program.groups.size()); ++index) {
      const VariableGroup& group = program.groups[index];
      if (group.free) (index == program.eliminated_group ? own : shared) += group.value_count();
    }
  }

  int64_t shared = 0, own = 0;
};

// A residual is known by its data and by where its variables start, and not by their indices, which
// depend on how the ranks share them.
uint64_t SumOfResiduals(const Program& program) {
  uint64_t sum = 0;
  for (const ProgramBatch& batch : program.batches) {
    const int64_t size = batch.kernel->traits().data_size;
    for (int32_t i = 0; i < batch.count; ++i) {
      Fingerprint residual;
      residual.AddArray(batch.data.data() + i * size, size);
      for (const ProgramSlot& slot : batch.slots) {
        residual.Add(*program.groups[slot.group].Values(slot.IndexOnHost()[i]));
      }
      sum += residual.value();
    }
  }
  return sum;
}

// Of a model that is at its start. Functors, losses and weights show in the initial cost.
uint64_t FingerprintOf(Evaluator& evaluator) {
  const Program& program = evaluator.program();
  const Parts parts(program);
  const double* start = evaluator.current().OnHost();
  return Fingerprint()
      .AddArray(start, parts.shared)
      .AddStacked(program.ranks, start + parts.shared, parts.own)
      .AddSum(program.ranks, SumOfResiduals(program))
      .value();
}

constexpr double kRounding = 1e-9, kRoundingOfFiles = 1e-7, kExactFit = 1e-20;

void Upload(const std::vector<double>& values, Evaluator& evaluator) {
  evaluator.backend().Upload(evaluator.current().Write(), values.data(),
                             static_cast<int64_t>(values.size() * sizeof(double)));
}

// The first linearisation of a solve sets its scaling, so that is repeated at the old start.
//
// If the result of the earlier run has replaced its input, the start is new but has the cost that
// was saved. The run then goes on from there, and later checkpoints belong to that start.
void Restore(const Checkpoint& checkpoint, SparseModel& model, Progress& progress) {
  Evaluator& evaluator = model.evaluator();
  const Parts parts(evaluator.program());
  std::vector<double> values(parts.shared + parts.own);
  const bool same_start = checkpoint.ReadAny<double>(progress, {values.data(), parts.shared},
                                                     {values.data() + parts.shared, parts.own});
  const double cost = model.Linearize()->cost;
  if (same_start) {
    if (!(std::abs(cost - progress.initial_cost) <= kRounding * cost)) checkpoint.RefuseProblem();
    Upload(values, evaluator);
  } else {
    const double slack = kRoundingOfFiles * cost + kExactFit * progress.initial_cost;
    if (!(std::abs(cost - progress.state.cost) <= slack)) checkpoint.RefuseProblem();
    progress.initial_cost = progress.state.cost = cost;
  }
}

// The fingerprint is that of another layout, and the cost may have been corrected since. So the
// values count as this problem's if they fit it as well as they did, or better than its start does.
void Migrate(const Checkpoint& checkpoint, const CheckpointMigration& migrate, SparseModel& model,
             Progress& progress) {
  constexpr int64_t kMaxWidening = 8;  // Bounds what a damaged header can make us allocate.
  Evaluator& evaluator = model.evaluator();
  const Parts parts(evaluator.program());
  const double* start = evaluator.current().OnHost();
  std::vector<double> values(start, start + parts.shared + parts.own);
  std::vector<double> saved(std::min<int64_t>(
      checkpoint.first_version_shared_bytes() / sizeof(double), kMaxWidening * parts.shared));
  checkpoint.ReadAny<double>(progress, saved, {values.data() + parts.shared, parts.own});
  if (!migrate(saved, {values.data(), parts.shared})) checkpoint.RefuseProblem();
  progress.initial_cost = model.Linearize()->cost;
  Upload(values, evaluator);
  const double cost = evaluator.Cost(evaluator.current());
  if (!(cost <= (1 + kRoundingOfFiles) * std::max(progress.state.cost, progress.initial_cost))) {
    checkpoint.RefuseProblem();
  }
  progress.state.cost = cost;
}

}  // namespace

SparseCheckpoint::SparseCheckpoint(const Checkpointing& options, SparseModel& model,
                                   IterationControl& control, const CheckpointMigration& migrate,
                                   MinimizerState& state)
    : file_(model.evaluator().ranks(), options, FingerprintOf(model.evaluator())),
      model_(model),
      control_(control),
      state_(state) {
  if (file_.resumes() && migrate && file_.first_version_shared_bytes() >= 0) {
    Migrate(file_, migrate, model, progress_);
  } else if (file_.resumes()) {
    Restore(file_, model, progress_);
  }
  if (progress_.raised_precision) model.RaisePrecision();
  state = progress_.state;
  control.SaveEvery(options.interval_seconds, [this](const Iteration& /*latest*/) { Save(); });
}

void SparseCheckpoint::Save() {
  const Parts parts(model_.evaluator().program());
  const double* values = model_.evaluator().current().OnHost();
  if (!file_.resumes()) progress_.initial_cost = control_.initial_cost();
  progress_.state = state_;
  progress_.raised_precision = model_.raised();
  file_.Write<double>(progress_, {values, parts.shared}, {values + parts.shared, parts.own});
}

void SparseCheckpoint::Finish() {
  Save();
  file_.Report(control_.summary());
}

}  // namespace piazzi::internal
