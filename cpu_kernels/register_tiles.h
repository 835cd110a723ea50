// Matrix products on tiles that fit the vector registers: a few strips of rows, each one vector
// long, by a few columns. A strip may be shorter than its vector. It is then read whole, which
// Backend::kSlack allows, and written in part.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "piazzi/base/lanes.h"
#include "piazzi/cpu_kernels/panel_kernels.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// Six columns suit blocks of 3, 6 and 9. The strips fill 24 of 32 registers, or 12 of 16.
inline constexpr int kTileColumns = 6;
inline constexpr int kTileStrips = kLanes == 8 ? 4 : 2;

// The lanes in excess may be another thread's. They reach no result, and masks would slow the inner
// loop, so only ThreadSanitizer is spared them: it then checks every lane that counts.
#ifdef PIAZZI_THREAD_SANITIZER
inline constexpr bool kReadsExactly = true;
#else
inline constexpr bool kReadsExactly = false;
#endif

template <typename T>
struct Strip {
  static constexpr int kLength = kLanes * sizeof(double) / sizeof(T);
  using Vector [[gnu::vector_size(8 * kLanes)]] = T;

  static PIAZZI_INLINE Vector Load(const T* source, int length = kLength) {
    Vector vector = {};
    std::memcpy(&vector, source, (kReadsExactly ? length : kLength) * sizeof(T));
    return vector;
  }

  static PIAZZI_INLINE void Store(Vector vector, int length, T* target) {
#if defined(__AVX512F__) && defined(__AVX512DQ__)
    if constexpr (std::is_same_v<T, double>) {
      _mm512_mask_storeu_pd(target, (1U << length) - 1, vector);
    } else {
      _mm512_mask_storeu_ps(target, (1U << length) - 1, vector);
    }
#else
    if (length == kLength) {
      std::memcpy(target, &vector, sizeof(vector));
      return;
    }
    PIAZZI_UNROLL
    for (int lane = 0; lane < kLength - 1; ++lane) {
      if (lane < length) target[lane] = vector[lane];
    }
#endif
  }
};

// Calls body(std::integral_constant<int, count>) for a count from 1 to kMost.
template <int kMost, typename Body>
PIAZZI_INLINE void WithConstant(int count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return WithConstant<kMost - 1>(count, body);
  }
  body(std::integral_constant<int, kMost>());
}

// The product A B' of two column-major matrices with `depth` columns.
template <typename T>
struct TileProduct {
  const T* a;
  int64_t a_stride;
  const T* b;
  int64_t b_stride;
  int depth;
};

enum class TileMode {
  kPlain,
  kTransposed,  // `b` holds B' rather than B.
  kDivide,      // After the product, divide by the triangle that follows B.
};

// The strips' sources are rows of A, and their targets are rows of the tile's columns.
template <typename T, int kStrips, int kColumns>
struct Tile {
  using Vector = typename Strip<T>::Vector;
  Vector values[kColumns][kStrips];

  PIAZZI_INLINE void Load(const RowRun* strips, T* const* columns) {
    PIAZZI_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      PIAZZI_UNROLL
      for (int s = 0; s < kStrips; ++s)
        values[c][s] = Strip<T>::Load(columns[c] + strips[s].target, strips[s].length);
    }
  }

  template <bool kTransposed>
  PIAZZI_INLINE void Subtract(const RowRun* strips, const TileProduct<T>& product) {
    const T *a = product.a, *b = product.b;
    const int64_t across = kTransposed ? product.b_stride : 1,
                  along = kTransposed ? 1 : product.b_stride;
    for (int k = 0; k < product.depth; ++k, a += product.a_stride, b += along) {
      Vector left[kStrips];
      PIAZZI_UNROLL
      for (int s = 0; s < kStrips; ++s)
        left[s] = Strip<T>::Load(a + strips[s].source, strips[s].length);
      PIAZZI_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        PIAZZI_UNROLL
        for (int s = 0; s < kStrips; ++s) values[c][s] -= left[s] * b[c * across];
      }
    }
  }

  // Multiplies by L^-T, where `lower` is L with reciprocals on its diagonal.
  PIAZZI_INLINE void Divide(const T* lower, int64_t stride) {
    PIAZZI_UNROLL
    for (int c = 0; c < kColumns; ++c, lower += stride) {
      PIAZZI_UNROLL
      for (int s = 0; s < kStrips; ++s) values[c][s] *= lower[c];
      PIAZZI_UNROLL
      for (int later = c + 1; later < kColumns; ++later) {
        PIAZZI_UNROLL
        for (int s = 0; s < kStrips; ++s) values[later][s] -= values[c][s] * lower[later];
      }
    }
  }

  PIAZZI_INLINE void Store(const RowRun* strips, T* const* columns) const {
    RowRun local[kStrips];  // The compiler cannot see that the stores leave `strips` alone.
    PIAZZI_UNROLL
    for (int s = 0; s < kStrips; ++s) local[s] = strips[s];
    PIAZZI_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      T* column = columns[c];
      PIAZZI_UNROLL
      for (int s = 0; s < kStrips; ++s) {
        Strip<T>::Store(values[c][s], local[s].length, column + local[s].target);
      }
    }
  }
};

// Takes the product from a tile.
template <typename T, int kStrips, int kColumns, TileMode kMode>
__attribute__((noinline)) void RunTile(const RowRun* strips, const TileProduct<T>& product,
                                       T* const* columns) {
  Tile<T, kStrips, kColumns> tile;
  tile.Load(strips, columns);
  tile.template Subtract<kMode == TileMode::kTransposed>(strips, product);
  if constexpr (kMode == TileMode::kDivide)
    tile.Divide(product.b + product.depth * product.b_stride, product.b_stride);
  tile.Store(strips, columns);
}

template <TileMode kMode, typename T>
PIAZZI_INLINE void RunTile(const RowRun* strips, int strip_count, const TileProduct<T>& product,
                           T* const* columns, int column_count) {
  WithConstant<kTileColumns>(column_count, [&](auto width) {
    WithConstant<kTileStrips>(strip_count, [&](auto height) {
      RunTile<T, decltype(height)::value, decltype(width)::value, kMode>(strips, product, columns);
    });
  });
}

// Cuts the part of the runs whose targets lie in `rows` into strips, and calls body(strips, count)
// for each tile's worth of them.
template <typename T, typename Body>
PIAZZI_INLINE void ForEachTileOfRows(const RowRun* runs, int64_t run_count, Range rows,
                                     const Body& body) {
  RowRun strips[kTileStrips];
  int count = 0;
  for (const RowRun* run = runs; run != runs + run_count && run->target < rows.end; ++run) {
    const auto begin = static_cast<int32_t>(std::max<int64_t>(run->target, rows.begin));
    const auto end = static_cast<int32_t>(std::min<int64_t>(run->target + run->length, rows.end));
    for (int32_t row = begin; row < end; row += Strip<T>::kLength) {
      strips[count++] = {row + run->source - run->target, row,
                         std::min(end - row, Strip<T>::kLength)};
      if (count < kTileStrips) continue;
      body(strips, count);
      count = 0;
    }
  }
  if (count > 0) body(strips, count);
}

template <typename T, typename Body>
PIAZZI_INLINE void ForEachTileOfRows(Range rows, const Body& body) {
  const RowRun all{0, 0, static_cast<int32_t>(rows.end)};
  ForEachTileOfRows<T>(&all, 1, rows, body);
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
