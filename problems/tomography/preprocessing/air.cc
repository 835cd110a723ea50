#include "problems/tomography/preprocessing/air.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "piazzi/base/internal/integer.h"
#include "problems/tomography/preprocessing/lines.h"

namespace piazzi::internal {
namespace {

constexpr int kMinCells = 3, kMaxCells = 24;  // Of a flat stretch.
constexpr double kFlat = 0.01;                // A share of the contrast that is no shadow.

template <typename Iterator>
double Mean(Iterator first, int count) {
  return std::accumulate(first, first + count, 0.0) / count;
}

// Some rows of a view, averaged into 128 to 255 cells across. Both sides keep their outer pixels.
std::vector<float> Profile(const float* view, Range rows, int columns) {
  constexpr int kMaxRows = 8, kCells = 128;
  const int64_t count = std::min<int64_t>(rows.size(), kMaxRows);
  std::vector<float> line(columns), cells(columns / std::max(columns / kCells, 1));
  for (int64_t k = 0; k < count; ++k) {
    const float* row = view + (rows.begin + k * rows.size() / count) * columns;
    for (int n = 0; n < columns; ++n) line[n] += row[n] / static_cast<float>(count);
  }
  for (size_t k = 0; k < cells.size(); ++k) {
    const Range part = Range{0, columns}.Part(static_cast<int>(k), static_cast<int>(cells.size()));
    cells[k] = static_cast<float>(Mean(&line[part.begin], static_cast<int>(part.size())));
  }
  return cells;
}

// How many cells are level with the first. It stays clear of the shadow's foot.
int FlatCells(const std::vector<float>& cells, double tolerance) {
  const int maximum = std::min(kMaxCells, static_cast<int>(cells.size()) / 4);
  int count = 1;
  while (count < maximum && std::abs(cells[count] - Mean(cells.begin(), count)) <= tolerance)
    ++count;
  return count < kMinCells ? 0 : count - count / 4;
}

// A straight line through the open views that are nearest in time, at each view.
std::vector<double> Trend(const std::vector<AirReading>& readings, const std::vector<int>& open,
                          int window) {
  std::vector<double> trend(readings.size());
  for (int v = 0; v < static_cast<int>(readings.size()); ++v) {
    const auto nearest = std::lower_bound(open.begin(), open.end(), v) - open.begin();
    const auto first =
        open.begin() + std::clamp<int64_t>(nearest - window / 2, 0,
                                           std::distance(open.begin(), open.end()) - window);
    const double time = Mean(first, window);
    double sum = 0, moment = 0, spread = 0;
    for (auto view = first; view != first + window; ++view) {
      sum += readings[*view].level;
      moment += readings[*view].level * (*view - time);
      spread += (*view - time) * (*view - time);
    }
    trend[v] = sum / window + moment / spread * (std::clamp(v, open.front(), open.back()) - time);
  }
  return trend;
}

// Nothing attenuates by less than 0, but a level above 0 may be a body that is wider than the
// field. Such a body is thicker towards the axis, or thinner if it is a tube, or casts more shadow
// than what lies within it. If it is a plate, taking it for air makes the sample's mass change from
// view to view.
bool MayBeSample(const std::vector<AirReading>& readings, const std::vector<int>& open) {
  constexpr double kMaxDrift = 0.7, kUsualDrift = 0.1, kNegligible = 0.03;
  const auto mean = [&](const auto& of) {
    double sum = 0;
    for (const int v : open) sum += of(readings[v]);
    return sum / static_cast<double>(open.size());
  };
  const double level = mean([](const AirReading& view) { return view.level; });
  const double contrast = mean([](const AirReading& view) { return view.contrast; });
  if (std::abs(level) > kMaxDrift) return true;
  if (level <= kNegligible * contrast) return false;
  if (level > std::max(contrast, std::min(kUsualDrift, 4 * contrast))) return true;

  // Faults of the flat field do not average out over the views.
  const double noise = std::sqrt(mean([](const AirReading& view) { return view.variance; }));
  const double rise = mean([](const AirReading& view) { return view.rise; });
  if (rise > 2 * noise + 1e-3 * level || -rise > 2 * noise + 0.03 * level) return true;

  const auto spread = [&](double share) {
    const auto mass = [&](const AirReading& view) { return view.mean - share * view.level; };
    const double middle = mean(mass);
    return std::sqrt(
        mean([&](const AirReading& view) { return std::pow(mass(view) - middle, 2); }));
  };
  return spread(1) > 1.5 * spread(0) + 2 * noise + 0.1 * level;
}

}  // namespace

AirReading ReadAir(const float* view, int rows, int columns) {
  constexpr int kMaxBands = 8, kMinRows = 4, kWindow = 4;
  if (columns < 4 * kMinCells) return {};
  const int bands = std::clamp(rows / kMinRows, 1, kMaxBands);
  std::vector<std::vector<float>> profiles;
  AirReading reading;
  double lowest = HUGE_VAL, highest = -HUGE_VAL;
  for (int band = 0; band < bands; ++band) {
    const auto& cells =
        profiles.emplace_back(Profile(view, Range{0, rows}.Part(band, bands), columns));
    for (size_t k = 0; k + kWindow <= cells.size(); ++k) {
      lowest = std::min(lowest, Mean(&cells[k], kWindow));
      highest = std::max(highest, Mean(&cells[k], kWindow));
    }
    reading.mean += Mean(cells.begin(), static_cast<int>(cells.size())) / bands;
  }
  const double slack = kFlat * (highest - lowest);
  double total = 0;
  for (std::vector<float>& cells : profiles) {
    const auto size = static_cast<int>(cells.size());
    const double noise = Roughness(cells.data(), size);
    for (int side = 0; side < 2; ++side, std::reverse(cells.begin(), cells.end())) {
      const int count = FlatCells(cells, 4 * noise + slack), half = count / 2;
      if (count == 0 || Mean(cells.begin(), count) > lowest + 3 * noise + 2 * slack) continue;
      total += count;
      reading.level += count * Mean(cells.begin(), count);
      reading.variance += count * noise * noise;
      reading.rise += count * (Mean(&cells[count - half], half) - Mean(cells.begin(), half));
    }
  }
  if (total == 0) return {};
  reading.open = true;
  reading.level /= total;
  reading.variance /= total * total;
  reading.rise /= total;
  reading.contrast = highest - reading.level;
  return reading;
}

// A view's own reading is noisy, so it departs from the trend only as far as the beam flickers.
std::vector<float> AirLevels(const std::vector<AirReading>& readings) {
  constexpr int kMinWindow = 3;
  std::vector<int> open;
  for (size_t v = 0; v < readings.size(); ++v) {
    if (readings[v].open) open.push_back(static_cast<int>(v));
  }
  const auto count = static_cast<int>(open.size());
  if (count < kMinWindow || 4 * open.size() < readings.size() || MayBeSample(readings, open)) {
    return {};
  }
  const int window = std::max(count / 6, kMinWindow);
  const std::vector<double> trend = Trend(readings, open, window);
  double noise = 0, scatter = 0, drift = 0, contrast = 0;  // All but the last are mean squares.
  for (const int v : open) {
    noise += readings[v].variance / count;
    scatter += std::pow(readings[v].level - trend[v], 2) / count;
    drift += trend[v] * trend[v] / count;
    contrast += readings[v].contrast / count;
  }
  const double floor = std::pow(1e-4 * contrast, 2);
  const bool flickers = scatter > 2 * noise + floor;
  if (!flickers && drift <= 9 * noise / window + floor) return {};
  std::vector<float> levels(trend.begin(), trend.end());
  for (int k = 0; flickers && k < count; ++k) {
    const int v = open[k];
    levels[v] += static_cast<float>((1 - noise / scatter) * (readings[v].level - trend[v]));
  }
  return levels;
}

}  // namespace piazzi::internal
