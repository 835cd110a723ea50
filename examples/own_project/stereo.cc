// Adjusts a simulated stereo sequence, on the GPU if there is one.
#include "stereo.h"

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "piazzi/solver/solve.h"

int main() {
  constexpr int kPoses = 40, kPoints = 20000, kViews = 5;
  constexpr double kNoise = 0.5;  // Pixels.
  const Stereo stereo{700, 0.5};
  std::mt19937 random(1);
  std::normal_distribution<double> normal;

  // The rig moves sideways along a wall of points.
  std::vector<double> poses, points, pixels;
  std::vector<int32_t> pose_indices, point_indices;
  for (int i = 0; i < kPoses; ++i) poses.insert(poses.end(), {0, 0, 0, -1.0 * i, 0, 0});
  for (int point = 0; point < kPoints; ++point) {
    const int first = point % (kPoses - kViews + 1);
    const double truth[] = {first + 2 + normal(random), 2 * normal(random), 12 + normal(random)};
    for (int pose = first; pose < first + kViews; ++pose) {
      double zero[3] = {}, seen[3];
      stereo(zero, &poses[6 * pose], truth, seen);
      for (const double pixel : seen) pixels.push_back(pixel + kNoise * normal(random));
      pose_indices.push_back(pose);
      point_indices.push_back(point);
    }
    for (const double value : truth) points.push_back(value + 0.3 * normal(random));
  }

  piazzi::Problem problem;
  const auto pose_variables = problem.AddVariables<6>(poses);
  const auto point_variables = problem.AddVariables<3>(points);
  problem.AddResiduals(stereo, pixels, pose_variables.At(pose_indices),
                       point_variables.At(point_indices));
  const piazzi::Result<piazzi::Summary> summary = piazzi::Solve(problem);
  if (!summary.ok()) {
    std::fprintf(stderr, "%s\n", summary.status().message().c_str());
    return 1;
  }

  // At the optimum, what is left is the noise.
  const auto freedom = static_cast<double>(summary->residual_rows - summary->parameters);
  const double noise = std::sqrt(2 * summary->final_cost / freedom);
  std::printf("%s\nnoise: %.3f pixels, found in %.3f s\n", summary->plan.reason.c_str(), noise,
              summary->total_seconds);
  return std::abs(noise - kNoise) < 0.01 * kNoise ? 0 : 1;
}
