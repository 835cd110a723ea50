// Vectorises any work on the lines of an array by giving each lane a line of its own. A bundle is
// as many neighbouring lines as a vector has lanes, copied to one vector for each position.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/array.h"
#include "cpu_kernels/register_tiles.h"
#include "kernels/vector/host_loops.h"
#include "math/cosine_transform.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

template <typename T>
class Bundle {
 public:
  using Vector = typename Strip<T>::Vector;
  static constexpr int kLines = Strip<T>::kLength;

  // The lines from `first` on, and before `end`.
  Bundle(int64_t first, int64_t end)
      : first_(first), count_(static_cast<int>(std::min<int64_t>(kLines, end - first))) {}

  // Lanes without a line get zeros.
  void Gather(const Lines& lines, const T* array, Vector* vectors) const {
    int n = 0;
    const T* start = array + lines.Offset(first_);
    if (SideBySide(lines)) {
      for (; n < lines.length; ++n, start += lines.inner) {
        __builtin_prefetch(start + kAhead, 0, 2);
        vectors[n] = Strip<T>::Load(start);
      }
    } else if (InRows(lines)) {
      for (; n < lines.length; n += kLines) {
        const int at = std::min(n, lines.length - kLines);
        Vector tile[kLines];
        PIAZZI_UNROLL
        for (int lane = 0; lane < kLines; ++lane) {
          tile[lane] = Strip<T>::Load(start + int64_t{lane} * lines.length + at);
        }
        Transpose(tile);
        std::copy_n(tile, kLines, vectors + at);
      }
    } else {
      std::fill_n(vectors, lines.length, Vector{});
      for (int lane = 0; lane < count_; ++lane) {
        const T* line = array + lines.Offset(first_ + lane);
        for (n = 0; n < lines.length; ++n) vectors[n][lane] = line[n * lines.inner];
      }
    }
  }

  void Scatter(const Lines& lines, const Vector* vectors, T* array) const {
    T* start = array + lines.Offset(first_);
    if (SideBySide(lines)) {
      for (int n = 0; n < lines.length; ++n, start += lines.inner) {
        __builtin_prefetch(start + kAhead, 1, 2);
        Strip<T>::Store(vectors[n], kLines, start);
      }
    } else if (InRows(lines)) {
      for (int n = 0; n < lines.length; n += kLines) {
        const int at = std::min(n, lines.length - kLines);
        Vector tile[kLines];
        std::copy_n(vectors + at, kLines, tile);
        Transpose(tile);
        PIAZZI_UNROLL
        for (int lane = 0; lane < kLines; ++lane) {
          Strip<T>::Store(tile[lane], kLines, start + int64_t{lane} * lines.length + at);
        }
      }
    } else {
      for (int lane = 0; lane < count_; ++lane) {
        T* line = array + lines.Offset(first_ + lane);
        for (int n = 0; n < lines.length; ++n) line[n * lines.inner] = vectors[n][lane];
      }
    }
  }

 private:
  static constexpr int kAhead = 128 / sizeof(T);  // Where the next bundles' cache lines begin.

  bool SideBySide(const Lines& lines) const {
    return count_ == kLines && first_ % lines.inner + kLines <= lines.inner;
  }
  bool InRows(const Lines& lines) const {
    return count_ == kLines && lines.inner == 1 && lines.length >= kLines;
  }

  // The lanes of a and b in turn, from lane kFirst on.
  template <int kFirst, int... kLane>
  static PIAZZI_INLINE Vector Interleave(Vector a, Vector b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLines)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){(kFirst + kLane / 2 + kLane % 2 * kLines)...});
#endif
  }

  // Each perfect shuffle rotates the bits of an element's address by one.
  static PIAZZI_INLINE void Transpose(Vector (&tile)[kLines]) {
    constexpr int kHalf = kLines / 2;
    constexpr std::make_integer_sequence<int, kLines> kEachLane;
    PIAZZI_UNROLL
    for (int round = 1; round < kLines; round *= 2) {
      Vector next[kLines];
      PIAZZI_UNROLL
      for (int i = 0; i < kHalf; ++i) {
        next[2 * i] = Interleave<0>(tile[i], tile[i + kHalf], kEachLane);
        next[2 * i + 1] = Interleave<kHalf>(tile[i], tile[i + kHalf], kEachLane);
      }
      PIAZZI_UNROLL
      for (int i = 0; i < kLines; ++i) tile[i] = next[i];
    }
  }

  int64_t first_;
  int count_;
};

// Memory for each thread of a parallel loop, at first zeros. It is not counted against the memory
// limit, so that what fits does not depend on the number of threads.
template <typename V>
class ThreadScratch {
 public:
  ThreadScratch(const ThreadPool& threads, int64_t size) : size_(size), arrays_(threads.size()) {}

  V* operator[](int worker) {
    if (arrays_[worker] == nullptr) arrays_[worker].reset(new Slot[DivideUp(size_, kPerSlot)]());
    return reinterpret_cast<V*>(arrays_[worker].get());
  }

 private:
  struct alignas(128) Slot {
    char bytes[128];
  };
  static constexpr int64_t kPerSlot = sizeof(Slot) / sizeof(V);

  int64_t size_;
  std::vector<std::unique_ptr<Slot[]>> arrays_;
};

// Calls body(bundle, scratch) for all of `count` lines, with room for `room` vectors.
template <typename T, typename Body>
void ForEachBundle(ThreadPool& threads, int64_t count, int64_t room, const Body& body) {
  constexpr int64_t kLines = Bundle<T>::kLines, kMinLines = 128;
  const int64_t grain = RoundUp(std::max(kMinLines, 4 * kVectorGrain / room), kLines);
  ThreadScratch<typename Bundle<T>::Vector> scratch(threads, room);
  threads.For(DivideUp(count, grain), [&](int64_t task, int worker) {
    const int64_t end = std::min(count, (task + 1) * grain);
    for (int64_t first = task * grain; first < end; first += kLines) {
      body(Bundle<T>(first, end), scratch[worker]);
    }
  });
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
