// A fixed-lag smoother: a robot drives in a circle, with odometry and a range to a beacon.
#include <array>
#include <cmath>
#include <cstdio>
#include <deque>
#include <random>

#include "piazzi/problems/pose_graph/positioning.h"
#include "piazzi/problems/pose_graph/residuals.h"
#include "piazzi/solver/incremental.h"
#include "piazzi/solver/marginalize.h"

namespace {

using Pose = piazzi::SE2<double>;
constexpr size_t kLag = 25;
constexpr double kSigma = 0.02;

struct Keyframe {
  std::array<double, 3> values{};
  piazzi::Variable<3> pose;
};

piazzi::Status Drive() {
  std::mt19937 random;
  std::normal_distribution<double> noise(0, kSigma);
  piazzi::Problem problem;
  std::deque<Keyframe> window(1);  // Its elements never move.
  window[0].pose = problem.AddVariable(window[0].values.data(), piazzi::SE2Manifold{});
  PIAZZI_RETURN_IF_ERROR(problem.SetConstant(window[0].pose));
  double places[2][2] = {{5, 5}, {-8, 12}};
  const piazzi::Variable<2> beacons[] = {problem.AddVariable<2>(places[0]),
                                         problem.AddVariable<2>(places[1])};
  for (const auto& beacon : beacons) PIAZZI_RETURN_IF_ERROR(problem.SetConstant(beacon));

  Pose truth = Pose::Identity();
  for (int step = 1; step <= 500; ++step) {
    truth = truth * Pose{{1, 0}, {0.1}};
    const std::array<double, 3> motion{1 + noise(random), noise(random), 0.1 + noise(random)};
    const double* place = places[step % 2];
    const double range =
        std::hypot(truth.translation[0] - place[0], truth.translation[1] - place[1]) +
        noise(random);

    const Keyframe& last = window.back();
    Keyframe& next = window.emplace_back();
    (Pose::Load(last.values.data()) * Pose::Load(motion.data())).Store(next.values.data());
    next.pose = problem.AddVariable(next.values.data(), piazzi::SE2Manifold{});
    const auto odometry =
        problem.AddResidual(piazzi::Between<piazzi::SE2>{}, motion, last.pose, next.pose);
    PIAZZI_RETURN_IF_ERROR(problem.SetWeight(odometry, 1 / (kSigma * kSigma)));
    problem.AddResidual(piazzi::Distance<2>{kSigma}, {range}, next.pose, beacons[step % 2]);

    PIAZZI_RETURN_IF_ERROR(piazzi::Update(problem).status());
    const auto covariance = piazzi::IncrementalCovariance(problem, next.pose);
    if (window.size() > kLag) {
      PIAZZI_RETURN_IF_ERROR(piazzi::Marginalize(problem, window.front().pose).status());
      window.pop_front();
    }

    PIAZZI_RETURN_IF_ERROR(covariance.status());
    if (step % 100 != 0) continue;
    const double error =
        std::hypot(next.values[0] - truth.translation[0], next.values[1] - truth.translation[1]);
    std::printf("step %d: error %.3f, expected %.3f\n", step, error,
                std::sqrt((*covariance)[0] + (*covariance)[4]));
  }
  return {};
}

}  // namespace

int main() {
  const piazzi::Status status = Drive();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
