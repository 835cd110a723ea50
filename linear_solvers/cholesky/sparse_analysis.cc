// From a pattern to supernodes. Everything here works on blocks, never on single rows.
#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cholesky/simplicial_kernels.h"
#include "linear_solvers/cholesky/ordering.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "linear_solvers/permutation.h"

namespace piazzi::internal {
namespace {

constexpr int32_t kNone = -1;

// The operations that eliminate `width` columns with `below` rows under them.
double EliminationFlops(double width, double below) {
  return width * (below * below + below * width + width * width / 3);
}

// A block column of the factor.
struct Column {
  int32_t parent = kNone;  // The position of its first block under the diagonal.
  int32_t blocks_below = 0;
  int64_t rows_below = 0;
};

struct EliminationTree {
  std::vector<int32_t> block_at;
  std::vector<Column> columns;  // By position.
  double flops = 0;
  int64_t height = 0;  // The most columns on a path to a root.
  int32_t fence = 0;   // No supernode has columns on both sides of this position.
};

// Row i of the factor has a block in each column on the tree's paths from the matrix's blocks in
// that row up to i. Walking those paths row by row finds both the tree and the columns' heights.
EliminationTree BuildTree(const BlockGraph& graph, std::vector<int32_t> order) {
  EliminationTree tree{std::move(order), std::vector<Column>(graph.blocks())};
  const std::vector<int32_t> position = Inverse(tree.block_at);
  std::vector<int32_t> last_row(graph.blocks());
  for (int32_t row = 0; row < graph.blocks(); ++row) {
    const int32_t block = tree.block_at[row], size = graph.size[block];
    last_row[row] = row;
    for (const int32_t neighbour : graph.Neighbours(block)) {
      if (position[neighbour] > row) continue;
      for (int32_t j = position[neighbour]; last_row[j] != row; j = tree.columns[j].parent) {
        Column& column = tree.columns[j];
        last_row[j] = row;
        if (column.parent == kNone) column.parent = row;
        ++column.blocks_below;
        column.rows_below += size;
      }
    }
  }
  std::vector<int64_t> path(graph.blocks());
  for (int32_t j = 0; j < graph.blocks(); ++j) {
    path[j] += graph.size[tree.block_at[j]];
    const int32_t parent = tree.columns[j].parent;
    int64_t& above = parent == kNone ? tree.height : path[parent];
    above = std::max(above, path[j]);
    tree.flops += EliminationFlops(graph.size[tree.block_at[j]],
                                   static_cast<double>(tree.columns[j].rows_below));
  }
  return tree;
}

// Joins a supernode to its parent where the arithmetic on the zeros that this stores takes less
// time than a separate update would. Returns for each column the last column of its supernode.
std::vector<int32_t> Amalgamate(const BlockGraph& graph, const EliminationTree& tree,
                                FactorForm form) {
  const bool gpu = form == FactorForm::kFrontal;
  const double flops_per_supernode = gpu ? 40000 : 4000, flops_per_scattered_entry = gpu ? 32 : 8;
  const int32_t count = graph.blocks();
  // Lists of children. The highest comes first, since it fits its parent best.
  std::vector<int32_t> first_child(count, kNone), sibling(count, kNone);
  for (int32_t j = 0; j < count; ++j) {
    if (tree.columns[j].parent == kNone) continue;
    int32_t* link = &first_child[tree.columns[j].parent];
    if (*link != kNone && tree.columns[*link].rows_below > tree.columns[j].rows_below) {
      link = &sibling[*link];
    }
    sibling[j] = std::exchange(*link, j);
  }
  std::vector<int32_t> last(count);
  std::vector<double> width(count);
  for (int32_t j = 0; j < count; ++j) {
    last[j] = j;
    width[j] = graph.size[tree.block_at[j]];
    for (int32_t child = first_child[j]; child != kNone; child = sibling[child]) {
      if (child < tree.fence && j >= tree.fence) continue;
      const auto apart = static_cast<double>(tree.columns[child].rows_below);
      const double joined = width[j] + static_cast<double>(tree.columns[j].rows_below);
      const double wasted =
          EliminationFlops(width[child], joined) - EliminationFlops(width[child], apart);
      if (wasted > flops_per_supernode + flops_per_scattered_entry * apart * apart / 2) continue;
      last[child] = j;
      width[j] += width[child];
    }
  }
  for (int32_t j = count - 1; j >= 0; --j) last[j] = last[last[j]];
  return last;
}

// New positions that put each supernode's columns together, straight after those of its subtree.
std::vector<int32_t> Postorder(const EliminationTree& tree, const std::vector<int32_t>& last) {
  const auto count = static_cast<int32_t>(last.size());
  std::vector<int32_t> own(count), subtree(count);
  for (int32_t j = 0; j < count; ++j) {
    ++own[last[j]];
    ++subtree[last[j]];
    const int32_t parent = tree.columns[j].parent;
    if (last[j] == j && parent != kNone) subtree[last[parent]] += subtree[j];
  }
  // Positions are handed out downwards, to a supernode's own columns and to its children.
  std::vector<int32_t> position(count), own_end(count), children_end(count);
  int32_t roots_end = count;
  for (int32_t j = count - 1; j >= 0; --j) {
    if (last[j] == j) {
      const int32_t parent = tree.columns[j].parent;
      int32_t& end = parent == kNone ? roots_end : children_end[last[parent]];
      own_end[j] = end;
      children_end[j] = end - own[j];
      end -= subtree[j];
    }
    position[j] = --own_end[last[j]];
  }
  return position;
}

// The walk of BuildTree again, over supernodes.
void ListRowsBelow(const BlockGraph& graph, SparseAnalysis& analysis) {
  const size_t count = analysis.first_position.size() - 1;
  std::vector<int32_t> node_of(graph.blocks()), parent(count, kNone), last_row(count, kNone);
  for (size_t node = 0; node < count; ++node) {
    for (int32_t p = analysis.first_position[node]; p < analysis.first_position[node + 1]; ++p) {
      node_of[analysis.block_at[p]] = static_cast<int32_t>(node);
    }
  }
  std::vector<int64_t> next = analysis.below_start;
  analysis.below.resize(next.back());
  for (int32_t row = 0; row < graph.blocks(); ++row) {
    const int32_t block = analysis.block_at[row], own = node_of[block];
    for (const int32_t neighbour : graph.Neighbours(block)) {
      for (int32_t node = node_of[neighbour]; node < own && last_row[node] != row;
           node = parent[node]) {
        last_row[node] = row;
        if (parent[node] == kNone) parent[node] = own;
        analysis.below[next[node]++] = row;
      }
    }
  }
}

SparseAnalysis FindSupernodes(const BlockGraph& graph, const EliminationTree& tree,
                              FillOrdering ordering, FactorForm form) {
  const std::vector<int32_t> last = Amalgamate(graph, tree, form);
  SparseAnalysis analysis;
  analysis.ordering = ordering;
  analysis.first_position = {0};
  analysis.below_start = {0};
  analysis.block_at.reserve(last.size());
  int64_t width = 0;
  for (const int32_t j : Inverse(Postorder(tree, last))) {
    analysis.block_at.push_back(tree.block_at[j]);
    width += graph.size[tree.block_at[j]];
    if (last[j] != j) continue;
    const Column& column = tree.columns[j];
    analysis.first_position.push_back(static_cast<int32_t>(analysis.block_at.size()));
    analysis.below_start.push_back(analysis.below_start.back() + column.blocks_below);
    analysis.factor_entries += width * (width + 1) / 2 + width * column.rows_below;
    analysis.flops +=
        EliminationFlops(static_cast<double>(width), static_cast<double>(column.rows_below));
    width = 0;
  }
  ListRowsBelow(graph, analysis);
  return analysis;
}

// Beyond this many products of two blocks, panels are faster, and threads could share them.
bool SimplicialPays(const BlockGraph& graph, const EliminationTree& tree) {
  constexpr double kMaxProducts = 1e6;
  double products = 0;
  for (const Column& column : tree.columns) {
    products += 0.5 * (column.blocks_below + 1.0) * (column.blocks_below + 2.0);
  }
  return products <= kMaxProducts &&
         std::all_of(graph.size.begin(), graph.size.end(),
                     [](int32_t size) { return size <= kLargestSimplicialBlock; });
}

SparseAnalysis KeepBlocksApart(const BlockGraph& graph, const EliminationTree& tree,
                               FillOrdering ordering) {
  SparseAnalysis analysis;
  analysis.ordering = ordering;
  analysis.form = FactorForm::kSimplicial;
  analysis.flops = tree.flops;
  analysis.block_at = tree.block_at;
  analysis.first_position.resize(graph.blocks() + 1);
  analysis.below_start.resize(graph.blocks() + 1);
  for (int32_t j = 0; j < graph.blocks(); ++j) {
    analysis.first_position[j + 1] = j + 1;
    analysis.below_start[j + 1] = analysis.below_start[j] + tree.columns[j].blocks_below;
  }
  analysis.factor_entries = (graph.blocks() + analysis.below_start.back()) *
                            int64_t{sizeof(SimplicialBlock) / sizeof(double)};
  ListRowsBelow(graph, analysis);
  return analysis;
}

struct Ordered {
  FillOrdering ordering;
  EliminationTree tree;
};

Ordered Order(const BlockGraph& graph, FillOrdering ordering, ThreadPool& threads) {
  return {ordering,
          BuildTree(graph, ordering == FillOrdering::kAmd     ? OrderByAmd(graph)
                           : ordering == FillOrdering::kMetis ? OrderByMetis(graph)
                                                              : OrderByDissection(graph, threads))};
}

// In flops. A GPU also waits for each column on the longest path.
double CostOf(const EliminationTree& tree, FactorForm form) {
  constexpr double kFlopsPerWait = 5e6;
  return tree.flops +
         (form == FactorForm::kFrontal ? kFlopsPerWait * static_cast<double>(tree.height) : 0);
}

// AMD is quick. Dissection often halves the work, and gives a low tree, but has to repay its time.
Ordered ChooseOrder(const BlockGraph& graph, FactorForm form, KnownOrder known,
                    ThreadPool& threads) {
  // That time, in flops of the factorisations that would have to be saved.
  constexpr double kFlopsPerBlock = 3e5, kFlopsPerLink = 2e4, kTimesOnGpu = 12;
  const double price = (kFlopsPerBlock * graph.blocks() + kFlopsPerLink * graph.start.back()) *
                       (form == FactorForm::kFrontal ? kTimesOnGpu : 1);
  Ordered first = known.block_at.empty()
                      ? Order(graph, FillOrdering::kAmd, threads)
                      : Ordered{known.ordering, BuildTree(graph, std::move(known.block_at))};
  if (first.ordering != FillOrdering::kAmd || CostOf(first.tree, form) <= price) return first;
  Ordered dissection = Order(graph, FillOrdering::kDissection, threads);
  return std::move(CostOf(dissection.tree, form) < CostOf(first.tree, form) ? dissection : first);
}

SparseAnalysis Finish(const BlockGraph& graph, const EliminationTree& tree, FillOrdering ordering,
                      FactorForm form) {
  return form == FactorForm::kSimplicial && SimplicialPays(graph, tree)
             ? KeepBlocksApart(graph, tree, ordering)
             : FindSupernodes(graph, tree, ordering, form);
}

}  // namespace

SparseAnalysis AnalyzePattern(const BlockPatternView& pattern, FillOrdering ordering,
                              FactorForm form, ThreadPool* threads, KnownOrder known) {
  if (threads == nullptr) {
    return AnalyzePattern(pattern, ordering, form, MakeThreadPool(1).get(), std::move(known));
  }
  const BlockGraph graph(pattern);
  const auto [taken, tree] = ordering == FillOrdering::kAuto
                                 ? ChooseOrder(graph, form, std::move(known), *threads)
                                 : Order(graph, ordering, *threads);
  return Finish(graph, tree, taken, form);
}

SparseAnalysis AnalyzeInOrder(const BlockPatternView& pattern, std::vector<int32_t> order,
                              FillOrdering ordering, FactorForm form) {
  const BlockGraph graph(pattern);
  return Finish(graph, BuildTree(graph, std::move(order)), ordering, form);
}

SparseAnalysis AnalyzeWithLast(const BlockPatternView& pattern, const std::vector<int32_t>& last) {
  const BlockGraph graph(pattern);
  std::vector<int32_t> order = OrderByAmd(graph);
  std::vector<bool> is_last(order.size());
  for (const int32_t block : last) is_last[block] = true;
  const auto others =
      std::remove_if(order.begin(), order.end(), [&](int32_t block) { return is_last[block]; });
  std::copy(last.begin(), last.end(), others);
  EliminationTree tree = BuildTree(graph, std::move(order));
  tree.fence = graph.blocks() - static_cast<int32_t>(last.size());
  return FindSupernodes(graph, tree, FillOrdering::kAmd, FactorForm::kSupernodal);
}

}  // namespace piazzi::internal
