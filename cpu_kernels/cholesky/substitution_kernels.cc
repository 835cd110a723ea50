#include "kernels/cholesky/substitution_kernels.h"

#include <algorithm>

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/register_tiles.h"

namespace piazzi::internal {
namespace {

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
class HostSubstitutionKernels final : public SubstitutionKernels<T> {
 public:
  explicit HostSubstitutionKernels(Backend& /*backend*/) {}

  // Each solve reads the factor once.
  void SolveLower(const PanelsView& view, const T* factor, double* x,
                  double* scratch) const override {
    for (int32_t index = 0; index < view.count; ++index) {
      const Panel& panel = view.panels[index];
      SolveLower(panel, factor, x, scratch);
      const int32_t* rows = view.rows + panel.first_row;
      for (int r = panel.width; r < panel.height; ++r) x[rows[r]] += scratch[r];
    }
  }

  void SolveUpper(const PanelsView& view, const T* factor, double* x,
                  double* scratch) const override {
    for (int32_t index = view.count - 1; index >= 0; --index) {
      SolveUpper(view, view.panels[index], factor, x, scratch);
    }
  }

  void SolveLower(const Panel& panel, const T* factor, double* x, double* scratch) const override {
    const int64_t stride = panel.stride;
    std::fill_n(scratch, panel.height, 0.0);
    for (int c = 0; c < panel.width; c += kTileColumns) {
      WithConstant<kTileColumns>(panel.width - c, [&](auto width) {
        SubstituteDown<decltype(width)::value>(factor + panel.first_value + c + c * stride, stride,
                                               panel.height - c, x + panel.first_column + c,
                                               scratch + c);
      });
    }
  }

  void SolveUpper(const PanelsView& view, const Panel& panel, const T* factor, double* x,
                  double* scratch) const override {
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
};

// The vectors are the rows of a column-major matrix X, which is divided from the right.
template <typename T>
class HostBlockSubstitutionKernels final : public BlockSubstitutionKernels<T> {
 public:
  explicit HostBlockSubstitutionKernels(Backend& /*backend*/) {}

  void SolveLower(const PanelsView& view, const Panel& panel, const T* factor, int count,
                  T* x) const override {
    const T *lower = factor + panel.first_value, *own = x + int64_t{panel.first_column} * count;
    const int32_t* rows = view.rows + panel.first_row;
    for (int c = 0; c < panel.height;) {
      const bool below = c >= panel.width;
      const int width = std::min(kTileColumns, (below ? panel.height : panel.width) - c);
      T* columns[kTileColumns];
      for (int i = 0; i < width; ++i) columns[i] = x + int64_t{rows[c + i]} * count;
      const TileProduct<T> product{own, count, lower + c, panel.stride, std::min(c, panel.width)};
      ForEachTileOfRows<T>({0, count}, [&](const RowRun* strips, int height) {
        if (below) return RunTile<TileMode::kPlain>(strips, height, product, columns, width);
        RunTile<TileMode::kDivide>(strips, height, product, columns, width);
      });
      c += width;
    }
  }

  void SolveUpper(const PanelsView& view, const Panel& panel, const T* factor, int count, T* x,
                  T* scratch) const override {
    const DenseBlock<T> gathered{scratch, count, panel.height, count};
    const int32_t* rows = view.rows + panel.first_row;
    for (int r = 0; r < panel.height; ++r) {
      for (int k = 0; k < count; k += kLanes) {
        const int length = std::min(kLanes, count - k);
        Strip<T>::Store(Strip<T>::Load(x + int64_t{rows[r]} * count + k, length), length,
                        gathered.column(r) + k);
      }
    }
    for (int c = (panel.width - 1) / kTileColumns * kTileColumns; c >= 0; c -= kTileColumns) {
      const int width = std::min(kTileColumns, panel.width - c);
      const T* square = factor + panel.first_value + c + int64_t{c} * panel.stride;
      const DenseBlock<T> target{gathered.column(c), count, width, count};
      SubtractProduct<TileMode::kTransposed>(
          target, {target.end(), count, square + width, panel.stride, panel.height - c - width});
      DivideBySquare(square, panel.stride, target);
    }
    std::copy(scratch, gathered.column(panel.width), x + int64_t{panel.first_column} * count);
  }

 private:
  static void DivideBySquare(const T* square, int64_t stride, const DenseBlock<T>& target) {
    for (int c = target.columns - 1; c >= 0; --c) {
      const T* column = square + c * stride;
      for (int k = 0; k < target.rows; k += kLanes) {
        const int length = std::min(kLanes, target.rows - k);
        auto sum = Strip<T>::Load(target.column(c) + k, length);
        for (int later = target.columns - 1; later > c; --later) {
          sum -= Strip<T>::Load(target.column(later) + k, length) * column[later];
        }
        Strip<T>::Store(sum * column[c], length, target.column(c) + k);
      }
    }
  }
};

}  // namespace

PIAZZI_HOST_KERNELS(SubstitutionKernels<float>, HostSubstitutionKernels<float>)
PIAZZI_HOST_KERNELS(SubstitutionKernels<double>, HostSubstitutionKernels<double>)
PIAZZI_HOST_KERNELS(BlockSubstitutionKernels<double>, HostBlockSubstitutionKernels<double>)
PIAZZI_HOST_KERNELS(BlockSubstitutionKernels<DoubleDouble>,
                    HostBlockSubstitutionKernels<DoubleDouble>)

}  // namespace piazzi::internal
