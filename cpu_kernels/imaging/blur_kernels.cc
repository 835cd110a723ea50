#include "kernels/imaging/blur_kernels.h"

#include <algorithm>
#include <cmath>

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/imaging/line_bundles.h"
#include "cpu_kernels/packed.h"
#include "kernels/imaging/imaging_kernels.h"
#include "kernels/vector/vector_kernels.h"

namespace piazzi::internal {
namespace {

using Vector = Strip<float>::Vector;
constexpr int kFloatLanes = Strip<float>::kLength;

// The direct blur works on tiles whose rows stay in the second-level cache, a band of rows at a
// time.
constexpr int kTileWidth = 1024, kTileHeight = 96, kTallestBand = 32;
constexpr int kRun = 8;        // The vectors that are summed together.
constexpr int kStretch = 256;  // The pixels of a row that are summed between prefetches.

// Finishes `count` pixels of the plane, from pixel `first` on.
void FinishRun(const BlurFinish& finish, int64_t first, int count, const float* blurred) {
  float* target = finish.target + first;
  if (finish.kind == BlurFinish::kStore) {
    std::copy_n(blurred, count, target);
    return;
  }
  const float* other = finish.other + first;
  finish.WithFormula([=](const auto& formula) {
    int x = 0;
    for (; x + kFloatLanes <= count; x += kFloatLanes) {
      const Vector result = formula(Strip<float>::Load(blurred + x), Strip<float>::Load(other + x));
      Strip<float>::Store(result, kFloatLanes, target + x);
    }
    for (; x < count; ++x) target[x] = formula(blurred[x], other[x]);
  });
}

// Vectors that follow each other in a source, and their weighted sums, which are `pitch` apart.
struct Run {
  const float* centres;
  float* sums;
  int count, pitch;  // The count is a multiple of kRun.
};

// Adds to each sum kPairs pairs of taps: `distance` floats before and after its centre, and then
// kStep further out each time. The two taps of a pair are added first, which halves the
// multiply-adds. Where the step is a whole vector, each tap but the newest is already in a
// register. The first call for a run starts from the centres, times `centre_weight`.
template <int kPairs, int kStep, bool kFirst = false>
void AddPairs(const Run& run, int distance, const float* weights, int weight_step,
              float centre_weight = 0) {
  constexpr bool kSlides = kStep == kFloatLanes;
  const float *centre = run.centres, *left = centre - distance, *right = centre + distance;
  float* sum = run.sums;
  const int64_t pitch = run.pitch;
  Vector weight[kPairs], before[kPairs], after[kPairs];
  PIAZZI_UNROLL
  for (int t = 0; t < kPairs; ++t) {
    weight[t] = Vector{} + weights[t * weight_step];
    before[t] = Strip<float>::Load(left - t * kStep);
    after[t] = Strip<float>::Load(right + t * kStep);
  }
  for (int k = 0; k < run.count; k += kRun) {
    PIAZZI_UNROLL
    for (int i = 0; i < kRun; ++i, sum += pitch) {
      const int at = (k + i) * kFloatLanes;
      Vector total =
          kFirst ? centre_weight * Strip<float>::Load(centre + at) : Strip<float>::Load(sum);
      PIAZZI_UNROLL
      for (int t = 0; t < kPairs; ++t) {
        if (!kSlides || t == 0) before[t] = Strip<float>::Load(left + at - t * kStep);
        if (!kSlides || t == kPairs - 1) after[t] = Strip<float>::Load(right + at + t * kStep);
        total += weight[t] * (before[t] + after[t]);
      }
      Strip<float>::Store(total, kFloatLanes, sum);
      PIAZZI_UNROLL
      for (int t = 1; t < kPairs; ++t) {
        before[kPairs - t] = before[kPairs - t - 1];
        after[t - 1] = after[t];
      }
    }
  }
}

// Blurs along an array in which neighbours are kSpacing floats apart: 1, or a whole vector.
template <int kSpacing>
void SumRun(const GaussianTaps& taps, const Run& run) {
  constexpr int kPhases = kFloatLanes / kSpacing, kPairs = 4;
  const float* weights = taps.weights + GaussianTaps::kMargin + taps.radius;
  for (int k = 0; taps.radius == 0 && k < run.count; ++k) {
    std::copy_n(run.centres + k * kFloatLanes, kFloatLanes, run.sums + k * run.pitch);
  }
  int done = 0;
  // Taps that are whole vectors apart go together, for each of the phases in turn.
  const auto add_rounds = [&](auto rounds) {
    for (int d = done + 1; d <= done + kPhases; ++d) {
      if (d == 1) {
        AddPairs<rounds, kFloatLanes, true>(run, kSpacing, weights + 1, kPhases, weights[0]);
      } else {
        AddPairs<rounds, kFloatLanes>(run, d * kSpacing, weights + d, kPhases);
      }
    }
    done += rounds * kPhases;
  };
  while (taps.radius - done >= kPairs * kPhases) add_rounds(Fixed<kPairs>());
  if constexpr (kPhases > 1) {
    if (taps.radius - done >= 3 * kPhases) add_rounds(Fixed<3>());
    if (taps.radius - done >= 2 * kPhases) add_rounds(Fixed<2>());
  }
  if (done == 0 && taps.radius > 0) {
    AddPairs<kPairs, kSpacing, true>(run, kSpacing, weights + 1, 1, weights[0]);
    done = kPairs;
  }
  for (; done < taps.radius; done += kPairs) {
    AddPairs<kPairs, kSpacing>(run, (done + 1) * kSpacing, weights + done + 1, 1);
  }
}

// Blurs a tile: each band first down its columns, then along its rows.
class DirectTile {
 public:
  static constexpr int kLine = 64 / sizeof(float);  // Of the cache.
  static constexpr int kPitch = kTileWidth + 2 * GaussianTaps::kLargestRadius + kLine;
  static constexpr int kScratch = (kTallestBand + 1) * kPitch;

  DirectTile(const BlurPass& pass, const GaussianTaps& taps, int left, float* scratch)
      : pass_(pass),
        taps_(taps),
        left_(left),
        right_(std::min(left + kTileWidth, pass.width)),
        first_(std::max(left - taps.radius, 0)),
        end_(std::min(right_ + taps.radius, pass.width)),
        scratch_(scratch) {}

  // A band is about as tall as the radius, so that a row is fetched about three times.
  void Blur(int top, int bottom) {
    const int band = std::clamp(taps_.radius / kRun * kRun, kRun, kTallestBand);
    for (; top < bottom; top += band) {
      const int rows = std::min(band, bottom - top);
      BlurColumns(top, static_cast<int>(RoundUp(rows, kRun)));
      for (int row = 0; row < rows; ++row) {
        if (pass_.extension.transposed) SpillRows(top + row, row);
        BlurRow(top + row, row, std::min(top + row + band + taps_.radius, pass_.height - 1));
      }
    }
  }

 private:
  float& At(int row, int x) { return scratch_[row * kPitch + x - left_ + taps_.radius]; }
  const float* Row(int y) const { return pass_.source + int64_t{y} * pass_.width; }

  // The columns of a cache line are copied together first. Otherwise the rows of an image whose
  // width is a power of two would evict each other.
  void BlurColumns(int top, int rows) {
    constexpr int kMaxRows = 2 * GaussianTaps::kLargestRadius + kTallestBand, kAhead = 3 * kLine;
    constexpr int kVectors = kLine / kFloatLanes;
    const int count = 2 * taps_.radius + rows;
    const float* sources[kMaxRows];
    for (int j = 0; j < count; ++j) {
      const int y = pass_.extension.Source(top - taps_.radius + j, pass_.height);
      sources[j] = y < 0 ? nullptr : Row(y);
    }
    Vector columns[kVectors][kMaxRows];
    for (int x = first_; x < end_; x += kLine) {
      for (int j = 0; j < count; ++j) {
        const float* source = sources[j] == nullptr ? nullptr : sources[j] + x;
        if (source == nullptr || x + kLine > end_) {
          for (auto& column : columns) column[j] = Vector{};
          for (int i = 0; source != nullptr && i < end_ - x; ++i) {
            columns[i / kFloatLanes][j][i % kFloatLanes] = source[i];
          }
          continue;
        }
        __builtin_prefetch(source + kAhead);
        PIAZZI_UNROLL
        for (int v = 0; v < kVectors; ++v)
          columns[v][j] = Strip<float>::Load(source + v * kFloatLanes);
      }
      for (int v = 0; v < kVectors; ++v) {
        SumRun<kFloatLanes>(taps_, {reinterpret_cast<const float*>(columns[v] + taps_.radius),
                                    &At(0, x + v * kFloatLanes), rows, kPitch});
      }
    }
  }

  void SpillRows(int y, int row) {
    const int height = pass_.height;
    for (int x = first_; y == 0 && x < end_; ++x) {
      At(row, x) += taps_.Spill(height, [&](int i) { return Row(i)[x]; });
    }
    for (int x = first_; y == height - 1 && x < end_; ++x) {
      At(row, x) += taps_.Spill(height, [&](int i) { return Row(y - i)[x]; });
    }
  }

  // While it sums, it fetches what the finish will touch, and a row that the next band will read.
  void BlurRow(int y, int row, int coming) {
    const int width = pass_.width;
    const auto extend = [&](int x) {
      const int source = pass_.extension.Source(x, width);
      At(row, x) = source < 0 ? 0 : At(row, source);
    };
    for (int x = left_ - taps_.radius; x < first_; ++x) extend(x);
    for (int x = end_; x < right_ + taps_.radius; ++x) extend(x);
    float* sums = scratch_ + kTallestBand * kPitch;
    for (int x = left_; x < right_; x += kStretch) {
      const int end = std::min(x + kStretch, right_);
      for (int at = x; at < end; at += kLine) {
        const int64_t pixel = int64_t{y} * width + at;
        __builtin_prefetch(pass_.finish.target + pixel, 1);
        if (pass_.finish.kind == BlurFinish::kRatio) __builtin_prefetch(pass_.finish.other + pixel);
        __builtin_prefetch(Row(coming) + at, 0, 2);
      }
      const auto vectors = static_cast<int>(RoundUp(DivideUp(end - x, kFloatLanes), kRun));
      SumRun<1>(taps_, {&At(row, x), sums + x - left_, vectors, kFloatLanes});
    }
    if (pass_.extension.transposed && left_ == 0) {
      sums[0] += taps_.Spill(width, [&](int i) { return At(row, i); });
    }
    if (pass_.extension.transposed && right_ == width) {
      sums[width - 1 - left_] += taps_.Spill(width, [&](int i) { return At(row, width - 1 - i); });
    }
    FinishRun(pass_.finish, int64_t{y} * width + left_, right_ - left_, sums);
  }

  const BlurPass& pass_;
  const GaussianTaps& taps_;
  const int left_, right_;  // The tile's columns.
  const int first_, end_;   // The plane's columns within their reach.
  float* scratch_;
};

// The two directions run together, since each waits for its own latest result.
void FilterLines(const RecursiveGaussian& shared, const Extension& extension, const Vector* input,
                 Vector* output) {
  const RecursiveGaussian filter = shared;
  const int last = filter.length - 1;
  FilterState<Vector> at_end, at_start;
  for (int n = 0; extension.reflect && n <= last; ++n) {
    filter.Advance(at_end, input[n]);
    filter.Advance(at_start, input[last - n]);
  }
  FilterState<Vector> forward = filter.Entering(extension, input[0], at_start, at_end);
  FilterState<Vector> backward = filter.Entering(extension, input[last], at_end, at_start);
  for (int n = 0; n <= last; ++n) output[n] = -filter.centre * input[n];
  for (int n = 0; n <= last; ++n) {
    filter.Advance(forward, input[n]);
    filter.Advance(backward, input[last - n]);
    output[n] += filter.output(forward);
    output[last - n] += filter.output(backward);
  }
  if (!extension.transposed) return;
  output[0] += filter.spill(backward);
  output[last] += filter.spill(forward);
}

class HostBlurKernels final : public BlurKernels {
 public:
  explicit HostBlurKernels(Backend& backend) : backend_(backend), threads_(backend.threads()) {}

  // Reads the plane once and writes it once, with 4 radius + 2 multiply-adds for each pixel.
  void Direct(const BlurPass& pass, const GaussianTaps& taps) override {
    const int64_t across = DivideUp(pass.width, kTileWidth);
    ThreadScratch<float> scratch(threads_, DirectTile::kScratch);
    threads_.For(across * DivideUp(pass.height, kTileHeight), [&](int64_t tile, int worker) {
      const auto top = static_cast<int>(tile / across * kTileHeight);
      DirectTile(pass, taps, static_cast<int>(tile % across * kTileWidth), scratch[worker])
          .Blur(top, std::min(top + kTileHeight, pass.height));
    });
  }

  void Recursive(const BlurPass& pass, const RecursiveGaussian& along_rows,
                 const RecursiveGaussian& along_columns, float* scratch) override {
    const auto run = [&](const Lines& lines, const RecursiveGaussian& filter, const float* source) {
      const auto work = [&](const Bundle<float>& bundle, Vector* vectors) {
        bundle.Gather(lines, source, vectors);
        FilterLines(filter, pass.extension, vectors, vectors + lines.length);
        bundle.Scatter(lines, vectors + lines.length, scratch);
      };
      ForEachBundle<float>(threads_, lines.count(), int64_t{2} * lines.length, work);
    };
    run({pass.height, pass.width, 1}, along_rows, pass.source);
    run({1, pass.height, pass.width}, along_columns, scratch);
    threads_.ForRanges(int64_t{pass.width} * pass.height, kVectorGrain, [&](Range range) {
      FinishRun(pass.finish, range.begin, static_cast<int>(range.size()), scratch + range.begin);
    });
  }
  int64_t RecursiveScratch(int width, int height) const override { return int64_t{width} * height; }

  void Extend(const BlurPass& pass, const Canvas& canvas) override {
    ForEachRow(canvas.width, canvas.height, [&](int y) {
      float* row = canvas.values + int64_t{y} * canvas.width;
      const int copied = y < pass.height ? pass.width : 0;
      if (copied > 0) std::copy_n(pass.source + int64_t{y} * pass.width, copied, row);
      for (int x = copied; x < canvas.width; ++x) row[x] = canvas.Extended(pass, y, x);
    });
  }

  // Pixels near an edge collect from beyond the plane, where nothing changes.
  void Crop(const BlurPass& pass, const Canvas& canvas) override {
    ForEachRow(pass.width, pass.height, [&](int y) {
      float* row = canvas.values + int64_t{y} * canvas.width;
      const bool inner_row = y >= canvas.reach_y && y < pass.height - canvas.reach_y;
      for (int x = 0; pass.extension.transposed && x < pass.width; ++x) {
        if (inner_row && x >= canvas.reach_x && x < pass.width - canvas.reach_x) continue;
        row[x] = canvas.Cropped(pass, y, x);
      }
      FinishRun(pass.finish, int64_t{y} * pass.width, pass.width, row);
    });
  }

  int64_t KeepUsable(int64_t count, const float* observed, float* usable) override {
    return static_cast<int64_t>(backend_.kernels<ImagingKernels>().ForEachElement(
        count, CleanStep{observed, usable, 1, 0, 0}));
  }

  double SquaredMisfit(int64_t count, const float* observed, float* model) override {
    backend_.kernels<ImagingKernels>().ForEachElement(count, ResidualStep{observed, model});
    return backend_.kernels<VectorKernels<float>>().Dot(count, model, model);
  }

 private:
  template <typename Body>
  void ForEachRow(int width, int height, const Body& body) {
    threads_.ForRanges(height, DivideUp(kVectorGrain, width), [&](Range rows) {
      for (int64_t y = rows.begin; y < rows.end; ++y) body(static_cast<int>(y));
    });
  }

  Backend& backend_;
  ThreadPool& threads_;
};

}  // namespace

PIAZZI_HOST_KERNELS(BlurKernels, HostBlurKernels)

}  // namespace piazzi::internal
