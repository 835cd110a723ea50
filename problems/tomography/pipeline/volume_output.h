// Where a reconstruction puts its voxels, slab by slab.
#pragma once

#include <deque>
#include <functional>

#include "problems/tomography/operators/scan_arrays.h"
#include "problems/tomography/pipeline/background.h"

namespace piazzi::internal {

class VolumeOutput {
 public:
  virtual ~VolumeOutput() = default;

  // This rank will put these slices. `room` is the host memory that may wait to be written.
  virtual void Begin(Range slices, int64_t slice_voxels, int64_t room, Backend& device) = 0;
  // `to_user` makes slices [z][y][x] of the canonical volume.
  virtual void Put(const Permutation& to_user, ArrayView<const float> canonical,
                   int64_t first_slice) = 0;
  // Waits until all is there.
  virtual void Finish() = 0;
};

// The caller's array or, if that is empty, a vector.
class ArrayOutput final : public VolumeOutput {
 public:
  ArrayOutput(ArrayView<float> target, Backend& host) : target_(target), host_(host) {}

  void Begin(Range slices, int64_t slice_voxels, int64_t room, Backend& device) override;
  void Put(const Permutation& to_user, ArrayView<const float> canonical,
           int64_t first_slice) override;
  void Finish() override {
    if (target_.on_gpu()) target_.backend()->Synchronize();
  }
  std::vector<float> Release() { return std::move(vector_); }

 private:
  ArrayView<float> target_;
  Backend& host_;
  int64_t first_slice_ = 0, slice_voxels_ = 0;
  std::vector<float> vector_;
  std::future<std::vector<float>> coming_;
};

// Hands runs of slices to a function, in order, while the next are solved.
class QueuedOutput final : public VolumeOutput {
 public:
  using Writer = std::function<void(int64_t first_slice, Span<const float> values)>;

  QueuedOutput(Writer write, Backend& host) : write_(std::move(write)), host_(host) {}
  ~QueuedOutput() override { queue_.clear(); }

  void Begin(Range slices, int64_t slice_voxels, int64_t room, Backend& device) override;
  void Put(const Permutation& to_user, ArrayView<const float> canonical,
           int64_t first_slice) override;
  void Finish() override { Drain(0); }

 private:
  void Drain(size_t waiting);

  Writer write_;
  Backend& host_;
  Backend* device_ = nullptr;
  int64_t slice_voxels_ = 0, run_slices_ = 1;
  size_t max_waiting_ = 0;
  BufferPool buffers_;
  std::deque<std::shared_future<void>> queue_;
};

}  // namespace piazzi::internal
