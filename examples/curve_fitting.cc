// Fits y = a exp(-b t) + c to noisy samples, of which every tenth is wild.
#include <cmath>
#include <cstdio>
#include <random>

#include "piazzi/solver/solve.h"

struct Decay {
  static constexpr int kResiduals = 1, kData = 2;

  template <typename S, typename T>
  PIAZZI_HD void operator()(const S* sample, const T* curve, T* residual) const {
    using piazzi::exp;
    residual[0] = curve[0] * exp(-curve[1] * sample[0]) + curve[2] - sample[1];
  }
};

int main() {
  std::mt19937 random(1);
  std::normal_distribution<double> noise(0, 0.02);
  double curve[] = {1, 1, 0};

  piazzi::Problem problem;
  const auto variable = problem.AddVariable<3>(curve);
  for (int i = 0; i < 200; ++i) {
    const double t = 0.05 * i;
    const double y = 5 * std::exp(-0.7 * t) + 2 + noise(random) + (i % 10 == 5 ? 3 : 0);
    const piazzi::ResidualId residual = problem.AddResidual(Decay{}, {t, y}, variable);
    if (!problem.SetLoss(residual, {piazzi::LossKind::kCauchy, 0.1}).ok()) return 1;
  }

  const piazzi::Result<piazzi::Summary> summary = piazzi::Solve(problem);
  if (!summary.ok()) {
    std::fprintf(stderr, "%s\n", summary.status().message().c_str());
    return 1;
  }
  std::printf("%s\ny = %.3f exp(-%.3f t) + %.3f\n", summary->message.c_str(), curve[0], curve[1],
              curve[2]);
}
