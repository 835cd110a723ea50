// Solves a PoseGraph.
#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/problems/pose_graph/outliers.h"
#include "piazzi/problems/pose_graph/pose_graph.h"
#include "piazzi/solver/solve.h"

namespace piazzi {

// Where the solve of a graph starts.
enum class Start {
  kAuto,     // Both of the others, and the lower result is kept.
  kGiven,    // The vertices' values. Those without one are placed along the edges.
  kChordal,  // Chordal initialisation. Under a robust loss, it leaves out false edges.
};

// The general options, with those that only a graph has.
struct PoseGraphOptions : Options {
  Start start = Start::kAuto;
  Loss loss;  // For every edge.

  // Solves without the false edges, as SolveWithoutOutliers does. It trusts only odometry: the
  // edges between poses that are next to each other in the order of their ids.
  bool reject_outliers = false;
  double inlier_probability = kDefaultInlierProbability;

  // Replays the graph as a robot would build it: pose by pose in the order of their ids, with an
  // Update after each. `start` then has no effect, and an iteration is a twentieth of the poses.
  // With `reject_outliers`, each closure is judged as it comes, and all of them again from time to
  // time.
  bool incremental = false;
};

// The summary of the solve whose result was kept, but with the time of the whole call. The initial
// cost is that of Start::kGiven.
struct PoseGraphSummary : Summary {
  Start start = Start::kGiven;
  std::vector<int64_t> rejected;  // Ascending positions in `edges`. The final cost is without them.
  std::vector<int64_t> rejected_factors = {};  // The same in `factors`.
  std::vector<double> update_seconds = {};     // For each pose of an incremental solve.
};

// Gives every vertex its best value. In a connected part without a fixed vertex or a prior, the
// pose of lowest id stays where it is. Negative eigenvalues of information are taken as 0, with a
// warning. After an error the graph is as it was.
Result<PoseGraphSummary> SolvePoseGraph(PoseGraph& graph, const PoseGraphOptions& options,
                                        Context& context);
Result<PoseGraphSummary> SolvePoseGraph(PoseGraph& graph, const PoseGraphOptions& options = {});

// Gives every vertex its value at Start::kChordal, without solving.
Status InitializePoseGraph(PoseGraph& graph, Context& context);

}  // namespace piazzi
