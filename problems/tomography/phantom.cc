#include "piazzi/problems/tomography/phantom.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/problems/tomography/internal/points.h"

namespace piazzi::tomography {
namespace {

// The map that makes an ellipsoid the unit ball.
struct Ball {
  explicit Ball(const Ellipsoid& ellipsoid) : value(ellipsoid.value), centre(ellipsoid.centre) {
    for (int k = 0; k < 3; ++k) {
      if (!(ellipsoid.radii[k] > 0))
        throw Failure(InvalidInput("an ellipsoid's radii must be above 0"));
      Point axis = {};
      axis[k] = 1 / ellipsoid.radii[k];
      axes[k] = Turn(2, ellipsoid.angle, axis);
    }
  }

  Point Map(const Point& step) const {
    return {Dot(axes[0], step), Dot(axes[1], step), Dot(axes[2], step)};
  }
  double ValueAt(const Point& point) const {
    const Point mapped = Map(point - centre);
    return Dot(mapped, mapped) <= 1 ? value : 0;
  }
  double Integral(const Point& point, const Point& unit_direction) const {
    const Point direction = Map(unit_direction), moment = Cross(Map(point - centre), direction);
    const double speed = Dot(direction, direction), inside = speed - Dot(moment, moment);
    return inside > 0 ? 2 * value * std::sqrt(inside) / speed : 0;
  }

  double value;
  Point centre, axes[3];
};

double Offset(int sample, int samples) { return (sample + 0.5) / samples - 0.5; }

}  // namespace

Phantom HeadPhantom(const Grid& grid, double bone) {
  Phantom phantom = {{1, {0, 0, 0}, {0.72, 0.9, 0.82}},
                     {-0.7, {0, -0.01, 0}, {0.66, 0.83, 0.75}},
                     {-0.2, {0.24, 0.02, 0.05}, {0.12, 0.3, 0.25}, -0.3},
                     {-0.2, {-0.23, 0, -0.03}, {0.15, 0.38, 0.3}, 0.35},
                     {0.15, {0, 0.42, -0.1}, {0.2, 0.22, 0.4}},
                     {0.3, {0.02, -0.15, 0.04}, {0.05, 0.05, 0.12}},
                     {0.5, {-0.14, -0.6, 0}, {0.07, 0.04, 0.08}},
                     {0.5, {0.1, -0.62, 0.02}, {0.04, 0.06, 0.08}},
                     {0.6, {0.3, -0.25, 0.45}, {0.08, 0.08, 0.08}},
                     {0.6, {-0.28, 0.3, -0.45}, {0.08, 0.08, 0.08}}};
  const Point half = CornerOf(grid, 7) - grid.centre;
  for (Ellipsoid& ellipsoid : phantom) {
    ellipsoid.value *= bone;
    for (int k = 0; k < 3; ++k) {
      const double scale = grid.size[k] == 1 ? std::max(half[0], half[1]) : half[k];
      ellipsoid.centre[k] = grid.centre[k] + scale * ellipsoid.centre[k];
      ellipsoid.radii[k] *= scale;
    }
  }
  return phantom;
}

Result<std::vector<float>> ProjectPhantom(const Phantom& phantom, const Geometry& geometry,
                                          int samples, Context context) {
  PIAZZI_RETURN_IF_ERROR(Check(geometry));
  if (samples < 1) return InvalidInput("a pixel needs at least one sample");
  return internal::Guard([&]() -> Result<std::vector<float>> {
    const std::vector<Ball> balls(phantom.begin(), phantom.end());
    std::vector<float> projections(geometry.pixel_count());
    context.host().threads().For(geometry.pixel_count() / geometry.columns, [&](int64_t line, int) {
      const View& view = geometry.views[line / geometry.rows];
      const auto row = static_cast<double>(line % geometry.rows);
      for (int n = 0; n < geometry.columns; ++n) {
        double sum = 0;
        for (int s = 0; s < samples * samples; ++s) {
          const Point pixel = PixelAt(geometry, view, n + Offset(s % samples, samples),
                                      row + Offset(s / samples, samples));
          const Point direction = Unit(RayThrough(geometry.beam, view, pixel));
          for (const Ball& ball : balls) sum += ball.Integral(pixel, direction);
        }
        projections[line * geometry.columns + n] = static_cast<float>(sum / (samples * samples));
      }
    });
    return projections;
  });
}

Result<std::vector<float>> SamplePhantom(const Phantom& phantom, const Grid& grid, int samples,
                                         Context context) {
  if (samples < 1) return InvalidInput("a voxel needs at least one sample");
  if (*std::min_element(grid.size.begin(), grid.size.end()) < 1)
    return InvalidInput("the grid is empty");
  return internal::Guard([&]() -> Result<std::vector<float>> {
    const std::vector<Ball> balls(phantom.begin(), phantom.end());
    std::vector<float> volume(grid.count());
    const Point corner = CornerOf(grid, 0);
    const int each = samples * samples * samples;
    context.host().threads().For(grid.count() / grid.size[0], [&](int64_t line, int) {
      const auto y = static_cast<int>(line % grid.size[1]),
                 z = static_cast<int>(line / grid.size[1]);
      for (int x = 0; x < grid.size[0]; ++x) {
        const auto at = [&](int axis, int index, int sample) {
          return corner[axis] +
                 (index + 0.5 + Offset(sample % samples, samples)) * grid.voxel[axis];
        };
        double sum = 0;
        for (int s = 0; s < each; ++s) {
          const Point point = {at(0, x, s), at(1, y, s / samples), at(2, z, s / samples / samples)};
          for (const Ball& ball : balls) sum += ball.ValueAt(point);
        }
        volume[line * grid.size[0] + x] = static_cast<float>(sum / each);
      }
    });
    return volume;
  });
}

Status AddPhotonNoise(Scan& scan, double photons, uint64_t seed) {
  constexpr double kMostPhotons = 1e15;
  if (!(photons > 0 && photons < kMostPhotons)) {
    return InvalidInput("the number of photons must be between 0 and 1e15");
  }
  std::mt19937_64 random(seed);
  scan.weights.resize(scan.projections.size());
  for (size_t i = 0; i < scan.projections.size(); ++i) {
    const double mean =
        std::fmax(std::fmin(photons * std::exp(-scan.projections[i]), kMostPhotons), 1e-9);
    const auto count = static_cast<double>(std::poisson_distribution<int64_t>(mean)(random));
    scan.weights[i] = static_cast<float>(count);
    scan.projections[i] = static_cast<float>(std::log(photons / std::max(count, 0.5)));
  }
  return {};
}

}  // namespace piazzi::tomography
