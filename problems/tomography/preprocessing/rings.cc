#include "problems/tomography/preprocessing/rings.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/array.h"
#include "base/collectives.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/preprocessing/lines.h"

namespace piazzi::internal {
namespace {

using Line = RowBends::Line;

constexpr int kMaxBlocks = 32, kMinBlocks = 8, kMinColumns = 16;

// The cubic through the two columns on each side of a gap, at column n.
float Across(const float* line, Range gap, int64_t n) {
  const std::array<int64_t, 4> known = {gap.begin - 2, gap.begin - 1, gap.end, gap.end + 1};
  float sum = 0;
  for (const int64_t column : known) {
    float weight = 1;
    for (const int64_t other : known) {
      if (other != column)
        weight *= static_cast<float>(n - other) / static_cast<float>(column - other);
    }
    sum += weight * line[column];
  }
  return sum;
}

// Each column keeps what changes quickly in it, up to the detail that its neighbours show, except
// while its error changes by more.
void Mend(Range gap, const std::vector<float*>& views) {
  const auto count = static_cast<int>(views.size()), reach = count / kMaxBlocks;
  Line departures(count);
  for (int64_t n = gap.begin; n < gap.end; ++n) {
    for (int v = 0; v < count; ++v) departures[v] = views[v][n] - Across(views[v], gap, n);
    Line details = departures;
    SubtractMedians(reach, details);
    const auto error = [&](int v) {
      v = std::clamp(v, 0, count - 1);
      return departures[v] - details[v];
    };
    for (int v = 0; v < count; ++v) {
      const float *before = views[v] + gap.begin - 2, *after = views[v] + gap.end;
      const float slope = (after[1] - before[0]) / static_cast<float>(gap.size() + 3);
      const float shown = 2 * std::max(std::abs(before[1] - before[0] - slope),
                                       std::abs(after[1] - after[0] - slope));
      const float limit = std::max(shown - std::abs(error(v + reach) - error(v - reach)), 0.0F);
      views[v][n] = Across(views[v], gap, n) + std::clamp(details[v], -limit, limit);
    }
  }
}

struct Stripes {
  std::vector<float> offsets;
  std::vector<Range> unsteady;
};

// `blocks` are the means of runs of a row's views, by rising angle.
Stripes FindStripes(std::vector<Line> blocks, const StripeSearch& search) {
  if (blocks.size() < kMinBlocks || blocks[0].size() < kMinColumns) return {};
  RowBends row(blocks);
  Stripes stripes;
  // One fault can hide another, by passing for the far wall of a tube.
  for (int round = 0; round < 2; ++round) {
    const size_t known = stripes.unsteady.size();
    AddUnsteady(row, search, stripes.unsteady);
    if (stripes.unsteady.size() == known) break;
    for (const Range gap : stripes.unsteady) {
      for (Line& block : blocks) {
        for (int64_t n = gap.begin; n < gap.end; ++n) block[n] = Across(block.data(), gap, n);
      }
    }
    row = RowBends(blocks);
  }
  stripes.offsets = FindOffsets(row, search);
  return stripes;
}

template <typename T>
Placed<T> Place(std::vector<std::remove_const_t<T>>& values, Backend& backend) {
  return {Span<T>(values), backend};
}

}  // namespace

RingRemover::RingRemover(const tomography::Geometry& geometry, std::optional<int> width) {
  constexpr double kMinArc = 150 * tomography::kDegree;
  const Coverage coverage(geometry);
  const auto foot = ShadowOf(geometry, geometry.views[0], {0, 0, geometry.grid.centre[2]});
  const auto head = ShadowOf(geometry, geometry.views[0],
                             {0, 0, geometry.grid.centre[2] + geometry.grid.voxel[2]});
  const double lean = (head[0] - foot[0]) / (head[1] - foot[1]);
  const bool upright = std::abs(lean) < 1;
  if (width == 0 || (!width && (coverage.range < kMinArc || !upright))) return;
  rows_.resize(geometry.rows);
  order_ = coverage.order;
  lean_ = upright ? lean : 0;
  search_ = {foot[0] - lean_ * foot[1], coverage.range, width.value_or(search_.width),
             width.has_value()};
}

void RingRemover::Find(Backend& backend, const PixelBlock& block, int64_t first_row) {
  std::vector<int> fresh;
  for (int m = 0; m < block.rows; ++m) {
    if (!Knows(first_row + m)) fresh.push_back(m);
  }
  if (fresh.empty()) return;
  const int64_t runs = std::min(kMaxBlocks, block.views), columns = block.columns;
  Array<float> means(backend, block.rows * runs * columns);
  backend.kernels<CorrectionKernels>().MeanViews(
      block, Place<const int32_t>(order_, backend).data(), static_cast<int>(runs), means.data());
  const std::vector<float> fetched = backend.is_gpu() ? means.ToVector() : std::vector<float>();
  const float* lines = backend.is_gpu() ? fetched.data() : means.data();
  backend.threads().For(static_cast<int64_t>(fresh.size()), [&](int64_t k, int) {
    std::vector<Line> blocks;
    for (int64_t line = fresh[k] * runs; line < (fresh[k] + 1) * runs; ++line) {
      blocks.emplace_back(lines + line * columns, lines + (line + 1) * columns);
    }
    StripeSearch search = search_;
    search.axis += lean_ * static_cast<double>(first_row + fresh[k]);
    Stripes stripes = FindStripes(std::move(blocks), search);
    rows_[first_row + fresh[k]] = {
        true, std::move(stripes.offsets), std::move(stripes.unsteady), {}};
  });
  MendRows(backend, block, first_row, fresh);
}

void RingRemover::MendRows(Backend& backend, const PixelBlock& block, int64_t first_row,
                           const std::vector<int>& fresh) {
  constexpr int kSound = 2;  // Columns on each side.
  std::vector<int32_t> pixels;
  std::vector<int64_t> starts;
  for (const int m : fresh) {
    starts.push_back(static_cast<int64_t>(pixels.size()));
    for (const Range gap : rows_[first_row + m].unsteady) {
      for (int64_t n = gap.begin - kSound; n < gap.end + kSound; ++n) {
        pixels.push_back(static_cast<int32_t>(int64_t{m} * block.columns + n));
      }
    }
  }
  if (pixels.empty()) return;
  std::vector<float> traces(pixels.size() * block.views);
  const auto gathered = Placed<float>::ToWrite(Span<float>(traces), backend);
  backend.kernels<CorrectionKernels>().Gather(block, static_cast<int>(pixels.size()),
                                              Place<const int32_t>(pixels, backend).data(),
                                              gathered.data());
  gathered.WriteBack();
  backend.threads().For(static_cast<int64_t>(fresh.size()), [&](int64_t k, int) {
    Row& row = rows_[first_row + fresh[k]];
    const float* trace = traces.data() + starts[k] * block.views;
    for (const Range gap : row.unsteady) {
      const int64_t width = gap.size() + int64_t{2} * kSound;
      std::vector<float> strip(width * block.views);
      for (int64_t n = 0; n < width; ++n) {
        const float offset = row.offsets.empty() ? 0 : row.offsets[gap.begin - kSound + n];
        for (int v = 0; v < block.views; ++v) strip[v * width + n] = *trace++ - offset;
      }
      std::vector<float*> views;
      for (const int v : order_) views.push_back(&strip[v * width]);
      Mend({kSound, width - kSound}, views);
      for (int64_t n = kSound; n < width - kSound; ++n) {
        for (int v = 0; v < block.views; ++v) row.mended.push_back(strip[v * width + n]);
      }
    }
  });
}

void RingRemover::Exchange(const Ranks& ranks, Range own_rows) {
  if (rows_.empty()) return;
  const std::vector<Range> parts = ranks.Stack(own_rows.size());
  for (int rank = 0; rank < ranks.size(); ++rank) {
    for (int64_t m = parts[rank].begin; m < parts[rank].end; ++m) {
      Row& row = rows_[own_rows.begin - parts[ranks.rank()].begin + m];
      row.known = true;
      ranks.Broadcast(rank, row.offsets);
      ranks.Broadcast(rank, row.unsteady);
      ranks.Broadcast(rank, row.mended);
    }
  }
}

void RingRemover::Remove(Backend& backend, const PixelBlock& block, int64_t first_view,
                         int64_t first_row) const {
  std::vector<float> offsets, traces;
  std::vector<int32_t> pixels;
  for (int64_t m = 0; m < block.rows && !rows_.empty(); ++m) {
    const Row& row = rows_[first_row + m];
    if (!row.offsets.empty()) offsets.resize(int64_t{block.rows} * block.columns);
    std::copy(row.offsets.begin(), row.offsets.end(),
              offsets.begin() + (row.offsets.empty() ? 0 : m * block.columns));
    int64_t trace = first_view;
    for (const Range gap : row.unsteady) {
      for (int64_t n = gap.begin; n < gap.end; ++n, trace += static_cast<int64_t>(order_.size())) {
        pixels.push_back(static_cast<int32_t>(m * block.columns + n));
        traces.insert(traces.end(), row.mended.begin() + trace,
                      row.mended.begin() + trace + block.views);
      }
    }
  }
  CorrectionKernels& kernels = backend.kernels<CorrectionKernels>();
  if (!offsets.empty()) kernels.Subtract(block, Place<const float>(offsets, backend).data());
  if (pixels.empty()) return;
  kernels.Scatter(block, static_cast<int>(pixels.size()),
                  Place<const int32_t>(pixels, backend).data(),
                  Place<const float>(traces, backend).data());
}

}  // namespace piazzi::internal
