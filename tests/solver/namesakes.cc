#include "tests/solver/namesakes.h"

namespace piazzi {
namespace {

struct Rail {
  static constexpr int kAmbient = 2, kTangent = 1;
  template <typename T>
  void Plus(const T* x, const T* delta, T* result) const {
    result[0] = x[0] + delta[0];
    result[1] = x[1];
  }
};

struct Pull {
  static constexpr int kResiduals = 2;
  template <typename T>
  void operator()(const T* x, T* residual) const {
    for (int i = 0; i < 2; ++i) residual[i] = x[i] - 1.0;
  }
};

}  // namespace

Variable<2> testing::AddOnRailAlongX(Problem& problem, double* point) {
  return problem.AddVariable(point, Rail{});
}

void testing::PullToOne(Problem& problem, Variable<2> point) { problem.AddResidual(Pull{}, point); }

}  // namespace piazzi
