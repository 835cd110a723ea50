// Small vertex separators, by the multilevel method (Hendrickson and Rothberg, 1998). Unlike METIS
// it has no global state, so threads can cut several graphs at once.
#pragma once

#include <cstdint>
#include <vector>

namespace piazzi::internal {

struct WeightedGraph {
  struct Edge {
    int32_t to, weight;
  };
  int32_t size() const { return static_cast<int32_t>(weights.size()); }

  std::vector<int32_t> weights;
  std::vector<int32_t> start = {0};  // Into `edges`, which lists each from both of its ends.
  std::vector<Edge> edges;
};

inline constexpr uint8_t kInSeparator = 2;

// For each vertex its side, 0 or 1, or kInSeparator. No edge joins the two sides.
std::vector<uint8_t> FindSeparator(const WeightedGraph& graph);

}  // namespace piazzi::internal
