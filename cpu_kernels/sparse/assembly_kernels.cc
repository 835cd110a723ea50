#include "kernels/sparse/assembly_kernels.h"

#include <functional>
#include <utility>

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/sparse/cell_loops.h"
#include "math/track_math.h"

namespace piazzi::internal {
namespace {

// A matrix of doubles, `depth` rows of `width`, that belongs to one variable of the reduced system.
struct Link {
  int32_t block;
  int width;
  double* values;
};

// Matrices are read in whole vectors, so up to this many numbers past their end. What that adds to
// a block lands in its padding.
constexpr int kOverrun = 3;
// The residuals whose squares are added together, and whose cells stay in the first-level cache.
constexpr int kSquaresAtOnce = 16;
constexpr int kMaxUnsiftedSlots = 32;
constexpr int kPoseSize = 6, kCameraSize = 9;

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

// The cells of one slot for a few residuals, as doubles.
struct Cells {
  const CellView* slot;
  const double* values;
};

// Adds left' right to the owned block rows of the lower triangle, for each of the residuals.
template <typename Rows>
__attribute__((noinline)) void AddSlotProducts(const BlockPatternView pattern, Range owned,
                                               Rows rows, Range residuals, const Cells& left,
                                               const Cells& right, double* matrix) {
  const CellView &a = *left.slot, &b = *right.slot;
  const auto owns = [&](int32_t row) { return row >= owned.begin && row < owned.end; };
  if (&a == &b && a.width == kPoseSize && AllEqual(a.index + residuals.begin, residuals.size())) {
    const int32_t row = a.first_block + a.index[residuals.begin];
    if (!owns(row)) return;
    return AddPoseSquare(rows * residuals.size(), left.values, matrix + pattern.Find(row, row));
  }
  const auto add = [&](auto height, auto width) __attribute__((always_inline)) {
    for (int64_t k = 0; k < residuals.size(); ++k) {
      const int32_t row = a.first_block + a.index[residuals.begin + k];
      const int32_t column = b.first_block + b.index[residuals.begin + k];
      if (!owns(row) || static_cast<uint32_t>(column) > static_cast<uint32_t>(row)) continue;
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

// Adds F'F and subtracts, for each track, W'W with W = L^-1 E'F, in some block rows.
template <typename T>
class Assembler {
 public:
  static int64_t TemporarySize(const JacobianView& jacobian) {
    const Extremes most = Measure(jacobian);
    const int64_t links = most.columns * jacobian.max_tile_residuals * jacobian.eliminated_width;
    return LinkDoubles(jacobian, most.slots) + std::max(links, most.widened) + kOverrun;
  }

  Assembler(const JacobianView& jacobian, const SystemView& system, const BlockPatternView& pattern,
            Range rows, double* matrix, double* temporary)
      : jacobian_(jacobian),
        system_(system),
        pattern_(pattern),
        rows_(rows),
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
        const double* values = Widen(slot, some, spare);
        if (sift && std::all_of(values, values + batch.rows * slot.width, std::logical_not<>()))
          continue;
        cells[count++] = {&slot, values};
      }
      WithSize<2, 3, 6>(batch.rows, [&](auto rows) {
        for (int a = 0; a < count; ++a) {
          for (int b = 0; b < count; ++b) {
            AddSlotProducts(pattern_, rows_, rows, some, cells[a], cells[b], matrix_);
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
        if (Concerns(point)) SubtractTrack(depth, MergeLinks(depth, MakeLinks(depth, point)));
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

  bool Owns(int32_t block) const { return block >= rows_.begin && block < rows_.end; }

  bool Concerns(const BatchView& batch, Range residuals) const {
    if (rows_.size() == pattern_.blocks) return true;
    for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
      for (int64_t i = residuals.begin; i < residuals.end; ++i) {
        if (Owns(slot.first_block + slot.index[i])) return true;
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
      if (!Owns(links_[a].block)) continue;
      for (int b = 0; b <= a; ++b) {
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
  Range rows_;
  const T* values_;
  double* matrix_;
  Link* links_;
  double* numbers_;
};

// The block rows that hold one of `parts` equal shares of the blocks.
Range ShareOfRows(const BlockPatternView& pattern, int64_t part, int64_t parts) {
  const Range blocks = Range{0, pattern.row_start[pattern.blocks]}.Part(part, parts);
  return {LowerBound(pattern.row_start, {0, pattern.blocks}, blocks.begin),
          LowerBound(pattern.row_start, {0, pattern.blocks}, blocks.end)};
}

// Threads share the Jacobian if the matrix is small enough for each to have a copy, and else they
// share the matrix's rows. How those are shared does not change the order of any sum.
template <typename T>
void AssembleInParts(Backend& backend, const JacobianView& jacobian, const SystemView& system,
                     const SymmetricView& matrix, Array<double>& scratch) {
  constexpr int64_t kMinValuesPerThread = 1 << 15;
  ThreadPool& threads = backend.threads();
  const int64_t parts = PartCount(jacobian, matrix.value_count / 2);
  const int64_t temporary_count = RoundUp(Assembler<T>::TemporarySize(jacobian), 8);
  const auto add = [&](int64_t part, Range rows, double* sums, double* temporary) {
    const Assembler<T> assembler(jacobian, system, matrix.pattern, rows, sums, temporary);
    VisitPart(
        jacobian, part, parts, [&](Range points) { assembler.AddTracks(points); },
        [&](const BatchView& batch, Range range) { assembler.AddSquares(batch, range); });
  };
  if (parts == 1) {
    const int64_t shares =
        std::clamp<int64_t>(jacobian.value_count / kMinValuesPerThread, 1, threads.size());
    double* temporaries = scratch.Reserve(backend, shares * temporary_count);
    return threads.For(shares, [&](int64_t share, int) {
      add(0, ShareOfRows(matrix.pattern, share, shares), matrix.values,
          temporaries + share * temporary_count);
    });
  }
  double* buffers = scratch.Reserve(
      backend, SumPartsSize<double>(threads, parts, matrix.value_count, temporary_count));
  SumParts<double>(
      threads, parts, matrix.value_count, temporary_count, buffers,
      [&](int64_t part, double* sums, double* temporary) {
        add(part, {0, matrix.pattern.blocks}, sums, temporary);
      },
      [&](const double* sums) { AddInto(matrix.value_count, sums, matrix.values); });
}

class HostAssemblyKernels final : public AssemblyKernels {
 public:
  explicit HostAssemblyKernels(Backend& backend) : backend_(backend) {}

  void Assemble(const JacobianView& jacobian, const SystemView& system, const SymmetricView& matrix,
                Array<double>& scratch) override {
    const auto assemble =
        jacobian.single_precision ? AssembleInParts<float> : AssembleInParts<double>;
    assemble(backend_, jacobian, system, matrix, scratch);
  }

  void AddDiagonal(const SymmetricView& matrix, double damping, const double* scale) override {
    for (int32_t row = 0; row < matrix.pattern.blocks; ++row) {
      DampDiagonalBlock(matrix, row, damping, scale);
    }
  }

  void Multiply(const SymmetricView& matrix, const double* x, double* y) override {
    const BlockPatternView& pattern = matrix.pattern;
    std::fill_n(y, matrix.order, 0.0);
    for (int32_t row = 0; row < pattern.blocks; ++row) {
      const int height = pattern.size(row);
      const double* x_row = x + pattern.first_row[row];
      double* y_row = y + pattern.first_row[row];
      const int64_t diagonal = pattern.row_start[row + 1] - 1;
      for (int64_t k = pattern.row_start[row]; k < diagonal; ++k) {
        const int width = pattern.size(pattern.column[k]);
        const int64_t first = pattern.first_row[pattern.column[k]];
        ForStrips(width, [&](auto strip_width, int strip) {
          using Row = Packed<double, strip_width>;
          const double* entries = matrix.values + pattern.value_start[k] + strip;
          const Row x_column = Row::Load(x + first + strip);
          Row sum{};
          for (int r = 0; r < height; ++r, entries += PaddedWidth(width)) {
            const Row values = Row::Load(entries);
            y_row[r] += (values * x_column).Sum();
            sum += x_row[r] * values;
          }
          sum.AddTo(y + first + strip);
        });
      }
      const double* block = matrix.values + pattern.value_start[diagonal];
      for (int r = 0; r < height; ++r) {
        for (int c = 0; c < height; ++c) {
          y_row[r] += block[std::max(r, c) * PaddedWidth(height) + std::min(r, c)] * x_row[c];
        }
      }
    }
  }

 private:
  Backend& backend_;
};

}  // namespace

PIAZZI_HOST_KERNELS(AssemblyKernels, HostAssemblyKernels)

}  // namespace piazzi::internal
