#include "problems/bundle_adjustment/colmap/cheirality.h"

#include <algorithm>

#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal::colmap {
namespace {

struct Place {
  Point position{};
  double cost = HUGE_VAL;
  bool at_limit = false;  // The cost would fall further at a distance that is not tried.
};

// Searches along a ladder of distances from the middle of a track's cameras.
class Placer {
 public:
  Placer(const Projector& projector, const Loss& loss, std::vector<Sight> sights,
         std::vector<bool> in_front)
      : projector_(projector),
        loss_(loss),
        sights_(std::move(sights)),
        in_front_(std::move(in_front)) {
    const Point first = projector.pose(sights_[0].image).translation;
    Point sum{};
    for (const Sight& sight : sights_)
      sum = sum + (projector.pose(sight.image).translation - first);
    middle_ = first + (1 / static_cast<double>(sights_.size())) * sum;
    for (const Sight& sight : sights_) {
      baseline_ = std::max(baseline_, Length(projector.pose(sight.image).translation - middle_));
    }
  }

  // `former` is where the point began, relative to its first camera.
  Place Search(const Point& present, const Point& former) const {
    constexpr double kNear = 8, kFar = 1e5;  // In baselines. A parallax of 1e-5 does not show.
    constexpr int kMinRung = -30, kMaxRung = 30;
    constexpr double kAsGood = 1.001;
    const double distance = Length(former - middle_);
    const auto rung_at = [&](double baselines) {
      const double rung = baseline_ > 0 ? std::log2(baselines * baseline_ / distance) : 0;
      return static_cast<int>(std::fmin(std::fmax(rung, kMinRung), kMaxRung));
    };
    const int nearest = std::min(rung_at(kNear), -2), furthest = std::max(rung_at(kFar), 0);
    std::vector<Place> places;
    double least = HUGE_VAL;
    for (int rung = nearest; rung <= furthest; ++rung) {
      Place& best = places.emplace_back();
      for (const Point& towards : {former - middle_, present - middle_, middle_ - present}) {
        const Place place = Turn(towards, std::ldexp(distance, rung));
        if (place.cost < best.cost) best = place;
      }
      least = std::min(least, best.cost);
    }
    // Of places that are as good as the best, the one that is closest to where the point began.
    int chosen = INT32_MAX;
    for (int rung = nearest; rung <= furthest; ++rung) {
      if (places[rung - nearest].cost <= kAsGood * least && std::abs(rung) < std::abs(chosen)) {
        chosen = rung;
      }
    }
    const auto best = std::find_if(places.begin(), places.end(),
                                   [&](const Place& place) { return place.cost == least; });
    Place place = places[chosen - nearest];
    place.at_limit =
        best == places.begin() || best + 1 == places.end() || std::isinf(best[-1].cost);
    return place;
  }

  double Cost(const Point& position, bool on_any_side = false) const {
    double cost = 0;
    for (size_t i = 0; i < sights_.size(); ++i) {
      const ViewError error = projector_.Measure(sights_[i], position);
      if (error.behind() && in_front_[i] && !on_any_side) return HUGE_VAL;
      cost += loss_(error.squared()) / 2;
    }
    return std::isnan(cost) ? HUGE_VAL : cost;
  }

 private:
  // Gauss-Newton steps on the sphere of this radius.
  Place Turn(Point towards, double radius) const {
    constexpr int kSteps = 6;
    Place best;
    for (int step = 0; step <= kSteps; ++step) {
      const Point unit = (1 / Length(towards)) * towards, position = middle_ + radius * unit;
      const double cost = Cost(position);
      if (!(cost < best.cost)) break;
      best = {position, cost};
      const Matrix<double, 3, 3> radial = unit * unit.Transposed();
      Matrix<double, 3, 3> normal{};
      Point gradient{};
      for (const Sight& sight : sights_) {
        Matrix<double, 2, 3> slope;
        const Vector<double, 2> error = projector_.Linearize(sight, position, slope);
        const double weight = loss_(Dual<double, 1>(Dot(error, error), 0)).partial[0];
        slope = slope - slope * radial;
        normal = normal + (weight * slope.Transposed()) * slope;
        gradient = gradient + (weight * slope.Transposed()) * error;
      }
      normal = normal + (normal(0, 0) + normal(1, 1) + normal(2, 2)) * radial;
      InvertSymmetric(3, normal.entries);
      towards = radius * unit - normal * gradient;
    }
    return best;
  }

  const Projector& projector_;
  const Loss& loss_;
  const std::vector<Sight> sights_;
  const std::vector<bool> in_front_;  // Whether each sight must be.
  Point middle_;
  double baseline_ = 0;
};

}  // namespace

bool Cheirality::BeganBehind(int64_t point, int64_t view) const {
  return at_start_.Measure(at_start_.SightOf(view), PositionOf(model_, point)).behind();
}

std::vector<int32_t> Cheirality::Crossed(const ViewErrors& errors) const {
  constexpr int64_t kGrain = 1 << 15;
  const auto& starts = links_.track_starts;
  std::vector<std::vector<int32_t>> found(DivideUp(links_.view_count(), kGrain));
  threads_.ForRanges(links_.view_count(), kGrain, [&](Range views) {
    for (int64_t i = views.begin; i < views.end; ++i) {
      if (!errors[i].behind()) continue;
      const auto point = std::upper_bound(starts.begin(), starts.end(), i) - starts.begin() - 1;
      if (!BeganBehind(point, i))
        found[views.begin / kGrain].push_back(static_cast<int32_t>(point));
    }
  });
  std::vector<int32_t> points;
  for (const auto& some : found) points.insert(points.end(), some.begin(), some.end());
  return points;
}

bool Cheirality::IsInsideOut(const ViewErrors& errors) const {
  return 2 * Crossed(errors).size() > errors.size();
}

double Cheirality::Restore(const std::vector<ColmapModel::Camera>& cameras,
                           const Constants& constants, Geometry& geometry, ViewErrors& errors) {
  const auto& starts = links_.track_starts;
  std::vector<int32_t> points = Crossed(errors);
  points.erase(std::remove_if(points.begin(), points.end(),
                              [&](int32_t point) { return constants.HasPoint(point); }),
               points.end());
  for (const int32_t point : Held()) points.push_back(point);
  if (points.empty()) return 0;
  std::sort(points.begin(), points.end());
  points.erase(std::unique(points.begin(), points.end()), points.end());

  const Projector projector(links_, geometry, cameras);
  std::vector<uint8_t> at_limit(points.size());
  constexpr int64_t kGrain = 4;
  const double change = threads_.Sum(static_cast<int64_t>(points.size()), kGrain, [&](Range range) {
    double sum = 0;
    for (int64_t k = range.begin; k < range.end; ++k) {
      const int64_t point = points[k];
      std::vector<Sight> sights;
      std::vector<bool> in_front;
      for (int64_t i = starts[point]; i < starts[point + 1]; ++i) {
        sights.push_back(projector.SightOf(i));
        in_front.push_back(!BeganBehind(point, i));
      }
      const int32_t image = sights[0].image;
      const Point former =
          projector.pose(image) *
          (geometry.scale * at_start_.pose(image).Local(PositionOf(model_, point)));
      const Placer placer(projector, loss_, sights, in_front);
      const Point present = geometry.Position(point);
      const Place place = placer.Search(present, former);
      at_limit[k] = place.at_limit ? 1 : 0;
      if (!(place.cost < placer.Cost(present))) continue;
      sum += std::abs(place.cost - placer.Cost(present, true));
      place.position.Store(&geometry.points[3 * point]);
      for (size_t i = 0; i < sights.size(); ++i) {
        errors[starts[point] + i] = projector.Measure(sights[i], place.position);
      }
    }
    return sum;
  });
  // A point with a minimum in front gets one more chance to find it.
  for (size_t k = 0; k < points.size(); ++k) {
    const auto [entry, is_new] = crossings_.try_emplace(points[k]);
    entry->second = !is_new || at_limit[k] != 0;
  }
  return change;
}

std::vector<int32_t> Cheirality::Held() const {
  std::vector<int32_t> points;
  for (const auto& [point, held] : crossings_) {
    if (held) points.push_back(point);
  }
  return points;
}

}  // namespace piazzi::internal::colmap
