// The file holds the volume slice after slice, so that it is the same for any number of slabs.
#include "problems/tomography/distributed/volume_checkpoint.h"

namespace piazzi::internal {
namespace {

// The fingerprint covers the scan after its corrections, so it changes when they do. A volume has
// no use for the file's initial cost, which holds their edition: 0 is that of release 0.1.0.
constexpr double kCorrections = 1;

}  // namespace

VolumeCheckpoint::VolumeCheckpoint(const Ranks& ranks, const Checkpointing& options,
                                   uint64_t fingerprint, const Shape& shape, Backend& host)
    : shape_(shape), host_(host), interval_seconds_(options.interval_seconds) {
  if (!options.path.empty()) file_.emplace(ranks, options, fingerprint);
}

Array<float> VolumeCheckpoint::Resume() {
  if (!file_ || !file_->resumes()) return {};
  Array<float> slices(host_, shape_.count());
  migrated_ = !file_->ReadAny<float>(progress_, {}, slices.view().span());
  if (migrated_ && progress_.initial_cost == kCorrections) file_->RefuseProblem();
  if (migrated_) progress_ = {};
  const int64_t width = shape_.size[1], slice = shape_.size[0] * width;
  return Permuted({shape_, {width, 1, slice}}, slices.view(), host_);
}

void VolumeCheckpoint::Follow(IterationControl& control,
                              std::function<ArrayView<const float>()> volume) {
  if (!file_) return;
  control.SaveEvery(interval_seconds_, [this, volume = std::move(volume)](const Iteration& latest) {
    Save(latest.index, volume());
  });
}

void VolumeCheckpoint::Finish(ArrayView<const float> volume, Summary& summary) {
  if (!file_) return;
  if (!summary.iterations.empty()) Save(summary.iterations.back().index, volume);
  file_->Report(summary);
  if (!migrated_) return;
  summary.warnings.emplace_back(
      "the checkpoint is from a release that corrected the scan differently, or of another scan, "
      "so its volume was only the start of a whole run");
}

void VolumeCheckpoint::Save(int iteration, ArrayView<const float> volume) {
  const auto [lines, cells, height] = shape_.size;
  const Array<float> slices = Permuted(
      {{{height, lines, cells}}, {1, shape_.Index(1, 0, 0), shape_.Index(0, 1, 0)}}, volume, host_);
  Progress progress{progress_.state, kCorrections};
  progress.state.iteration = iteration;
  file_->Write<float>(progress, {}, slices.view().span());
}

}  // namespace piazzi::internal
