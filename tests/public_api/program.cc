// A user's program, written against the public API of version 0.1. It must go on compiling and
// passing as it is: add to it, but do not adapt it.

// Applications define these, and so do the libraries that Piazzi uses.
#define LOG "the application's"
#define VLOG "the application's"
#define ERROR "the application's"
#define CHECK(condition) ((condition) ? void() : Fail(__LINE__, #condition))

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "piazzi/base/communicator.h"
#include "piazzi/base/context.h"
#include "piazzi/base/gpu_info.h"
#include "piazzi/base/lanes.h"
#include "piazzi/base/macros.h"
#include "piazzi/base/span.h"
#include "piazzi/base/status.h"
#include "piazzi/base/traffic.h"
#include "piazzi/evaluation/compile.h"
#include "piazzi/evaluation/manifold.h"
#include "piazzi/evaluation/manifolds.h"
#include "piazzi/evaluation/numeric_derivatives.h"
#include "piazzi/evaluation/residual_function.h"
#include "piazzi/math/angle_axis.h"
#include "piazzi/math/dual.h"
#include "piazzi/math/lie_groups.h"
#include "piazzi/math/loss.h"
#include "piazzi/math/matrix.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "piazzi/problems/bundle_adjustment/colmap_cameras.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "piazzi/problems/bundle_adjustment/scene_statistics.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "piazzi/problems/pose_graph/imu.h"
#include "piazzi/problems/pose_graph/outliers.h"
#include "piazzi/problems/pose_graph/pose_graph.h"
#include "piazzi/problems/pose_graph/positioning.h"
#include "piazzi/problems/pose_graph/residuals.h"
#include "piazzi/problems/pose_graph/solve.h"
#include "piazzi/solver/batch.h"
#include "piazzi/solver/check_jacobians.h"
#include "piazzi/solver/covariance.h"
#include "piazzi/solver/handles.h"
#include "piazzi/solver/incremental.h"
#include "piazzi/solver/limits.h"
#include "piazzi/solver/marginalize.h"
#include "piazzi/solver/options.h"
#include "piazzi/solver/problem.h"
#include "piazzi/solver/solve.h"
#include "piazzi/solver/summary.h"

#if defined(ABSL_BASE_CONFIG_H_) || defined(GOOGLE_GLOG_DLL_DECL) || defined(GLOG_EXPORT) || \
    defined(EIGEN_WORLD_VERSION) || defined(TBB_VERSION_MAJOR) || defined(CUDART_VERSION)
#error "a public header includes one of the library's dependencies"
#endif

// The batch form, with a branch.
struct Ramp {
  static constexpr int kResiduals = 1, kData = 2;
  template <typename S, typename T>
  PIAZZI_HD void operator()(const S* sample, const T* line, T* residual) const {
    residual[0] =
        line[0] + line[1] * piazzi::Select(sample[0] > 0.0, sample[0], S(0.0)) - sample[1];
  }
};
PIAZZI_COMPILE_RESIDUAL(Ramp, 2);

namespace {

void Fail(int line, const char* condition) {
  std::fprintf(stderr, "line %d: %s\n", line, condition);
  std::exit(1);
}

bool Near(double value, double expected) { return std::abs(value - expected) < 1e-5; }

// The single form.
struct Offset {
  static constexpr int kResiduals = 1;
  int coordinate;
  double target;
  template <typename T>
  bool operator()(const T* x, T* residual) const {
    residual[0] = x[coordinate] - target;
    return true;
  }
};

// The run-time form, of b - a - 1.
struct UnitStep final : piazzi::ResidualFunction {
  int residual_size() const override { return 1; }
  bool Evaluate(const double* const* x, double* residuals, double** jacobians) const override {
    residuals[0] = x[1][0] - x[0][0] - 1;
    for (int k = 0; jacobians != nullptr && k < 2; ++k) {
      if (jacobians[k] != nullptr) jacobians[k][0] = 2 * k - 1;
    }
    return true;
  }
};

struct Circle {
  static constexpr int kAmbient = 2, kTangent = 1;
  template <typename T>
  PIAZZI_HD void Plus(const T* x, const T* delta, T* result) const {
    (piazzi::SO2<T>{delta[0]} * piazzi::Vector<T, 2>::Load(x)).Store(result);
  }
};

piazzi::Options TightOptions() {
  piazzi::Options options;
  options.function_tolerance = 1e-14;
  options.gradient_tolerance = options.parameter_tolerance = 1e-12;
  return options;
}

void FitInBulk(piazzi::Context& context) {
  std::vector<double> line{0, 0}, samples;
  for (int x = -5; x < 32; ++x) samples.insert(samples.end(), {1.0 * x, x > 0 ? 3.0 + 2 * x : 3.0});
  const std::vector<int32_t> indices(samples.size() / 2);
  piazzi::Problem problem;
  const piazzi::Variables<2> lines = problem.AddVariables<2>(line);
  const piazzi::Residuals residuals = problem.AddResiduals(Ramp{}, samples, lines.At(indices));
  CHECK(problem.SetLoss(residuals, {piazzi::LossKind::kHuber, 10}).ok());
  CHECK(piazzi::CheckJacobians(problem).ok());

  piazzi::Options options = TightOptions();
  options.device = piazzi::Device::kCpu;
  options.evaluate = piazzi::Evaluation::kHost;
  options.linear_solver = piazzi::LinearSolver::kSparseCholesky;
  options.precision = piazzi::Precision::kMixed;
  options.ordering = piazzi::Ordering::kAmd;
  options.strategy = piazzi::Strategy::kDogleg;
  double latest = -1;
  options.callback = [&](const piazzi::Iteration& iteration) {
    latest = iteration.cost;
    return piazzi::Action::kContinue;
  };
  piazzi::Summary summary;
  CHECK(piazzi::Solve(problem, options, context, summary).ok());
  CHECK(Near(line[0], 3) && Near(line[1], 2));
  CHECK(summary.termination == piazzi::Termination::kConverged && summary.final_cost == latest);
  CHECK(summary.residuals == residuals.size() && summary.parameters == 2);
  CHECK(piazzi::Name(summary.plan.linear_solver) == std::string("sparse_cholesky"));
  CHECK(Near(problem.SquaredNorms(residuals)->back(), 0));
}

void ChangeAndSolveAgain() {
  double a = 0, b = 0, direction[] = {1, 0};
  piazzi::Problem problem;
  const piazzi::Variable<1> first = problem.AddVariable<1>(&a), second = problem.AddVariable<1>(&b);
  const std::vector<piazzi::VariableId> both{first, second};
  problem.AddResidual(std::make_shared<UnitStep>(), both);
  CHECK(piazzi::FindNullSpace(problem)->dimension == 1);
  const piazzi::ResidualId prior = problem.AddResidual(piazzi::VectorPrior<1>{}, {4}, first);
  CHECK(piazzi::Solve(problem, TightOptions()).ok() && Near(b, 5));

  const double measurement[] = {7}, root[] = {0.5};
  CHECK(problem.SetData(prior, measurement).ok() && problem.SetSqrtInformation(prior, root).ok());
  CHECK(Near(problem.Evaluate(prior)->residual[0], -1.5));
  CHECK(Near(piazzi::EstimateCovariance(problem)->Marginal(second)->front(), 5));
  CHECK(piazzi::Marginalize(problem, first)->residual.ok() && !problem.Has(prior));
  CHECK(problem.SetBounds(second, 0, 0, 6).ok());
  CHECK(piazzi::Solve(problem, TightOptions()).ok() && b == 6);
  CHECK(problem.SetConstant(first).code() == piazzi::StatusCode::kInvalidInput);

  CHECK(problem.Remove(second).ok());
  const piazzi::Variable<2> heading = problem.AddVariable(direction, Circle{});
  problem.AddResidual(Offset{1, 0.6}, heading);
  problem.AddResidual(piazzi::NumericDerivatives<Offset, 2>{{0, 0.8}}, heading);
  CHECK(piazzi::Solve(problem, TightOptions()).ok() && Near(direction[0], 0.8));
  CHECK(!problem.AddVariable<1>(direction).ok() && !problem.TakeError().message().empty());
}

void SolveReadyProblems(piazzi::Context& context) {
  piazzi::BalScene scene = *piazzi::GenerateScene({});
  const piazzi::Result<piazzi::Summary> summary = piazzi::Solve(scene, {}, context);
  CHECK(summary.ok() && piazzi::Inspect(scene)->rms_error < 1);
  CHECK(!piazzi::ReadBal("").ok() && !piazzi::ReadColmap("/dev/null").ok() &&
        !piazzi::ReadG2o("").ok());

  piazzi::PoseGraph graph;
  graph.vertices.resize(2);
  graph.vertices[1].id = 1;
  graph.edges.push_back({0, 1, {2, 0, 0}, {1, 0, 0, 1, 0, 1}});
  CHECK(piazzi::SolvePoseGraph(graph)->rejected.empty() && Near(graph.vertices[1].value[0], 2));

  double pose[] = {0, 0, 0};
  piazzi::Problem problem;
  const piazzi::Variable<3> variable = problem.AddVariable(pose, piazzi::SE2Manifold{});
  std::vector<piazzi::ResidualId> fixes;
  for (const double x : {1.0, 1.0, 1.0, 1.0, 20.0}) {
    fixes.push_back(problem.AddResidual(piazzi::Prior<piazzi::SE2>{}, {x, 0, 0}, variable));
  }
  CHECK(piazzi::SolveWithoutOutliers(problem, fixes, TightOptions(), context)->rejected.size() ==
        1);
  CHECK(Near(pose[0], 1));
}

}  // namespace

int main() try {
#ifdef __AVX2__
  if (!__builtin_cpu_supports("avx2")) return 77;
#endif
  piazzi::ContextOptions options;
  options.threads = 2;
  piazzi::Context context(options);
  FitInBulk(context);
  ChangeAndSolveAgain();
  SolveReadyProblems(context);
  return 0;
} catch (const piazzi::Failure& failure) {
  std::fprintf(stderr, "%s\n", failure.status().message().c_str());
  return 1;
}
