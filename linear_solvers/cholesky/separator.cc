#include "linear_solvers/cholesky/separator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <queue>
#include <utility>

#include "piazzi/base/span.h"

namespace piazzi::internal {
namespace {

constexpr int32_t kNone = -1, kCoarsest = 80;

Span<const WeightedGraph::Edge> EdgesOf(const WeightedGraph& graph, int32_t vertex) {
  return {graph.edges.data() + graph.start[vertex], graph.start[vertex + 1] - graph.start[vertex]};
}

// Merges each vertex with the free neighbour to which it is most strongly tied, if there is one.
WeightedGraph Coarsen(const WeightedGraph& graph, int64_t total, std::vector<int32_t>& coarse_of) {
  const int64_t heaviest = 2 * total / kCoarsest;
  coarse_of.assign(graph.size(), kNone);
  std::vector<std::array<int32_t, 2>> pairs;
  pairs.reserve(graph.size());
  for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
    if (coarse_of[vertex] != kNone) continue;
    WeightedGraph::Edge best{vertex, 0};
    for (const WeightedGraph::Edge& edge : EdgesOf(graph, vertex)) {
      if (coarse_of[edge.to] == kNone &&
          graph.weights[vertex] + graph.weights[edge.to] <= heaviest &&
          int64_t{edge.weight} * graph.weights[best.to] >
              int64_t{best.weight} * graph.weights[edge.to]) {
        best = edge;
      }
    }
    coarse_of[vertex] = coarse_of[best.to] = static_cast<int32_t>(pairs.size());
    pairs.push_back({vertex, best.to != vertex ? best.to : kNone});
  }

  WeightedGraph coarse;
  coarse.weights.resize(pairs.size());
  coarse.start.reserve(pairs.size() + 1);
  coarse.edges.reserve(graph.edges.size());
  std::vector<int32_t> place(pairs.size(), kNone);  // Of the latest edge to each vertex.
  for (int32_t own = 0; own < coarse.size(); ++own) {
    for (const int32_t vertex : pairs[own]) {
      if (vertex == kNone) continue;
      coarse.weights[own] += graph.weights[vertex];
      for (const WeightedGraph::Edge& edge : EdgesOf(graph, vertex)) {
        const int32_t to = coarse_of[edge.to];
        if (place[to] >= coarse.start[own]) {
          coarse.edges[place[to]].weight += edge.weight;
        } else if (to != own) {
          place[to] = static_cast<int32_t>(coarse.edges.size());
          coarse.edges.push_back({to, edge.weight});
        }
      }
    }
    coarse.start.push_back(static_cast<int32_t>(coarse.edges.size()));
  }
  return coarse;
}

// A separator, which can improve itself by moves in the manner of Fiduccia and Mattheyses.
class Separator {
 public:
  Separator(const WeightedGraph& graph, std::vector<uint8_t> sides)
      : graph_(graph), sides_(std::move(sides)), gains_(graph.size()) {
    for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
      weights_[sides_[vertex]] += graph.weights[vertex];
      if (sides_[vertex] == kInSeparator) members_.push_back(vertex);
    }
    constexpr int kMaxPasses = 12;
    int side = weights_[0] < weights_[1] ? 0 : 1;
    for (int pass = 0, in_vain = 0; pass < kMaxPasses && in_vain < 2; ++pass, side = 1 - side) {
      in_vain = Grow(static_cast<uint8_t>(side)) ? 0 : in_vain + 1;
    }
  }

  std::vector<uint8_t> Release() { return std::move(sides_); }

  // The separator's weight, and more where the sides differ.
  double Cost() const {
    const auto a = static_cast<double>(weights_[0]), b = static_cast<double>(weights_[1]);
    const auto own = static_cast<double>(weights_[kInSeparator]), total = a + b + own;
    return (own + 1) * (1 + std::pow((a - b) / total, 2)) * total * total / std::pow(a + b + 1, 2);
  }

 private:
  void Move(int32_t vertex, uint8_t side) {
    weights_[sides_[vertex]] -= graph_.weights[vertex];
    weights_[side] += graph_.weights[vertex];
    sides_[vertex] = side;
  }

  // Moves members to one side, which draws their neighbours on the other into the separator. It
  // goes some way uphill, and keeps the moves up to the best state. True if there are any.
  bool Grow(uint8_t side) {
    constexpr size_t kMaxUphill = 400;
    const auto other = static_cast<uint8_t>(1 - side);
    const int64_t heaviest = (weights_[0] + weights_[1] + weights_[kInSeparator]) * 13 / 20;
    std::priority_queue<std::pair<int32_t, int32_t>> queue;
    const auto enter = [&](int32_t vertex) {
      gains_[vertex] = graph_.weights[vertex];
      for (const auto& edge : EdgesOf(graph_, vertex)) {
        if (sides_[edge.to] == other) gains_[vertex] -= graph_.weights[edge.to];
      }
      queue.emplace(gains_[vertex], vertex);
    };
    std::for_each(members_.begin(), members_.end(), enter);

    std::vector<std::pair<int32_t, uint8_t>> undo;
    const auto move = [&](int32_t vertex, uint8_t to) {
      undo.emplace_back(vertex, sides_[vertex]);
      Move(vertex, to);
    };
    const size_t patience = std::min(kMaxUphill, 3 * members_.size());
    size_t kept = 0;
    double best = Cost();
    for (size_t uphill = 0; !queue.empty() && uphill < patience;) {
      const auto [gain, vertex] = queue.top();
      queue.pop();
      if (sides_[vertex] != kInSeparator || gain != gains_[vertex]) continue;
      if (weights_[side] + graph_.weights[vertex] > heaviest) break;
      move(vertex, side);
      for (const auto& edge : EdgesOf(graph_, vertex)) {
        if (sides_[edge.to] != other) continue;
        move(edge.to, kInSeparator);
        enter(edge.to);
        for (const auto& next : EdgesOf(graph_, edge.to)) {
          if (sides_[next.to] == kInSeparator)
            queue.emplace(gains_[next.to] += graph_.weights[edge.to], next.to);
        }
      }
      ++uphill;
      if (Cost() >= best) continue;
      best = Cost();
      kept = undo.size();
      uphill = 0;
    }
    for (; undo.size() > kept; undo.pop_back()) Move(undo.back().first, undo.back().second);
    for (const auto& [vertex, from] : undo) {
      if (from == other) members_.push_back(vertex);
    }
    const auto has_left = [&](int32_t vertex) { return sides_[vertex] != kInSeparator; };
    members_.erase(std::remove_if(members_.begin(), members_.end(), has_left), members_.end());
    return kept > 0;
  }

  const WeightedGraph& graph_;
  std::vector<uint8_t> sides_;
  std::vector<int32_t> gains_, members_;
  std::array<int64_t, 3> weights_ = {};
};

// Side 0 grows breadth first from `root` to nearly half of the graph. Its front is the separator.
std::vector<uint8_t> GrowFrom(const WeightedGraph& graph, int64_t total, int32_t root) {
  std::vector<uint8_t> sides(graph.size(), 1);
  std::vector<int32_t> queue;
  int64_t weight = 0;
  for (size_t head = 0; 5 * weight < 2 * total; ++head) {
    while (head == queue.size() && sides[root] != 1) root = (root + 1) % graph.size();
    if (head == queue.size()) queue.push_back(root);
    sides[queue[head]] = 0;
    weight += graph.weights[queue[head]];
    for (const auto& edge : EdgesOf(graph, queue[head])) {
      if (sides[edge.to] != 1) continue;
      sides[edge.to] = kInSeparator;
      queue.push_back(edge.to);
    }
  }
  return sides;
}

// Several cuts of the coarsest graph are refined for as long as the graphs are small, since a
// coarse one says little about which will be best.
std::vector<std::vector<uint8_t>> Separate(const WeightedGraph& graph, int64_t total,
                                           size_t small) {
  constexpr int kTries = 6;
  std::vector<int32_t> coarse_of;
  WeightedGraph coarse;
  if (graph.size() > kCoarsest) coarse = Coarsen(graph, total, coarse_of);
  std::vector<std::vector<uint8_t>> cuts;
  if (coarse.size() == 0 || coarse.size() > graph.size() - graph.size() / 10) {
    for (int64_t k = 0; k < kTries; ++k)
      cuts.push_back(GrowFrom(graph, total, static_cast<int32_t>(k * graph.size() / kTries)));
  } else {
    for (const std::vector<uint8_t>& cut : Separate(coarse, total, small)) {
      std::vector<uint8_t>& sides = cuts.emplace_back(graph.size());
      std::transform(coarse_of.begin(), coarse_of.end(), sides.begin(),
                     [&](int32_t vertex) { return cut[vertex]; });
    }
  }
  std::vector<double> costs;
  for (std::vector<uint8_t>& sides : cuts) {
    Separator separator(graph, std::move(sides));
    costs.push_back(separator.Cost());
    sides = separator.Release();
  }
  if (graph.edges.size() < small) return cuts;
  return {std::move(cuts[std::min_element(costs.begin(), costs.end()) - costs.begin()])};
}

}  // namespace

std::vector<uint8_t> FindSeparator(const WeightedGraph& graph) {
  constexpr size_t kSmallShare = 12;
  const int64_t total = std::accumulate(graph.weights.begin(), graph.weights.end(), int64_t{0});
  return std::move(Separate(graph, total, graph.edges.size() / kSmallShare).front());
}

}  // namespace piazzi::internal
