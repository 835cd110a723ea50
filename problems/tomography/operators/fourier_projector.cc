#include "problems/tomography/operators/fourier_projector.h"

#include <algorithm>
#include <cmath>

#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// The column of the middle voxel, and the columns from one voxel to the next along x and y.
struct Shadow {
  Shadow(const Geometry& geometry, const View& view) {
    const Grid& grid = geometry.grid;
    const Point normal = Cross(view.row_step, view.source);
    const Point gradient = 1 / Dot(view.column_step, normal) * normal;
    Point middle = grid.centre;
    for (int axis = 0; axis < 2; ++axis) {
      if (grid.size[axis] % 2 == 0) middle[axis] += grid.voxel[axis] / 2;
      step[axis] = gradient[axis] * grid.voxel[axis];
      reach += std::abs(step[axis]) * (grid.size[axis] + 1) / 2;
    }
    column = Dot(middle - view.centre, gradient) + 0.5 * (geometry.columns - 1);
    length = grid.voxel[0] * grid.voxel[1] * Norm(Flat(gradient));
  }

  double column, step[2], length;
  double reach = 0;  // Of the grid's shadow, to either side.
};

// The inverses of the window's transform, by the midpoint rule. The window is all but 0 at its
// ends.
std::vector<float> Corrections(int size, int cells, float sharpness) {
  constexpr int kNodes = 20;
  constexpr double kStep = 0.5 * kGriddingTaps / kNodes;
  double window[kNodes];
  for (int k = 0; k < kNodes; ++k)
    window[k] = GriddingWindow(sharpness, static_cast<float>((k + 0.5) * kStep));
  std::vector<float> corrections(size);
  for (int i = 0, middle = size / 2; i < size; ++i) {
    double cosine = std::cos(kPi * kStep * (i - middle) / cells), before = cosine, sum = 0;
    const double twice = 2 * (2 * cosine * cosine - 1);
    for (const double value : window) {
      sum += value * cosine;
      before = std::exchange(cosine, twice * cosine - before);
    }
    corrections[i] = static_cast<float>(1 / (2 * kStep * sum));
  }
  return corrections;
}

double Sinc(double x) { return x == 0 ? 1 : std::sin(kPi * x) / (kPi * x); }

}  // namespace

double EquivalentUpdates(const GriddingPass& pass) {
  constexpr double kPerCell = 6, kPerSample = 30, kSetUp = 3e5;
  return kPerCell * pass.cells[0] * pass.cells[1] + kPerSample * pass.views * pass.length + kSetUp;
}

std::optional<GriddingPass> PlanGridding(const Geometry& canonical, bool planar,
                                         ProjectorKind kind) {
  constexpr double kMinOversampling = 1.4, kMargin = 8, kMaxLength = 1 << 17, kMaxSamples = 1 << 30;
  if (kind == ProjectorKind::kDirect) return {};
  const auto refuse = [&](const std::string& cause) -> std::optional<GriddingPass> {
    if (kind == ProjectorKind::kAuto) return {};
    throw Failure(InvalidInput("the Fourier projector " + cause));
  };
  if (canonical.beam != Beam::kParallel || !planar) {
    return refuse("needs a parallel beam in which each detector row sees one slice");
  }
  // No copy of the grid's shadow may fall on the detector.
  double period = canonical.columns;
  for (const View& view : canonical.views) {
    const Shadow shadow(canonical, view);
    period = std::max(
        {period, shadow.column + shadow.reach, canonical.columns - (shadow.column - shadow.reach)});
  }
  const auto views = static_cast<double>(canonical.views.size());
  if (period > kMaxLength || period * views > kMaxSamples)
    return refuse("cannot take so large a sinogram");

  GriddingPass pass{static_cast<int>(views), canonical.columns,
                    EasyFourierLength(static_cast<int>(period + kMargin)), canonical.rows};
  double oversampling = 2;
  for (int axis = 0; axis < 2; ++axis) {
    pass.size[axis] = canonical.grid.size[axis];
    pass.cells[axis] = EasyFourierLength(static_cast<int>(kMinOversampling * pass.size[axis]));
    oversampling = std::min(oversampling, 1.0 * pass.cells[axis] / pass.size[axis]);
  }
  pass.sharpness = static_cast<float>(0.97 * kPi * kGriddingTaps * (1 - 0.5 / oversampling));
  const bool faster = 2 * EquivalentUpdates(pass) < views * pass.size[0] * pass.size[1];
  // Finer voxels hold frequencies that the pixels alias, which only the direct projector models.
  const bool coarse = std::min(canonical.grid.voxel[0], canonical.grid.voxel[1]) >
                      0.9 * Norm(canonical.views[0].column_step);
  return (faster && coarse) || kind == ProjectorKind::kFourier ? std::optional(pass) : std::nullopt;
}

FourierProjector::FourierProjector(Backend& backend, const Geometry& canonical,
                                   const GriddingPass& sizes)
    : backend_(backend), pass_(sizes) {
  for (const View& view : canonical.views) {
    const Shadow shadow(canonical, view);
    const double widest = std::max({1.0, std::abs(shadow.step[0]), std::abs(shadow.step[1])});
    const auto rate = [&](int axis) {
      return static_cast<float>(shadow.step[axis] * pass_.cells[axis] / pass_.length);
    };
    views_.push_back({shadow.column / pass_.length,
                      {rate(0), rate(1)},
                      0,
                      static_cast<int>(std::ceil(0.5 * pass_.length / widest - 1e-3))});
    lengths_.push_back(static_cast<float>(shadow.length));
    voxel_columns_ = std::hypot(shadow.step[0], shadow.step[1]);
  }
  for (int axis = 0; axis < 2; ++axis) {
    const std::vector<float> corrections =
        Corrections(pass_.size[axis], pass_.cells[axis], pass_.sharpness);
    corrections_[axis] = {backend, corrections};
    pass_.corrections[axis] = corrections_[axis].data();
  }
}

const GriddingPass& FourierProjector::PassFor(BackWeights weights) {
  if (std::exchange(weights_, weights) == weights) return pass_;
  const bool filtered = weights == BackWeights::kFiltered;
  for (size_t v = 0; v < views_.size(); ++v) {
    views_[v].gain = (filtered ? 1 : lengths_[v]) / static_cast<float>(pass_.length);
  }
  std::vector<float> response(pass_.length / 2 + 1);
  for (size_t k = 0; k < response.size(); ++k) {
    const double frequency = static_cast<double>(k) / pass_.length;
    // A pixel is a mean over its width. In FBP, the root of a voxel's response leaves about as much
    // noise and sharpness as the direct kernel, whose whole response has aliases beside it.
    const double voxel = filtered ? Sinc(std::min(frequency * voxel_columns_, 0.75)) : 1;
    response[k] = static_cast<float>(Sinc(frequency) * std::sqrt(voxel));
  }
  rays_ = {backend_, views_};
  response_ = {backend_, response};
  pass_.rays = rays_.data();
  pass_.response = response_.data();
  return pass_;
}

void FourierProjector::Forward(const float* volume, float* projections) {
  backend_.kernels<SpectralKernels>().Forward(PassFor(BackWeights::kTranspose), volume,
                                              projections);
}

void FourierProjector::Back(BackWeights weights, const float* projections, float* volume) {
  backend_.kernels<SpectralKernels>().Back(PassFor(weights), projections, volume);
}

}  // namespace piazzi::internal
