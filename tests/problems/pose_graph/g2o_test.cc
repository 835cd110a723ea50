#include "piazzi/problems/pose_graph/g2o.h"

#include <gmock/gmock.h>

#include <limits>
#include <string>

#include "tests/support/environment.h"
#include "tests/support/scratch_folder.h"

namespace piazzi {
namespace {

using ::testing::HasSubstr;

class G2oTest : public ::testing::Test {
 protected:
  Result<PoseGraph> Read(const std::string& text) { return ReadG2o(folder_.Write("a.g2o", text)); }
  std::string Rewritten(const std::string& text) {
    EXPECT_TRUE(WriteG2o(*Read(text), folder_.Path("out.g2o")).ok());
    return folder_.Read("out.g2o");
  }

  testing::ScratchFolder folder_;
};

TEST_F(G2oTest, KeepsIdsEdgesAndOrder) {
  const std::string text =
      "EDGE_SE2 9223372036854775807 -4 1 0.1 -3.25 4 2 0 3 0 1\n"
      "FIX -4\n"
      "VERTEX_SE2 -4 0.30000000000000004 2 7\n"
      "VERTEX_XY 1000000000000 5 6\n"
      "EDGE_SE2_XY -4 1000000000000 1 2 1 0 1\n"
      "VERTEX_SE2 9223372036854775807 0 0 0\n"
      "VERTEX_SE3:QUAT 2 1 2 3 0 0 0 -2\n"
      "EDGE_SE3:QUAT 2 1 1 2 3 0 0 1 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21\n";
  EXPECT_EQ(Rewritten(text), text);
  const PoseGraph graph = *Read(text);
  ASSERT_EQ(graph.vertices.size(), 5);
  EXPECT_EQ(graph.vertices[graph.edges[0].from].id, std::numeric_limits<int64_t>::max());
  EXPECT_TRUE(graph.vertices[graph.edges[0].to].fixed);
  EXPECT_FALSE(graph.vertices[graph.edges[2].to].has_value);
}

TEST_F(G2oTest, ReadsFilesAsPeopleSaveThem) {
  EXPECT_EQ(Rewritten("\xEF\xBB\xBF# a graph\r\n\r\nVERTEX_SE2\t0 +1.5 1E3 0  \r\n"
                      "VERTEX_SE2 0 1.5 1000 0 # again\r\nVERTEX_XY 1 0 0\r\nFIX 0 1"),
            "VERTEX_SE2 0 1.5 1000 0\nVERTEX_XY 1 0 0\nFIX 0\nFIX 1\n");
}

TEST_F(G2oTest, NamesTheLineAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"VERTEX_SE2 1 0,5 0 0", "0,5"},
      {"VERTEX_SE2 1 nan 0 0", "nan"},
      {"VERTEX_SE2 1.5 0 0 0", "vertex id"},
      {"VERTEX_SE2 1 0 0", "coordinate"},
      {"VERTEX_SE2 1 0 0 0 77", "77"},
      {"EDGE_SE2 0 1 1 0 0 1 0 0 1", "information"},
      {"EDGE_SE2 0 0 1 0 0 1 0 0 1 0 1", "vertex 0 to itself"},
      {"EDGE_SE2_XY 1 0 1 0 1 0 1", "vertex 0 is a VERTEX_XY here, but a VERTEX_SE2 on line 1"},
      {"EDGE_BEARING 0 1 0.5 1", "EDGE_BEARING"},
      {"VERTEX_SE3:QUAT 1 0 0 0 0 0 0 0", "zero quaternion"},
      {"EDGE_SE3:QUAT 1 2 0 0 0 0 0 0 0", "zero quaternion"},
      {"VERTEX_SE2 0 1 0 0", "vertex 0 is defined twice: line 1"},
      {"FIX 0 7", "vertex 7"}};
  for (const auto& [line, cause] : cases) {
    const Status status = Read(std::string("VERTEX_SE2 0 0 0 0\n") + line).status();
    EXPECT_EQ(status.code(), StatusCode::kInvalidInput) << line;
    EXPECT_THAT(status.message(), ::testing::AllOf(HasSubstr("a.g2o:2: "), HasSubstr(cause)));
  }
  EXPECT_THAT(Read("").status().message(), HasSubstr("empty"));
}

TEST_F(G2oTest, WritesAGraphMadeInCodeUnlessItIsBroken) {
  PoseGraph graph;
  graph.vertices = {{7}, {3}};
  graph.vertices[1].fixed = true;
  graph.edges = {{0, 1, {1, 2, 3}, {1, 0, 0, 1, 0, 1}}};
  const std::string path = folder_.Path("made.g2o");
  ASSERT_TRUE(WriteG2o(graph, path).ok());
  EXPECT_EQ(folder_.Read("made.g2o"),
            "VERTEX_SE2 3 0 0 0\nVERTEX_SE2 7 0 0 0\nFIX 3\nEDGE_SE2 7 3 1 2 3 1 0 0 1 0 1\n");
  graph.vertices[1].id = 7;
  EXPECT_THAT(WriteG2o(graph, path).message(), HasSubstr("two vertices have the id 7"));
  graph.edges[0].to = 2;
  EXPECT_THAT(WriteG2o(graph, path).message(), HasSubstr("edges[0] refers to vertices[2]"));
}

}  // namespace
}  // namespace piazzi
