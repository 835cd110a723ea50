#include "kernels/cholesky/panel_kernels.h"

#include <algorithm>
#include <cmath>

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/register_tiles.h"

namespace piazzi::internal {
namespace {

constexpr int kMaxLoadedRows = 9, kEntriesAhead = 6;

// The order of elimination visits the matrix's blocks in a way that the processor cannot foresee.
template <typename T>
PIAZZI_INLINE void Prefetch(const PanelEntry& entry, const T* matrix) {
  const int last = (entry.rows - 1) * entry.row_step + (entry.columns - 1) * entry.column_step;
  const T* first = matrix + entry.value;
  for (int offset = 0; offset < last; offset += 64 / sizeof(T)) __builtin_prefetch(first + offset);
  __builtin_prefetch(first + last);
}

// A few columns of it at a time, from `first` on, so that its fetch overlaps the work on this one.
template <typename T>
PIAZZI_INLINE void PrefetchNextTile(const Panel& panel, const T* tile, int first) {
  constexpr int kMinWidth = 24, kSecondLevel = 2;
  if (panel.width < kMinWidth) return;
  for (int64_t c = first; c < std::min(first + kTileColumns, panel.width); ++c) {
    PIAZZI_UNROLL
    for (int s = 0; s < kStripsOf<T>; ++s) {
      __builtin_prefetch(tile + c * panel.stride + s * Strip<T>::kLength, 0, kSecondLevel);
    }
  }
}

// Scales and copies a few rows of an entry, two at a time.
template <int kRows, typename T>
PIAZZI_INLINE void LoadRows(const PanelEntry& entry, const double* source, const double* row_scale,
                            const double* column_scale, T* target, int64_t stride) {
  using Pair [[gnu::vector_size(2 * sizeof(double))]] = double;
  using NarrowPair [[gnu::vector_size(2 * sizeof(T))]] = T;
  const int64_t row_step = entry.row_step, column_step = entry.column_step;
  for (int left = entry.columns; left > 0; --left, source += column_step, target += stride) {
    const double scale = *column_scale++;
    PIAZZI_UNROLL
    for (int r = 0; r < kRows; r += 2) {
      const int next = std::min(r + 1, kRows - 1);
      const Pair pair = Pair{source[r * row_step], source[next * row_step]} *
                        Pair{row_scale[r], row_scale[next]} * scale;
      const auto narrow = __builtin_convertvector(pair, NarrowPair);
      std::memcpy(target + r, &narrow, (next - r + 1) * sizeof(T));
    }
  }
}

template <int kRows>
PIAZZI_INLINE void LoadRows(const PanelEntry& entry, const DoubleDouble* source,
                            const double* row_scale, const double* column_scale,
                            DoubleDouble* target, int64_t stride) {
  for (int64_t c = 0; c < entry.columns; ++c) {
    for (int64_t r = 0; r < kRows; ++r) {
      target[r + c * stride] =
          source[r * entry.row_step + c * entry.column_step] * row_scale[r] * column_scale[c];
    }
  }
}

// Factors a square of a few columns in registers. The next pivot waits for a division, but not for
// the square root.
template <int kSize, typename T>
bool FactorSquare(T* square, int64_t stride, double min_pivot) {
  T lower[kSize][kSize];
  PIAZZI_UNROLL
  for (int c = 0; c < kSize; ++c) {
    PIAZZI_UNROLL
    for (int r = c; r < kSize; ++r) lower[c][r] = square[r + c * stride];
  }
  bool definite = true;
  PIAZZI_UNROLL
  for (int c = 0; c < kSize; ++c) {
    const bool kept = static_cast<double>(lower[c][c]) > min_pivot;
    definite = definite && kept;
    const T inverse = kept ? 1 / lower[c][c] : 0, root = SquareRoot(inverse);
    square[c + c * stride] = root;
    PIAZZI_UNROLL
    for (int later = c + 1; later < kSize; ++later) {
      square[later + c * stride] = lower[c][later] * root;
      const T multiplier = lower[c][later] * inverse;
      PIAZZI_UNROLL
      for (int r = later; r < kSize; ++r) lower[later][r] -= lower[c][r] * multiplier;
    }
  }
  return definite;
}

template <typename T>
class HostPanelKernels final : public PanelKernels<T> {
 public:
  explicit HostPanelKernels(Backend& /*backend*/) {}

  void Load(const PanelsView& view, const Panel& panel, Range rows, const MatrixValue<T>* matrix,
            const double* scale, double shift, T* factor) const override {
    T* values = factor + panel.first_value;
    const int64_t stride = panel.stride;
    if (rows.size() == panel.height) {
      std::fill_n(values, stride * panel.width, T{0});
    } else {
      for (int c = 0; c < panel.width; ++c) {
        std::fill_n(values + rows.begin + c * stride, rows.size(), T{0});
      }
    }
    const int64_t last_entry = view.panels[view.count - 1].entries.end - 1;
    for (int64_t index = panel.entries.begin; index < panel.entries.end; ++index) {
      const PanelEntry& entry = view.entries[index];
      const int64_t end = std::min<int64_t>(rows.end - entry.row, entry.rows);
      int64_t r = std::max<int64_t>(rows.begin - entry.row, 0);
      if (r >= end) continue;
      Prefetch(view.entries[std::min(index + kEntriesAhead, last_entry)], matrix);
      const double* row_scale = scale + view.rows[panel.first_row + entry.row];
      for (; r < end; r += kMaxLoadedRows) {
        WithConstant<kMaxLoadedRows>(static_cast<int>(end - r), [&](auto count) {
          LoadRows<decltype(count)::value>(entry, matrix + entry.value + r * entry.row_step,
                                           row_scale + r, scale + panel.first_column + entry.column,
                                           values + entry.row + r + entry.column * stride, stride);
        });
      }
    }
    for (int64_t c = rows.begin; c < panel.width; ++c) {
      values[c + c * stride] += static_cast<T>(shift);
    }
  }

  void Update(const PanelsView& view, const Panel& panel, Range rows, Range updates,
              T* factor) const override {
    for (int64_t index = updates.begin; index < updates.end; ++index) {
      const PanelUpdate& update = view.updates[index];
      const Panel& source = view.panels[update.source];
      const RowRun* runs = view.runs + update.runs.begin;
      T* columns[kWidestPanel];
      int count = 0;
      for (const RowRun* run = runs; count < update.columns; ++run) {
        T* column = factor + panel.first_value + int64_t{run->target} * panel.stride;
        const int end = std::min(count + run->length, update.columns);
        for (; count < end; column += panel.stride) columns[count++] = column;
      }
      const T* a = factor + source.first_value;
      const int32_t first = runs->source;
      ForEachTileOfRows<T>(runs, update.runs.size(), rows, [&](const RowRun* strips, int height) {
        // Columns beyond the last row lie above the diagonal.
        const RowRun& last = strips[height - 1];
        const int needed = std::min(count, last.source + last.length - first);
        for (int c = 0; c < needed; c += kTileColumns) {
          PrefetchNextTile(source, a + last.source + last.length, c);
          RunTile<TileMode::kPlain, T>(
              strips, height, {a, source.stride, a + first + c, source.stride, source.width},
              columns + c, count - c);
        }
      });
    }
  }

  bool Eliminate(const Panel& panel, Range rows, double min_pivot, T* factor) const override {
    T* values = factor + panel.first_value;
    const int64_t stride = panel.stride;
    T* columns[kWidestPanel];
    for (int c = 0; c < panel.width; ++c) columns[c] = values + c * stride;
    const auto product = [&](int c) {
      return TileProduct<T>{values, stride, values + c, stride, c};
    };

    bool definite = true;
    if (rows.begin == 0) {
      // A low panel is done in one sweep. In a high one, each tile of the rows under the square
      // goes through all the columns while it is in the first-level cache.
      rows.begin = rows.end <= kWidestPanel ? rows.end : panel.width;
      for (int c = 0; c < panel.width; c += kTileColumns) {
        const int width = std::min(kTileColumns, panel.width - c);
        ForEachTileOfRows<T>({c, c > 0 ? c + width : 0}, [&](const RowRun* strips, int height) {
          RunTile<TileMode::kPlain>(strips, height, product(c), columns + c, width);
        });
        WithConstant<kTileColumns>(width, [&](auto size) {
          definite &= FactorSquare<decltype(size)::value>(columns[c] + c, stride, min_pivot);
        });
        ForEachTileOfRows<T>({c + width, rows.begin}, [&](const RowRun* strips, int height) {
          RunTile<TileMode::kDivide>(strips, height, product(c), columns + c, width);
        });
      }
    }
    ForEachTileOfRows<T>(rows, [&](const RowRun* strips, int height) {
      for (int c = 0; c < panel.width; c += kTileColumns) {
        RunTile<TileMode::kDivide>(strips, height, product(c), columns + c, panel.width - c);
      }
    });
    return definite;
  }
};

}  // namespace

PIAZZI_HOST_KERNELS(PanelKernels<float>, HostPanelKernels<float>)
PIAZZI_HOST_KERNELS(PanelKernels<double>, HostPanelKernels<double>)
PIAZZI_HOST_KERNELS(PanelKernels<DoubleDouble>, HostPanelKernels<DoubleDouble>)

}  // namespace piazzi::internal
