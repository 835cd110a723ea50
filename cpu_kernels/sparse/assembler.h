// One task of the assembly of the reduced system.
#pragma once

#include <functional>
#include <utility>

#include "cpu_kernels/sparse/cell_loops.h"
#include "kernels/sparse/assembly_kernels.h"
#include "math/track_math.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// A matrix of doubles, `depth` rows of `width`, that belongs to one variable of the reduced system.
struct Link {
  int32_t block;
  int width;
  double* values;
};

// Matrices are read in whole vectors, so up to this many numbers past their end. What that adds to
// a block lands in its padding.
inline constexpr int kOverrun = 3;
// The residuals whose squares are added together, and whose cells stay in the first-level cache.
inline constexpr int kSquaresAtOnce = 16;
inline constexpr int kMaxUnsiftedSlots = 32;
inline constexpr int kPoseSize = 6, kCameraSize = 9;

// block += left' right, or -=, for kWidth columns of `right`, which has `width` in all.
template <bool kSubtract, int kWidth, typename Depth>
PIAZZI_INLINE void AddOuterStrip(Depth depth, const double* __restrict left, int height,
                                 const double* __restrict right, int width,
                                 double* __restrict block) {
  using Row = Packed<double, kWidth>;
  const int stride = PaddedWidth(width);
  const auto update = [&](const auto& row_of_right) __attribute__((always_inline)) {
    for (int r = 0; r < height; ++r, block += stride) {
      Row sum = Row::Load(block);
      for (int k = 0; k < depth; ++k) {
        const Row term = left[k * height + r] * row_of_right(k);
        sum = kSubtract ? sum - term : sum + term;
      }
      sum.Store(block);
    }
  };
  if constexpr (std::is_same_v<Depth, int>) {
    update([&](int k) { return Row::Load(right + k * width); });
  } else {
    Row held[Depth::value];
    for (int k = 0; k < depth; ++k) held[k] = Row::Load(right + k * width);
    update([&](int k) { return held[k]; });
  }
}

template <bool kSubtract, typename Depth>
PIAZZI_INLINE void AddOuter(Depth depth, const double* left, int height, const double* right,
                            int width, double* block) {
  for (int done = 0; done < width; done += 12, right += 12, block += 12) {
    if (width - done <= 4) {
      AddOuterStrip<kSubtract, 4>(depth, left, height, right, width, block);
    } else if (width - done <= 8) {
      AddOuterStrip<kSubtract, 8>(depth, left, height, right, width, block);
    } else {
      AddOuterStrip<kSubtract, 12>(depth, left, height, right, width, block);
    }
  }
}

// block += cells' cells, for many rows of one pose. The sums stay in registers.
inline void AddPoseSquare(int64_t rows, const double* cells, double* block) {
  using Short = Packed<double, 4>;
  using Long = Packed<double, PaddedWidth(kPoseSize)>;
  Short upper[4] = {};
  Long lower[kPoseSize - 4] = {};
  for (; rows > 0; --rows, cells += kPoseSize) {
    for (int r = 0; r < 4; ++r) upper[r] += cells[r] * Short::Load(cells);
    for (int r = 4; r < kPoseSize; ++r) lower[r - 4] += cells[r] * Long::Load(cells);
  }
  for (int r = 0; r < 4; ++r) upper[r].AddTo(block + r * PaddedWidth(kPoseSize));
  for (int r = 4; r < kPoseSize; ++r) lower[r - 4].AddTo(block + r * PaddedWidth(kPoseSize));
}

// The blocks that one task adds to. The last block rows may be hubs, such as shared intrinsics,
// which nearly every residual reads. Their blocks go by their columns, and all others by their
// rows.
struct Ownership {
  Range range;
  int32_t first_hub;

  bool Has(int32_t block) const { return block >= range.begin && block < range.end; }
  bool Has(int32_t row, int32_t column) const { return Has(row < first_hub ? row : column); }
  bool Needs(const CellView& slot) const {
    return range.begin < first_hub || slot.first_block >= first_hub;
  }
};

// The cells of one slot for a few residuals, as doubles.
struct Cells {
  const CellView* slot;
  const double* values;
};

// Adds left' right to the owned blocks of the lower triangle, for each of the residuals.
template <typename Rows>
__attribute__((noinline)) void AddSlotProducts(const BlockPatternView pattern,
                                               const Ownership owned, Rows rows, Range residuals,
                                               const Cells& left, const Cells& right,
                                               double* matrix) {
  const CellView &a = *left.slot, &b = *right.slot;
  if (&a == &b && a.width == kPoseSize && AllEqual(a.index + residuals.begin, residuals.size())) {
    const int32_t row = a.first_block + a.index[residuals.begin];
    if (!owned.Has(row)) return;
    return AddPoseSquare(rows * residuals.size(), left.values, matrix + pattern.Find(row, row));
  }
  const auto add = [&](auto height, auto width) __attribute__((always_inline)) {
    for (int64_t k = 0; k < residuals.size(); ++k) {
      const int32_t row = a.first_block + a.index[residuals.begin + k];
      const int32_t column = b.first_block + b.index[residuals.begin + k];
      if (!owned.Has(row, column) || static_cast<uint32_t>(column) > static_cast<uint32_t>(row))
        continue;
      const int64_t start = column == row ? pattern.value_start[pattern.row_start[row + 1] - 1]
                                          : pattern.Find(row, column);
      if (start < 0) continue;
      AddOuter<false>(rows, left.values + k * rows * height, height,
                      right.values + k * rows * width, width, matrix + start);
    }
  };
  if (a.width != b.width) return add(a.width, b.width);
  WithSize<3, kPoseSize>(
      a.width, [&](auto width) __attribute__((always_inline)) { add(width, width); });
}

// Adds F'F and subtracts, for each track, W'W with W = L^-1 E'F, in some blocks.
template <typename T>
class Assembler {
 public:
  static int64_t TemporarySize(const JacobianView& jacobian) {
    const Extremes most = Measure(jacobian);
    const int64_t links = most.columns * jacobian.max_tile_residuals * jacobian.eliminated_width;
    return LinkDoubles(jacobian, most.slots) + std::max(links, most.widened) + kOverrun;
  }

  Assembler(const JacobianView& jacobian, const SystemView& system, const SymmetricView& shape,
            const Ownership& owned, double* matrix, double* temporary)
      : jacobian_(jacobian),
        system_(system),
        pattern_(shape.pattern),
        max_track_(shape.max_track),
        owned_(owned),
        values_(static_cast<const T*>(jacobian.values)),
        matrix_(matrix),
        links_(reinterpret_cast<Link*>(temporary)),
        numbers_(temporary + LinkDoubles(jacobian, Measure(jacobian).slots)) {}

  void AddSquares(const BatchView& batch, Range range) const {
    const Span<const CellView> slots = jacobian_.ReducedSlots(batch);
    auto* cells = reinterpret_cast<Cells*>(links_);
    // A residual with very many variables often depends on only a few of them at a time.
    const bool sift = slots.size() > kMaxUnsiftedSlots;
    const int64_t at_once = sift ? 1 : kSquaresAtOnce;
    for (int64_t first = range.begin; first < range.end; first += at_once) {
      const Range some{first, std::min(first + at_once, range.end)};
      if (!Concerns(batch, some)) continue;
      double* spare = numbers_;
      int count = 0;
      for (const CellView& slot : slots) {
        if (!owned_.Needs(slot)) continue;
        const double* values = Widen(slot, some, spare);
        if (sift && std::all_of(values, values + batch.rows * slot.width, std::logical_not<>()))
          continue;
        cells[count++] = {&slot, values};
      }
      WithSize<2, 3, 6>(batch.rows, [&](auto rows) {
        for (int a = 0; a < count; ++a) {
          for (int b = 0; b < count; ++b) {
            AddSlotProducts(pattern_, owned_, rows, some, cells[a], cells[b], matrix_);
          }
        }
      });
    }
  }

  void AddTracks(Range points) const {
    for (const BatchView& batch : jacobian_.batches) {
      if (batch.eliminated.width > 0) AddSquares(batch, batch.Tracks(points));
    }
    WithSize<3>(jacobian_.eliminated_width, [&](auto depth) {
      for (int64_t point = points.begin; point < points.end; ++point) {
        if (!Concerns(point) || IsLongTrack(jacobian_.batches, point, max_track_)) continue;
        SubtractTrack(depth, MergeLinks(depth, MakeLinks(depth, point)));
      }
    });
  }

 private:
  struct Extremes {
    int64_t slots = 0, columns = 0;  // That one residual keeps.
    int64_t widened = 0;             // Numbers that Widen() copies at a time.
  };

  static Extremes Measure(const JacobianView& jacobian) {
    Extremes most;
    for (const BatchView& batch : jacobian.batches) {
      int64_t width = 0;
      for (const CellView& slot : jacobian.ReducedSlots(batch)) width += slot.width;
      most.slots = std::max<int64_t>(most.slots, batch.slot_count);
      most.columns = std::max(most.columns, width);
      const int copied = std::is_same_v<T, double> ? 0 : std::min(kSquaresAtOnce, batch.count);
      most.widened = std::max(most.widened, width * batch.rows * copied);
    }
    return most;
  }

  static int64_t LinkDoubles(const JacobianView& jacobian, int64_t slots) {
    return (jacobian.max_tile_residuals + 1) * slots * DivideUp(sizeof(Link), sizeof(double));
  }

  bool Concerns(const BatchView& batch, Range residuals) const {
    if (owned_.range.size() == owned_.first_hub || owned_.range.begin == owned_.first_hub)
      return true;
    for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
      if (slot.first_block >= owned_.first_hub) continue;
      for (int64_t i = residuals.begin; i < residuals.end; ++i) {
        if (owned_.Has(slot.first_block + slot.index[i])) return true;
      }
    }
    return false;
  }

  bool Concerns(int64_t point) const {
    return std::any_of(jacobian_.batches.begin(), jacobian_.batches.end(), [&](const auto& batch) {
      return batch.eliminated.width > 0 && Concerns(batch, batch.Tracks({point, point + 1}));
    });
  }

  const double* Widen(const CellView& slot, Range residuals, double*& spare) const {
    const T* cells = values_ + slot.Cell(residuals.begin);
    if constexpr (std::is_same_v<T, double>) {
      return cells;
    } else {
      double* end = std::copy_n(cells, residuals.size() * slot.cell_stride, spare);
      std::fill_n(end, kOverrun, 0.0);
      return std::exchange(spare, end);
    }
  }

  template <typename Depth>
  int MakeLinks(Depth depth, int64_t point) const {
    const double* factor = system_.factors + point * TriangleSize(depth);
    double* next = numbers_;
    int count = 0;
    for (const BatchView& batch : jacobian_.batches) {
      if (batch.eliminated.width == 0) continue;
      const Range track = batch.Tracks({point, point + 1});
      for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
        if (!owned_.Needs(slot)) continue;
        ForCellStrips(slot, batch.rows, [&](auto width, auto rows, int strip) {
          using Row = Packed<double, width>;
          double* link = next + strip;
          for (int64_t i = track.begin; i < track.end; ++i, link += depth * slot.width) {
            const T* reduced = values_ + slot.Cell(i) + strip;
            const T* eliminated = values_ + batch.eliminated.Cell(i);
            for (int e = 0; e < depth; ++e) {
              Row sum{};
              for (int r = 0; r < rows; ++r) {
                sum += Whitened(depth, eliminated, factor, r, e) *
                       Row::Load(reduced + r * slot.row_stride);
              }
              sum.Store(link + e * slot.width);
            }
          }
        });
        for (int64_t i = track.begin; i < track.end; ++i, next += depth * slot.width) {
          links_[count++] = {slot.first_block + slot.index[i], slot.width, next};
        }
      }
    }
    std::fill_n(next, kOverrun, 0.0);
    return count;
  }

  // Sorts the links, and adds up those of one variable, such as intrinsics that the views share.
  int MergeLinks(int depth, int count) const {
    const auto in_order = [](const Link& a, const Link& b) { return a.block < b.block; };
    if (std::adjacent_find(links_, links_ + count, std::not_fn(in_order)) == links_ + count) {
      return count;
    }
    std::sort(links_, links_ + count, [](const Link& a, const Link& b) {
      return std::pair(a.block, a.values) < std::pair(b.block, b.values);
    });
    int last = 0;
    for (int k = 1; k < count; ++k) {
      if (links_[k].block == links_[last].block) {
        AddInto(int64_t{depth} * links_[k].width, links_[k].values, links_[last].values);
      } else {
        links_[++last] = links_[k];
      }
    }
    return last + 1;
  }

  template <typename Depth>
  void SubtractTrack(Depth depth, int count) const {
    for (int a = 0; a < count; ++a) {
      const bool hub = links_[a].block >= owned_.first_hub;
      if (!hub && !owned_.Has(links_[a].block)) continue;
      for (int b = 0; b <= a; ++b) {
        if (hub && !owned_.Has(links_[b].block)) continue;
        const int64_t start = pattern_.Find(links_[a].block, links_[b].block);
        if (start < 0) continue;
        const Link left = links_[a], right = links_[b];
        const auto subtract = [&](auto height, auto width) __attribute__((always_inline)) {
          AddOuter<true>(depth, left.values, height, right.values, width, matrix_ + start);
        };
        if (left.width == kPoseSize && right.width == kPoseSize) {
          subtract(Fixed<kPoseSize>(), Fixed<kPoseSize>());
        } else if (left.width == kCameraSize && right.width == kCameraSize) {
          subtract(Fixed<kCameraSize>(), Fixed<kCameraSize>());
        } else {
          subtract(left.width, right.width);
        }
      }
    }
  }

  const JacobianView& jacobian_;
  const SystemView& system_;
  BlockPatternView pattern_;
  int32_t max_track_;
  Ownership owned_;
  const T* values_;
  double* matrix_;
  Link* links_;
  double* numbers_;
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
