#include "report/scene_data.h"

#include <algorithm>
#include <cmath>

#include "base/quantile.h"

namespace piazzi::report {
namespace {

// Outliers would drown the pattern, so errors above `limit` are left out.
std::vector<ErrorField> MeasureFields(const Scene& scene, double limit) {
  std::vector<ErrorField> fields = scene.fields;
  for (const Scene::Observation& seen : scene.observations) {
    const int32_t field = scene.cameras[seen.camera].field;
    const auto& [x, y] = seen.place;
    if (field < 0 || !(seen.error <= limit && x >= 0 && x < 1 && y >= 0 && y < 1)) continue;
    const auto column = static_cast<size_t>(double{x} * ErrorField::kColumns);
    const auto row = static_cast<size_t>(double{y} * ErrorField::kRows);
    ErrorField::Cell& cell = fields[field].cells[row * ErrorField::kColumns + column];
    const float share = 1 / static_cast<float>(++cell.count);
    cell.x += share * (seen.offset[0] - cell.x);
    cell.y += share * (seen.offset[1] - cell.y);
    cell.length += share * (seen.error - cell.length);
  }
  return fields;
}

}  // namespace

void Describe(Stage stage, const Scene& scene, Reconstruction& reconstruction) {
  constexpr double kOutlier = 6;  // In medians.
  std::vector<std::vector<float>> by_image(scene.cameras.size());
  std::vector<float> all;
  std::vector<size_t> lengths(scene.points.size());
  for (const Scene::Observation& seen : scene.observations) {
    all.push_back(std::isnan(seen.error) ? HUGE_VALF : seen.error);
    by_image[seen.camera].push_back(all.back());
    ++lengths[seen.point];
  }
  reconstruction.median_error[stage] = all.empty() ? -1 : internal::Median(all);
  reconstruction.images.resize(by_image.size());
  for (size_t i = 0; i < by_image.size(); ++i) {
    Reconstruction::Image& image = reconstruction.images[i];
    image.name = scene.camera_name(static_cast<int64_t>(i));
    image.observations = static_cast<int64_t>(by_image[i].size());
    image.median_error[stage] = by_image[i].empty() ? -1 : internal::Median(by_image[i]);
  }
  if (stage == kBefore || all.empty()) return;
  for (const size_t length : lengths) {
    ++reconstruction.tracks[std::min(length, Reconstruction::kLongestTrack)];
  }
  reconstruction.fields =
      MeasureFields(scene, std::min(kOutlier * reconstruction.median_error[kAfter], 1e30));
}

}  // namespace piazzi::report
