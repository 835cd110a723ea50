#include "piazzi/problems/pose_graph/solve.h"

#include <gmock/gmock.h>

#include <atomic>
#include <numeric>
#include <string>

#include "piazzi/problems/pose_graph/g2o.h"
#include "piazzi/problems/pose_graph/residuals.h"
#include "piazzi/solver/internal/influence.h"
#include "tests/support/environment.h"
#include "tests/support/false_closures.h"
#include "tests/support/scratch_folder.h"

namespace piazzi {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kUnit2[] = " 1 0 0 1 0 1\n";
constexpr char kUnit3[] = " 1 0 0 0 0 0 1 0 0 0 0 1 0 0 0 1 0 0 1 0 1\n";

PoseGraph Parse(const std::string& text) {
  const testing::ScratchFolder folder;
  return *ReadG2o(folder.Write("graph.g2o", text));
}

std::string SharedGraph(const std::string& name) {
  return testing::DataPath("pose_graphs/" + name + ".g2o.xz");
}

PoseGraphSummary Solved(PoseGraph& graph, const PoseGraphOptions& options = {}) {
  return *SolvePoseGraph(graph, options, testing::SharedContext());
}

TEST(PoseGraphTest, StartsFromTheEdgesAndKeepsRepeatedOnes) {
  PoseGraph graph =
      Parse(std::string("EDGE_SE2 0 1 1 0 0") + kUnit2 + "EDGE_SE2 0 1 3 0 0" + kUnit2);
  EXPECT_NEAR(Solved(graph).final_cost, 1, 1e-12);
  EXPECT_EQ(graph.vertices[0].value[0], 0);
  EXPECT_NEAR(graph.vertices[1].value[0], 2, 1e-9);
}

TEST(PoseGraphTest, HoldsWhatIsFixed) {
  for (const Start start : {Start::kAuto, Start::kGiven, Start::kChordal}) {
    PoseGraph graph = Parse(
        std::string("VERTEX_SE2 0 0 0 0\nVERTEX_SE2 1 5 0 0\nFIX 1\nEDGE_SE2 0 1 1 0 0") + kUnit2);
    PoseGraphOptions options;
    options.start = start;
    EXPECT_EQ(Solved(graph, options).initial_cost, 8);
    EXPECT_NEAR(graph.vertices[0].value[0], 4, 1e-9);
    EXPECT_EQ(graph.vertices[1].value[0], 5);
  }
}

TEST(PoseGraphTest, AnchorsEachPartAndFollowsEdgesBackwards) {
  PoseGraph graph = Parse(std::string("EDGE_SE2 5000000000000 -3 1 0 1.5707963267948966") + kUnit2 +
                          "EDGE_SE2_XY 5000000000000 4 2 0 1 0 1\n"
                          "VERTEX_SE3:QUAT 8 7 0 0 0 0 0 1\nVERTEX_XY 20 1 2\n"
                          "EDGE_SE3:QUAT 9 8 0 0 2 0 0 0 -1" +
                          kUnit3);
  EXPECT_LT(Solved(graph).final_cost, 1e-20);
  const auto expect = [&](int vertex, double x, double y, double third) {
    const auto& value = graph.vertices[vertex].value;
    EXPECT_LT(std::hypot(value[0] - x, value[1] - y, value[2] - third), 1e-9) << vertex;
  };
  expect(0, 0, 1, -M_PI_2);
  expect(1, 0, 0, 0);
  expect(2, 0, -1, 0);
  expect(3, 7, 0, 0);
  expect(4, 1, 2, 0);
  expect(5, 7, 0, -2);
}

TEST(PoseGraphTest, CostsAreG2os) {
  PoseGraph planar = Parse("VERTEX_SE2 0 0 0 0\nVERTEX_XY 1 1 0\nEDGE_SE2_XY 0 1 0 0 4 2 3\n");
  EXPECT_NEAR(Solved(planar).initial_cost, 2, 1e-14);
  PoseGraph spatial = Parse(std::string("VERTEX_SE3:QUAT 0 0 0 0 0 0 0 1\n") +
                            "VERTEX_SE3:QUAT 1 0 0 0 0 0.09983341664682815 0 0.9950041652780258\n" +
                            "EDGE_SE3:QUAT 0 1 0 0 0 0 0 0 1" + kUnit3);
  EXPECT_NEAR(Solved(spatial).initial_cost, std::pow(std::sin(0.1), 2) / 2, 1e-15);
}

TEST(PoseGraphTest, ClampsIndefiniteInformation) {
  // The eigenvalues are 3 along (1, 1) and -1 along (1, -1). The second edge is merely singular.
  PoseGraph graph = Parse(
      "VERTEX_SE2 0 0 0 0\nVERTEX_SE2 1 1 0 0\n"
      "EDGE_SE2 0 1 0 0 0 1 2 0 1 0 1\nEDGE_SE2 0 1 1 0 0 0 0 0 0 0 5\n");
  const PoseGraphSummary summary = Solved(graph);
  EXPECT_NEAR(summary.initial_cost, 0.75, 1e-14);
  EXPECT_LT(summary.final_cost, 1e-14);
  ASSERT_FALSE(summary.warnings.empty());
  EXPECT_THAT(summary.warnings[0], ::testing::AllOf(HasSubstr("of 1 edge "), HasSubstr("line 3")));
}

TEST(PoseGraphTest, RefusesABrokenGraphAndAcceptsAnEmptyOne) {
  PoseGraph graph;
  EXPECT_EQ(Solved(graph).final_cost, 0);
  graph.vertices = {{1}, {2, PoseGraph::Kind::kPose3, {0, 0, 0, 0, 0, 0, 1}}};
  graph.edges = {{0, 1}};
  EXPECT_THAT(SolvePoseGraph(graph).status().message(), HasSubstr("edge 1 -> 2 must start at"));
  graph.vertices[0].value[1] = NAN;
  EXPECT_THAT(SolvePoseGraph(graph).status().message(), HasSubstr("vertex 1 has a value"));
}

TEST(PoseGraphTest, KeepsTheStartThatLeadsLower) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("MIT"));
  PoseGraph graph = *ReadG2o(SharedGraph("MIT"));
  PoseGraphOptions options;
  options.start = Start::kGiven;
  const double local_minimum = Solved(graph, options).final_cost;
  const PoseGraphSummary summary = Solved(graph);
  EXPECT_EQ(summary.start, Start::kChordal);
  EXPECT_LT(summary.final_cost, local_minimum / 2);
}

TEST(PoseGraphTest, AnInterruptedSolveIsNoWorseThanItsInput) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("intel"));
  PoseGraph graph = *ReadG2o(SharedGraph("intel"));
  const double optimum = Solved(graph).final_cost;
  const std::atomic<bool> interrupt = true;
  PoseGraphOptions options;
  options.interrupt = &interrupt;
  const PoseGraphSummary summary = Solved(graph, options);
  EXPECT_EQ(summary.termination, Termination::kInterrupted);
  EXPECT_NEAR(summary.final_cost, optimum, 1e-9);
}

using PoseGraphDeviceTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(PoseGraphDeviceTest);

TEST_P(PoseGraphDeviceTest, FindsTheSameShapeFarFromTheOrigin) {
  for (const auto& [name, space] : {std::pair{"smallGrid3D", 3}, std::pair{"MIT", 2}}) {
    PIAZZI_SKIP_WITHOUT_FILE(SharedGraph(name));
    PoseGraph near = *ReadG2o(SharedGraph(name)), far = near;
    for (PoseGraph::Vertex& vertex : far.vertices) {
      for (int i = 0; i < space; ++i) vertex.value[i] += 6.4e6;
    }
    PoseGraphOptions options;
    options.device = device();
    options.start = Start::kChordal;
    EXPECT_NEAR(Solved(near, options).final_cost, Solved(far, options).final_cost, 1e-6);
    double gap = 0;
    for (size_t v = 0; v < near.vertices.size(); ++v) {
      for (int i = 0; i < space; ++i) {
        gap = std::max(gap, abs(far.vertices[v].value[i] - 6.4e6 - near.vertices[v].value[i]));
      }
    }
    EXPECT_LT(gap, 1e-6) << name;
  }
}

TEST(PoseGraphTest, RepeatsAtAnyThreadCount) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("parking-garage"));
  PoseGraph one = *ReadG2o(SharedGraph("parking-garage")), three = one;
  Context single({1}), several({3});
  EXPECT_EQ(SolvePoseGraph(one, {}, single)->final_cost,
            SolvePoseGraph(three, {}, several)->final_cost);
  EXPECT_EQ(one.vertices.back().value, three.vertices.back().value);
}

// The FP32 factor serves sphere2500. On cubicle it would cost an iteration, and has to give way.
TEST(PoseGraphTest, HeavyFactorsInFp32CostNoIteration) {
  for (const char* name : {"sphere2500", "cubicle"}) {
    PIAZZI_SKIP_WITHOUT_FILE(SharedGraph(name));
    PoseGraph planned = *ReadG2o(SharedGraph(name)), exact = planned;
    PoseGraphOptions options;
    options.start = Start::kChordal;
    options.max_iterations = 2;
    const PoseGraphSummary summary = Solved(planned, options);
    EXPECT_THAT(summary.plan.reason, HasSubstr("only the factor is FP32"));
    options.precision = Precision::kDouble;
    EXPECT_NEAR(summary.final_cost / Solved(exact, options).final_cost, 1, 1e-6) << name;
  }
}

TEST(OutliersTest, RejectsExactlyTheFalseClosures) {
  for (const char* name : {"intel", "sphere2500"}) {
    PIAZZI_SKIP_WITHOUT_FILE(SharedGraph(name));
    PoseGraph clean = *ReadG2o(SharedGraph(name)), spoilt = clean;
    std::vector<int64_t> added((clean.edges.size() - clean.vertices.size() + 1) / 10);
    std::iota(added.begin(), added.end(), clean.edges.size());
    testing::AddFalseClosures(spoilt, added.size(), 1);
    PoseGraphOptions options;
    options.reject_outliers = true;
    const PoseGraphSummary summary = Solved(spoilt, options);
    EXPECT_EQ(summary.rejected, added);
    EXPECT_NEAR(summary.final_cost / Solved(clean).final_cost, 1, 1e-4);
  }
}

// In each draw the graph can bend to one edge at a cost below the stated threshold.
TEST(OutliersTest, FindsAFalseClosureThatTheGraphCanFollow) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("intel"));
  for (const uint32_t seed : {4, 36}) {
    PoseGraph graph = *ReadG2o(SharedGraph("intel"));
    std::vector<int64_t> added(78);
    std::iota(added.begin(), added.end(), graph.edges.size());
    testing::AddFalseClosures(graph, added.size(), seed);
    PoseGraphOptions options;
    options.reject_outliers = true;
    EXPECT_EQ(Solved(graph, options).rejected, added) << seed;
  }
}

TEST(OutliersTest, KeepsTheTrueClosuresAfterALongDrift) {
  PIAZZI_SKIP_WITHOUT_FILE(SharedGraph("MIT"));
  PoseGraph graph = *ReadG2o(SharedGraph("MIT"));
  PoseGraphOptions options;
  options.reject_outliers = true;
  EXPECT_TRUE(Solved(graph, options).rejected.empty());
}

TEST(OutliersTest, InfluenceIsTheFallOfTheSquaresWithoutTheResidual) {
  double turn[] = {0.5, 0.5, -0.5, 0.5};
  Problem problem;
  const auto variable = problem.AddVariable(turn, SO3Manifold{});
  problem.AddResidual(VectorPrior<4>{0.01}, {0.5, 0.5, -0.5, 0.5}, variable);
  const ResidualId stiff =
      problem.AddResidual(VectorPrior<4>{0.002}, {0.51, 0.49, -0.48, 0.519}, variable);
  const double with = Solve(problem)->final_cost;
  const double influence = internal::Influence(testing::SharedContext().host(), problem.data(),
                                               *EstimateCovariance(problem), stiff);
  EXPECT_GT(influence, 10 * 2 * problem.Evaluate(stiff)->cost);
  ASSERT_TRUE(problem.SetEnabled(stiff, false).ok());
  EXPECT_NEAR(influence / (2 * (with - Solve(problem)->final_cost)), 1, 0.01);
}

TEST(OutliersTest, InfluenceTakesTheVarianceOfTheOthersAsOftenAsAsked) {
  double value[2] = {};
  Problem problem;
  const auto variable = problem.AddVariable<2>(value);
  problem.AddResidual(VectorPrior<2>{2}, {0, 0}, variable);
  const ResidualId own = problem.AddResidual(VectorPrior<2>{1}, {3, 4}, variable);
  ASSERT_TRUE(Solve(problem).ok());
  EXPECT_NEAR(internal::Influence(testing::SharedContext().host(), problem.data(),
                                  *EstimateCovariance(problem), own, 0.25),
              25 / (1 + 0.25 * 4), 0.02);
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
