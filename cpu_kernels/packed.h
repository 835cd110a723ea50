// Rows of Jacobian cells in SIMD registers, and the step from run-time sizes to compile-time ones.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "piazzi/base/lanes.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

template <int N>
using Fixed = std::integral_constant<int, N>;

template <typename T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));  // NOLINT: `using` drops attributes.
};
template <typename T>
struct VectorOf<T, 1> {
  using Type = T;
};

// Exactly N numbers, held as vectors of falling size: nine floats are eight and one. Loads and
// stores touch nothing else, and convert between float and double. Vectors stop at 32 bytes,
// because cells are not aligned and a wider access would usually straddle two cache lines.
template <typename T, int N>
struct Packed {
  static constexpr int kWidest = (kLanes > 2 ? 32 : 16) / sizeof(T);
  static constexpr int kHead = N >= kWidest ? kWidest : N >= 4 ? 4 : N >= 2 ? 2 : 1;
  using Head = typename VectorOf<T, kHead>::Type;
  using Tail = Packed<T, N - kHead>;

  Head head;
  Tail tail;

  template <typename U>
  static PIAZZI_INLINE Packed Load(const U* source) {
    if constexpr (kHead == 1) {
      return {static_cast<T>(*source), {}};
    } else {
      typename VectorOf<U, kHead>::Type raw;
      std::memcpy(&raw, source, sizeof(raw));
      return {__builtin_convertvector(raw, Head), Tail::Load(source + kHead)};
    }
  }

  static PIAZZI_INLINE Packed Gather(const T* source, int stride) {
    return {GatherHead(source, stride, std::make_integer_sequence<int, kHead>()),
            Tail::Gather(source + kHead * stride, stride)};
  }

  template <typename U>
  PIAZZI_INLINE void Store(U* target) const {
    if constexpr (kHead == 1) {
      *target = static_cast<U>(head);
    } else {
      const auto raw = __builtin_convertvector(head, typename VectorOf<U, kHead>::Type);
      std::memcpy(target, &raw, sizeof(raw));
      tail.Store(target + kHead);
    }
  }

  PIAZZI_INLINE void AddTo(T* target) const { (Load(target) + *this).Store(target); }

  PIAZZI_INLINE T Sum() const {
    if constexpr (N == kHead) {
      return SumOf<kHead>(head);
    } else if constexpr (N >= 2 * kHead) {
      Tail folded = tail;
      folded.head += head;
      return folded.Sum();
    } else {
      return SumOf<kHead>(head) + tail.Sum();
    }
  }

  friend PIAZZI_INLINE Packed operator+(const Packed& a, const Packed& b) {
    return {a.head + b.head, a.tail + b.tail};
  }
  friend PIAZZI_INLINE Packed operator-(const Packed& a, const Packed& b) {
    return {a.head - b.head, a.tail - b.tail};
  }
  friend PIAZZI_INLINE Packed operator*(const Packed& a, const Packed& b) {
    return {a.head * b.head, a.tail * b.tail};
  }
  friend PIAZZI_INLINE Packed operator*(T a, const Packed& b) { return {a * b.head, a * b.tail}; }
  PIAZZI_INLINE Packed& operator+=(const Packed& other) { return *this = *this + other; }

 private:
  template <int... kIndex>
  static PIAZZI_INLINE Head GatherHead(const T* source, int stride,
                                       std::integer_sequence<int, kIndex...>) {
    return Head{source[kIndex * stride]...};
  }

  template <int kSize>
  static PIAZZI_INLINE T SumOf(typename VectorOf<T, kSize>::Type v) {
    if constexpr (kSize == 8) {
      using Half = typename VectorOf<T, 4>::Type;
      return SumOf<4>(Half{v[0], v[1], v[2], v[3]} + Half{v[4], v[5], v[6], v[7]});
    } else if constexpr (kSize == 4) {
      using Half = typename VectorOf<T, 2>::Type;
      return SumOf<2>(Half{v[0], v[1]} + Half{v[2], v[3]});
    } else if constexpr (kSize == 2) {
      return v[0] + v[1];
    } else {
      return v;
    }
  }
};

template <typename T>
struct Packed<T, 0> {
  static PIAZZI_INLINE Packed Load(const void*) { return {}; }
  static PIAZZI_INLINE Packed Gather(const T*, int) { return {}; }
  PIAZZI_INLINE void Store(void*) const {}
  friend PIAZZI_INLINE Packed operator+(Packed, Packed) { return {}; }
  friend PIAZZI_INLINE Packed operator-(Packed, Packed) { return {}; }
  friend PIAZZI_INLINE Packed operator*(Packed, Packed) { return {}; }
  friend PIAZZI_INLINE Packed operator*(T, Packed) { return {}; }
};

// Cuts `width` columns into strips, and calls body(Fixed<strip width>, first column) for each. So
// every block size runs vectorised code, from nine instantiations of the body.
template <typename Body>
inline void ForStrips(int width, const Body& body) {
  for (int first = 0; first < width;) {
    const int strip = width - first <= 9 ? width - first : 8;
    switch (strip) {
      // clang-format off
      case 1: body(Fixed<1>(), first); break;
      case 2: body(Fixed<2>(), first); break;
      case 3: body(Fixed<3>(), first); break;
      case 4: body(Fixed<4>(), first); break;
      case 5: body(Fixed<5>(), first); break;
      case 6: body(Fixed<6>(), first); break;
      case 7: body(Fixed<7>(), first); break;
      case 8: body(Fixed<8>(), first); break;
      default: body(Fixed<9>(), first); break;
        // clang-format on
    }
    first += strip;
  }
}

// Whether some residuals all read one variable, as they do in a fit of a pose or of a curve.
PIAZZI_INLINE bool AllEqual(const int32_t* index, int64_t count) {
  if (index[0] != index[count - 1]) return false;
  int32_t differences = 0;
  for (int64_t i = 0; i < count; ++i) differences |= index[i] ^ index[0];
  return differences == 0;
}

// Calls body(Fixed<size>) if `size` is one of those listed, and else body(size).
template <int... kCommon, typename Body>
inline void WithSize(int size, const Body& body) {
  if (!((size == kCommon && (body(Fixed<kCommon>()), true)) || ...)) body(size);
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
