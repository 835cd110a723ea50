#include "piazzi/cpu_kernels/panel_kernels.h"

#include <algorithm>
#include <cmath>

#include "piazzi/cpu_kernels/host_kernels.h"
#include "piazzi/cpu_kernels/register_tiles.h"

namespace piazzi::internal {
namespace {

constexpr int kMostLoadedRows = 9, kEntriesAhead = 6;

// The order of elimination visits the matrix's blocks in a way that the processor cannot foresee.
PIAZZI_INLINE void Prefetch(const PanelEntry& entry, const double* matrix) {
  const int last = (entry.rows - 1) * entry.row_step + (entry.columns - 1) * entry.column_step;
  const double* first = matrix + entry.value;
  for (int offset = 0; offset < last; offset += 8) __builtin_prefetch(first + offset);
  __builtin_prefetch(first + last);
}

// A few columns of it at a time, from `first` on, so that its fetch overlaps the work on this one.
template <typename T>
PIAZZI_INLINE void PrefetchNextTile(const Panel& panel, const T* tile, int first) {
  constexpr int kLeastWidth = 24, kSecondLevel = 2;
  if (panel.width < kLeastWidth) return;
  for (int64_t c = first; c < std::min(first + kTileColumns, panel.width); ++c) {
    PIAZZI_UNROLL
    for (int s = 0; s < kTileStrips; ++s) {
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

// Factors a square of a few columns in registers. The next pivot waits for a division, but not for
// the square root.
template <int kSize, typename T>
bool FactorSquare(T* square, int64_t stride, T least_pivot) {
  T lower[kSize][kSize];
  PIAZZI_UNROLL
  for (int c = 0; c < kSize; ++c) {
    PIAZZI_UNROLL
    for (int r = c; r < kSize; ++r) lower[c][r] = square[r + c * stride];
  }
  bool definite = true;
  PIAZZI_UNROLL
  for (int c = 0; c < kSize; ++c) {
    const bool kept = lower[c][c] > least_pivot;
    definite = definite && kept;
    const T inverse = kept ? 1 / lower[c][c] : 0, root = std::sqrt(inverse);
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

// kLanes entries of the factor, as doubles. Those from `length` on are 0.
template <typename T>
PIAZZI_INLINE Lanes::Vector LoadWidened(const T* source, int64_t length = kLanes) {
  using Narrow [[gnu::vector_size(sizeof(T) * kLanes)]] = T;
  Narrow narrow;
  std::memcpy(&narrow, source, sizeof(narrow));
  Mask::Vector lanes;
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  return lanes < length ? __builtin_convertvector(narrow, Lanes::Vector) : Lanes::Vector{};
}

// Forward substitution with a few columns, which start at their diagonal. It solves for `x`, and
// takes their product with it from what follows in `rest`.
template <int kColumns, typename T>
void SubstituteDown(const T* columns, int64_t stride, int64_t height, double* x, double* rest) {
  double solved[kColumns];
  PIAZZI_UNROLL
  for (int c = 0; c < kColumns; ++c) {
    double sum = x[c] + rest[c];
    PIAZZI_UNROLL
    for (int k = 0; k < c; ++k) sum -= columns[c + k * stride] * solved[k];
    x[c] = solved[c] = sum * columns[c + c * stride];
  }
  for (int64_t row = kColumns; row < height; row += kLanes) {
    Lanes::Vector sum = LoadWidened(rest + row);
    PIAZZI_UNROLL
    for (int c = 0; c < kColumns; ++c) sum -= LoadWidened(columns + row + c * stride) * solved[c];
    std::memcpy(rest + row, &sum, sizeof(sum));
  }
}

// Back substitution with the same columns, for the first entries of `x`.
template <int kColumns, typename T>
void SubstituteUp(const T* columns, int64_t stride, int64_t height, double* x) {
  Lanes::Vector sums[kColumns] = {};
  const auto add = [&](int64_t row, int64_t length) __attribute__((always_inline)) {
    const Lanes::Vector known = LoadWidened(x + row, length);
    PIAZZI_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      sums[c] += LoadWidened(columns + row + c * stride, length) * known;
    }
  };
  int64_t row = kColumns;
  for (; row + kLanes < height; row += kLanes) add(row, kLanes);
  add(row, height - row);
  double solved[kColumns];
  PIAZZI_UNROLL
  for (int back = 1; back <= kColumns; ++back) {
    const int c = kColumns - back;
    double sum = x[c];
    PIAZZI_UNROLL
    for (int lane = 0; lane < kLanes; lane += 2) sum -= sums[c][lane] + sums[c][lane + 1];
    PIAZZI_UNROLL
    for (int k = c + 1; k < kColumns; ++k) sum -= columns[k + c * stride] * solved[k];
    x[c] = solved[c] = sum * columns[c + c * stride];
  }
}

template <typename T>
class HostPanelKernels final : public PanelKernels<T> {
 public:
  explicit HostPanelKernels(Backend& /*backend*/) {}

  void Load(const PanelsView& view, const Panel& panel, Range rows, const double* matrix,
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
      for (; r < end; r += kMostLoadedRows) {
        WithConstant<kMostLoadedRows>(static_cast<int>(end - r), [&](auto count) {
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

  bool Eliminate(const Panel& panel, Range rows, T least_pivot, T* factor) const override {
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
          definite &= FactorSquare<decltype(size)::value>(columns[c] + c, stride, least_pivot);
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

  // Each solve reads the factor once.
  void SolveLower(const PanelsView& view, const T* factor, double* x,
                  double* scratch) const override {
    for (int32_t index = 0; index < view.count; ++index) {
      const Panel& panel = view.panels[index];
      const int64_t stride = panel.stride;
      std::fill_n(scratch, panel.height, 0.0);
      for (int c = 0; c < panel.width; c += kTileColumns) {
        WithConstant<kTileColumns>(panel.width - c, [&](auto width) {
          SubstituteDown<decltype(width)::value>(factor + panel.first_value + c + c * stride,
                                                 stride, panel.height - c,
                                                 x + panel.first_column + c, scratch + c);
        });
      }
      const int32_t* rows = view.rows + panel.first_row;
      for (int r = panel.width; r < panel.height; ++r) x[rows[r]] += scratch[r];
    }
  }

  void SolveUpper(const PanelsView& view, const T* factor, double* x,
                  double* scratch) const override {
    for (int32_t index = view.count - 1; index >= 0; --index) {
      const Panel& panel = view.panels[index];
      const int64_t stride = panel.stride;
      const int32_t* rows = view.rows + panel.first_row;
      for (int r = 0; r < panel.height; ++r) scratch[r] = x[rows[r]];
      for (int c = (panel.width - 1) / kTileColumns * kTileColumns; c >= 0; c -= kTileColumns) {
        WithConstant<kTileColumns>(panel.width - c, [&](auto width) {
          SubstituteUp<decltype(width)::value>(factor + panel.first_value + c + c * stride, stride,
                                               panel.height - c, scratch + c);
        });
      }
      for (int c = 0; c < panel.width; ++c) x[panel.first_column + c] = scratch[c];
    }
  }
};

}  // namespace

PIAZZI_HOST_KERNELS(PanelKernels<float>, HostPanelKernels<float>)
PIAZZI_HOST_KERNELS(PanelKernels<double>, HostPanelKernels<double>)

}  // namespace piazzi::internal
