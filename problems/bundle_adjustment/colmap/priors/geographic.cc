#include "problems/bundle_adjustment/colmap/priors/geographic.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/files/text.h"
#include "base/quantile.h"

namespace piazzi::internal::colmap {
namespace {

constexpr double kDegree = kPi / 180;

Point LatitudeFirst(const Point& position, PriorCoordinates order) {
  return order == PriorCoordinates::kLongitudeLatitude
             ? Point{position[1], position[0], position[2]}
             : position;
}

bool InRange(const Point& place) { return std::abs(place[0]) <= 90 && std::abs(place[1]) <= 360; }

// Receivers write this while they have no fix.
bool IsNullIsland(const Point& place) { return place[0] == 0 && place[1] == 0; }

// On the ellipsoid of WGS 84.
Point ToEarthCentred(const Point& place) {
  constexpr double kRadius = 6378137, kFlattening = 1 / 298.257223563;
  constexpr double kEccentricitySquare = kFlattening * (2 - kFlattening);
  const double sine = std::sin(kDegree * place[0]), longitude = kDegree * place[1];
  const double normal = kRadius / std::sqrt(1 - kEccentricitySquare * sine * sine);
  const double from_axis = (normal + place[2]) * std::cos(kDegree * place[0]);
  return {from_axis * std::cos(longitude), from_axis * std::sin(longitude),
          (normal * (1 - kEccentricitySquare) + place[2]) * sine};
}

Point ToLocal(const Point& place, const Point& origin) {
  const double latitude = kDegree * origin[0], longitude = kDegree * origin[1];
  const Point east{-std::sin(longitude), std::cos(longitude), 0};
  const Point up{std::cos(latitude) * std::cos(longitude), std::cos(latitude) * std::sin(longitude),
                 std::sin(latitude)};
  const Point offset = ToEarthCentred(place) - ToEarthCentred(origin);
  return {Dot(east, offset), Dot(Cross(up, east), offset), Dot(up, offset)};
}

// Of each point from the median of all, along the first `axes` axes.
std::vector<double> Distances(std::vector<Point> points, int axes) {
  std::vector<double> values(points.size());
  for (int axis = 0; axis < 3; ++axis) {
    for (size_t i = 0; i < points.size(); ++i) values[i] = points[i][axis];
    const double middle = Median(values);
    for (Point& point : points) point[axis] = axis < axes ? point[axis] - middle : 0;
  }
  std::transform(points.begin(), points.end(), values.begin(), Length);
  return values;
}

std::vector<Point> Targets(const std::vector<Match>& matches) {
  std::vector<Point> targets;
  targets.reserve(matches.size());
  for (const Match& match : matches) targets.push_back(match.target);
  return targets;
}

Point ChooseOrigin(std::vector<Point> places) {
  constexpr double kStray = 10;  // In median distances from the middle.
  if (!std::all_of(places.begin(), places.end(), IsNullIsland)) {
    places.erase(std::remove_if(places.begin(), places.end(), IsNullIsland), places.end());
  }
  std::vector<Point> points(places.size());
  std::transform(places.begin(), places.end(), points.begin(), ToEarthCentred);
  const std::vector<double> distances = Distances(points, 3);
  const double limit = kStray * Median(std::vector(distances));
  size_t first = 0;
  while (distances[first] > limit) ++first;
  return places[first];
}

// What the best similarity leaves, as a share of the targets' extent. Altitudes would swamp
// degrees, so it is the worse of that in space and that on the map.
double Misfit(std::vector<Match> matches, PriorCoordinates reading) {
  if (reading != PriorCoordinates::kCartesian) {
    const size_t all = matches.size();
    for (Match& match : matches) match.target = LatitudeFirst(match.target, reading);
    matches.erase(std::remove_if(matches.begin(), matches.end(),
                                 [](const Match& match) { return !InRange(match.target); }),
                  matches.end());
    if (2 * matches.size() <= all) return HUGE_VAL;
    const std::vector<Point> places = Targets(matches);
    const Point origin = ChooseOrigin(places);
    for (size_t i = 0; i < places.size(); ++i) matches[i].target = ToLocal(places[i], origin);
  }
  const Similarity move = FitMedian(matches, true);
  constexpr double kExact = 1e-6;
  double worst = kExact;
  for (const int axes : {2, 3}) {
    std::vector<double> errors;
    for (const Match& match : matches) {
      const Point error = move(match.centre) - match.target;
      errors.push_back(std::hypot(error[0], error[1], axes == 3 ? error[2] : 0));
    }
    worst = std::max(worst, Median(errors) / Median(Distances(Targets(matches), axes)));
  }
  return std::min(worst, 1.0);
}

}  // namespace

bool CouldBeDegrees(const std::vector<Match>& matches) {
  const auto in_range = [](const Match& match) {
    return InRange(match.target) ||
           InRange(LatitudeFirst(match.target, PriorCoordinates::kLongitudeLatitude));
  };
  // A local frame has its origin within the scene, and a survey is far from 0 degrees.
  constexpr double kMinOffset = 10;
  std::vector<double> offsets;
  offsets.reserve(matches.size());
  for (const Match& match : matches)
    offsets.push_back(std::hypot(match.target[0], match.target[1]));
  const double extent = Median(Distances(Targets(matches), 2));
  return 2 * std::count_if(matches.begin(), matches.end(), in_range) >
             static_cast<int64_t>(matches.size()) &&
         extent < 1 && Median(offsets) > kMinOffset * extent;
}

PriorCoordinates GuessCoordinates(const std::vector<Match>& matches) {
  constexpr double kClearly = 2;
  if (!CouldBeDegrees(matches)) return PriorCoordinates::kCartesian;
  const double as_lengths = Misfit(matches, PriorCoordinates::kCartesian);
  const double usual = Misfit(matches, PriorCoordinates::kLatitudeLongitude);
  const double swapped = Misfit(matches, PriorCoordinates::kLongitudeLatitude);
  const bool has_shape = matches.size() > 3;
  const bool swaps = std::isinf(usual) || (has_shape && kClearly * swapped < usual);
  const double as_degrees = swaps ? swapped : usual;
  // Where the shape does not tell: as lengths, would all lie far within one standard deviation?
  std::vector<double> sigmas;
  sigmas.reserve(matches.size());
  for (const Match& match : matches) sigmas.push_back(match.sigma);
  const double extent = Median(Distances(Targets(matches), 2));
  bool degrees = extent > 0 && extent < 0.1 * Median(sigmas) && std::isfinite(as_degrees);
  if (has_shape && kClearly * as_lengths < as_degrees) degrees = false;
  if (has_shape && kClearly * as_degrees < as_lengths) degrees = true;
  return !degrees ? PriorCoordinates::kCartesian
         : swaps  ? PriorCoordinates::kLongitudeLatitude
                  : PriorCoordinates::kLatitudeLongitude;
}

std::array<double, 3> ToEastNorthUp(std::vector<PositionPrior>& priors, PriorCoordinates order) {
  std::vector<Point> places;
  for (const PositionPrior& prior : priors) {
    const Point& place =
        places.emplace_back(LatitudeFirst(Point::Load(prior.position.data()), order));
    if (InRange(place)) continue;
    throw Failure(InvalidInput(
        absl::StrFormat("the position prior of %s has latitude %g and longitude %g, which are not "
                        "degrees on the Earth",
                        QuotedName(prior.image_name), place[0], place[1])));
  }
  const Point origin = ChooseOrigin(places);
  for (size_t i = 0; i < priors.size(); ++i) {
    ToLocal(places[i], origin).Store(priors[i].position.data());
    priors[i].geographic = false;
  }
  return {origin[0], origin[1], origin[2]};
}

}  // namespace piazzi::internal::colmap
