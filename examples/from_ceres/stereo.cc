// The stereo sequence of ../own_project, as it would be written for Ceres.
#include <ceres/ceres.h>
#include <ceres/rotation.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

struct Stereo {
  double focal_length, baseline, pixels[3];

  template <typename T>
  bool operator()(const T* pose, const T* point, T* residual) const {
    T p[3];
    ceres::AngleAxisRotatePoint(pose, point, p);
    const T scale = focal_length / (p[2] + pose[5]);
    residual[0] = scale * (p[0] + pose[3]) - pixels[0];
    residual[1] = scale * (p[0] + pose[3] - baseline) - pixels[1];
    residual[2] = scale * (p[1] + pose[4]) - pixels[2];
    return true;
  }
};

int main() {
  constexpr int kPoses = 40, kPoints = 20000, kViews = 5;
  constexpr double kNoise = 0.5;  // Pixels.
  std::mt19937 random(1);
  std::normal_distribution<double> normal;

  std::vector<double> poses(6 * kPoses), points(3 * kPoints);
  for (int i = 0; i < kPoses; ++i) poses[6 * i + 3] = -i;
  ceres::Problem problem;
  for (int point = 0; point < kPoints; ++point) {
    const int first = point % (kPoses - kViews + 1);
    const double truth[] = {first + 2 + normal(random), 2 * normal(random), 12 + normal(random)};
    for (int pose = first; pose < first + kViews; ++pose) {
      auto* stereo = new Stereo{700, 0.5, {}};
      double seen[3];
      (*stereo)(&poses[6 * pose], truth, seen);
      for (int k = 0; k < 3; ++k) stereo->pixels[k] = seen[k] + kNoise * normal(random);
      problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Stereo, 3, 6, 3>(stereo), nullptr,
                               &poses[6 * pose], &points[3 * point]);
    }
    for (int k = 0; k < 3; ++k) points[3 * point + k] = truth[k] + 0.3 * normal(random);
  }

  ceres::Solver::Options options;
  options.linear_solver_type = ceres::SPARSE_SCHUR;
  options.num_threads = 2;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);

  // At the optimum, what is left is the noise.
  const double noise =
      std::sqrt(2 * summary.final_cost / (summary.num_residuals - summary.num_parameters));
  std::printf("%s\nnoise: %.3f pixels\n", summary.FullReport().c_str(), noise);
  return std::abs(noise - kNoise) < 0.01 * kNoise ? 0 : 1;
}
