// Every pass reads the Jacobian from memory once. It goes tile by tile, and the several loops over
// a tile find it in the first-level cache. The loops run over residuals, not over tracks, whose
// varying lengths would cost a mispredicted branch each.
#include "kernels/sparse/schur_kernels.h"

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/sparse/cell_loops.h"
#include "kernels/vector/host_loops.h"
#include "math/track_math.h"

namespace piazzi::internal {
namespace {

// Adds F' W F to the diagonal blocks, with a rows x rows weight W for each residual, or none.
template <typename T>
void AddDiagonalBlocks(const T* values, const CellView& view, int row_count, Range range,
                       const T* weights, T* __restrict diagonal) {
  ForCellStrips(view, row_count, [&, slot = view](auto width, auto rows, int strip) {
    using Row = Packed<T, width>;
    for (int64_t i = range.begin; i < range.end; ++i) {
      const T* cell = values + slot.Cell(i);
      const auto weighted = [&](int r) {
        if (weights == nullptr) return Row::Load(cell + r * slot.row_stride + strip);
        const T* weight = weights + ((i - range.begin) * rows + r) * rows;
        Row sum{};
        for (int s = 0; s < rows; ++s)
          sum += weight[s] * Row::Load(cell + s * slot.row_stride + strip);
        return sum;
      };
      T* block = diagonal + slot.first_diagonal + int64_t{slot.index[i]} * slot.width * slot.width;
      // Two rows at a time halve the stores.
      for (int r = 0; r < rows; r += 2) {
        const int next = std::min(r + 1, rows - 1);
        const Row first = weighted(r), second = next > r ? weighted(next) : Row{};
        const T *a = cell + r * slot.row_stride, *b = cell + next * slot.row_stride;
        for (int c = strip; c < slot.width; ++c) {
          (a[c] * first + b[c] * second).AddTo(block + c * slot.width + strip);
        }
      }
    }
  });
}

// The loops over one tile, and their temporary arrays.
template <typename T>
class Tile {
 public:
  static int64_t TemporarySize(const JacobianView& jacobian, bool weights) {
    const int64_t rows = MostRows(jacobian);
    return int64_t{jacobian.max_tile_points} * jacobian.eliminated_width + RowCount(jacobian) +
           (weights ? jacobian.max_tile_residuals * rows * rows : 0);
  }

  Tile(const JacobianView& jacobian, const SystemView& system, double* temporary)
      : jacobian_(jacobian),
        system_(system),
        values_(static_cast<const T*>(jacobian.values)),
        width_(jacobian.eliminated_width),
        u_(temporary),
        t_(reinterpret_cast<T*>(u_ + int64_t{jacobian.max_tile_points} * width_)),
        weights_(t_ + RowCount(jacobian)) {}

  void Select(Range points) { points_ = points; }

  // Calls body(batch, its residuals in the tile, their rows of t).
  template <typename Body>
  void ForBatches(const Body& body) const {
    T* t = t_;
    for (const BatchView& batch : jacobian_.batches) {
      if (batch.eliminated.width == 0) continue;
      const Range range = batch.Tracks(points_);
      if (range.size() > 0) body(batch, range, t);
      t += range.size() * batch.rows;
    }
  }

  // t = F x.
  void Forward(const BatchView& batch, Range range, const T* x, T* t) const {
    std::fill_n(t, range.size() * batch.rows, T{0});
    for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
      AddProduct(values_, slot, batch.rows, range, x, t);
    }
  }

  // y += F' t.
  void Backward(const BatchView& batch, Range range, const T* t, const Carry<T>& y) const {
    for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
      y.AddTransposed(values_, slot, batch.rows, range, t);
    }
  }

  // u = the tile's part of a vector over all columns, or zero.
  void Load(const double* vector) const {
    if (vector == nullptr) {
      std::fill_n(u_, points_.size() * width_, 0.0);
    } else {
      std::copy_n(vector + FirstColumn(), points_.size() * width_, u_);
    }
  }

  void StoreNegated(double* vector) const {
    for (int64_t k = 0; k < points_.size() * width_; ++k) vector[FirstColumn() + k] = -u_[k];
  }

  // u += E' t.
  void Gather(const BatchView& batch, Range range, const T* t) const {
    ForResiduals(batch, range, [&](auto rows, auto width, int64_t k, const T* cell, int64_t point) {
      double* u = u_ + (point - points_.begin) * width;
      for (int e = 0; e < width; ++e) u[e] += ColumnDot(rows, width, cell, e, t + k * rows);
    });
  }

  // t = keep t + sign E u, with keep 0 or 1.
  void Scatter(const BatchView& batch, Range range, bool keep, double sign, T* t) const {
    if (!keep) std::fill_n(t, range.size() * batch.rows, T{0});
    ForResiduals(batch, range, [&](auto rows, auto width, int64_t k, const T* cell, int64_t point) {
      const double* u = u_ + (point - points_.begin) * width;
      __builtin_prefetch(cell + range.size() * rows * width, 0, 2);  // The next tile's.
      if (system_.factors != nullptr) {
        __builtin_prefetch(system_.factors + (point + points_.size()) * TriangleSize(width), 0, 2);
      }
      for (int r = 0; r < rows; ++r) {
        t[k * rows + r] = static_cast<T>(t[k * rows + r] + sign * RowDot(width, cell, r, u));
      }
    });
  }

  // u = C^-1 u.
  void Solve() const {
    ForPoints([&](auto width, int64_t point, double* factor) {
      SolveSmall(width, factor, u_ + (point - points_.begin) * width);
    });
  }

  void Factor() const {
    ForPoints([&](auto width, int64_t point, double* factor) {
      StartNormalBlock(width, system_.damping,
                       system_.scale + jacobian_.reduced_columns + point * width, factor);
    });
    ForBatches([&](const BatchView& batch, Range range, T*) {
      ForResiduals(batch, range, [&](auto rows, auto width, int64_t, const T* cell, int64_t point) {
        AddToNormalBlock(rows, width, cell, system_.factors + point * TriangleSize(width));
      });
    });
    ForPoints([](auto width, int64_t, double* factor) { InvertPackedFactor(width, factor); });
  }

  // Adds F' M F to the diagonal blocks.
  void AddDiagonal(const BatchView& batch, Range range, const Carry<T>& diagonal) const {
    const bool tracked = batch.eliminated.width > 0;
    if (tracked) {
      ForResiduals(
          batch, range, [&](auto rows, auto width, int64_t k, const T* cell, int64_t point) {
            WriteProjector(rows, width, cell, system_.factors + point * TriangleSize(width),
                           weights_ + k * rows * rows);
          });
    }
    for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
      const auto add = [&](Range piece, T* blocks) {
        const T* weights = weights_ + (piece.begin - range.begin) * batch.rows * batch.rows;
        AddDiagonalBlocks(values_, slot, batch.rows, piece, tracked ? weights : nullptr, blocks);
      };
      diagonal.Over(slot, range, slot.first_diagonal, int64_t{slot.width} * slot.width, add);
    }
  }

  T* rows() const { return t_; }

 private:
  static int64_t RowCount(const JacobianView& jacobian) {
    int64_t rows = jacobian.max_tile_residuals * MostRows(jacobian);
    for (const BatchView& batch : jacobian.batches) {
      rows = std::max(rows, std::min<int64_t>(kPiece, batch.count) * batch.rows);
    }
    return rows;
  }

  int64_t FirstColumn() const { return jacobian_.reduced_columns + points_.begin * width_; }

  template <typename Body>
  void ForPoints(const Body& body) const {
    WithSize<3>(width_, [&](auto width) {
      for (int64_t point = points_.begin; point < points_.end; ++point) {
        body(width, point, system_.factors + point * TriangleSize(width));
      }
    });
  }

  template <typename Body>
  void ForResiduals(const BatchView& batch, Range range, const Body& body) const {
    const T* cells = values_ + batch.eliminated.Cell(range.begin);
    const int32_t* index = batch.eliminated.index + range.begin;
    WithSize<1, 3>(width_, [&](auto width) {
      WithSize<2, 3>(batch.rows, [&](auto rows) {
        for (int64_t k = 0; k < range.size(); ++k) {
          body(rows, width, k, cells + k * rows * width, int64_t{index[k]});
        }
      });
    });
  }

  const JacobianView& jacobian_;
  const SystemView& system_;
  const T* values_;
  int width_;
  Range points_;
  double* u_;   // For each point.
  T* t_;        // For each row.
  T* weights_;  // For each residual, its diagonal block of M.
};

// What one part of a pass adds to.
template <typename T>
struct PartSums {
  Carry<T> columns, diagonal;
};

// One pass over a Jacobian of T, with x rounded to T. It has a sum for each of `columns`, and then
// `diagonal_size` more.
template <typename T>
class Pass {
 public:
  Pass(Backend& backend, const JacobianView& jacobian, const SystemView& system, const double* x,
       int64_t columns, int64_t diagonal_size, Array<double>& scratch)
      : threads_(backend.threads()),
        jacobian_(jacobian),
        system_(system),
        columns_(columns),
        sum_count_(columns + diagonal_size),
        parts_(PartCount(jacobian, sum_count_)),
        column_totals_(Carry<T>::Size(jacobian, parts_, columns)),
        diagonal_totals_(Carry<T>::Size(jacobian, parts_, diagonal_size)),
        temporary_count_(column_totals_ + diagonal_totals_ +
                         Tile<T>::TemporarySize(jacobian, diagonal_size > 0)) {
    const int64_t size = SumPartsSize<T>(threads_, parts_, sum_count_, temporary_count_);
    buffers_ = scratch.Reserve(backend, size + jacobian.reduced_columns);
    x_ = reinterpret_cast<T*>(buffers_ + size);
    if (x == nullptr) return;
    ForEach(threads_, jacobian.reduced_columns,
            [=, copy = x_](int64_t i) { copy[i] = static_cast<T>(x[i]); });
  }

  const T* x() const { return x_; }

  template <typename OnTile, typename OnPiece, typename Commit>
  void Run(const OnTile& on_tile, const OnPiece& on_piece, const Commit& commit) const {
    const auto work = [&](int64_t part, T* first, double* temporary) {
      const PartSums<T> sums{{first, temporary, column_totals_},
                             {first + columns_, temporary + column_totals_, diagonal_totals_}};
      Tile<T> tile(jacobian_, system_, temporary + column_totals_ + diagonal_totals_);
      VisitPart(
          jacobian_, part, parts_,
          [&](Range points) {
            tile.Select(points);
            on_tile(tile, sums);
          },
          [&](const BatchView& batch, Range range) { on_piece(tile, batch, range, sums); });
    };
    SumParts<T>(threads_, parts_, sum_count_, temporary_count_, buffers_, work, commit);
  }

 private:
  ThreadPool& threads_;
  const JacobianView& jacobian_;
  const SystemView& system_;
  int64_t columns_, sum_count_, parts_, column_totals_, diagonal_totals_, temporary_count_;
  double* buffers_;
  T* x_;
};

template <typename T>
struct Passes {
  using Sums = PartSums<T>;

  static void Eliminate(Backend& backend, const JacobianView& jacobian, const SystemView& system,
                        double* rhs, double* diagonal, int64_t diagonal_size,
                        Array<double>& scratch) {
    const int64_t reduced = jacobian.reduced_columns;
    const bool blocks = diagonal != nullptr;
    const Pass<T> pass(backend, jacobian, system, nullptr, reduced, diagonal_size, scratch);
    pass.Run(
        [&](const Tile<T>& tile, const Sums& sums) {
          tile.Factor();
          tile.Load(system.gradient);
          tile.Solve();
          tile.ForBatches([&](const BatchView& batch, Range range, T* t) {
            tile.Scatter(batch, range, false, 1, t);
            tile.Backward(batch, range, t, sums.columns);
            if (blocks) tile.AddDiagonal(batch, range, sums.diagonal);
          });
        },
        [&](const Tile<T>& tile, const BatchView& batch, Range range, const Sums& sums) {
          if (blocks) tile.AddDiagonal(batch, range, sums.diagonal);
        },
        [&](const T* sums) {
          AddInto(reduced, sums, rhs);
          AddInto(diagonal_size, sums + reduced, diagonal);
        });
  }

  // u = C^-1 (start + E' F x), leaving F x in t.
  static void Project(const Tile<T>& tile, const double* start, const T* x) {
    tile.Load(start);
    tile.ForBatches([&](const BatchView& batch, Range range, T* t) {
      tile.Forward(batch, range, x, t);
      tile.Gather(batch, range, t);
    });
    tile.Solve();
  }

  static void Multiply(Backend& backend, const JacobianView& jacobian, const SystemView& system,
                       const double* x, double* y, Array<double>& scratch) {
    const Pass<T> pass(backend, jacobian, system, x, jacobian.reduced_columns, 0, scratch);
    pass.Run(
        [&](const Tile<T>& tile, const Sums& sums) {
          Project(tile, nullptr, pass.x());
          tile.ForBatches([&](const BatchView& batch, Range range, T* t) {
            tile.Scatter(batch, range, true, -1, t);
            tile.Backward(batch, range, t, sums.columns);
          });
        },
        [&](const Tile<T>& tile, const BatchView& batch, Range range, const Sums& sums) {
          tile.Forward(batch, range, pass.x(), tile.rows());
          tile.Backward(batch, range, tile.rows(), sums.columns);
        },
        [&](const T* sums) { AddInto(jacobian.reduced_columns, sums, y); });
  }

  static void BackSubstitute(Backend& backend, const JacobianView& jacobian,
                             const SystemView& system, double* step, Array<double>& scratch) {
    const Pass<T> pass(backend, jacobian, system, step, 0, 0, scratch);
    pass.Run(
        [&](const Tile<T>& tile, const Sums&) {
          Project(tile, system.gradient, pass.x());
          tile.StoreNegated(step);
        },
        [](const Tile<T>&, const BatchView&, Range, const Sums&) {}, [](const T*) {});
  }

  static double SquaredNorm(Backend& backend, const JacobianView& jacobian, const double* x,
                            Array<double>& scratch) {
    const SystemView unused;
    const Pass<T> pass(backend, jacobian, unused, x, 1, 0, scratch);
    const auto add = [&](const Tile<T>& tile, const BatchView& batch, Range range,
                         const Sums& sums) {
      T* t = tile.rows();
      tile.Forward(batch, range, pass.x(), t);
      if (batch.eliminated.width > 0) tile.Scatter(batch, range, true, 1, t);
      double square = 0;
      for (int64_t k = 0; k < range.size() * batch.rows; ++k) square += double{t[k]} * t[k];
      sums.columns.AddToFirst(square);
    };
    double total = 0;
    pass.Run(
        [&](const Tile<T>& tile, const Sums& sums) {
          tile.Load(x);
          tile.ForBatches(
              [&](const BatchView& batch, Range range, T*) { add(tile, batch, range, sums); });
        },
        add, [&](const T* sum) { total += *sum; });
    return total;
  }
};

#define PIAZZI_IN_PRECISION(pass) \
  (jacobian.single_precision ? Passes<float>::pass : Passes<double>::pass)

class HostSchurKernels final : public SchurKernels {
 public:
  explicit HostSchurKernels(Backend& backend) : backend_(backend) {}

  void Eliminate(const JacobianView& jacobian, const SystemView& system, double* rhs,
                 double* diagonal, int64_t diagonal_size, Array<double>& scratch) override {
    PIAZZI_IN_PRECISION(Eliminate)
    (backend_, jacobian, system, rhs, diagonal, diagonal_size, scratch);
  }

  void Multiply(const JacobianView& jacobian, const SystemView& system, bool first, const double* x,
                double* y, const CgState* /*cg*/, Array<double>& scratch) override {
    if (first) {
      ForEach(backend_.threads(), jacobian.reduced_columns,
              [=](int64_t i) { y[i] = system.damping * system.scale[i] * x[i]; });
    }
    PIAZZI_IN_PRECISION(Multiply)(backend_, jacobian, system, x, y, scratch);
  }

  void BackSubstitute(const JacobianView& jacobian, const SystemView& system, double* step,
                      Array<double>& scratch) override {
    PIAZZI_IN_PRECISION(BackSubstitute)(backend_, jacobian, system, step, scratch);
  }

  double SquaredNorm(const JacobianView& jacobian, const double* x,
                     Array<double>& scratch) override {
    return PIAZZI_IN_PRECISION(SquaredNorm)(backend_, jacobian, x, scratch);
  }

 private:
  Backend& backend_;
};

}  // namespace

PIAZZI_HOST_KERNELS(SchurKernels, HostSchurKernels)

}  // namespace piazzi::internal
