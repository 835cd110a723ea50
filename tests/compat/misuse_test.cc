// Where Ceres aborts, the compatibility layer says what is wrong, and leaves the parameters alone.
#include <ceres/normal_prior.h>

#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "tests/compat/fixtures.h"

namespace piazzi::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

// A sound problem over x, with a second block y beside it, for each test to spoil.
struct Scene : google::LogSink {
  Scene() {
    google::AddLogSink(this);
    id = problem.AddResidualBlock(Pull({5, 6}), nullptr, x);
  }
  ~Scene() override { google::RemoveLogSink(this); }

  using LogSink::send;
  void send(google::LogSeverity /*severity*/, const char* /*path*/, const char* /*file*/,
            int /*line*/, const google::LogMessageTime& /*time*/, const char* text,
            size_t size) override {
    log.append(text, size);
  }

  void ExpectFailure(const std::string& pattern) {
    const std::array<double, 4> before = values;
    const ceres::Solver::Summary summary = Solve(problem, options);
    EXPECT_EQ(summary.termination_type, ceres::FAILURE);
    EXPECT_THAT(summary.message, ContainsRegex(pattern));
    EXPECT_THAT(summary.FullReport(), HasSubstr(summary.message));
    EXPECT_THAT(log, ContainsRegex(pattern));
    EXPECT_EQ(std::memcmp(&values, &before, sizeof(values)), 0);
  }

  void AddToY(Cost::Body body) {
    problem.AddResidualBlock(new Cost(1, {2}, std::move(body)), nullptr, y);
  }

  std::array<double, 4> values{1, 2, 3, 4};
  double *x = &values[0], *y = &values[2];
  ceres::Problem problem;
  ceres::ResidualBlockId id;
  ceres::Solver::Options options;
  std::string log;
};

struct Mistake {
  const char* message;
  void (*make)(Scene& scene);
};

const Mistake kMistakenCalls[] = {
    {"AddResidualBlock: residual block 1: the cost function is null",
     [](Scene& s) { s.problem.AddResidualBlock(nullptr, new ceres::HuberLoss(1), s.x); }},
    {"AddResidualBlock: .* 1 parameter blocks, and was given 2",
     [](Scene& s) {
       s.problem.AddResidualBlock(Pull({0, 0}), nullptr, s.x, s.y);
     }},
    {"AddResidualBlock: .*parameter block 0 .* cannot also have size 1",
     [](Scene& s) { s.problem.AddResidualBlock(Pull({0}), nullptr, s.x); }},
    {"AddResidualBlock: .* overlap parameter block 0",
     [](Scene& s) {
       s.problem.AddResidualBlock(Pull({0, 0}), nullptr, s.x + 1);
     }},
    {"AddResidualBlock: .* is given twice",
     [](Scene& s) {
       s.problem.AddResidualBlock(new Cost(1, {2, 2, 2}, {}), nullptr, s.y, s.x, s.y);
     }},
    {"AddResidualBlock: .* has 0 residuals",
     [](Scene& s) {
       s.problem.AddResidualBlock(
           new ceres::NormalPrior(ceres::Matrix::Ones(2, 2), ceres::Vector::Ones(3)), nullptr, s.y);
     }},
    {"AddParameterBlock: .* have size 0", [](Scene& s) { s.problem.AddParameterBlock(s.y, 0); }},
    {"AddParameterBlock: .* cannot be at .nil.",
     [](Scene& s) { s.problem.AddParameterBlock(nullptr, 2); }},
    {"SetManifold: .* ambient size 4 .* does not fit parameter block 0",
     [](Scene& s) { s.problem.SetManifold(s.x, new ceres::QuaternionManifold); }},
    {"SetManifold: .* does not fit parameter block 0",
     [](Scene& s) { s.problem.SetManifold(s.x, new ceres::SubsetManifold(2, {2})); }},
    {"SetParameterization: .* no parameter block at 0x",
     [](Scene& s) { s.problem.SetParameterization(s.y, new ceres::IdentityParameterization(2)); }},
    {"SetParameterBlockConstant: .* no parameter block at 0x",
     [](Scene& s) { s.problem.SetParameterBlockConstant(s.y); }},
    {"ParameterBlockSize: .* no parameter block at 0x",
     [](Scene& s) { s.problem.ParameterBlockSize(s.y); }},
    {"RemoveParameterBlock: .* no parameter block at 0x",
     [](Scene& s) { s.problem.RemoveParameterBlock(s.y); }},
    {"RemoveResidualBlock: .* no residual block 0x",
     [](Scene& s) {
       s.problem.RemoveResidualBlock(s.id);
       s.problem.RemoveResidualBlock(s.id);
     }},
    {"RemoveResidualBlock: .* another problem's",
     [](Scene& s) { s.problem.RemoveResidualBlock(Scene().id); }},
    {"SetParameterLowerBound: parameter block 0 .* has no index 2",
     [](Scene& s) { s.problem.SetParameterLowerBound(s.x, 2, 0); }},
    {"SetParameterUpperBound: NaN cannot bound parameter block 0",
     [](Scene& s) { s.problem.SetParameterUpperBound(s.x, 0, NAN); }},
    {"Evaluate: parameter block 0 .* is listed twice",
     [](Scene& s) {
       s.problem.Evaluate({{s.x, s.x}, {}}, nullptr, nullptr, nullptr, nullptr);
     }},
    {"Covariance::Compute: .* no parameter block at 0x",
     [](Scene& s) { ceres::Covariance({}).Compute(std::vector<const double*>{s.y}, &s.problem); }}};

const Mistake kBadStarts[] = {
    {"Options::max_num_iterations is -1", [](Scene& s) { s.options.max_num_iterations = -1; }},
    {"Options::function_tolerance is nan", [](Scene& s) { s.options.function_tolerance = NAN; }},
    {"Options::num_threads is 0", [](Scene& s) { s.options.num_threads = 0; }},
    {"Options::callbacks holds a null", [](Scene& s) { s.options.callbacks = {nullptr}; }},
    {"arameter block 0 .* its value 1 is nan", [](Scene& s) { s.x[1] = NAN; }},
    {"arameter block 0 .* with bounds .3, 2.",
     [](Scene& s) {
       s.problem.SetParameterLowerBound(s.x, 0, 3);
       s.problem.SetParameterUpperBound(s.x, 0, 2);
     }},
    {"arameter block 0 .* is 1, constant, with bounds .3, ",
     [](Scene& s) {
       s.problem.SetParameterLowerBound(s.x, 0, 3);
       s.problem.SetParameterBlockConstant(s.x);
     }},
    {"residual block 1 .of parameter blocks 1 at .* returned false",
     [](Scene& s) {
       s.options.update_state_every_iteration = true;
       s.problem.SetParameterLowerBound(s.x, 0, 3);
       s.AddToY([](auto, auto, auto) { return false; });
     }},
    {"residual block 1 .* a residual that is not finite or was not set",
     [](Scene& s) { s.AddToY([](auto, auto, auto) { return true; }); }},
    {"residual block 1 .* a derivative by its block 0 that is not finite or was not set",
     [](Scene& s) { s.AddToY([](auto, double* residual, auto) { return *residual = 1, true; }); }},
    {"gradient check failed for residual block 1 .*\n.*column 1: the Jacobian has 2,",
     [](Scene& s) {
       s.options.check_gradients = true;
       s.AddToY([](auto blocks, double* residual, double** jacobians) {
         *residual = blocks[0][0] + blocks[0][1];
         if (jacobians != nullptr) jacobians[0][0] = 1, jacobians[0][1] = 2;
         return true;
       });
     }}};

TEST(CeresMisuse, ACallNamesItselfAndItsBlockAtOnce) {
  for (const Mistake& mistake : kMistakenCalls) {
    SCOPED_TRACE(mistake.message);
    Scene scene;
    mistake.make(scene);
    EXPECT_THAT(scene.log, ContainsRegex(mistake.message));
    EXPECT_LE(scene.problem.NumParameterBlocks(), 1);
    scene.ExpectFailure(mistake.message);
    EXPECT_FALSE(scene.problem.Evaluate({}, nullptr, nullptr, nullptr, nullptr));
  }
}

TEST(CeresMisuse, ASolveThatCannotStartSaysWhy) {
  for (const Mistake& mistake : kBadStarts) {
    SCOPED_TRACE(mistake.message);
    Scene scene;
    mistake.make(scene);
    scene.ExpectFailure(mistake.message);
  }
}

TEST(CeresMisuse, NullArguments) {
  Scene scene;
  ceres::Solve({}, &scene.problem, nullptr);
  EXPECT_THAT(scene.log, HasSubstr("the summary is null"));
  EXPECT_EQ(scene.x[0], 1);
  ceres::Solver::Summary summary;
  ceres::Solve({}, nullptr, &summary);
  EXPECT_EQ(summary.message, "The problem is null.");
}

TEST(CeresMisuse, AnExceptionPassesThroughAndChangesNothing) {
  Scene scene;
  scene.options.update_state_every_iteration = true;
  scene.AddToY([](auto blocks, double* residual, double** jacobians) {
    if (blocks[0][0] < 1) throw std::domain_error("too small");
    *residual = std::exp(blocks[0][0]);
    if (jacobians != nullptr) jacobians[0][0] = *residual, jacobians[0][1] = 0;
    return true;
  });
  EXPECT_THROW(Solve(scene.problem, scene.options), std::domain_error);
  EXPECT_EQ(scene.values, (std::array<double, 4>{1, 2, 3, 4}));
}

TEST(CeresMisuse, ASingularCovarianceNamesTheFreeBlock) {
  Scene scene;
  scene.AddToY([](auto blocks, double* residual, double** jacobians) {
    *residual = blocks[0][0] + blocks[0][1];
    if (jacobians != nullptr) jacobians[0][0] = jacobians[0][1] = 1;
    return true;
  });
  const std::vector<const double*> blocks{scene.y};
  std::array<double, 4> block{};
  ceres::Covariance strict({});
  EXPECT_FALSE(strict.Compute(blocks, &scene.problem));
  EXPECT_THAT(scene.log, HasSubstr("1 null directions, which move parameter block 1"));
  EXPECT_FALSE(strict.GetCovarianceBlock(scene.y, scene.y, block.data()));

  ceres::Covariance::Options options;
  options.algorithm_type = ceres::DENSE_SVD;
  options.null_space_rank = -1;
  ceres::Covariance lenient(options);
  ASSERT_TRUE(lenient.Compute(blocks, &scene.problem));
  EXPECT_TRUE(lenient.GetCovarianceBlock(scene.y, scene.y, block.data()));
  EXPECT_THAT(block, ::testing::Each(::testing::DoubleNear(0.25, 1e-12)));
  EXPECT_FALSE(lenient.GetCovarianceBlock(scene.x, scene.y, block.data()));
}

}  // namespace
}  // namespace piazzi::testing
