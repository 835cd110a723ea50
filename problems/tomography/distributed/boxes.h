// Parts of a three-dimensional array that ranks hold, and the one way in which they travel.
#pragma once

#include <array>
#include <vector>

#include "base/array.h"
#include "base/ranks.h"

namespace piazzi::internal {

// In the indices of the whole array. The last axis is contiguous.
struct Box {
  std::array<Range, 3> axes = {};

  int64_t count() const { return axes[0].size() * axes[1].size() * axes[2].size(); }
  Box With(int axis, Range range) const {
    Box box = *this;
    box.axes[axis] = range;
    return box;
  }
};

// A dense array of the elements in `box`.
template <typename T>
struct BoxArray {
  T* data = nullptr;
  Box box;
};

// Copies, or adds, the elements in `part`.
void CopyBox(Backend& backend, const Box& part, BoxArray<const float> source,
             BoxArray<float> target, bool add = false);

class BoxMover {
 public:
  // Arrays are on the back end, which is of one kind on all ranks.
  BoxMover(const Ranks& ranks, Backend& backend) : ranks_(ranks), backend_(backend) {}

  // Each rank gets what it `wants` from all that `have` some of it; both have a box for each rank.
  // With `add`, what arrives is added to the target, in the order of the ranks.
  void Move(const std::vector<Box>& have, BoxArray<const float> source,
            const std::vector<Box>& want, BoxArray<float> target, bool add = false);

 private:
  Ranks ranks_;
  Backend& backend_;
  Array<float> ring_buffers_;
};

// For arrays on the host that fill their boxes.
void MoveBoxes(const Ranks& ranks, Backend& host, const std::vector<Box>& have, const float* source,
               const std::vector<Box>& want, float* target);

}  // namespace piazzi::internal
