#include "problems/tomography/preprocessing/detector_response.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "problems/image_files/frame_rows.h"
#include "problems/tomography/preprocessing/air.h"
#include "problems/tomography/preprocessing/lines.h"

namespace piazzi::internal {
namespace {

template <typename Map>
void MapEach(const Map& map, Exposures& exposures) {
  if (exposures.frames == nullptr) return;
  exposures.frames = MapValues(exposures.frames, [map](int64_t, Span<float> values) {
    for (int64_t i = 0; i < values.size(); ++i) values[i] = map(values[i], i);
  });
}

template <typename Map>
void MapAll(const Map& map, ScanSource& source) {
  MapEach(map, source.views);
  MapEach(map, source.darks);
  for (Exposures& flats : source.flats) MapEach(map, flats);
}

// The views, with the axis along their columns.
Exposures AxisAlongColumns(const ScanSource& source) {
  Exposures views = source.views;
  if (source.transposed) views.frames = Transposed(views.frames);
  return views;
}

// The first, the middle and the last view, one after another.
std::vector<float> SomeViews(const Exposures& views) {
  const int64_t pixels = views.frames->samples();
  std::vector<float> values(3 * pixels);
  for (int64_t k = 0; k < 3; ++k)
    views.frames->Read(views.indices[k * (views.count() - 1) / 2], &values[k * pixels]);
  return values;
}

// Air is at the sides, rather than in the middle.
int SignOf(const std::vector<float>& values, int64_t columns) {
  double excess = 0;
  for (size_t first = 0; first < values.size(); first += columns) {
    const double difference =
        values[first] + values[first + columns - 1] - 2 * values[first + columns / 2];
    if (std::isfinite(difference)) excess += difference;
  }
  return excess < 0 ? -1 : 1;
}

// The middle of the brightest population. The spread of its top tells how wide its noise makes it.
float OpenBeam(std::vector<float> values, float sign) {
  const auto drop = [&](const auto& unwanted) {
    values.erase(std::remove_if(values.begin(), values.end(), unwanted), values.end());
  };
  drop([](float value) { return !std::isfinite(value); });
  if (values.empty()) return 0;
  for (float& value : values) value *= sign;
  const float high = Quantile(values, 0.98), floor = high - 8 * (Quantile(values, 0.995) - high);
  drop([&](float value) { return value < floor; });
  return sign * Median(values);
}

// The open beam is a flat stretch at a side. In line integrals it is the lowest of a view, and in
// intensities the highest.
bool LooksLikeIntensities(const Exposures& views) {
  std::vector<float> values = SomeViews(views);
  const Frames& frames = *views.frames;
  for (float& value : values) value = std::isfinite(value) ? -value : 0;
  const auto open_beam = [&](int64_t view) {
    const AirReading air =
        ReadAir(&values[view * frames.samples()], frames.rows(), frames.columns());
    // A shadow darkens the beam to 0 at most, but for noise.
    return air.open && air.mean > air.level && air.contrast < -1.1 * air.level;
  };
  return SignOf(values, frames.columns()) < 0 && open_beam(0) && open_beam(1) && open_beam(2);
}

void SubtractOpenBeam(ScanSource& source) {
  const std::vector<float> some = SomeViews(AxisAlongColumns(source));
  const auto sign = static_cast<float>(source.response.sign != 0 ? source.response.sign
                                                                 : SignOf(some, source.columns()));
  const int64_t pixels = source.views.frames->samples();
  std::vector<float> open(pixels), frame(pixels);
  float count = 0;
  for (const Exposures& flats : std::exchange(source.flats, {})) {
    for (const int64_t index : flats.indices) {
      flats.frames->Read(index, frame.data());
      ++count;
      for (int64_t i = 0; i < pixels; ++i) open[i] += (frame[i] - open[i]) / count;
    }
  }
  const std::optional<double> given = source.corrections.white_level;
  if (count == 0) open.assign(pixels, given ? static_cast<float>(*given) : OpenBeam(some, sign));
  source.warnings.push_back(absl::StrFormat(
      "the values are logarithms of the intensity%s, so the volume is on a scale of their own",
      count > 0 ? "" : absl::StrFormat(", with the open beam at %.6g", open[0])));
  MapEach([open, sign](float value, int64_t i) { return sign * (open[i] - value); }, source.views);
  source.corrections.intensities = false;
}

}  // namespace

void Linearise(ScanSource& source) {
  const Response& response = source.response;
  Corrections& corrections = source.corrections;
  if (const auto padding = response.padding) {
    if (!corrections.saturation && response.kind == Response::kAsStored)
      corrections.saturation = source.views.frames->saturation;
    MapAll([padding](float value, int64_t) { return value == *padding ? NAN : value; }, source);
  }
  const bool unstated = !corrections.intensities && !corrections.white_level &&
                        source.flats.empty() && source.darks.count() == 0 && source.bare &&
                        source.views.frames->saturation == HUGE_VAL;
  if (unstated && LooksLikeIntensities(AxisAlongColumns(source))) {
    corrections.intensities = true;
    source.warnings.emplace_back(
        "the values are largest at the sides, so they are taken as intensities");
  }
  if (response.kind == Response::kLogarithmic) SubtractOpenBeam(source);
  if (response.kind != Response::kInverted) return;
  const auto full = static_cast<float>(response.full_scale);
  MapAll([full](float value, int64_t) { return full - value; }, source);
  if (corrections.white_level) corrections.white_level = full - *corrections.white_level;
  corrections.saturation = full - corrections.saturation.value_or(0);
}

}  // namespace piazzi::internal
