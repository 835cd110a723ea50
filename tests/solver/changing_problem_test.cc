// A problem that is changed and solved again, through the public interface alone.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "piazzi/solver/solve.h"
#include "tests/support/allocations.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Point = std::array<double, 2>;

struct Anchor {
  static constexpr int kResiduals = 2, kData = 2;
  template <typename S, typename T>
  void operator()(const S* place, const T* x, T* residual) const {
    for (int i = 0; i < 2; ++i) residual[i] = x[i] - place[i];
  }
};

struct Link {
  static constexpr int kResiduals = 2, kData = 2;
  template <typename S, typename T>
  void operator()(const S* offset, const T* a, const T* b, T* residual) const {
    for (int i = 0; i < 2; ++i) residual[i] = b[i] - a[i] - offset[i];
  }
};

// Of the single form, with a member that owns memory.
struct OwnAnchor {
  static constexpr int kResiduals = 2;
  std::shared_ptr<const Point> place;
  template <typename T>
  void operator()(const T* x, T* residual) const {
    Anchor{}(place->data(), x, residual);
  }
};

auto Near(double x, double y) { return Pointwise(DoubleNear(1e-7), Point{x, y}); }

Options Exact() {
  Options options;
  options.function_tolerance = 0;
  options.parameter_tolerance = 1e-12;
  return options;
}

double SolveForCost(Problem& problem) {
  return Solve(problem, Exact(), testing::SharedContext())->final_cost;
}

#define EXPECT_DONE(call) EXPECT_EQ((call).message(), "")

// One point between anchors at (0, 0) and (4, 2).
class TwoAnchorsTest : public ::testing::Test {
 protected:
  Point x = {9, 9};
  Problem problem;
  Variable<2> point = problem.AddVariable<2>(x.data());
  ResidualId first = problem.AddResidual(Anchor{}, {0, 0}, point);
  ResidualId second = problem.AddResidual(Anchor{}, {4, 2}, point);

  void SetUp() override {
    EXPECT_NEAR(SolveForCost(problem), 5, 1e-12);
    EXPECT_THAT(x, Near(2, 1));
  }
  const Point& Solved() {
    SolveForCost(problem);
    return x;
  }
};

TEST_F(TwoAnchorsTest, TakesNewMeasurements) {
  const Point moved = {-6, 8};
  EXPECT_DONE(problem.SetData(second, moved));
  EXPECT_THAT(Solved(), Near(-3, 4));
  EXPECT_THAT(problem.SetData(second, {moved.data(), 1}).message(), HasSubstr("2 numbers"));
}

TEST_F(TwoAnchorsTest, TakesSquareRootInformationByRows) {
  // W'W is [[4, 2], [2, 2]], and (I + W'W) x = W'W (4, 2) has the solution (36, 20) / 11.
  const double root[] = {2, 1, 0, 1};
  EXPECT_DONE(problem.SetSqrtInformation(second, root));
  EXPECT_THAT(problem.Evaluate(second)->residual, Near(-5, -1));
  EXPECT_THAT(problem.Evaluate(first)->residual, Near(2, 1));
  EXPECT_THAT(Solved(), Near(36.0 / 11, 20.0 / 11));
  EXPECT_THAT(problem.SetSqrtInformation(second, {root, 3}).message(), HasSubstr("2 x 2"));
}

TEST_F(TwoAnchorsTest, TakesALossForOneResidual) {
  // Beyond its scale, Huber's loss pulls with a constant force of that scale.
  for (const double scale : {0.5, 1.0}) {
    EXPECT_DONE(problem.SetLoss(second, {LossKind::kHuber, scale}));
    EXPECT_THAT(Solved(), Near(scale * 2 / sqrt(5), scale / sqrt(5)));
    EXPECT_NEAR(problem.Evaluate(first)->cost, scale * scale / 2, 1e-7);
    EXPECT_NEAR(problem.Evaluate(second)->cost, scale * (sqrt(20) - 1.5 * scale), 1e-7);
  }
}

TEST_F(TwoAnchorsTest, SwitchesOffAndOnWithItsWeight) {
  EXPECT_DONE(problem.SetWeight(second, 3));
  EXPECT_DONE(problem.SetEnabled(second, false));
  EXPECT_THAT(Solved(), Near(0, 0));
  EXPECT_THAT(problem.Evaluate(second)->residual, Near(-4, -2));
  EXPECT_EQ(problem.Evaluate(second)->cost, 0);
  EXPECT_DONE(problem.SetEnabled(second, true));
  EXPECT_THAT(Solved(), Near(3, 1.5));
}

TEST_F(TwoAnchorsTest, IgnoresAnUndefinedResidualOnlyWhileItIsOff) {
  const ResidualId broken = problem.AddResidual(Anchor{}, {NAN, 0}, point);
  x = {7, 7};
  EXPECT_EQ(Solve(problem).status().code(), StatusCode::kNumericalFailure);
  EXPECT_THAT(x, ElementsAre(7, 7));
  EXPECT_DONE(problem.SetEnabled(broken, false));
  EXPECT_THAT(Solved(), Near(2, 1));
}

TEST_F(TwoAnchorsTest, FixesAndFrees) {
  Point y = {0, 0};
  problem.AddResidual(Link{}, {1, 1}, point, problem.AddVariable<2>(y.data()));
  EXPECT_DONE(problem.SetConstant(point));
  for (const double held : {5.0, -3.0}) {
    x = {held, 0};
    EXPECT_THAT(Solved(), ElementsAre(held, 0));
    EXPECT_THAT(y, Near(held + 1, 1));
  }
  EXPECT_DONE(problem.SetConstant(point, false));
  EXPECT_THAT(Solved(), Near(2, 1));
  EXPECT_THAT(y, Near(3, 2));
}

TEST_F(TwoAnchorsTest, RefusesTheHandleOfARemovedResidualEvenAfterItsPlaceIsReused) {
  EXPECT_DONE(problem.Remove(first));
  EXPECT_THAT(Solved(), Near(4, 2));
  const ResidualId third = problem.AddResidual(Anchor{}, {6, 6}, point);
  EXPECT_NE(third, first);
  EXPECT_FALSE(problem.Has(first));
  for (const Status& status :
       {problem.Remove(first), problem.SetEnabled(first, false), problem.SetData(first, x),
        problem.SetWeight(first, 2), problem.SetLoss(first, {}), problem.Evaluate(first).status(),
        Problem().SetEnabled(third, false)}) {
    EXPECT_THAT(status.message(), HasSubstr("unknown"));
  }
  EXPECT_THAT(Solved(), Near(5, 4));
}

TEST_F(TwoAnchorsTest, ARemovedVariableTakesItsResidualsAndIsNotTouchedAgain) {
  Point y = {0, 0};
  const Variable<2> other = problem.AddVariable<2>(y.data());
  const ResidualId link = problem.AddResidual(Link{}, {1, 1}, point, other);
  problem.AddResidual(Anchor{}, {8, 8}, other);
  EXPECT_DONE(problem.Remove(point));
  EXPECT_FALSE(problem.Has(point) || problem.Has(first) || problem.Has(link));
  EXPECT_EQ(problem.variable_count(), 1);
  EXPECT_EQ(problem.residual_count(), 1);
  EXPECT_FALSE(problem.AddResidual(Anchor{}, {0, 0}, point).ok());
  EXPECT_THAT(problem.TakeError().message(), HasSubstr("removed"));
  x = {-1, -1};
  EXPECT_THAT(Solved(), ElementsAre(-1, -1));
  EXPECT_THAT(y, Near(8, 8));
}

TEST_F(TwoAnchorsTest, KeepsItsHandlesWhenItIsMoved) {
  Problem moved = std::move(problem);
  EXPECT_DONE(moved.SetEnabled(first, false));
  SolveForCost(moved);
  EXPECT_THAT(x, Near(4, 2));
}

TEST(ChangingProblemTest, ABatchReadsItsArrayAnewAndGoesAsAWhole) {
  Point x = {0, 0};
  std::vector<double> places = {1, 0, 3, 0, 50, 0};
  const std::vector<int32_t> zeros(3);
  Problem problem;
  const Variables<2> points = problem.AddVariables<2>(x);
  const Residuals batch = problem.AddResiduals(Anchor{}, places, points.At(zeros));
  EXPECT_DONE(problem.SetEnabled(batch[2], false));
  EXPECT_NEAR(SolveForCost(problem), 1, 1e-12);
  places[2] = 5;
  EXPECT_NEAR(SolveForCost(problem), 4, 1e-12);
  EXPECT_THAT(*problem.SquaredNorms(batch), Pointwise(DoubleNear(1e-5), {4, 4, 47 * 47}));
  EXPECT_FALSE(problem.Remove(batch[0]).ok());
  EXPECT_FALSE(problem.Remove(points).ok());
  EXPECT_DONE(problem.Remove(batch));
  EXPECT_DONE(problem.Remove(points));
  EXPECT_EQ(SolveForCost(problem), 0);
}

// Each residual's settings must follow it while others come and go around it.
TEST(ChangingProblemTest, RandomEditsAgreeWithAWeightedMean) {
  struct Entry {
    ResidualId id;
    Point place;
    double weight = 1, root = 1;
    bool enabled = true;
  };
  std::mt19937 random(1);
  const auto number = [&random] { return std::uniform_real_distribution(0.5, 2.0)(random); };
  Point x = {0, 0};
  Problem problem;
  const Variable<2> point = problem.AddVariable<2>(x.data());
  problem.AddResidual(Anchor{}, {0, 0}, point);
  std::vector<Entry> entries;
  for (int edit = 0; edit < 600; ++edit) {
    if (entries.empty() || random() % 4 == 0) {
      const auto place = std::make_shared<Point>(Point{number(), -number()});
      entries.push_back({random() % 2 == 0 ? problem.AddResidual(Anchor{}, *place, point)
                                           : problem.AddResidual(OwnAnchor{place}, point),
                         *place});
    }
    Entry& entry = entries[random() % entries.size()];
    if (const auto choice = random() % 7; choice < 2) {
      EXPECT_DONE(problem.SetWeight(entry.id, entry.weight = number()));
    } else if (choice < 4) {
      EXPECT_DONE(problem.SetEnabled(entry.id, entry.enabled = !entry.enabled));
    } else if (choice < 6) {
      const double root[] = {entry.root = number(), 0, 0, entry.root};
      EXPECT_DONE(problem.SetSqrtInformation(entry.id, root));
    } else {
      EXPECT_DONE(problem.Remove(entry.id));
      entry = entries.back();
      entries.pop_back();
    }
    Point sum = {0, 0};
    double total = 1;
    for (const Entry& each : entries) {
      const double weight = each.enabled ? each.weight * each.root * each.root : 0;
      sum = {sum[0] + weight * each.place[0], sum[1] + weight * each.place[1]};
      total += weight;
    }
    SolveForCost(problem);
    ASSERT_THAT(x, Near(sum[0] / total, sum[1] / total)) << "after edit " << edit;
  }
}

// A chain of points a step of (1, 0) apart, of which the oldest is held.
class Window {
 public:
  void Slide(size_t length) {
    const Variable<2> added = problem.AddVariable<2>(points.emplace_back().data());
    if (!variables_.empty()) problem.AddResidual(Link{}, {1, 0}, variables_.back(), added);
    variables_.push_back(added);
    if (variables_.size() > length) {
      EXPECT_TRUE(problem.Remove(variables_.front()).ok());
      variables_.pop_front();
      points.pop_front();
    }
    EXPECT_TRUE(problem.SetConstant(variables_.front()).ok());
  }

  Problem problem;
  std::deque<Point> points;

 private:
  std::deque<Variable<2>> variables_;
};

TEST(ChangingProblemTest, AMillionCyclesOnAWindowLeaveMemoryFlat) {
  Window window;
  std::vector<int64_t> bytes, allocations;
  bytes.reserve(10);
  allocations.reserve(10);
  for (int stage = 0; stage < 10; ++stage) {
    const int64_t before = testing::AllocationCount();
    for (int cycle = 0; cycle < 100'000; ++cycle) window.Slide(100);
    EXPECT_LT(SolveForCost(window.problem), 1e-16);
    EXPECT_THAT(window.points.back(), Near(99, 0));
    bytes.push_back(testing::AllocatedBytes());
    allocations.push_back(testing::AllocationCount() - before);
  }
  EXPECT_EQ(window.problem.residual_count(), 99);
  EXPECT_LT(bytes.back() - bytes[1], 64 << 10);
  EXPECT_LT(allocations.back(), allocations[1] + 100);
}

// Poses that see many points, which suits every linear solver.
class Survey {
 public:
  explicit Survey(uint32_t seed) {
    std::mt19937 random(seed);
    const Variables<2> stations = problem.AddVariables<2>(stations_);
    const Variables<2> marks = problem.AddVariables<2>(marks_);
    for (int32_t i = 0; i < 600; ++i) {
      const Point offset = {std::normal_distribution()(random), std::normal_distribution()(random)};
      last = problem.AddResidual(Link{}, offset, stations[(i + i / 30) % 20], marks[i / 3]);
    }
    EXPECT_DONE(problem.SetConstant(stations[0]));
    EXPECT_DONE(problem.SetLoss(last, {LossKind::kCauchy, 1}));
    EXPECT_DONE(problem.SetEnabled(last, true));
  }

  void Scatter() { std::fill(marks_.begin(), marks_.end(), 3); }

  Problem problem;
  ResidualId last;

 private:
  std::vector<double> stations_ = std::vector<double>(40), marks_ = std::vector<double>(400);
};

TEST(ChangingProblemTest, SolvingAnUnchangedStructureAgainAllocatesNothing) {
  for (const LinearSolver solver :
       {LinearSolver::kAuto, LinearSolver::kDenseQr, LinearSolver::kDenseCholesky,
        LinearSolver::kSparseCholesky, LinearSolver::kDenseSchur, LinearSolver::kSparseSchur,
        LinearSolver::kIterativeSchur, LinearSolver::kCgnr}) {
    SCOPED_TRACE(Name(solver));
    Survey survey(1);
    Options options;
    options.linear_solver = solver;
    options.device = Device::kCpu;
    Context context({/*threads=*/1});
    Summary summary;
    EXPECT_DONE(Solve(survey.problem, options, context, summary));

    survey.Scatter();
    const Point moved = {5, 5};
    const int64_t before = testing::AllocationCount();
    const bool done = survey.problem.SetData(survey.last, moved).ok() &&
                      survey.problem.SetWeight(survey.last, 2).ok() &&
                      Solve(survey.problem, options, context, summary).ok();
    EXPECT_EQ(testing::AllocationCount(), before);
    EXPECT_TRUE(done);
    EXPECT_LT(summary.final_cost, summary.initial_cost / 2);
  }
}

TEST(ChangingProblemTest, ThePeakLeavesOutWhatOtherProblemsKeepOnTheContext) {
  Survey first(1), second(1);
  Context context({/*threads=*/1});
  Options options;
  options.max_iterations = 1;
  const int64_t alone = Solve(first.problem, options, context)->peak_host_bytes;
  EXPECT_EQ(Solve(second.problem, options, context)->peak_host_bytes, alone);
  const int64_t again = Solve(first.problem, options, context)->peak_host_bytes;
  EXPECT_TRUE(again > alone / 2 && again <= alone) << again << " against " << alone;
}

// This and the next are for the thread sanitizer.
TEST(ChangingProblemTest, OneGoesOnAnotherThreadWhileItsContextServesTheNext) {
  Context context({/*threads=*/1});
  auto earlier = std::make_unique<Survey>(1), later = std::make_unique<Survey>(2);
  ASSERT_TRUE(Solve(earlier->problem, {}, context).ok());
  std::thread collector([&] { earlier = nullptr; });
  EXPECT_TRUE(Solve(later->problem, {}, context).ok());
  collector.join();
}

TEST(ChangingProblemTest, SeveralThreadsEvaluateOneProblem) {
  const Survey survey(1);
  double elsewhere = 0;
  std::thread other([&] { elsewhere = *survey.problem.Cost(); });
  const double here = *survey.problem.Cost();
  other.join();
  EXPECT_EQ(elsewhere, here);
}

TEST(ChangingProblemTest, SeparateProblemsSolveAtOnceOnSeparateThreads) {
  const auto work = [](uint32_t seed) {
    std::vector<double> costs;
    Context context({/*threads=*/2});
    for (uint32_t round = 0; round < 20; ++round) {
      Survey survey(100 * seed + round);
      Options options;
      options.linear_solver = round % 2 == 0 ? LinearSolver::kAuto : LinearSolver::kSparseCholesky;
      options.ordering = Ordering::kMetis;
      costs.push_back(Solve(survey.problem, options, context)->final_cost);
    }
    return costs;
  };
  std::vector<std::vector<double>> together(4);
  std::vector<std::thread> threads;
  for (uint32_t i = 0; i < 4; ++i) threads.emplace_back([&, i] { together[i] = work(i); });
  for (std::thread& thread : threads) thread.join();
  for (uint32_t i = 0; i < 4; ++i) EXPECT_EQ(together[i], work(i));
}

}  // namespace
}  // namespace piazzi
