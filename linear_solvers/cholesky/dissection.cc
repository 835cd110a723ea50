// Nested dissection, with a minimum-degree order inside the parts. Parts are independent, so
// threads share the ordering as they later do the factor.
#include <camd.h>
#include <glog/logging.h>

#include <algorithm>
#include <array>
#include <new>
#include <numeric>

#include "linear_solvers/cholesky/ordering.h"
#include "linear_solvers/cholesky/separator.h"

namespace piazzi::internal {
namespace {

class Dissection {
 public:
  explicit Dissection(const BlockGraph& graph)
      : graph_(graph), order_(graph.blocks()), local_(graph.blocks()) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  std::vector<int32_t> Run(ThreadPool& threads) {
    constexpr int64_t kMinLeaf = 32, kLeaves = 24;
    const int64_t leaf = std::max(kMinLeaf, graph_.blocks() / kLeaves);
    for (std::vector<Range> parts = {SetHubsAside()}; !parts.empty();) {
      std::vector<std::vector<Range>> halves(parts.size());
      threads.For(static_cast<int64_t>(parts.size()), [&](int64_t k, int) {
        for (int64_t i = parts[k].begin; i < parts[k].end; ++i)
          local_[order_[i]] = static_cast<int32_t>(i - parts[k].begin);
        if (parts[k].size() > leaf) halves[k] = Bisect(parts[k]);
        if (halves[k].empty()) OrderLeaf(parts[k]);
      });
      parts.clear();
      for (const std::vector<Range>& two : halves)
        parts.insert(parts.end(), two.begin(), two.end());
    }
    return std::move(order_);
  }

 private:
  // In place of a local number. A part's neighbours are its own blocks and those of these two
  // kinds.
  static constexpr int32_t kSeparator = -1, kHub = -2;

  // A block with very many neighbours, such as a shared camera, would bring all others close.
  Range SetHubsAside() {
    constexpr int64_t kTimesTheMean = 8, kFewNeighbours = 32;
    const int64_t most = kFewNeighbours + kTimesTheMean * graph_.start.back() / graph_.blocks();
    const auto hubs = std::stable_partition(order_.begin(), order_.end(), [&](int32_t block) {
      return graph_.Neighbours(block).size() <= most;
    });
    std::for_each(hubs, order_.end(), [&](int32_t block) { local_[block] = kHub; });
    return {0, hubs - order_.begin()};
  }

  // Orders a part as two halves and their separator, unless no cut is small.
  std::vector<Range> Bisect(Range part) {
    constexpr size_t kMinTimesSeparator = 2;
    WeightedGraph graph;
    for (int64_t k = part.begin; k < part.end; ++k) {
      graph.weights.push_back(graph_.size[order_[k]]);
      for (const int32_t other : graph_.Neighbours(order_[k])) {
        if (local_[other] >= 0) graph.edges.push_back({local_[other], 1});
      }
      graph.start.push_back(static_cast<int32_t>(graph.edges.size()));
    }
    std::array<std::vector<int32_t>, 3> sides;
    const int32_t* block = &order_[part.begin];
    for (const uint8_t side : FindSeparator(graph)) sides[side].push_back(*block++);
    if (std::min(sides[0].size(), sides[1].size()) <=
        kMinTimesSeparator * sides[kInSeparator].size())
      return {};

    auto next = order_.begin() + part.begin;
    for (const std::vector<int32_t>& side : sides) next = std::copy(side.begin(), side.end(), next);
    for (const int32_t member : sides[kInSeparator]) local_[member] = kSeparator;
    const int64_t middle = part.begin + static_cast<int64_t>(sides[0].size());
    return {{part.begin, middle}, {middle, middle + static_cast<int64_t>(sides[1].size())}};
  }

  // The separators around the leaf take part, and are bound to come last.
  void OrderLeaf(Range leaf) {
    const std::vector<int32_t> blocks(order_.begin() + leaf.begin, order_.begin() + leaf.end);
    const auto size = static_cast<int32_t>(blocks.size());
    std::vector<int32_t> halo;
    for (const int32_t block : blocks) {
      for (const int32_t other : graph_.Neighbours(block)) {
        if (local_[other] == kSeparator) halo.push_back(other);
      }
    }
    std::sort(halo.begin(), halo.end());
    halo.erase(std::unique(halo.begin(), halo.end()), halo.end());

    std::vector<int32_t> start = {0}, neighbours;
    for (const int32_t block : blocks) {
      for (const int32_t other : graph_.Neighbours(block)) {
        if (local_[other] >= 0) neighbours.push_back(local_[other]);
      }
      for (const int32_t other : graph_.Neighbours(block)) {
        if (local_[other] != kSeparator) continue;
        neighbours.push_back(
            size +
            static_cast<int32_t>(std::lower_bound(halo.begin(), halo.end(), other) - halo.begin()));
      }
      start.push_back(static_cast<int32_t>(neighbours.size()));
    }
    if (neighbours.empty()) return;
    const size_t count = blocks.size() + halo.size();
    start.resize(count + 1, start.back());
    std::vector<int32_t> stage(count, halo.empty() ? 0 : 1), ranks(count);
    std::fill_n(stage.begin(), size, 0);
    const int status = camd_order(static_cast<int32_t>(count), start.data(), neighbours.data(),
                                  ranks.data(), nullptr, nullptr, stage.data());
    if (status == CAMD_OUT_OF_MEMORY) throw std::bad_alloc();
    CHECK_EQ(status, CAMD_OK);
    int64_t next = leaf.begin;
    for (const int32_t rank : ranks) {
      if (rank < size) order_[next++] = blocks[rank];
    }
  }

  const BlockGraph& graph_;
  std::vector<int32_t> order_;  // A part is an ascending range of it.
  std::vector<int32_t> local_;  // Each block's number within its part.
};

}  // namespace

std::vector<int32_t> OrderByDissection(const BlockGraph& graph, ThreadPool& threads) {
  return graph.blocks() == 0 ? std::vector<int32_t>() : Dissection(graph).Run(threads);
}

}  // namespace piazzi::internal
