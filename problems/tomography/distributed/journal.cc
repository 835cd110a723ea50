// The file holds the volume slice after slice, so that it is the same for any number of slabs.
#include "problems/tomography/distributed/journal.h"

#include "kernels/imaging/imaging_kernels.h"

namespace piazzi::internal {
namespace {

// The fingerprint covers the scan after its corrections, so it changes when they do. A volume has
// no use for the file's initial cost, which holds their edition: 0 is that of release 0.1.0.
constexpr double kCorrections = 1;

}  // namespace

Journal::Journal(const Ranks& ranks, const Checkpointing& options, uint64_t fingerprint,
                 const Shape& shape, Backend& host)
    : shape_(shape), host_(host), interval_seconds_(options.interval_seconds) {
  if (options.path.empty() || !checkpoint_.emplace(ranks, options, fingerprint).resumes()) return;
  std::vector<float> slices(shape.count());
  if (checkpoint_->ReadAny<float>(progress_, {}, slices)) {
    start_ = progress_.state;
  } else if (progress_.initial_cost == kCorrections) {
    checkpoint_->RefuseProblem();
  } else {
    migrated_ = true;
  }
  saved_.resize(shape.count());
  const int64_t width = shape.size[1], slice = shape.size[0] * width;
  host.kernels<ImagingKernels>().Permute({shape, {width, 1, slice}}, slices.data(), saved_.data());
}

MinimizerState& Journal::Follow(const Array<float>& volume, IterationControl& control) {
  if (checkpoint_) {
    control.SaveEvery(interval_seconds_, [this, &volume](const Iteration& latest) {
      Save(latest.index, volume.ToVector());
    });
  }
  return progress_.state = start_;
}

void Journal::Report(Summary& summary) const {
  if (checkpoint_) checkpoint_->Report(summary);
  if (!migrated_) return;
  summary.warnings.emplace_back(
      "the checkpoint is from a release that corrected the scan differently, or of another scan, "
      "so its volume was only the start of a whole run");
}

void Journal::Save(int iteration, const std::vector<float>& volume) {
  if (!checkpoint_) return;
  const auto [lines, cells, height] = shape_.size;
  std::vector<float> slices(volume.size());
  host_.kernels<ImagingKernels>().Permute(
      {{{height, lines, cells}}, {1, shape_.Index(1, 0, 0), shape_.Index(0, 1, 0)}}, volume.data(),
      slices.data());
  progress_.state.iteration = iteration;
  progress_.initial_cost = kCorrections;
  checkpoint_->Write<float>(progress_, {}, slices);
}

}  // namespace piazzi::internal
