#include "piazzi/cpu_kernels/blur_kernels.h"

#include <algorithm>
#include <cmath>

#include "piazzi/cpu_kernels/host_kernels.h"
#include "piazzi/cpu_kernels/line_bundles.h"

namespace piazzi::internal {
namespace {

using Vector = Strip<float>::Vector;
constexpr int kFloatLanes = Strip<float>::kLength;

// The direct blur works on tiles whose rows stay in the second-level cache, kRows rows at a time.
constexpr int kTileWidth = 1024, kTileHeight = 128, kRows = 4;
constexpr int kVectors = kLanes == 8 ? 4 : 2;  // Side by side in the vertical pass.
constexpr int kRun = 8;                        // Vectors side by side in the horizontal pass.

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

// Sums kCount values of type V, from column x on, for each of kRows rows. Each input row is loaded
// once for all of them. Null rows are zeros.
template <typename V, int kCount>
void SumColumns(const GaussianTaps& taps, const float* const* rows, int x, float* sums, int pitch) {
  constexpr int kStep = sizeof(V) / sizeof(float);
  V totals[kRows][kCount] = {};
  for (int j = 0; j < 2 * taps.radius + kRows; ++j) {
    if (rows[j] == nullptr) continue;
    PIAZZI_UNROLL
    for (int k = 0; k < kCount; ++k) {
      V input;
      std::memcpy(&input, rows[j] + x + k * kStep, sizeof(V));
      PIAZZI_UNROLL
      for (int i = 0; i < kRows; ++i) {
        totals[i][k] += taps.weights[GaussianTaps::kMargin + j - i] * input;
      }
    }
  }
  PIAZZI_UNROLL
  for (int i = 0; i < kRows; ++i) {
    PIAZZI_UNROLL
    for (int k = 0; k < kCount; ++k) {
      const V total = totals[i][k];
      std::memcpy(sums + i * pitch + k * kStep, &total, sizeof(V));
    }
  }
}

// Reads and writes whole runs of vectors, beyond `count`.
void SumRow(const GaussianTaps& taps, const float* row, int count, float* sums) {
  const float* weights = taps.weights + GaussianTaps::kMargin + taps.radius;
  for (int x = 0; x < count; x += kRun * kFloatLanes) {
    Vector totals[kRun] = {};
    for (int d = taps.radius; d >= 0; --d) {
      const float weight = d == 0 ? weights[0] / 2 : weights[d];
      PIAZZI_UNROLL
      for (int k = 0; k < kRun; ++k) {
        const float* centre = row + x + k * kFloatLanes;
        totals[k] += weight * (Strip<float>::Load(centre - d) + Strip<float>::Load(centre + d));
      }
    }
    PIAZZI_UNROLL
    for (int k = 0; k < kRun; ++k) {
      Strip<float>::Store(totals[k], kFloatLanes, sums + x + k * kFloatLanes);
    }
  }
}

// Blurs kRows rows of a tile: first down the columns, then along the rows.
class DirectRows {
 public:
  static constexpr int kPitch = kTileWidth + 2 * GaussianTaps::kLargestRadius + kFloatLanes;
  static constexpr int kScratch = (kRows + 1) * kPitch;

  DirectRows(const BlurPass& pass, const GaussianTaps& taps, int left, float* scratch)
      : pass_(pass),
        taps_(taps),
        left_(left),
        right_(std::min(left + kTileWidth, pass.width)),
        first_(std::max(left - taps.radius, 0)),
        end_(std::min(right_ + taps.radius, pass.width)),
        scratch_(scratch) {
    std::fill_n(scratch, kScratch, 0.0F);
  }

  void Blur(int top) {
    BlurColumns(top);
    for (int y = top; y < std::min(top + kRows, pass_.height); ++y) {
      if (pass_.extension.transposed) SpillRows(y, y - top);
      BlurRow(y, y - top);
    }
  }

 private:
  float& At(int row, int x) { return scratch_[row * kPitch + x - left_ + taps_.radius]; }
  const float* Row(int y) const { return pass_.source + int64_t{y} * pass_.width; }

  void BlurColumns(int top) {
    constexpr int kBlock = kVectors * kFloatLanes;
    const float* rows[2 * GaussianTaps::kLargestRadius + kRows];
    for (int j = 0; j < 2 * taps_.radius + kRows; ++j) {
      const int y = pass_.extension.Source(top - taps_.radius + j, pass_.height);
      rows[j] = y < 0 ? nullptr : Row(y);
    }
    if (end_ - first_ < kBlock) {
      for (int x = first_; x < end_; ++x) SumColumns<float, 1>(taps_, rows, x, &At(0, x), kPitch);
      return;
    }
    for (int next = first_; next < end_; next += kBlock) {
      const int x = std::min(next, end_ - kBlock);
      SumColumns<Vector, kVectors>(taps_, rows, x, &At(0, x), kPitch);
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

  void BlurRow(int y, int row) {
    const int width = pass_.width;
    const auto extend = [&](int x) {
      const int source = pass_.extension.Source(x, width);
      At(row, x) = source < 0 ? 0 : At(row, source);
    };
    for (int x = left_ - taps_.radius; x < first_; ++x) extend(x);
    for (int x = end_; x < right_ + taps_.radius; ++x) extend(x);
    float* sums = scratch_ + kRows * kPitch;
    SumRow(taps_, &At(row, left_), right_ - left_, sums);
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
  explicit HostBlurKernels(Backend& backend) : threads_(backend.threads()) {}

  // Reads the plane once and writes it once, with 4 radius + 5 multiply-adds for each pixel.
  void Direct(const BlurPass& pass, const GaussianTaps& taps) override {
    const int64_t across = DivideUp(pass.width, kTileWidth);
    ThreadScratch<float> scratch(threads_, DirectRows::kScratch);
    threads_.For(across * DivideUp(pass.height, kTileHeight), [&](int64_t tile, int worker) {
      DirectRows rows(pass, taps, static_cast<int>(tile % across * kTileWidth), scratch[worker]);
      const auto top = static_cast<int>(tile / across * kTileHeight);
      for (int y = top; y < std::min(top + kTileHeight, pass.height); y += kRows) rows.Blur(y);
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

 private:
  template <typename Body>
  void ForEachRow(int width, int height, const Body& body) {
    threads_.ForRanges(height, DivideUp(kVectorGrain, width), [&](Range rows) {
      for (int64_t y = rows.begin; y < rows.end; ++y) body(static_cast<int>(y));
    });
  }

  ThreadPool& threads_;
};

}  // namespace

PIAZZI_HOST_KERNELS(BlurKernels, HostBlurKernels)

}  // namespace piazzi::internal
