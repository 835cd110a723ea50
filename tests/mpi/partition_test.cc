// Problems that ranks share, against the same problems in one process.
#include <cmath>
#include <functional>

#include "piazzi/base/communicator.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "piazzi/solver/solve.h"
#include "tests/mpi/world.h"

namespace piazzi::testing {
namespace {

using internal::Range;
using ::testing::HasSubstr;
using ::testing::StartsWith;

struct FocalPrior {
  static constexpr int kResiduals = 1;
  double focal_length;

  template <typename T>
  void operator()(const T* camera, T* residual) const {
    residual[0] = camera[6] - focal_length;
  }
};

const BalScene& WholeScene() {
  static const BalScene scene = *GenerateScene({SceneKind::kPhotos, 12, 600, 2400, 1, 3});
  return scene;
}

// Some points of the scene, as a Problem with a constant camera and a robust loss.
struct Share {
  Share(Range own, bool with_prior) : range(own) {
    const BalScene& whole = WholeScene();
    scene.cameras = whole.cameras;
    scene.points.assign(whole.points.begin() + 3 * own.begin, whole.points.begin() + 3 * own.end);
    for (int64_t i = 0; i < whole.observation_count(); ++i) {
      if (whole.point_indices[i] < own.begin || whole.point_indices[i] >= own.end) continue;
      scene.camera_indices.push_back(whole.camera_indices[i]);
      scene.point_indices.push_back(static_cast<int32_t>(whole.point_indices[i] - own.begin));
      scene.pixels.insert(scene.pixels.end(), {whole.pixels[2 * i], whole.pixels[2 * i + 1]});
    }
    cameras = problem.AddVariables<9>(scene.cameras);
    points = problem.AddVariables<3>(scene.points);
    const Residuals residuals =
        problem.AddResiduals(BalReprojection{}, scene.pixels, cameras.At(scene.camera_indices),
                             points.At(scene.point_indices));
    if (with_prior) problem.AddResidual(FocalPrior{scene.cameras[15] + 5}, cameras[1]);
    EXPECT_TRUE(problem.SetLoss(residuals, {LossKind::kHuber, 2}).ok() &&
                problem.SetConstant(cameras[0]).ok() && problem.SetLocal(points).ok());
  }

  // On a camera, and on the last point, which only one rank has.
  void AddBounds() {
    EXPECT_TRUE(
        problem.SetBounds(cameras[2], 6, scene.cameras[24] - 0.1, scene.cameras[24] + 0.1).ok());
    if (range.size() == 0 || range.end < WholeScene().point_count()) return;
    const double z = scene.points.back();
    EXPECT_TRUE(
        problem.SetBounds(points[static_cast<int32_t>(range.size() - 1)], 2, z - 1e-4, z + 1e-4)
            .ok());
  }

  Range range;
  BalScene scene;
  Problem problem;
  Variables<9> cameras;
  Variables<3> points;
};

// The rank `idle`, if there is such a one among several, has no points. The last has the prior.
Share OwnShare(int idle = -1) {
  const int rank = World()->rank(), size = World()->size();
  const int workers = idle >= 0 && idle < size && size > 1 ? size - 1 : size;
  const Range all{0, WholeScene().point_count()};
  if (workers < size && rank == idle) return {Range(), rank == size - 1};
  return {all.Part(workers < size && rank > idle ? rank - 1 : rank, workers), rank == size - 1};
}

class PartitionTest : public OnEachDevice {
 protected:
  static Options Exact(LinearSolver solver = LinearSolver::kIterativeSchur) {
    Options options;
    options.device = device();
    options.linear_solver = solver;
    options.precision = Precision::kDouble;
    options.max_iterations = 8;
    options.max_linear_iterations = 5;  // A long run of CG that is cut short magnifies rounding.
    return options;
  }

  static void ExpectSameAsAlone(const Options& options, int idle, bool bounds = false) {
    Share whole({0, WholeScene().point_count()}, true), own = OwnShare(idle);
    if (bounds) whole.AddBounds();
    if (bounds) own.AddBounds();
    const Summary alone = *Solve(whole.problem, options, SharedContext());
    const Summary shared = *Solve(own.problem, options, WorldContext());
    EXPECT_LT(alone.final_cost, 0.5 * alone.initial_cost);
    EXPECT_NEAR(shared.final_cost, alone.final_cost, 1e-9 * alone.final_cost);
    EXPECT_EQ(shared.plan.linear_solver, alone.plan.linear_solver);
    EXPECT_EQ(shared.parameters, alone.parameters);
    EXPECT_EQ(shared.residuals, alone.residuals);
    // The caller's arrays hold that result.
    EXPECT_NEAR(AllRanks().Sum(*own.problem.Cost()), alone.final_cost, 1e-9 * alone.final_cost);
  }

  // That of a solve after `change` has been made on the last rank.
  static Result<Summary> WithLastRank(const std::function<void(Share&, Options&)>& change) {
    Share own = OwnShare();
    Options options = Exact();
    if (World()->rank() == World()->size() - 1) change(own, options);
    return Solve(own.problem, options, WorldContext());
  }
};
PIAZZI_ON_EACH_DEVICE(PartitionTest);

TEST_P(PartitionTest, EachSolverGivesTheCostOfOneProcess) {
  for (const LinearSolver solver : {LinearSolver::kAuto, LinearSolver::kIterativeSchur,
                                    LinearSolver::kDenseSchur, LinearSolver::kSparseSchur}) {
    for (const int idle : {-1, 0, 2}) {
      SCOPED_TRACE(std::string(Name(solver)) + " without rank " + std::to_string(idle));
      ExpectSameAsAlone(Exact(solver), idle);
    }
  }
}

TEST_P(PartitionTest, SoDoBoundsDoglegsAndInnerIterations) {
  Options options = Exact(LinearSolver::kDenseSchur);
  ExpectSameAsAlone(options, 1, true);
  options.polish = Polish::kAlways;
  options.evaluate = Evaluation::kHost;
  ExpectSameAsAlone(options, 1);
  options = Exact();
  options.strategy = Strategy::kDogleg;
  options.max_iterations = 3;  // Nothing damps the free scale of the scene, or its rounding.
  options.polish = Polish::kNever;
  SCOPED_TRACE("dogleg");
  ExpectSameAsAlone(options, 1);
}

TEST_P(PartitionTest, EachStepOfCgHasOneAllReduce) {
  const auto count = [&](int steps) {
    Options options = Exact();
    options.polish = Polish::kNever;
    options.max_iterations = 1;
    options.linear_tolerance = 0;
    options.max_linear_iterations = steps;
    Share own = OwnShare();
    return Solve(own.problem, options, WorldContext())->traffic;
  };
  const Traffic few = count(3), many = count(13);
  EXPECT_EQ(many.all_reduces - few.all_reduces, 10);
  EXPECT_EQ(many.reduced_bytes - few.reduced_bytes, 10 * WholeScene().camera_count() * 9 * 8);
  EXPECT_EQ(many.exchanges, few.exchanges);
}

TEST_P(PartitionTest, OneRankStopsAll) {
  const auto stop = [](const Iteration& step) {
    return step.index == 2 ? Action::kStop : Action::kContinue;
  };
  const Summary stopped = *WithLastRank([&](Share&, Options& options) { options.callback = stop; });
  EXPECT_EQ(stopped.termination, Termination::kInterrupted);
  EXPECT_EQ(stopped.iterations.size(), 3);
  const std::atomic<bool> signal = true;
  EXPECT_EQ(WithLastRank([&](Share&, Options& options) { options.interrupt = &signal; })->message,
            "interrupted after 0 iterations");
  EXPECT_EQ(
      WithLastRank([](Share&, Options& options) { options.time_limit_seconds = 0; })->termination,
      Termination::kTimeLimit);
}

TEST_P(PartitionTest, AMistakeOnOneRankIsTheErrorOfAll) {
  const std::string last = PrefixOf(World()->size() - 1);
  const auto error = [](const auto& change) { return WithLastRank(change).status().message(); };
  EXPECT_THAT(error([](Share& own, Options&) { own.scene.camera_indices[5] = 99; }),
              StartsWith(last + "residual 5 of batch 0 (piazzi::BalReprojection) has index 99"));
  EXPECT_THAT(error([](Share& own, Options&) { own.scene.pixels[14] = NAN; }),
              StartsWith(last + "residual 7 of batch 0"));
  EXPECT_THAT(error([](Share&, Options& options) { options.max_iterations = -1; }),
              StartsWith(last + "max_iterations is -1"));
  if (World()->size() == 1) return;
  EXPECT_THAT(error([](Share& own, Options&) { own.scene.cameras[20] += 1e-9; }),
              HasSubstr("has other shared variables than rank 0"));
  EXPECT_THAT(error([](Share&, Options& options) { options.linear_tolerance = 0.2; }),
              HasSubstr("has other options than rank 0"));
  EXPECT_THAT(error([](Share& own, Options&) { own.problem = Problem(); }),
              StartsWith(last + "ranks can share a problem only if SetLocal"));
}

TEST_P(PartitionTest, EachFailedAllocationEndsAllRanksAndChangesNothing) {
  const int culprit = World()->size() / 2;
  Context& context = WorldContext();
  internal::Backend& backend = device() == Device::kGpu ? context.gpu() : context.host();
  Options options = Exact();
  options.polish = Polish::kAlways;
  options.max_iterations = 1;
  int failures = 0;
  for (bool failed = true; failed; ++failures) {
    backend.refuse_allocation = [&, calls = 0]() mutable {
      return World()->rank() == culprit && calls++ == failures;
    };
    Share own = OwnShare();
    const Status status = Solve(own.problem, options, context).status();
    failed = !status.ok();
    EXPECT_EQ(own.scene.cameras == WholeScene().cameras, failed);
    if (!failed) continue;
    EXPECT_EQ(status.code(), StatusCode::kOutOfMemory);
    EXPECT_THAT(status.message(), StartsWith(PrefixOf(culprit) + "out of"));
  }
  backend.refuse_allocation = nullptr;
  EXPECT_GT(failures, 10);
}

TEST(PartitionOnHostTest, OneRankMayPageItsJacobian) {
  Options options;
  options.device = Device::kCpu;
  options.linear_solver = LinearSolver::kIterativeSchur;
  options.precision = Precision::kDouble;
  options.max_iterations = options.max_linear_iterations = 4;
  Share roomy = OwnShare(), tight = OwnShare();
  const Summary expected = *Solve(roomy.problem, options, WorldContext());
  Context limited({1, World()->rank() == 0 ? expected.peak_host_bytes : 0, 0, nullptr, World()});
  const Summary paged = *Solve(tight.problem, options, limited);
  EXPECT_THAT(paged.plan.reason, HasSubstr("pages"));
  EXPECT_NEAR(paged.final_cost, expected.final_cost, 1e-9 * expected.final_cost);
}

}  // namespace
}  // namespace piazzi::testing
