#include "problems/tomography/distributed/boxes.h"

#include "base/collectives.h"
#include "kernels/imaging/scan_kernels.h"

namespace piazzi::internal {
namespace {

Box Intersection(const Box& a, const Box& b) {
  Box common;
  for (int axis = 0; axis < 3; ++axis) common.axes[axis] = Intersection(a.axes[axis], b.axes[axis]);
  return common;
}

// Gives the address of a part's first element, and the strides of the array.
template <typename T>
T* Locate(const BoxArray<T>& array, const Box& part, int64_t (&stride)[2]) {
  stride[1] = array.box.axes[2].size();
  stride[0] = array.box.axes[1].size() * stride[1];
  const auto skipped = [&](int axis) { return part.axes[axis].begin - array.box.axes[axis].begin; };
  return array.data + skipped(0) * stride[0] + skipped(1) * stride[1] + skipped(2);
}

}  // namespace

void CopyBox(Backend& backend, const Box& part, BoxArray<const float> source,
             BoxArray<float> target, bool add) {
  if (part.count() == 0) return;
  BoxCopy copy;
  for (int axis = 0; axis < 3; ++axis) copy.size[axis] = part.axes[axis].size();
  copy.source = Locate(source, part, copy.source_stride);
  copy.target = Locate(target, part, copy.target_stride);
  copy.add = add;
  backend.kernels<ScanKernels>().Copy(copy);
}

void BoxMover::Move(const std::vector<Box>& have, BoxArray<const float> source,
                    const std::vector<Box>& want, BoxArray<float> target, bool add) {
  constexpr int64_t kBytes = sizeof(float);
  const int own = ranks_.rank();
  const auto leaving = [&](int peer) { return Intersection(have[own], want[peer]); };
  const auto arriving = [&](int peer) { return Intersection(have[peer], want[own]); };
  int64_t floats = 0;
  for (int peer = 0; peer < ranks_.size(); ++peer) {
    if (peer != own) floats += leaving(peer).count() + arriving(peer).count();
  }
  float* next = ring_buffers_.Reserve(backend_, floats);
  std::vector<Outgoing> outgoing;
  std::vector<Incoming> incoming;
  std::vector<BoxArray<const float>> sources(ranks_.size(), source);
  for (int peer = 0; peer < ranks_.size(); ++peer) {
    if (peer == own) continue;
    if (const Box part = leaving(peer); part.count() > 0) {
      CopyBox(backend_, part, source, {next, part});
      outgoing.push_back({peer, next, part.count() * kBytes});
      next += part.count();
    }
    if (const Box part = arriving(peer); part.count() > 0) {
      sources[peer] = {next, part};
      incoming.push_back({peer, next, part.count() * kBytes});
      next += part.count();
    }
  }
  ranks_.communicator().Exchange(&backend_, outgoing, incoming);
  for (int peer = 0; peer < ranks_.size(); ++peer) {
    CopyBox(backend_, arriving(peer), sources[peer], target, add);
  }
}

void MoveBoxes(const Ranks& ranks, Backend& host, const std::vector<Box>& have, const float* source,
               const std::vector<Box>& want, float* target) {
  BoxMover(ranks, host)
      .Move(have, {source, have[ranks.rank()]}, want, {target, want[ranks.rank()]});
}

}  // namespace piazzi::internal
