#include "kernels/imaging/projector_kernels.h"

#include <algorithm>
#include <vector>

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/imaging/resampling.h"

namespace piazzi::internal {
namespace {

int WholeVectors(int count) { return static_cast<int>(RoundUp(count, kFloats)); }

void Write(bool accumulate, float value, float& target) {
  target = accumulate ? target + value : value;
}

// Zeros, with the margins on both sides that Runs asks for.
class PaddedLines {
 public:
  PaddedLines(const SlabPass& pass, int length, int64_t lines = 1)
      : margin_(WholeVectors(pass.padding)),
        stride_(WholeVectors(length) + 2 * margin_),
        values_(stride_ * lines + int64_t{2} * kFloats) {}

  float* operator[](int64_t line) { return values_.data() + margin_ + line * stride_; }

 private:
  int margin_;
  int64_t stride_;
  std::vector<float> values_;
};

// Volumes with lanes along z. All horizontal work is then the same for every lane.
class VolumeProjector {
 public:
  VolumeProjector(ThreadPool& threads, const SlabPass& pass, const ViewBatch& batch)
      : threads_(threads), pass_(pass), batch_(batch) {}

  // A task takes neighbouring columns of neighbouring views through the slabs together, since they
  // read nearly the same cells.
  void Forward(const float* volume, float* projections) const {
    constexpr int kViews = 4, kColumns = 16;
    const int64_t groups = DivideUp(pass_.columns, kColumns);
    threads_.For(DivideUp(batch_.count, kViews) * groups, [&](int64_t task, int) {
      const auto view = static_cast<int>(task / groups * kViews);
      const auto column = static_cast<int>(task % groups * kColumns);
      ColumnRays rays[kViews * kColumns];
      float* targets[kViews * kColumns];
      int count = 0;
      for (int v = view; v < std::min(view + kViews, batch_.count); ++v) {
        for (int n = column; n < std::min(column + kColumns, pass_.columns); ++n, ++count) {
          rays[count] = RaysOf(pass_, batch_.views[v], n);
          targets[count] = projections + batch_.views[v].PixelOffset(pass_, n);
        }
      }
      PaddedLines sums(pass_, pass_.rows, count), blend(pass_, pass_.height);
      for (int slab = pass_.first_slab; slab < pass_.end_slab; ++slab) {
        for (int c = 0; c < count; ++c) {
          if (slab < rays[c].first_slab || slab >= rays[c].end_slab) continue;
          ProjectSlab(rays[c].At(slab), slab, volume, blend[0], sums[c]);
        }
      }
      for (int c = 0; c < count; ++c) {
        const float* sum = sums[c];
        for (int m = 0; m < pass_.rows; ++m) {
          Write(pass_.accumulate, sum[m] * rays[c].Length(m), targets[c][m]);
        }
      }
    });
  }

  // A task owns a strip of cells, which stays in the first-level cache over all the views.
  void Back(const float* projections, float* volume) const {
    constexpr int kCells = 16;
    Stage(projections);
    const int slabs = pass_.end_slab - pass_.first_slab;
    const int64_t strips = DivideUp(pass_.end_cell - pass_.first_cell, kCells);
    threads_.For(slabs * strips, [&](int64_t task, int) {
      const int slab = pass_.first_slab + static_cast<int>(task % slabs);
      const int first = pass_.first_cell + static_cast<int>(task / slabs * kCells);
      const int end = std::min(first + kCells, pass_.end_cell);
      PaddedLines sums(pass_, pass_.height, kCells), resampled(pass_, pass_.height);
      for (int v = 0; v < batch_.count; ++v)
        BackProjectView(v, slab, first, end, resampled[0], sums);
      for (int i = first; i < end; ++i) {
        const float* sum = sums[i - first];
        float* target = volume + pass_.Offset(slab, i);
        for (int k = 0; k < pass_.height; ++k) Write(pass_.accumulate, sum[k], target[k]);
      }
    });
  }

 private:
  // The voxels that a column may cover, from a whole vector on.
  Range VoxelsUnder(const Footprint& shadow) const {
    const float top = shadow.Edge(static_cast<float>(pass_.rows));
    return {int64_t{FloorWithin(shadow.base, 0, pass_.height) / kFloats} * kFloats,
            FloorWithin(top + 1, 0, pass_.height)};
  }

  // Blends the cells under a column, two at a time, then resamples the blend once.
  void ProjectSlab(const Footprint& shadow, int slab, const float* volume, float* blend,
                   float* sums) const {
    const int first = FloorWithin(shadow.left, pass_.first_cell, pass_.end_cell);
    const int end = FloorWithin(ceilf(shadow.right), pass_.first_cell, pass_.end_cell);
    const Range voxels = VoxelsUnder(shadow);
    if (first >= end || voxels.size() <= 0) return;
    const float gain = shadow.Gain();
    float* target = pass_.planar ? sums : blend;
    for (int i = first; i < end; i += 2) {
      const bool pair = i + 1 < end, fresh = i == first && !pass_.planar;
      const float* cell = volume + pass_.Offset(slab, i);
      const float* next = pair ? cell + pass_.cell_stride : cell;
      const float share = gain * Overlap(shadow.left, shadow.right, static_cast<float>(i));
      const float next_share =
          pair ? gain * Overlap(shadow.left, shadow.right, static_cast<float>(i + 1)) : 0;
      for (int64_t k = voxels.begin; k < voxels.end; k += kFloats) {
        const Floats mix = share * LoadFloats(cell + k) + next_share * LoadFloats(next + k);
        StoreFloats(fresh ? mix : mix + LoadFloats(target + k), target + k);
      }
    }
    if (pass_.planar) return;
    StoreFloats(Floats{}, blend + pass_.height);  // The last vector ran on into the next cell.

    const int height = pass_.height, taps = TapsFor(shadow.pitch);
    const float inverse = 1 / shadow.pitch;
    const int first_row =
        FloorWithin(-shadow.base * inverse - 1, 0, pass_.rows) / kFloats * kFloats;
    const int end_row =
        FloorWithin((static_cast<float>(height) - shadow.base) * inverse + 2, 0, pass_.rows);
    const Floats pitch = Broadcast(shadow.pitch), base = Broadcast(shadow.base);
    WithTaps(taps, [=](auto tag) {
      Floats row = CountFrom(first_row);
      for (int m = first_row; m < end_row; m += kFloats, row += kFloats) {
        const Floats low = MultiplyAddLanes(row, pitch, base);
        const Floats high = MultiplyAddLanes(row + 1, pitch, base);
        AddFloats(Integrate(Runs<tag()>(low, taps, height), blend, low, high), sums + m);
      }
    });
  }

  float* Staged(int view, int column) const {
    return batch_.staged + view * StagedFloats(pass_) + int64_t{column} * pass_.staged_rows() +
           pass_.padding;
  }

  void Stage(const float* projections) const {
    constexpr int kColumns = 64;
    threads_.ForRanges(int64_t{batch_.count} * pass_.columns, kColumns, [&](Range range) {
      for (int64_t index = range.begin; index < range.end; ++index) {
        const auto v = static_cast<int>(index / pass_.columns);
        const auto n = static_cast<int>(index % pass_.columns);
        const ColumnRays rays = batch_.rays[index] = RaysOf(pass_, batch_.views[v], n);
        const float* source = projections + batch_.views[v].PixelOffset(pass_, n);
        float* target = Staged(v, n);
        std::fill_n(target - pass_.padding, pass_.staged_rows(), 0.0F);
        const BackWeights weights = pass_.weights;
        for (int m = 0; m < pass_.rows; ++m) target[m] = source[m] * rays.PixelWeight(weights, m);
      }
    });
  }

  // Resamples each column that shades the cells [first, end) once, then shares it among them.
  void BackProjectView(int view, int slab, int first, int end, float* resampled,
                       PaddedLines& sums) const {
    const float start =
        batch_.views[view].ColumnAt(static_cast<float>(first), static_cast<float>(slab));
    for (int n = FloorWithin(start, 0, pass_.columns); n < pass_.columns; ++n) {
      const Footprint shadow = batch_.rays[int64_t{view} * pass_.columns + n].At(slab);
      if (shadow.left >= static_cast<float>(end)) break;
      const Range voxels = VoxelsUnder(shadow);
      const float* values = Staged(view, n);
      if (!pass_.planar) {
        Resample(shadow, voxels, values, resampled);
        values = resampled;
      }
      const float gain = shadow.Gain(pass_.squares_width());
      const int last = FloorWithin(ceilf(shadow.right), first, end);
      for (int i = FloorWithin(shadow.left, first, end); i < last; ++i) {
        const float share = gain * Overlap(shadow.left, shadow.right, static_cast<float>(i));
        float* sum = sums[i - first];
        for (int64_t k = voxels.begin; k < voxels.end; k += kFloats) {
          AddFloats(share * LoadFloats(values + k), sum + k);
        }
      }
    }
  }

  void Resample(const Footprint& shadow, Range voxels, const float* pixels, float* target) const {
    const float inverse = 1 / shadow.pitch, shift = -shadow.base * inverse - kSearchMargin;
    const int rows = pass_.rows, taps = TapsFor(inverse);
    const Floats pitch = Broadcast(shadow.pitch), base = Broadcast(shadow.base);
    WithTaps(taps, [=](auto tag) {
      Floats voxel = CountFrom(static_cast<int>(voxels.begin));
      for (int64_t k = voxels.begin; k < voxels.end; k += kFloats, voxel += kFloats) {
        const Runs<tag()> runs(voxel * inverse + shift, taps, rows);
        const auto edge = [&](int tap) {
          return MultiplyAddLanes(runs.first() + static_cast<float>(tap), pitch, base);
        };
        StoreFloats(Collect(runs, pixels, voxel, edge), target + k);
      }
    });
  }

  ThreadPool& threads_;
  const SlabPass pass_;
  const ViewBatch batch_;
};

// A few independent slices, one at a time, with lanes along the detector or along the slab.
class SliceProjector {
 public:
  SliceProjector(ThreadPool& threads, const SlabPass& pass, const ViewBatch& batch)
      : threads_(threads),
        pass_(pass),
        batch_(batch),
        slabs_(pass.end_slab - pass.first_slab),
        cells_(pass.end_cell - pass.first_cell),
        edges_(WholeVectors(pass.columns + 1) + kFloats) {
    threads_.For(batch.count, [this](int64_t view, int) { Tabulate(view); });
  }

  // Lanes along z pay for the horizontal work only with so many slices.
  static bool Suits(const SlabPass& pass, int break_even) {
    return pass.planar && pass.height < break_even;
  }

  void Forward(const float* volume, float* projections) const {
    constexpr int kSlabs = 16;
    PaddedLines image(pass_, cells_, slabs_);
    for (int slice = 0; slice < pass_.height; ++slice) {
      threads_.ForRanges(slabs_, kSlabs, [&](Range slabs) {
        for (int i = 0; i < cells_; ++i) {
          for (int64_t j = slabs.begin; j < slabs.end; ++j) {
            image[j][i] = volume[j * pass_.slab_stride + i * pass_.cell_stride + slice];
          }
        }
      });
      const int64_t stretches = DivideUp(pass_.columns, kStretch);
      threads_.For(batch_.count * stretches, [&](int64_t index, int) {
        ProjectColumns(index / stretches, static_cast<int>(index % stretches * kStretch), image,
                       projections + slice);
      });
    }
  }

  void Back(const float* projections, float* volume) const {
    constexpr int kSlabs = 8;
    for (int slice = 0; slice < pass_.height; ++slice) {
      threads_.For(batch_.count, [&](int64_t v, int) {
        float *values = Table(v, kValue), *weights = Table(v, kWeight);
        for (int n = 0; n < pass_.columns; ++n) {
          values[n] = weights[n] * projections[batch_.views[v].PixelOffset(pass_, n) + slice];
        }
        std::fill(values + pass_.columns, values + edges_, 0.0F);
      });
      threads_.ForRanges(slabs_, kSlabs, [&](Range slabs) {
        PaddedLines sums(pass_, cells_, kSlabs), shadows(pass_, edges_, 2);
        for (int v = 0; v < batch_.count; ++v) {
          for (int64_t j = slabs.begin; j < slabs.end; ++j) {
            BackProjectSlab(v, pass_.first_slab + static_cast<int>(j), shadows[0], shadows[1],
                            sums[j - slabs.begin]);
          }
        }
        for (int i = 0; i < cells_; ++i) {
          for (int64_t j = slabs.begin; j < slabs.end; ++j) {
            Write(pass_.accumulate, sums[j - slabs.begin][i],
                  volume[j * pass_.slab_stride + i * pass_.cell_stride + slice]);
          }
        }
      });
    }
  }

 private:
  static constexpr int kStretch = 128;  // The columns of a task.

  // The staging area holds four lines for each view, with an entry for each column edge.
  enum Line { kStart, kSlope, kWeight, kValue };
  float* Table(int64_t view, Line line) const {
    return batch_.staged + view * StagedFloats(pass_) + int64_t{line} * edges_;
  }

  void Tabulate(int64_t v) const {
    const SlabPass pass = pass_;
    const SlabView view = batch_.views[v];
    float *starts = Table(v, kStart), *slopes = Table(v, kSlope), *weights = Table(v, kWeight);
    for (int n = 0, edges = edges_; n < edges; ++n) {
      const int edge = std::min(n, pass.columns);
      const SlabLine line = FlatRay(pass, view, edge).Line();
      starts[n] = line.start;
      slopes[n] = line.slope;
      weights[n] = sqrtf(static_cast<float>(FlatRay(pass, view, edge + 0.5).FlatSquare(view)));
    }
    for (int n = 0; pass.weights == BackWeights::kFiltered && n < pass.columns; ++n) {
      weights[n] = RaysOf(pass, view, n).filtered_weight;
    }
  }

  SlabLine EdgeLine(int64_t view, int edge) const {
    return {Table(view, kStart)[edge], Table(view, kSlope)[edge]};
  }
  float Width(int64_t view, int column, int slab) const {
    const auto j = static_cast<float>(slab);
    return EdgeLine(view, column + 1).At(j) - EdgeLine(view, column).At(j);
  }

  // The slabs that a vector of columns hits, and the taps that it needs there.
  struct Reach {
    int first, end, taps;
  };
  Reach ReachOf(int64_t view, int column) const {
    const int end_column = std::min(column + kFloats, pass_.columns);
    int first = pass_.first_slab, end = pass_.end_slab;
    ClipSlabs(EdgeLine(view, end_column), pass_.first_cell, 1, first, end);
    ClipSlabs(EdgeLine(view, column), pass_.end_cell, -1, first, end);
    // Widths are monotonic in the column and in the slab.
    return {first, end,
            TapsFor(std::max({Width(view, column, first), Width(view, column, end - 1),
                              Width(view, end_column - 1, first),
                              Width(view, end_column - 1, end - 1)}))};
  }

  // A stretch of columns goes through a band of slabs together, and so reads whole cache lines.
  void ProjectColumns(int64_t view, int column, PaddedLines& image, float* projections) const {
    constexpr int kBand = 16;
    const int count = std::min(kStretch, pass_.columns - column);
    Reach reaches[kStretch / kFloats];
    float sums[kStretch] = {};
    for (int n = 0; n < count; n += kFloats) reaches[n / kFloats] = ReachOf(view, column + n);
    for (int band = pass_.first_slab; band < pass_.end_slab; band += kBand) {
      for (int n = 0; n < count; n += kFloats) {
        const auto [first, end, taps] = reaches[n / kFloats];
        const Reach part{std::max(first, band), std::min(end, band + kBand), taps};
        if (part.first < part.end) AddSlabs(view, column + n, part, image, sums + n);
      }
    }
    for (int n = column; n < column + count; ++n) {
      Write(pass_.accumulate, sums[n - column] * Table(view, kWeight)[n],
            projections[batch_.views[view].PixelOffset(pass_, n)]);
    }
  }

  PIAZZI_INLINE void AddSlabs(int64_t view, int column, const Reach& reach, PaddedLines& image,
                              float* sums) const {
    const float *starts = Table(view, kStart) + column, *slopes = Table(view, kSlope) + column;
    const auto origin = static_cast<float>(pass_.first_cell);
    const auto edge = [=](int slab, int side) {
      return MultiplyAddLanes(Broadcast(static_cast<float>(slab)), LoadFloats(slopes + side),
                              LoadFloats(starts + side)) -
             origin;
    };
    Floats sum = LoadFloats(sums);
    ForEachRuns(
        reach.first, reach.end, 1, reach.taps, cells_, [=](int j) { return edge(j, 0); },
        [&](int j, const auto& runs) {
          const Floats left = edge(j, 0), right = edge(j, 1);
          sum += Integrate(runs, image[j - pass_.first_slab], left, right) * (1 / (right - left));
        });
    StoreFloats(sum, sums);
  }

  void BackProjectSlab(int v, int slab, float* edges, float* densities, float* sums) const {
    const SlabView& view = batch_.views[v];
    const auto j = static_cast<float>(slab);
    const int columns = pass_.columns, origin = pass_.first_cell;
    const int first = FloorWithin(EdgeLine(v, 0).At(j), origin, pass_.end_cell);
    const int end = FloorWithin(EdgeLine(v, columns).At(j) + 1, origin, pass_.end_cell);
    if (first >= end) return;
    // The inner columns of a curved detector may be only half as wide as the outer.
    const int taps = TapsFor((view.arc == 0 ? 1.0F : 2.0F) /
                             std::min(Width(v, 0, slab), Width(v, columns - 1, slab)));

    const float *starts = Table(v, kStart), *slopes = Table(v, kSlope), *values = Table(v, kValue);
    const bool squares_width = pass_.squares_width();
    const auto edge_from = [=](int n) {
      return MultiplyAddLanes(Broadcast(j), LoadFloats(slopes + n), LoadFloats(starts + n));
    };
    const auto column_at = [&](int cell, int margin) {
      return FloorWithin(view.ColumnAt(static_cast<float>(cell), j) + static_cast<float>(margin), 0,
                         columns);
    };
    const int last_column = column_at(end, taps + 1);
    for (int n = column_at(first, -1) / kFloats * kFloats; n <= last_column; n += kFloats) {
      const Floats left = edge_from(n), width = edge_from(n + 1) - left;
      StoreFloats(left, edges + n);
      StoreFloats(LoadFloats(values + n) / (squares_width ? width * width : width), densities + n);
    }
    StoreFloats(Floats{}, densities + columns);  // Columns past the last have no width.

    const float over[] = {view.numerator[0], view.numerator[1] * j + view.numerator[2]};
    const float under[] = {view.denominator[0], view.denominator[1] * j + view.denominator[2]};
    const float arc = view.arc, middle = view.middle;
    const Floats last = Broadcast(static_cast<float>(pass_.end_cell));
    ForEachRuns(
        first, end, kFloats, taps, columns,
        [=](int i) {
          const Floats x =
              MinLanes(CountFrom(i), last);  // Beyond the volume the map may have a pole.
          const Floats flat = (over[0] * x + over[1]) / (under[0] * x + under[1]);
          if (arc == 0) return flat;
          return middle +
                 ArcTangent(MinLanes(MaxLanes(flat * arc, Broadcast(-1)), Broadcast(1))) / arc;
        },
        [=](int i, const auto& runs) {
          const auto edge = [&](int tap) { return runs.Read(edges, tap); };
          AddFloats(Collect(runs, densities, CountFrom(i), edge), sums + (i - origin));
        });
  }

  ThreadPool& threads_;
  const SlabPass pass_;
  const ViewBatch batch_;
  const int slabs_, cells_, edges_;
};

class HostProjectorKernels final : public ProjectorKernels {
 public:
  explicit HostProjectorKernels(Backend& backend) : threads_(backend.threads()) {}

  void Forward(const SlabPass& pass, const ViewBatch& batch, const float* volume,
               float* projections) override {
    if (SliceProjector::Suits(pass, kForwardBreakEven)) {
      SliceProjector(threads_, pass, batch).Forward(volume, projections);
    } else {
      VolumeProjector(threads_, pass, batch).Forward(volume, projections);
    }
  }

  void Back(const SlabPass& pass, const ViewBatch& batch, const float* projections,
            float* volume) override {
    if (SliceProjector::Suits(pass, kBackBreakEven)) {
      SliceProjector(threads_, pass, batch).Back(projections, volume);
    } else {
      VolumeProjector(threads_, pass, batch).Back(projections, volume);
    }
  }

  void Warp(const WarpShape& shape, const DetectorWarp* warps, int count, bool accumulate,
            const float* aligned, float* tilted) override {
    threads_.For(int64_t{count} * shape.columns, [&](int64_t task, int) {
      const int64_t view = task / shape.columns;
      const auto n = static_cast<int>(task % shape.columns);
      const DetectorWarp warp = warps[view];
      const float* image = aligned + view * shape.aligned_pixels();
      float* target = tilted + warp.slot * shape.pixels() + int64_t{n} * shape.rows;
      for (int m = 0; m < shape.rows; ++m) {
        Write(accumulate, WarpPixel(shape, warp, n, m, image), target[m]);
      }
    });
  }

  // A thread owns a whole image, so it can scatter.
  void Unwarp(const WarpShape& shape, const DetectorWarp* warps, int count, const float* tilted,
              float* aligned) override {
    threads_.For(count, [&](int64_t view, int) {
      const DetectorWarp warp = warps[view];
      const float* source = tilted + warp.slot * shape.pixels();
      float* image = aligned + view * shape.aligned_pixels();
      std::fill_n(image, shape.aligned_pixels(), 0.0F);
      for (int m = 0; m < shape.rows; ++m) {
        for (int n = 0; n < shape.columns; ++n) {
          const WarpTaps taps(warp, n, m);
          const float value = source[int64_t{n} * shape.rows + m];
          for (int i = 0; i < 4; ++i) {
            float* pixels = image + taps.Offset(shape, i);
            for (int k = 0; k < 4; ++k) pixels[k] += value * taps.weight[0][i] * taps.weight[1][k];
          }
        }
      }
    });
  }

 private:
  static constexpr int kForwardBreakEven = 12, kBackBreakEven = 14;

  ThreadPool& threads_;
};

}  // namespace

PIAZZI_HOST_KERNELS(ProjectorKernels, HostProjectorKernels)

}  // namespace piazzi::internal
