#include "piazzi/linear_solvers/ordering.h"

#include <amd.h>
#include <glog/logging.h>
#include <metis.h>

#include <csignal>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <new>
#include <numeric>

#include "piazzi/base/status.h"

namespace piazzi::internal {
namespace {

std::vector<int32_t> NaturalOrder(const BlockGraph& graph) {
  std::vector<int32_t> order(graph.blocks());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// METIS draws from the C library's one random generator, and sets handlers for two signals. While
// this lives it has a generator state to itself, so that its order repeats. Afterwards the
// program's own sequence and handlers are as they were.
class MetisTurn {
 public:
  MetisTurn() {
    sigaction(SIGABRT, nullptr, &on_abort_);
    sigaction(SIGTERM, nullptr, &on_termination_);
  }
  MetisTurn(const MetisTurn&) = delete;
  MetisTurn& operator=(const MetisTurn&) = delete;
  ~MetisTurn() {
    sigaction(SIGABRT, &on_abort_, nullptr);
    sigaction(SIGTERM, &on_termination_, nullptr);
    setstate(programs_state_);
  }

 private:
  static inline std::mutex mutex;
  std::lock_guard<std::mutex> lock_{mutex};
  alignas(int32_t) char state_[128] = {};
  char* programs_state_ = initstate(1, state_, sizeof(state_));
  struct sigaction on_abort_ = {}, on_termination_ = {};
};

}  // namespace

BlockGraph::BlockGraph(const BlockPatternView& pattern)
    : size(pattern.blocks), start(pattern.blocks + 1) {
  const int64_t links = 2 * (pattern.row_start[pattern.blocks] - pattern.blocks);
  if (links > std::numeric_limits<int32_t>::max()) {
    throw Failure(Unavailable("a sparse Cholesky factorisation takes fewer than 2^30 blocks"));
  }
  const auto for_each_link = [&](const auto& visit) {
    for (int32_t row = 0; row < pattern.blocks; ++row) {
      for (int64_t k = pattern.row_start[row]; k + 1 < pattern.row_start[row + 1]; ++k) {
        visit(row, pattern.column[k]);
        visit(pattern.column[k], row);
      }
    }
  };
  for_each_link([&](int32_t from, int32_t) { ++start[from + 1]; });
  std::partial_sum(start.begin(), start.end(), start.begin());
  neighbours.resize(links);
  std::vector<int32_t> next = start;
  for_each_link([&](int32_t from, int32_t to) { neighbours[next[from]++] = to; });
  for (int32_t block = 0; block < pattern.blocks; ++block) size[block] = pattern.size(block);
}

std::vector<int32_t> OrderByAmd(const BlockGraph& graph) {
  std::vector<int32_t> order = NaturalOrder(graph);
  if (graph.neighbours.empty()) return order;
  const int status = amd_order(graph.blocks(), graph.start.data(), graph.neighbours.data(),
                               order.data(), nullptr, nullptr);
  if (status == AMD_OUT_OF_MEMORY) throw std::bad_alloc();
  CHECK_EQ(status, AMD_OK);
  return order;
}

std::vector<int32_t> OrderByMetis(const BlockGraph& graph) {
  if (graph.neighbours.empty()) return NaturalOrder(graph);
  idx_t blocks = graph.blocks();
  std::vector<idx_t> start(graph.start.begin(), graph.start.end());
  std::vector<idx_t> neighbours(graph.neighbours.begin(), graph.neighbours.end());
  std::vector<idx_t> weights(graph.size.begin(), graph.size.end());
  std::vector<idx_t> order(blocks), position(blocks);
  const MetisTurn turn;
  const int status = METIS_NodeND(&blocks, start.data(), neighbours.data(), weights.data(), nullptr,
                                  order.data(), position.data());
  if (status == METIS_ERROR_MEMORY) throw std::bad_alloc();
  CHECK_EQ(status, METIS_OK);
  return {order.begin(), order.end()};
}

}  // namespace piazzi::internal
