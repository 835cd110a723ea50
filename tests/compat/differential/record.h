#pragma once

#include <cstdio>
#include <random>
#include <string>
#include <vector>

using Numbers = std::vector<double>;

// Prints a line for the comparison. The label is "topic/quantity/case".
inline void Record(const std::string& label, const Numbers& numbers) {
  std::printf("%s", label.c_str());
  for (const double number : numbers) std::printf(" %.17g", number);
  std::printf("\n");
}

class Random {
 public:
  explicit Random(int seed) : engine_(seed) {}

  int Below(int limit) { return static_cast<int>(engine_() % limit); }
  bool OneIn(int count) { return Below(count) == 0; }
  // Uniform within +-size.
  Numbers Draw(int count, double size = 1) {
    Numbers numbers(count);
    for (double& number : numbers) number = std::uniform_real_distribution<>(-size, size)(engine_);
    return numbers;
  }

 private:
  std::mt19937 engine_;
};

namespace ceres {
class LossFunction;
class Manifold;
}  // namespace ceres

constexpr int kLossKinds = 10, kManifoldKinds = 8;
ceres::LossFunction* MakeLoss(int kind, double scale);
ceres::Manifold* MakeManifold(int kind);
// A point of that manifold.
Numbers DrawPoint(int kind, Random& random);

void RecordParts();
