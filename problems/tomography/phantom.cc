#include "piazzi/problems/tomography/phantom.h"

#include <absl/random/poisson_distribution.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/guard.h"
#include "piazzi/base/internal/backend.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/workspace.h"

namespace piazzi::tomography {
namespace {

// a + 2 b t + c t^2.
struct Quadratic {
  // |start + t step|^2.
  static Quadratic Square(const Point& start, const Point& step) {
    return {Dot(start, start), Dot(start, step), Dot(step, step)};
  }

  double operator()(double t) const { return a + t * (2 * b + c * t); }
  Quadratic operator-(const Quadratic& other) const {
    return {a - other.a, b - other.b, c - other.c};
  }
  // No other whole t in [0, count) makes it positive.
  internal::Range Positive(int count) const {
    if (!(c < 0)) return {0, count};
    const double middle = -b / c, reach = std::sqrt(std::max(b * b - a * c, 0.0)) / -c;
    const auto within = [&](double t) {
      return static_cast<int64_t>(std::fmin(std::fmax(t, 0), count));
    };
    return {within(middle - reach), within(middle + reach + 1)};
  }

  double a, b, c;
};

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

  // Adds `weight` times the value at each of the points first + n step.
  void AddValues(const Point& first, const Point& step, double weight, int count,
                 float* sums) const {
    const Quadratic inside = Quadratic{1, 0, 0} - Quadratic::Square(Map(first - centre), Map(step));
    const internal::Range range = inside.Positive(count);
    for (auto n = static_cast<int>(range.begin); n < range.end; ++n) {
      sums[n] += inside(n) >= 0 ? static_cast<float>(weight * value) : 0;
    }
  }

  // Likewise for the integrals along the rays through a row of pixels. From pixel to pixel either a
  // ray's direction changes or its origin, so its moment about the ball is linear in n.
  void AddIntegrals(Beam beam, const View& view, const Point& first, double weight, int count,
                    float* sums) const {
    const Point ray = RayThrough(beam, view, first);
    const Point turn = beam == Beam::kParallel ? Point{} : view.column_step;
    const Point offset = Map(first - centre), direction = Map(ray);
    const Point change = Cross(Map(view.column_step), direction) + Cross(offset, Map(turn));
    const Quadratic length = Quadratic::Square(ray, turn);
    const Quadratic speed = Quadratic::Square(direction, Map(turn));
    const Quadratic inside = speed - Quadratic::Square(Cross(offset, direction), change);
    const internal::Range range = inside.Positive(count);
    for (auto n = static_cast<int>(range.begin); n < range.end; ++n) {
      const double chord = 2 * std::sqrt(std::max(inside(n), 0.0) * length(n)) / speed(n);
      sums[n] += static_cast<float>(weight * value * chord);
    }
  }

  double value;
  Point centre, axes[3];
};

double Offset(int sample, int samples) { return (sample + 0.5) / samples - 0.5; }

// The standard library's Poisson distribution calls lgamma, which writes to a global variable.
double CountPhotons(double mean, std::mt19937_64& random) {
  constexpr double kLargestPoissonMean = 1e9;  // Abseil's loses its accuracy beyond.
  if (mean > kLargestPoissonMean) {
    return std::round(std::normal_distribution(mean, std::sqrt(mean))(random));
  }
  return static_cast<double>(absl::poisson_distribution<int64_t>(mean)(random));
}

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
    std::vector<float> projections =
        internal::LargeVector(geometry.pixel_count(), context.host().threads());
    context.host().threads().For(geometry.pixel_count() / geometry.columns, [&](int64_t line, int) {
      const View& view = geometry.views[line / geometry.rows];
      const auto row = static_cast<double>(line % geometry.rows);
      for (int s = 0; s < samples * samples; ++s) {
        // The pixels of a curved detector do not lie on a line.
        const int run = geometry.curved ? 1 : geometry.columns;
        for (int n = 0; n < geometry.columns; n += run) {
          const Point first = PixelAt(geometry, view, n + Offset(s % samples, samples),
                                      row + Offset(s / samples, samples));
          for (const Ball& ball : balls) {
            ball.AddIntegrals(geometry.beam, view, first, 1.0 / (samples * samples), run,
                              &projections[line * geometry.columns + n]);
          }
        }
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
    std::vector<float> volume = internal::LargeVector(grid.count(), context.host().threads());
    const Point corner = CornerOf(grid, 0);
    const int each = samples * samples * samples;
    context.host().threads().For(grid.count() / grid.size[0], [&](int64_t line, int) {
      const auto y = static_cast<int>(line % grid.size[1]),
                 z = static_cast<int>(line / grid.size[1]);
      const auto at = [&](int axis, int index, int sample) {
        return corner[axis] + (index + 0.5 + Offset(sample % samples, samples)) * grid.voxel[axis];
      };
      for (int s = 0; s < each; ++s) {
        const Point first = {at(0, 0, s), at(1, y, s / samples), at(2, z, s / samples / samples)};
        for (const Ball& ball : balls) {
          ball.AddValues(first, {grid.voxel[0], 0, 0}, 1.0 / each, grid.size[0],
                         &volume[line * grid.size[0]]);
        }
      }
    });
    return volume;
  });
}

Status AddPhotonNoise(Scan& scan, double photons, uint64_t seed, Context context) {
  constexpr double kMaxPhotons = 1e15;
  if (!(photons > 0 && photons < kMaxPhotons)) {
    return InvalidInput("the number of photons must be between 0 and 1e15");
  }
  return internal::Guard([&] {
    constexpr int64_t kPiece = 1 << 16;  // Each has a generator of its own.
    scan.weights.resize(scan.projections.size());
    const auto pixels = static_cast<int64_t>(scan.projections.size());
    context.host().threads().ForRanges(pixels, kPiece, [&](internal::Range piece) {
      std::seed_seq seeds{seed, seed >> 32, static_cast<uint64_t>(piece.begin / kPiece)};
      std::mt19937_64 random(seeds);
      for (int64_t i = piece.begin; i < piece.end; ++i) {
        const double mean =
            std::fmax(std::fmin(photons * std::exp(-scan.projections[i]), kMaxPhotons), 1e-9);
        const auto count = CountPhotons(mean, random);
        scan.weights[i] = static_cast<float>(count);
        scan.projections[i] = static_cast<float>(std::log(photons / std::max(count, 0.5)));
      }
    });
    return Status();
  });
}

}  // namespace piazzi::tomography
