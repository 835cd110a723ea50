// Sorting each pixel's values over the views makes neighbouring pixels alike, but for their faults
// (Vo, Atwood and Drakopoulos, 2018). Here only the fault that lasts through most ranks is taken
// away, so noise and moving edges pass untouched.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "piazzi/problems/tomography/internal/corrections.h"
#include "piazzi/problems/tomography/internal/coverage.h"
#include "piazzi/problems/tomography/internal/lines.h"
#include "piazzi/problems/tomography/internal/points.h"

namespace piazzi::internal {
namespace {

// The standard deviation of white noise on a smooth line.
double Roughness(const std::vector<float>& line) {
  std::vector<float> differences;
  for (size_t n = 2; n + 2 < line.size(); ++n) {
    differences.push_back(
        std::abs(line[n - 2] - 4 * line[n - 1] + 6 * line[n] - 4 * line[n + 1] + line[n + 2]));
  }
  return Median(differences) / (kMedianDeviations * std::sqrt(70.0));
}

// Takes the median of its neighbourhood from each entry. Lines that only rise or fall become 0.
void SubtractMedians(int reach, std::vector<float>& line) {
  const auto size = static_cast<int>(line.size());
  const std::vector<float> given = line;
  std::vector<float> window;
  for (int n = 0; n < size; ++n) {
    const int half = std::min({reach, n, size - 1 - n});
    window.assign(given.begin() + n - half, given.begin() + n + half + 1);
    line[n] -= Median(window);
  }
}

// A stripe is a jump that is undone within `width` entries. So first slopes and curves are taken
// out of the differences, which leaves the jumps, and then the jumps that stay, which are edges.
// A median of the line itself would miss faults on slopes, and flatten an object on the axis.
void KeepStripes(int width, std::vector<float>& line) {
  constexpr int kSlopeReach = 2;
  std::adjacent_difference(line.begin(), line.end(), line.begin());
  line[0] = line[line.size() > 1 ? 1 : 0];
  SubtractMedians(kSlopeReach, line);
  std::partial_sum(line.begin(), line.end(), line.begin());
  SubtractMedians(width, line);
}

}  // namespace

bool ShowsRings(const tomography::Scan& scan) {
  constexpr double kLeastArc = 150 * tomography::kDegree, kLeastStripe = 3e-4, kOverNoise = 2;
  const tomography::Geometry& geometry = scan.geometry;
  if (Coverage(geometry).range < kLeastArc) return false;
  const auto views = static_cast<int64_t>(geometry.views.size());
  std::vector<float> mean(geometry.columns), line;
  for (int64_t v = 0; v < views; ++v) {
    const auto first =
        scan.projections.begin() + (v * geometry.rows + geometry.rows / 2) * geometry.columns;
    line.assign(first, first + geometry.columns);
    for (int n = 0; n < geometry.columns; ++n) mean[n] += line[n] / static_cast<float>(views);
  }
  return Roughness(mean) > std::max(kLeastStripe, kOverNoise * Roughness(line) / std::sqrt(views));
}

void RemoveRings(int width, ThreadPool& threads, tomography::Scan& scan) {
  constexpr int64_t kMostBands = 9;
  const tomography::Geometry& geometry = scan.geometry;
  const auto views = static_cast<int64_t>(geometry.views.size());
  const int64_t bands = std::min(kMostBands, views);
  threads.For(geometry.rows, [&](int64_t row, int) {
    const auto at = [&](int64_t view, int column) -> float& {
      return scan.projections[(view * geometry.rows + row) * geometry.columns + column];
    };
    std::vector<std::vector<float>> means(bands, std::vector<float>(geometry.columns));
    std::vector<float> values(views), faults(bands);
    for (int n = 0; n < geometry.columns; ++n) {
      for (int64_t v = 0; v < views; ++v) values[v] = at(v, n);
      std::sort(values.begin(), values.end());
      for (int64_t band = 0; band < bands; ++band) {
        const Range ranks = Range{0, views}.Part(band, bands);
        for (int64_t k = ranks.begin; k < ranks.end; ++k)
          means[band][n] += values[k] / static_cast<float>(ranks.size());
      }
    }
    for (std::vector<float>& line : means) KeepStripes(width, line);
    for (int n = 0; n < geometry.columns; ++n) {
      for (int64_t band = 0; band < bands; ++band) faults[band] = means[band][n];
      const float fault = Median(faults);
      for (int64_t v = 0; v < views; ++v) at(v, n) -= fault;
    }
  });
}

}  // namespace piazzi::internal
