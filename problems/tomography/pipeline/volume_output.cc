#include "problems/tomography/pipeline/volume_output.h"

#include <algorithm>

namespace piazzi::internal {

// Filling a vector with zeros takes about as long as a GPU takes to reconstruct it.
void ArrayOutput::Begin(Range slices, int64_t slice_voxels, int64_t /*room*/, Backend& device) {
  first_slice_ = slices.begin;
  slice_voxels_ = slice_voxels;
  if (!target_.empty()) return;
  const auto make = [this, count = slices.size() * slice_voxels] {
    return LargeVector(count, host_.threads());
  };
  coming_ = device.is_gpu() ? InBackground(host_.threads(), make)
                            : std::async(std::launch::deferred, make);
}

void ArrayOutput::Put(const Permutation& to_user, ArrayView<const float> canonical,
                      int64_t first_slice) {
  if (coming_.valid()) target_ = {vector_ = coming_.get(), &host_};
  const int64_t first = (first_slice - first_slice_) * slice_voxels_;
  Permute(to_user, canonical, target_.Slice({first, first + to_user.shape.count()}));
}

void QueuedOutput::Begin(Range slices, int64_t slice_voxels, int64_t room, Backend& device) {
  constexpr int64_t kRunBytes = 128 << 20;
  const int64_t slice_bytes = slice_voxels * int64_t{sizeof(float)};
  device_ = &device;
  slice_voxels_ = slice_voxels;
  run_slices_ = std::max<int64_t>(
      std::min({kRunBytes / slice_bytes, room / 2 / slice_bytes, slices.size()}), 1);
  max_waiting_ = host_.threads().size() > 1 ? room / (run_slices_ * slice_bytes) : 0;
}

void QueuedOutput::Put(const Permutation& to_user, ArrayView<const float> canonical,
                       int64_t first_slice) {
  const int64_t slices = to_user.shape.size[0];
  for (int64_t first = 0; first < slices; first += run_slices_) {
    Permutation run = to_user;
    run.shape.size[0] = static_cast<int>(std::min(run_slices_, slices - first));
    run.offset += first * run.stride[0];
    if (max_waiting_ > 0) Drain(max_waiting_ - 1);
    const std::shared_ptr<std::byte> buffer =
        buffers_.Take(*device_, run_slices_ * slice_voxels_ * int64_t{sizeof(float)});
    const Span<float> values(reinterpret_cast<float*>(buffer.get()), run.shape.count());
    Permute(run, canonical, {values, canonical.on_gpu() ? &host_ : canonical.backend()});
    if (max_waiting_ == 0) {
      write_(first_slice + first, values);
      continue;
    }
    std::shared_future<void> before = queue_.empty() ? std::shared_future<void>() : queue_.back();
    queue_.push_back(InBackground(host_.threads(), [this, before, buffer = std::shared_ptr(buffer),
                                                    values, slice = first_slice + first]() mutable {
                       if (before.valid()) std::exchange(before, {}).get();
                       write_(slice, values);
                       buffer.reset();
                     }).share());
  }
}

void QueuedOutput::Drain(size_t waiting) {
  for (; queue_.size() > waiting; queue_.pop_front()) queue_.front().get();
}

}  // namespace piazzi::internal
