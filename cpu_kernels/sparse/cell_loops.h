// Vectorised loops over the cells of one slot, and the division of a Jacobian among threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/array.h"
#include "cpu_kernels/packed.h"
#include "piazzi/kernels/internal/jacobian_view.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// Calls body(Fixed<strip width>, rows, first column of the strip) for each strip of a slot.
template <typename Body>
void ForCellStrips(const CellView& slot, int rows, const Body& body) {
  ForStrips(slot.width, [&](auto width, int strip) {
    WithSize<2>(rows, [&](auto height) { body(width, height, strip); });
  });
}

// t += F x, for the residuals of `range`; t starts at the first of them. T is the type of the
// cells, and V that of the vectors and of the arithmetic.
template <typename T, typename V>
__attribute__((noinline)) void AddProduct(const T* values, const CellView& view, int row_count,
                                          Range range, const V* x, V* __restrict t) {
  ForCellStrips(view, row_count, [&, slot = view](auto width, auto rows, int strip) {
    using Row = Packed<V, width>;
    const T* cell = values + slot.Cell(range.begin) + strip;
    const V* columns = x + slot.first_column + strip;
    V* out = t;
    for (int64_t i = range.begin; i < range.end; ++i, cell += slot.cell_stride, out += rows) {
      const Row variable = Row::Load(columns + int64_t{slot.index[i]} * slot.width);
      for (int r = 0; r < rows; ++r)
        out[r] += (Row::Load(cell + r * slot.row_stride) * variable).Sum();
    }
  });
}

// y += F' t.
template <typename T, typename V>
__attribute__((noinline)) void AddTransposedProduct(const T* values, const CellView& view,
                                                    int row_count, Range range, const V* t,
                                                    V* __restrict y) {
  ForCellStrips(view, row_count, [&, slot = view](auto width, auto rows, int strip) {
    using Row = Packed<V, width>;
    const T* cell = values + slot.Cell(range.begin) + strip;
    V* columns = y + slot.first_column + strip;
    const V* in = t;
    // These cells are in the cache from the forward product, so the next range's can travel.
    const int64_t ahead = range.size() * slot.cell_stride;
    // The sum of a shared variable stays in registers, where it does not wait for its own stores.
    if (range.size() > 0 && AllEqual(slot.index + range.begin, range.size())) {
      Row sum{}, other{};  // They take turns, which halves both the wait and the rounding.
      for (int64_t i = range.begin; i < range.end; ++i, cell += slot.cell_stride, in += rows) {
        __builtin_prefetch(cell + ahead, 0, 2);
        Row term = in[0] * Row::Load(cell);
        for (int r = 1; r < rows; ++r) term += in[r] * Row::Load(cell + r * slot.row_stride);
        sum = std::exchange(other, sum + term);
      }
      return (sum + other).AddTo(columns + int64_t{slot.index[range.begin]} * slot.width);
    }
    for (int64_t i = range.begin; i < range.end; ++i, cell += slot.cell_stride, in += rows) {
      for (int r = 0; r < rows; ++r) __builtin_prefetch(cell + ahead + r * slot.row_stride, 0, 2);
      V* target = columns + int64_t{slot.index[i]} * slot.width;
      Row sum = Row::Load(target);
      for (int r = 0; r < rows; ++r) sum += in[r] * Row::Load(cell + r * slot.row_stride);
      sum.Store(target);
    }
  });
}

// The most residuals without a track that are handled at once.
inline constexpr int64_t kPiece = 256;

// How many parts to cut a pass into, if each part sums into `sums` numbers of its own. It depends
// on sizes alone, and keeps the adding up of the parts a small share of the work.
inline int64_t PartCount(const JacobianView& jacobian, int64_t sums) {
  constexpr int64_t kMinValues = 1 << 15, kValuesPerSum = 16, kMaxParts = 64;
  const int64_t parts = jacobian.value_count / std::max(kMinValues, kValuesPerSum * sums);
  return parts < 2 ? 1 : std::min(parts & ~1, kMaxParts);
}

// Keeps the FP32 sums of one part accurate where a variable has very many residuals. After each
// piece of work, the sums of one residual's variable move to FP64 totals. The busier a variable is,
// the more often it is drawn, so no FP32 sum gets many more terms than a piece has.
template <typename V>
class Carry {
 public:
  // How many of the sums have totals. Those are the first, which belong to the reduced system's
  // variables.
  static int64_t Size(const JacobianView& jacobian, int64_t parts, int64_t sums) {
    constexpr int64_t kHarmlessRows = 1 << 14, kValuesPerTotal = 64;
    if (sizeof(V) == sizeof(double) || jacobian.row_count / parts <= kHarmlessRows) return 0;
    return std::min(sums, jacobian.value_count / parts / kValuesPerTotal);
  }

  Carry(V* sums, double* totals, int64_t size) : sums_(sums), totals_(totals), size_(size) {
    std::fill_n(totals, size, 0.0);
  }
  Carry(const Carry&) = delete;
  Carry& operator=(const Carry&) = delete;
  ~Carry() {
    for (int64_t k = 0; k < size_; ++k) sums_[k] = static_cast<V>(totals_[k] + sums_[k]);
  }

  // Calls add(piece, sums) over the range. Variable v of the slot has `count` sums, from
  // first + v * count on.
  template <typename Add>
  void Over(const CellView& slot, Range range, int64_t first, int64_t count, const Add& add) const {
    if (first >= size_) return add(range, sums_);
    for (int64_t begin = range.begin; begin < range.end; begin += kPiece) {
      const Range piece{begin, std::min(begin + kPiece, range.end)};
      add(piece, sums_);
      // Fibonacci hashing, since a fixed place could keep missing a variable that recurs in step.
      const uint64_t draw = static_cast<uint64_t>(begin) * 0x9E3779B97F4A7C15U >> 32;
      const int64_t own = first + slot.index[begin + (draw * piece.size() >> 32)] * count;
      for (int64_t k = own; k < std::min(own + count, size_); ++k) {
        totals_[k] += std::exchange(sums_[k], V{0});
      }
    }
  }

  // sums += F' t.
  template <typename T>
  void AddTransposed(const T* values, const CellView& slot, int rows, Range range,
                     const V* t) const {
    Over(slot, range, slot.first_column, slot.width, [&](Range piece, V* y) {
      AddTransposedProduct(values, slot, rows, piece, t + (piece.begin - range.begin) * rows, y);
    });
  }

  void AddToFirst(double term) const {
    if (size_ > 0) {
      *totals_ += term;
    } else {
      *sums_ += static_cast<V>(term);
    }
  }

 private:
  V* sums_;
  double* totals_;
  int64_t size_;
};

// Calls tile(points) for the tiles of one part, and piece(batch, residuals) for its share of the
// batches from which nothing is eliminated.
template <typename Tile, typename Piece>
void VisitPart(const JacobianView& jacobian, int64_t part, int64_t parts, const Tile& tile,
               const Piece& piece) {
  const Range tiles = Range{0, jacobian.tile_count}.Part(part, parts);
  for (int64_t k = tiles.begin; jacobian.eliminated_width > 0 && k < tiles.end; ++k) {
    tile(Range{jacobian.tile_start[k], jacobian.tile_start[k + 1]});
  }
  for (const BatchView& batch : jacobian.batches) {
    if (batch.eliminated.width > 0) continue;
    const Range share = Range{0, batch.count}.Part(part, parts);
    for (int64_t first = share.begin; first < share.end; first += kPiece) {
      piece(batch, Range{first, std::min(first + kPiece, share.end)});
    }
  }
}

// Runs work(part, sums, temporary) for each part, with `sum_count` zeroed sums and
// `temporary_count` doubles of its own, and then commit(sums) in the order of the parts.
template <typename V, typename Work, typename Commit>
void SumParts(ThreadPool& threads, int64_t parts, int64_t sum_count, int64_t temporary_count,
              double* buffers, const Work& work, const Commit& commit) {
  const int64_t sum_doubles = RoundUp(sum_count * sizeof(V), 64) / sizeof(double);
  const int64_t stride = sum_doubles + RoundUp(temporary_count, 8);
  threads.ForOrdered(
      parts,
      [&](int64_t part, int buffer) {
        V* sums = reinterpret_cast<V*>(buffers + buffer * stride);
        std::fill_n(sums, sum_count, V{0});
        work(part, sums, buffers + buffer * stride + sum_doubles);
      },
      [&](int64_t, int buffer) { commit(reinterpret_cast<const V*>(buffers + buffer * stride)); });
}

// The doubles that SumParts needs for its buffers.
template <typename V>
int64_t SumPartsSize(const ThreadPool& threads, int64_t parts, int64_t sum_count,
                     int64_t temporary_count) {
  return threads.OrderedBuffers(parts) *
         (RoundUp(sum_count * sizeof(V), 64) / 8 + RoundUp(temporary_count, 8));
}

template <typename V, typename U>
void AddInto(int64_t size, const V* source, U* target) {
  for (int64_t i = 0; i < size; ++i) target[i] += source[i];
}

inline int MostRows(const JacobianView& jacobian) {
  int rows = 0;
  for (const BatchView& batch : jacobian.batches) rows = std::max(rows, batch.rows);
  return rows;
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
