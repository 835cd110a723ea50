#include "problems/deconvolution/gaussian.h"

#include <Eigen/Core>
#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>

namespace piazzi::internal {
namespace {

using Map = Eigen::Matrix3d;
using Form = Eigen::RowVector3d;

StateForm Rounded(const Form& form) {
  return {static_cast<float>(form[0]), static_cast<float>(form[1]), static_cast<float>(form[2])};
}

StateMap RoundedMap(const Map& map) {
  return {Rounded(map.row(0)), Rounded(map.row(1)), Rounded(map.row(2))};
}

Map Power(Map map, int exponent) {
  Map power = Map::Identity();
  for (; exponent > 0; exponent /= 2, map *= map) {
    if (exponent % 2 != 0) power *= map;
  }
  return power;
}

}  // namespace

std::vector<double> SampleGaussian(double sigma) {
  const int64_t reach = std::lround(4 * sigma);
  std::vector<double> samples;
  for (int64_t d = -reach; d <= reach; ++d)
    samples.push_back(std::exp(-0.5 * std::pow(static_cast<double>(d) / sigma, 2)));
  const double sum = std::accumulate(samples.begin(), samples.end(), 0.0);
  for (double& sample : samples) sample /= sum;
  return samples;
}

GaussianTaps MakeGaussianTaps(const std::vector<double>& samples) {
  const auto reach = static_cast<int>(samples.size() / 2);
  GaussianTaps taps;
  taps.radius = static_cast<int>(RoundUp(reach, 4));
  std::copy(samples.begin(), samples.end(),
            taps.weights + GaussianTaps::kMargin + taps.radius - reach);
  return taps;
}

RecursiveGaussian MakeRecursiveGaussian(double sigma, int length) {
  const double q =
      sigma < 2.5 ? 3.97156 - 4.14554 * std::sqrt(1 - 0.26891 * sigma) : 0.98711 * sigma - 0.96330;
  const double scale = 1.57825 + q * (2.44413 + q * (1.4281 + q * 0.422205));
  const double a1 = q * (2.44413 + q * (2.85619 + q * 1.26661)) / scale;
  const double a2 = -q * q * (1.4281 + q * 1.26661) / scale, a3 = 0.422205 * q * q * q / scale;
  RecursiveGaussian filter;
  filter.length = length;
  filter.gain = static_cast<float>(1 - a1 - a2 - a3);
  filter.drag = static_cast<float>(1 + a2 + 2 * a3);
  filter.inertia = static_cast<float>(a3);

  // The rest follows from the rounded coefficients, so that a constant stays one.
  const Form bend(-filter.gain, -filter.drag, filter.inertia);
  Map step;
  step << bend + Form(1, 1, 0), bend + Form(0, 1, 0), bend;
  const Eigen::Vector3d impulse = Eigen::Vector3d::Constant(filter.gain);
  // The two-way response at distance k is the sum over n of h[n] h[n + k], where h[n] is the level
  // of step^n impulse. By 60 sigma it has died away.
  Form output = Form::Zero(), level(1, 0, 0);
  for (int n = 0; n < 60 * (sigma + 1); ++n, level *= step) output += level.dot(impulse) * level;
  filter.output = Rounded(output);
  filter.centre = static_cast<float>(output.dot(impulse));
  filter.spill = Rounded(output * step * (Map::Identity() - step).inverse());

  constexpr int kSegment = RecursiveGaussian::kSegment;
  const Map over_line = Power(step, length);
  filter.over_segment = RoundedMap(Power(step, kSegment));
  filter.over_last_segment = RoundedMap(Power(step, (length - 1) % kSegment + 1));
  filter.over_line = RoundedMap(over_line);
  filter.echoes = RoundedMap((Map::Identity() - over_line * over_line).inverse());
  return filter;
}

double Response(const std::vector<double>& samples, double frequency) {
  const auto reach = static_cast<int>(samples.size() / 2);
  double sum = samples[reach];
  for (int d = 1; d <= reach; ++d) sum += 2 * samples[reach + d] * std::cos(frequency * d);
  return sum;
}

double Response(const RecursiveGaussian& filter, double frequency) {
  const std::complex<double> delay = std::polar(1.0, -frequency), difference = 1.0 - delay;
  const double gain = filter.gain, drag = filter.drag, inertia = filter.inertia;
  return gain * gain /
         std::norm(difference * difference * (1.0 - inertia * delay) +
                   delay * (gain + drag * difference));
}

}  // namespace piazzi::internal
