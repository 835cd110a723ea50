#include "problems/bundle_adjustment/colmap/errors.h"

#include <algorithm>
#include <functional>

#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/tally.h"

namespace piazzi::internal::colmap {

Projector::Projector(const Links& links, const Geometry& geometry,
                     const std::vector<ColmapModel::Camera>& cameras)
    : links_(links), geometry_(geometry) {
  std::vector<bool> simple;
  for (size_t i = 0; i < cameras.size(); ++i) {
    const CameraModel& model = *FindCameraModel(cameras[i].model);
    const auto terms = TermsOf(model, cameras[i].parameters, links.centres[i]);
    lenses_.push_back(Lens<double>::Load<kMaxTerms>(model.layout, terms.data()));
    simple_lenses_.push_back(SimpleLens::Load<kMaxTerms>(model.layout, terms.data()));
    simple.push_back(DetailOf(model.layout) == Detail::kSimple);
  }
  for (size_t i = 0; i < links.images.size(); ++i) {
    const ImageLinks& link = links.images[i];
    const SE3<double>& pose = poses_.emplace_back(geometry.Pose(geometry.PoseOf(link, i)) *
                                                  geometry.Mount(geometry.MountOf(link)));
    images_.push_back({pose.rotation.ToMatrix().Transposed(), pose.translation,
                       &lenses_[link.camera],
                       simple[link.camera] ? &simple_lenses_[link.camera] : nullptr});
  }
}

Point Projector::Ray(const Sight& sight) const {
  const Image& image = images_[sight.image];
  return image.from_world.Transposed() * image.lens->Direction(sight.pixel[0], sight.pixel[1]);
}

[[gnu::noinline]] ViewError Projector::MeasureAny(const Sight& sight, const Point& position) const {
  const Image& image = images_[sight.image];
  const Lens<double>& lens = *image.lens;
  const Point local = image.from_world * (position - image.centre);
  const Vector<double, 2> error = lens.Error(lens.Project(local), sight.pixel.entries);
  return {Dot(error, error), local[2] <= 0 && (!lens.sees_backwards() ||
                                               Dot(Ray(sight), position - image.centre) <= 0)};
}

[[gnu::always_inline]] inline ViewError Projector::MeasureInline(const Sight& sight,
                                                                 const Point& position) const {
  const Image& image = images_[sight.image];
  const Point local = image.from_world * (position - image.centre);
  if (image.simple == nullptr || local[2] <= 0) return MeasureAny(sight, position);
  const Vector<double, 2> error = image.simple->Project(local) - sight.pixel;
  return {Dot(error, error), false};
}

ViewError Projector::Measure(const Sight& sight, const Point& position) const {
  return MeasureInline(sight, position);
}

Vector<double, 2> Projector::Linearize(const Sight& sight, const Point& position,
                                       Matrix<double, 2, 3>& by_position) const {
  const Image& image = images_[sight.image];
  double unused[2];
  const Point local = image.from_world * (position - image.centre);
  const Vector<double, 2> pixel = image.simple != nullptr
                                      ? image.simple->Linearize<1>({}, local, by_position, unused)
                                      : image.lens->Linearize<1>({}, local, by_position, unused);
  by_position = by_position * image.from_world;
  return image.lens->Error(pixel, sight.pixel.entries);
}

void Projector::MeasureAll(ViewErrors& errors) const {
  errors.resize(links_.view_count());
  geometry_.threads->ForRanges(links_.point_count(), kPointGrain, [&](Range points) {
    for (int64_t point = points.begin; point < points.end; ++point) {
      const Point position = geometry_.Position(point);
      const Range track = links_.Track(point);
      for (int64_t i = track.begin; i < track.end; ++i)
        errors[i] = MeasureInline(SightOf(i), position);
    }
  });
}

ViewErrors MeasureErrors(const ColmapModel& model, const Links& links, ThreadPool& threads) {
  Geometry geometry(model, links, threads);
  geometry.LoadPoints(model);
  ViewErrors errors;
  Projector(links, geometry, model.cameras).MeasureAll(errors);
  return errors;
}

SceneStatistics Summarize(const ViewErrors& errors, const Links& links, ThreadPool& threads) {
  const auto tally_of = [&](Range points) {
    SceneTally tally;
    for (int64_t i = links.track_starts[points.begin]; i < links.track_starts[points.end]; ++i) {
      tally.AddView(errors[i].squared(), errors[i].behind());
    }
    for (int64_t i = points.begin; i < points.end; ++i) tally.AddPoint(links.Track(i).size());
    return tally;
  };
  auto tally =
      threads.Reduce<SceneTally>(links.point_count(), kPointGrain, tally_of, std::plus<>());
  for (const ImageLinks& image : links.images) tally.AddCamera(image.views);
  return tally.Statistics();
}

// A sample brackets the median, so that one pass leaves few errors to choose from.
double MedianOf(const ViewErrors& errors, ThreadPool& threads) {
  constexpr int64_t kSamples = 4096, kMargin = 128, kGrain = 1 << 16;
  const auto count = static_cast<int64_t>(errors.size());
  const auto square = [&](int64_t i) { return std::fmin(errors[i].squared(), HUGE_VAL); };
  double low = 0, high = HUGE_VAL;
  std::vector<double> values;
  if (count > 4 * kSamples) {
    for (int64_t k = 0; k < kSamples; ++k) values.push_back(square(k * count / kSamples));
    std::sort(values.begin(), values.end());
    low = values[kSamples / 2 - kMargin];
    high = values[kSamples / 2 + kMargin];
  }
  for (; count > 0; low = 0, high = HUGE_VAL) {
    std::vector<std::pair<int64_t, std::vector<double>>> parts(DivideUp(count, kGrain));
    threads.ForRanges(count, kGrain, [&](Range range) {
      std::vector<double> within;
      int64_t below = 0;
      for (int64_t i = range.begin; i < range.end; ++i) {
        const double value = errors[i].squared();
        const int is_below = value < low ? 1 : 0, is_above = value <= high ? 0 : 1;
        below += is_below;
        if (is_below + is_above == 0) within.push_back(value);
      }
      parts[range.begin / kGrain] = {below, std::move(within)};
    });
    int64_t rank = count / 2;
    values.clear();
    for (const auto& [below, within] : parts) {
      rank -= below;
      values.insert(values.end(), within.begin(), within.end());
    }
    if (rank >= 0 && rank < static_cast<int64_t>(values.size())) {
      std::nth_element(values.begin(), values.begin() + rank, values.end());
      return std::sqrt(values[rank]);
    }
    if (low == 0 && high == HUGE_VAL) return NAN;  // Most errors are.
  }
  return 0;
}

double CostOf(Span<const ViewError> errors, const Loss& loss, ThreadPool& threads) {
  return threads.Sum(errors.size(), 4 * kPointGrain, [&](Range range) {
    double sum = 0;
    for (int64_t i = range.begin; i < range.end; ++i) sum += loss(errors[i].squared());
    return sum / 2;
  });
}

void StorePoints(const Geometry& geometry, const ViewErrors& errors, const Links& links,
                 ColmapModel& model) {
  geometry.threads->ForRanges(links.point_count(), kPointGrain, [&](Range points) {
    for (int64_t point = points.begin; point < points.end; ++point) {
      geometry.Position(point).Store(model.points[point].position.data());
      const Range track = links.Track(point);
      if (track.size() == 0) continue;
      double sum = 0;
      for (int64_t i = track.begin; i < track.end; ++i) sum += std::sqrt(errors[i].squared());
      model.points[point].error = sum / static_cast<double>(track.size());
    }
  });
}

bool RemoveOutliers(const ViewErrors& errors, const Links& links, int64_t points, double max_error,
                    ThreadPool& threads, ColmapModel& model, ColmapFindings& findings) {
  const auto is_good = [&](const ViewError& error) {
    return !error.behind() && error.squared() <= max_error * max_error;
  };
  std::vector<std::vector<RemovedObservation>> removed(DivideUp(points, kPointGrain));
  std::vector<uint8_t> emptied(model.points.size());
  threads.ForRanges(points, kPointGrain, [&](Range run) {
    for (int64_t p = run.begin; p < run.end; ++p) {
      const auto [first, last] = links.Track(p);
      const int64_t good = std::count_if(errors.begin() + first, errors.begin() + last, is_good);
      if (good == last - first) continue;
      ColmapModel::Point& point = model.points[p];
      emptied[p] = good < 2 ? 1 : 0;
      size_t kept = 0;
      for (int64_t i = first; i < last; ++i) {
        const ColmapModel::View view = point.track[i - first];
        if (good >= 2 && is_good(errors[i])) {
          point.track[kept++] = view;
          continue;
        }
        model.images[links.view_images[i]].keypoints[view.keypoint].point_id =
            ColmapModel::kNoPoint;
        removed[run.begin / kPointGrain].push_back(
            {point.id, view, std::sqrt(errors[i].squared())});
      }
      point.track.resize(kept);
    }
  });
  for (const auto& some : removed) {
    findings.removed_observations.insert(findings.removed_observations.end(), some.begin(),
                                         some.end());
  }
  size_t kept = 0;
  for (size_t p = 0; p < emptied.size(); ++p) {
    if (emptied[p] != 0) {
      findings.removed_points.push_back(model.points[p].id);
    } else if (kept++ != p) {
      model.points[kept - 1] = std::move(model.points[p]);
    }
  }
  model.points.resize(kept);
  return !findings.removed_observations.empty();
}

}  // namespace piazzi::internal::colmap
