#include "piazzi/cpu_kernels/assembly_kernels.h"

#include <functional>

#include "piazzi/cpu_kernels/cell_loops.h"
#include "piazzi/cpu_kernels/host_kernels.h"
#include "piazzi/math/internal/track_math.h"

namespace piazzi::internal {
namespace {

// A matrix of doubles, `depth` rows of `width`, that belongs to one kept variable.
struct Link {
  int32_t block;
  int width;
  double* values;
};

// block += left' right, or -=.
template <bool kSubtract, typename Depth>
inline void AddOuter(Depth depth, const Link& left, const Link& right, double* __restrict block) {
  const int stride = PaddedWidth(right.width), height = left.width, width = right.width;
  const double* __restrict a = left.values;
  const double* __restrict b = right.values;
  ForStrips(width, [&](auto strip_width, int strip) {
    using Row = Packed<double, strip_width>;
    const auto update = [&](const auto& row_of_b) {
      for (int r = 0; r < height; ++r) {
        Row sum = Row::Load(block + r * stride + strip);
        for (int k = 0; k < depth; ++k) sum += a[k * height + r] * row_of_b(k);
        sum.Store(block + r * stride + strip);
      }
    };
    const auto load = [&](int k) {
      return (kSubtract ? -1.0 : 1.0) * Row::Load(b + k * width + strip);
    };
    if constexpr (std::is_same_v<Depth, int>) {
      update(load);
    } else {
      Row held[Depth::value];
      for (int k = 0; k < depth; ++k) held[k] = load(k);
      update([&](int k) { return held[k]; });
    }
  });
}

// Adds F'F and subtracts, for each track, W'W with W = L^-1 E'F, in some block rows.
template <typename T>
class Assembler {
 public:
  static int64_t TemporarySize(const JacobianView& jacobian) {
    const auto [slots, columns] = LargestResidual(jacobian);
    return LinkDoubles(jacobian, slots) +
           columns *
               (MostRows(jacobian) + jacobian.most_tile_residuals * jacobian.eliminated_width);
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
        numbers_(temporary + LinkDoubles(jacobian, LargestResidual(jacobian).first)) {}

  void AddSquares(const BatchView& batch, Range range) const {
    WithSize<2, 3, 6>(batch.rows, [&](auto rows) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        if (Concerns(batch, {i, i + 1})) AddSquare(batch, rows, i);
      }
    });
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
  // The most kept slots, and the most kept columns, of any residual.
  static std::pair<int64_t, int64_t> LargestResidual(const JacobianView& jacobian) {
    int64_t slots = 0, columns = 0;
    for (const BatchView& batch : jacobian.batches) {
      int64_t width = 0;
      for (const CellView& slot : jacobian.KeptSlots(batch)) width += slot.width;
      slots = std::max<int64_t>(slots, batch.slot_count);
      columns = std::max(columns, width);
    }
    return {slots, columns};
  }

  static int64_t LinkDoubles(const JacobianView& jacobian, int64_t slots) {
    return (jacobian.most_tile_residuals + 1) * slots * DivideUp(sizeof(Link), sizeof(double));
  }

  bool Owns(int32_t block) const { return block >= rows_.begin && block < rows_.end; }

  bool Concerns(const BatchView& batch, Range residuals) const {
    if (rows_.size() == pattern_.blocks) return true;
    for (const CellView& slot : jacobian_.KeptSlots(batch)) {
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

  template <typename Rows>
  void AddSquare(const BatchView& batch, Rows rows, int64_t i) const {
    double* next = numbers_;
    Link* end = links_;
    for (const CellView& slot : jacobian_.KeptSlots(batch)) {
      *end++ = {slot.first_block + slot.index[i], slot.width, next};
      const T* cell = values_ + slot.Cell(i);
      ForStrips(slot.width, [&](auto width, int strip) {
        for (int r = 0; r < rows; ++r) {
          Packed<double, width>::Load(cell + r * slot.row_stride + strip)
              .Store(next + r * slot.width + strip);
        }
      });
      next += rows * slot.width;
    }
    for (const Link* a = links_; a < end; ++a) {
      for (const Link* b = links_; b < end; ++b) {
        if (b->block > a->block || !Owns(a->block)) continue;
        const int64_t start = pattern_.Find(a->block, b->block);
        if (start >= 0) AddOuter<false>(rows, *a, *b, matrix_ + start);
      }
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
      for (const CellView& slot : jacobian_.KeptSlots(batch)) {
        ForCellStrips(slot, batch.rows, [&](auto width, auto rows, int strip) {
          using Row = Packed<double, width>;
          double* link = next + strip;
          for (int64_t i = track.begin; i < track.end; ++i, link += depth * slot.width) {
            const T* kept = values_ + slot.Cell(i) + strip;
            const T* eliminated = values_ + batch.eliminated.Cell(i);
            for (int e = 0; e < depth; ++e) {
              Row sum{};
              for (int r = 0; r < rows; ++r) {
                sum += Whitened(depth, eliminated, factor, r, e) *
                       Row::Load(kept + r * slot.row_stride);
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
        if (start >= 0) AddOuter<true>(depth, links_[a], links_[b], matrix_ + start);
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
  constexpr int64_t kLeastValuesPerThread = 1 << 15;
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
        std::clamp<int64_t>(jacobian.value_count / kLeastValuesPerThread, 1, threads.size());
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
