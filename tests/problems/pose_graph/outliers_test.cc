#include "piazzi/problems/pose_graph/outliers.h"

#include <gmock/gmock.h>

#include <atomic>
#include <numeric>
#include <random>
#include <string>

#include "piazzi/problems/pose_graph/residuals.h"
#include "problems/pose_graph/outliers/influence.h"
#include "tests/problems/pose_graph/graphs.h"
#include "tests/support/false_closures.h"

namespace piazzi {
namespace {

using ::testing::ElementsAre;
using testing::SharedGraph;
using testing::Solved;

PoseGraphOptions Rejecting() {
  PoseGraphOptions options;
  options.reject_outliers = true;
  return options;
}

// Solves `spoilt`, whose first edges are those of `clean`, and expects it to lose just the others.
void ExpectCleaned(PoseGraph clean, PoseGraph spoilt,
                   const PoseGraphOptions& options = Rejecting()) {
  std::vector<int64_t> added(spoilt.edges.size() - clean.edges.size());
  std::iota(added.begin(), added.end(), clean.edges.size());
  const PoseGraphSummary summary = Solved(spoilt, options);
  EXPECT_EQ(summary.rejected, added);
  EXPECT_NEAR(summary.final_cost / Solved(clean).final_cost, 1, 1e-4);
}

// Their errors have long tails, or their closures follow a long drift.
TEST(OutliersTest, KeepsEveryEdgeOfACleanGraph) {
  for (const char* name : {"MIT", "manhattan", "dlr", "cubicle"}) {
    PIAZZI_SKIP_WITHOUT_FILE(SharedGraph(name));
    SCOPED_TRACE(name);
    const PoseGraph graph = *ReadG2o(SharedGraph(name));
    ExpectCleaned(graph, graph);
  }
}

TEST(OutliersTest, NeedsNoFirstGuess) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("parking-garage"));
  const PoseGraph clean = *ReadG2o(SharedGraph("parking-garage"));
  PoseGraph graph = clean;
  for (PoseGraph::Vertex& vertex : graph.vertices) vertex.value = {0, 0, 0, 0, 0, 0, 1};
  ExpectCleaned(clean, graph);
  // The stated noise is 150 times the real one, and would let all of these pass.
  testing::AddLookalikes(graph, 30, 1, 1);
  ExpectCleaned(clean, graph);
}

TEST(OutliersTest, RejectsExactlyTheFalseClosures) {
  for (const char* name : {"intel", "manhattan", "ringCity", "sphere2500"}) {
    PIAZZI_SKIP_WITHOUT_FILE(SharedGraph(name));
    const PoseGraph clean = *ReadG2o(SharedGraph(name));
    for (const int group : {1, 10}) {
      SCOPED_TRACE(std::string(name) + " in groups of " + std::to_string(group));
      PoseGraph spoilt = clean;
      testing::AddLookalikes(spoilt, 100 / group, group, 1);
      ExpectCleaned(clean, spoilt);
    }
  }
}

// In each draw the graph can bend to one edge at a cost below the stated threshold.
TEST(OutliersTest, FindsAFalseClosureThatTheGraphCanFollow) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("intel"));
  const PoseGraph clean = *ReadG2o(SharedGraph("intel"));
  for (const uint32_t seed : {4, 36}) {
    PoseGraph spoilt = clean;
    testing::AddFalseClosures(spoilt, 78, seed);
    ExpectCleaned(clean, spoilt);
  }
}

// In each draw a false run gets in early, folds the graph and keeps true closures out.
TEST(OutliersTest, UndoesAFold) {
  const struct {
    const char* name;
    size_t runs;
    uint32_t seed;
  } draws[] = {{"MIT", 1, 33},         {"MIT", 1, 76},         {"MIT", 1, 184},
               {"smallGrid3D", 8, 6},  {"smallGrid3D", 8, 11}, {"smallGrid3D", 8, 29},
               {"smallGrid3D", 8, 172}};
  for (const auto& [name, runs, seed] : draws) {
    PIAZZI_SKIP_WITHOUT_FILE(SharedGraph(name));
    SCOPED_TRACE(std::string(name) + " with seed " + std::to_string(seed));
    const PoseGraph clean = *ReadG2o(SharedGraph(name));
    PoseGraph spoilt = clean;
    testing::AddLookalikes(spoilt, runs, 10, seed);
    ExpectCleaned(clean, spoilt);
  }
}

// Its odometry has hundreds of gaps, and any false closure across an open one fits exactly.
TEST(OutliersTest, ClosesGapsInTheOdometryWithLocalEdges) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("cubicle"));
  PoseGraph clean = *ReadG2o(SharedGraph("cubicle"));
  PoseGraph graph = clean;
  testing::AddLookalikes(graph, 3810, 1, 2);
  Solved(graph, Rejecting());
  graph.edges.resize(clean.edges.size());
  EXPECT_LT(Solved(graph).initial_cost, 1.05 * Solved(clean).final_cost);
}

TEST(OutliersTest, StandsMoreFalseClosuresThanTrueOnes) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("CSAIL"));
  const PoseGraph clean = *ReadG2o(SharedGraph("CSAIL"));
  PoseGraph spoilt = clean;
  testing::AddFalseClosures(spoilt, 400, 1);
  ExpectCleaned(clean, spoilt);
}

TEST(OutliersTest, TakesTheNoiseFromTheData) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("M3500"));
  for (const double factor : {1e-2, 1e3, 1e6}) {
    SCOPED_TRACE(factor);
    PoseGraph clean = *ReadG2o(SharedGraph("M3500"));
    for (PoseGraph::Edge& edge : clean.edges) {
      for (double& entry : edge.information) entry *= factor;
    }
    PoseGraph spoilt = clean;
    testing::AddLookalikes(spoilt, 20, 1, 1);
    ExpectCleaned(clean, spoilt);
  }
}

TEST(OutliersTest, RejectsSightingsOfTheWrongLandmark) {
  const PoseGraph clean = testing::MakeSurvey({200, 20, 8}, 1);
  PoseGraph spoilt = clean;
  for (const int32_t landmark : {0, 7, 13}) {
    PoseGraph::Edge edge = clean.edges.back();
    edge.to = 200 + landmark;
    spoilt.edges.push_back(edge);
  }
  ExpectCleaned(clean, spoilt);
}

TEST(OutliersTest, RepeatsAtAnyThreadCount) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("smallGrid3D"));
  PoseGraph one = *ReadG2o(SharedGraph("smallGrid3D"));
  testing::AddLookalikes(one, 40, 1, 1);
  PoseGraph three = one;
  Context single({1}), several({3});
  EXPECT_EQ(SolvePoseGraph(one, Rejecting(), single)->rejected,
            SolvePoseGraph(three, Rejecting(), several)->rejected);
  EXPECT_EQ(one.vertices.back().value, three.vertices.back().value);
}

TEST(OutliersTest, EndsWhenInterrupted) {
  PoseGraph graph = testing::MakeSurvey({200, 20, 8}, 1), empty;
  const std::atomic<bool> interrupt = true;
  PoseGraphOptions options = Rejecting();
  EXPECT_TRUE(Solved(empty, options).rejected.empty());
  options.interrupt = &interrupt;
  EXPECT_EQ(Solved(graph, options).termination, Termination::kInterrupted);
}

using OutliersDeviceTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(OutliersDeviceTest);

TEST_P(OutliersDeviceTest, RejectsTheSameEdges) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("CSAIL"));
  const PoseGraph clean = *ReadG2o(SharedGraph("CSAIL"));
  PoseGraph spoilt = clean;
  testing::AddFalseClosures(spoilt, 12, 1);
  PoseGraphOptions options = Rejecting();
  options.device = device();
  ExpectCleaned(clean, spoilt, options);
}

// Priors of unlike weights on one point each, so that the exact square is known.
TEST(OutliersTest, PredictsASuspectFromTheOtherResiduals) {
  constexpr int kCount = 200;
  std::vector<std::array<double, 2>> points(kCount);
  Problem problem;
  std::vector<ResidualId> suspects;
  for (std::array<double, 2>& point : points) {
    const auto variable = problem.AddVariable<2>(point.data());
    problem.AddResidual(VectorPrior<2>{2}, {0, 0}, variable);
    suspects.push_back(problem.AddResidual(VectorPrior<2>{0.5}, {3, 4}, variable));
  }
  internal::Influence influence(testing::SharedContext().host(), problem.data(), suspects);
  for (const bool fitted : {false, true}) {
    influence.Update(std::vector<bool>(kCount, fitted));
    double square = 0, volume = 0;
    for (int i = 0; i < kCount; ++i) {
      square += influence.Predict(i).square / kCount;
      volume += influence.Predict(i).volume / kCount;
    }
    EXPECT_NEAR(square / (25 / 4.25), 1, 0.05) << fitted;
    EXPECT_NEAR(volume, 2 * std::log(4.25), 0.1) << fitted;
  }
}

TEST(OutliersTest, FindsAMinorityOfTrueFixes) {
  double point[2] = {};
  Problem problem;
  const auto variable = problem.AddVariable<2>(point);
  std::mt19937 random(1);
  std::normal_distribution<double> noise;
  std::vector<ResidualId> suspects;
  std::vector<int64_t> wrong;
  for (int i = 0; i < 200; ++i) {
    const double off = i % 5 < 2 ? 0 : 20 + i;
    if (off > 0) wrong.push_back(i);
    const double x = i == 199 ? NAN : 5 + off * std::cos(i) + noise(random);
    suspects.push_back(
        problem.AddResidual(VectorPrior<2>{}, {x, off * std::sin(i) + noise(random)}, variable));
  }
  EXPECT_EQ(SolveWithoutOutliers(problem, suspects, {}, testing::SharedContext())->rejected, wrong);
  EXPECT_LT(std::hypot(point[0] - 5, point[1]), 0.4);
}

TEST(OutliersTest, UsesTheChiSquaredQuantileOfEachResidual) {
  // From tables: at 0.99 the quantiles for 1, 2 and 3 degrees are 6.635, 9.210 and 11.345.
  double one[1] = {}, two[2] = {}, three[3] = {};
  Problem problem;
  std::vector<ResidualId> suspects;
  const auto add = [&](auto prior, auto variable, double quantile) {
    problem.AddResidual(decltype(prior){1e-4}, {}, variable);
    suspects.push_back(problem.AddResidual(prior, {std::sqrt(quantile - 0.01)}, variable));
    suspects.push_back(problem.AddResidual(prior, {std::sqrt(quantile + 0.01)}, variable));
  };
  add(VectorPrior<1>{}, problem.AddVariable<1>(one), 6.635);
  add(VectorPrior<2>{}, problem.AddVariable<2>(two), 9.210);
  add(VectorPrior<3>{}, problem.AddVariable<3>(three), 11.345);
  Context& context = testing::SharedContext();
  EXPECT_THAT(SolveWithoutOutliers(problem, suspects, {}, context, 0.99)->rejected,
              ElementsAre(1, 3, 5));
  EXPECT_EQ(problem.Evaluate(suspects[1])->cost, 0);
  EXPECT_FALSE(SolveWithoutOutliers(problem, suspects, {}, context, 1).ok());
}

}  // namespace
}  // namespace piazzi
