// Integer arithmetic for sizes and ranges.
#pragma once

#include <cstdint>

#include "piazzi/base/macros.h"

namespace piazzi::internal {

PIAZZI_INLINE constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
PIAZZI_INLINE constexpr int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

// The integers from begin up to, but not including, end.
struct Range {
  int64_t begin = 0, end = 0;

  PIAZZI_INLINE int64_t size() const { return end - begin; }
  PIAZZI_INLINE bool operator==(Range other) const {
    return begin == other.begin && end == other.end;
  }
  PIAZZI_INLINE bool operator!=(Range other) const { return !(*this == other); }
  // One of `parts` nearly equal pieces.
  PIAZZI_INLINE Range Part(int64_t part, int64_t parts) const {
    return {begin + size() * part / parts, begin + size() * (part + 1) / parts};
  }
};

// The first position in the sorted `values` that holds at least `key`.
template <typename T>
PIAZZI_INLINE int64_t LowerBound(const T* values, Range range, int64_t key) {
  int64_t first = range.begin;
  for (int64_t count = range.size(); count > 0; count /= 2) {
    first += values[first + count / 2] < key ? count - count / 2 : 0;
  }
  return first;
}

}  // namespace piazzi::internal
