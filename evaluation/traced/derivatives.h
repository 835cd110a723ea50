// Exact derivatives of expressions, as further expressions of their graph.
#pragma once

#include <vector>

#include "evaluation/traced/graph.h"

namespace piazzi::internal {

// The derivative of each result along a direction, which has an entry for each of the first inputs.
NodeIds Directional(Graph& graph, const NodeIds& results, const NodeIds& direction);

// The derivatives of a result by the first `count` inputs.
NodeIds Gradient(Graph& graph, NodeId result, int32_t count);

// A vector function of its first `variables` inputs. The other inputs are data.
struct Expressions {
  Graph graph;
  int32_t variables = 0, inputs = 0;
  NodeIds values;
  NodeIds jacobian;  // Row-major.

  // A function can be smooth where the expression for it is not, as Rodrigues' formula is at the
  // zero rotation. `singularities` counts the roots, guarded quotients and equalities that are at
  // such a point. If moving the variables that are `nudged` a little, up or else down, lowers the
  // count, the Jacobian is taken there.
  NodeId singularities = Graph::kZero;
  std::vector<bool> nudged;
};

// How far a variable is nudged, as a share of its size, or from 0. No two are moved alike.
double NudgeOf(int32_t variable);

// Completes a function whose values are set, by forward or reverse mode, whichever gives less work.
// If the function runs in a loop, the inputs that `vary` are all that makes work.
void Differentiate(Expressions& function, const std::vector<bool>& vary = {});

}  // namespace piazzi::internal
