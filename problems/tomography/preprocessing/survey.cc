#include "problems/tomography/preprocessing/survey.h"

#include <algorithm>
#include <numeric>

#include "base/collectives.h"
#include "problems/tomography/preprocessing/air.h"
#include "problems/tomography/preprocessing/centre.h"

namespace piazzi::internal {
namespace {

// Runs of rows, spread over the detector.
std::vector<Range> SampleRuns(const tomography::Geometry& geometry) {
  constexpr int64_t kPixels = 1 << 26, kRuns = 8, kMinRows = 20, kMaxRows = 64;
  const int64_t count =
      std::clamp(kPixels * geometry.rows / geometry.pixel_count(), kMinRows, kMaxRows);
  if (geometry.rows <= count) return {{0, geometry.rows}};
  std::vector<Range> runs;
  for (int64_t k = 0; k < kRuns; ++k) {
    const int64_t first = (2 * k + 1) * geometry.rows / (2 * kRuns) - count / kRuns / 2;
    runs.push_back({first, first + count / kRuns});
  }
  return runs;
}

// Sums over a view's rows.
struct Symptoms {
  Symptoms() = default;
  Symptoms(const std::vector<float>& lines, size_t columns) {
    for (size_t first = 0; first < lines.size(); first += columns) {
      sides += std::min(lines[first], lines[first + columns - 1]);
      const float value = lines[first + columns / 2];
      (value < 0 ? below : above) += std::abs(value);
    }
  }
  double sides = 0, below = 0, above = 0;  // The last two are of the middle column.
};

void Warn(const ScanSource& source, bool intensities, const std::vector<Symptoms>& views,
          std::vector<std::string>& warnings) {
  Symptoms all;
  for (const Symptoms& view : views) {
    all.sides += view.sides;
    all.below += view.below;
    all.above += view.above;
  }
  // Line integrals are least at the detector's sides, and intensities are largest there.
  if (!intensities && !source.corrections.intensities &&
      all.sides > 1.05 * std::abs(all.above - all.below)) {
    warnings.emplace_back(
        "the values are taken as line integrals, but are largest at the sides; "
        "if need be, say values = \"intensities\" in a description");
  }
  // Noise about 0 does not reach nine tenths of the magnitude.
  if (all.below > 9 * all.above) {
    warnings.emplace_back(
        intensities
            ? "the views are brighter than the open beam; check the flat fields or the white level"
            : "the line integrals are negative; they should be -log(intensity / open beam)");
  }
}

// Of some views.
struct Block {
  Range rows;
  Array<float> values = {};
};

const float* FindRow(const std::vector<Block>& blocks, int64_t view, int64_t row, int64_t columns) {
  const Block& block = *std::find_if(blocks.begin(), blocks.end(), [&](const Block& some) {
    return some.rows.begin <= row && row < some.rows.end;
  });
  return &block.values[(view * block.rows.size() + row - block.rows.begin) * columns];
}

}  // namespace

Survey SurveyScan(const ScanSource& source, const tomography::Geometry& geometry, bool all_rows,
                  Backend& host, Corrector& corrector, std::vector<std::string>& warnings) {
  const auto views = static_cast<int64_t>(geometry.views.size());
  const int64_t columns = geometry.columns;
  const std::vector<Range> sample =
      all_rows ? std::vector<Range>{{0, geometry.rows}} : SampleRuns(geometry);
  std::vector<Range> plane = sample;
  std::vector<Block> blocks;
  for (const Range run : sample) blocks.push_back({run});
  if (geometry.beam == tomography::Beam::kCone) {
    const Range central = CentralRows(geometry);
    const int64_t middle = (central.begin + central.end) / 2,
                  reach = sample.size() > 1 ? 4 * sample[0].size() : geometry.rows;
    plane = {Intersection(central, {middle - reach, middle + reach})};
    if (sample.size() > 1) blocks.push_back({plane[0]});
  }
  if (!corrector.reads_rows()) {
    blocks.clear();
    blocks.push_back({{0, geometry.rows}});
  }
  int64_t rows = 0, usable = 0;
  for (const Block& block : blocks) rows += block.rows.size();
  const int64_t batch =
      std::min(corrector.BatchViews({0, std::min<int64_t>(rows, geometry.rows)}), views);

  Survey survey{std::vector<float>(views * columns), sample.size() == 1};
  std::vector<AirReading> readings(views);
  std::vector<Symptoms> symptoms(views);
  Array<float> weights;
  for (int64_t first = 0; first < views; first += batch) {
    const Range some{first, std::min(first + batch, views)};
    for (Block& block : blocks) {
      const int64_t count = batch * block.rows.size() * columns;
      corrector.Correct(corrector.Fetch(some, block.rows), block.rows, host,
                        block.values.Reserve(host, count), weights.Reserve(host, count));
      const float* end = weights.data() + count / batch * some.size();
      if (std::any_of(std::as_const(weights).data(), end, [](float weight) { return weight > 0; }))
        ++usable;
    }
    host.threads().For(some.size(), [&](int64_t k, int) {
      std::vector<float> lines;
      for (const Range run : sample) {
        for (int64_t m = run.begin; m < run.end; ++m) {
          const float* line = FindRow(blocks, k, m, columns);
          lines.insert(lines.end(), line, line + columns);
        }
      }
      readings[first + k] =
          ReadAir(lines.data(), static_cast<int>(lines.size() / columns), geometry.columns);
      symptoms[first + k] = {lines, static_cast<size_t>(columns)};
      float* mean = &survey.sinogram[(first + k) * columns];
      const float weight = 1 / static_cast<float>(plane.size() * plane[0].size());
      for (const Range run : plane) {
        for (int64_t m = run.begin; m < run.end; ++m) {
          const float* line = FindRow(blocks, k, m, columns);
          for (int64_t n = 0; n < columns; ++n) mean[n] += weight * line[n];
        }
      }
    });
  }
  if (usable == 0 && !survey.has_all_rows)
    return SurveyScan(source, geometry, true, host, corrector, warnings);
  if (usable == 0)
    FailInFile(source.path, std::string("every pixel is ") + CausesOfLoss(corrector));
  Warn(source, corrector.intensities(), symptoms, warnings);

  const Corrections& corrections = source.corrections;
  const bool level_given = corrections.air || (!corrections.beam_hardening.empty() &&
                                               corrections.beam_hardening[0] != 0);
  if (!corrections.find_air || level_given) return survey;
  const std::vector<float> levels = AirLevels(readings);
  corrector.AddLevels(levels);
  for (size_t v = 0; v < levels.size(); ++v) {
    for (int64_t n = 0; n < columns; ++n) survey.sinogram[v * columns + n] -= levels[v];
  }
  return survey;
}

}  // namespace piazzi::internal
