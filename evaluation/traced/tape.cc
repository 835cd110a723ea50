#include "evaluation/traced/tape.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/fingerprint.h"

namespace piazzi::internal {
namespace {

// Adds what `results` need of the nodes to a graph, and returns their places there. What leads to a
// step is rounded as the front end rounds it, so that both land on the same side.
template <typename Leaf>
NodeIds Translate(const std::vector<Node>& nodes, const NodeIds& results, Graph& graph,
                  const Leaf& leaf) {
  enum Use : uint8_t { kUnused, kSmooth, kExact };
  std::vector<Use> uses(nodes.size(), kUnused);
  for (const NodeId id : results) uses[id] = kSmooth;
  for (size_t id = nodes.size(); id-- > 0;) {
    const auto& [op, operands] = nodes[id];
    for (int k = 0; uses[id] != kUnused && k < Arity(op); ++k) {
      uses[operands[k]] =
          std::max(uses[operands[k]], IsStep(op) || op == Op::kFmod ? kExact : uses[id]);
    }
  }
  NodeIds images(nodes.size());
  for (size_t id = 0; id < nodes.size(); ++id) {
    if (uses[id] == kUnused) continue;
    auto [op, operands] = nodes[id];
    for (int k = 0; k < Arity(op); ++k) operands[k] = images[operands[k]];
    const auto [a, b, c] = operands;
    images[id] = Arity(op) == 0       ? leaf(nodes[id])
                 : uses[id] == kExact ? graph.ApplyExactly(op, a, b, c)
                                      : graph.Apply(op, a, b, c);
  }
  NodeIds places;
  for (const NodeId id : results) places.push_back(images[id]);
  return places;
}

// Equal for nodes whose trees differ only in their constants and data.
std::vector<uint64_t> Shapes(const Tape& tape, bool gather_variables) {
  std::vector<uint64_t> shapes(tape.nodes.size());
  for (size_t id = 0; id < shapes.size(); ++id) {
    const auto& [op, operands] = tape.nodes[id];
    auto shape = static_cast<uint64_t>(op) + 1;
    if (op == Op::kInput && operands[0] < tape.variables) {
      shape = ~uint64_t{0} - (gather_variables ? 0 : operands[0]);
    }
    for (int k = 0; k < Arity(op); ++k) shape = shape * 0x9e3779b97f4a7c15 + shapes[operands[k]];
    shapes[id] = Scramble(shape);
  }
  return shapes;
}

// Walks the trees of a group's rows side by side. A bundle is a node of each, or one for all.
class Unifier {
 public:
  explicit Unifier(const Tape& tape) : tape_(tape) {}

  // The common tree. A leaf is a constant of the tape, or else an input with a place in `leaves`.
  std::vector<Node> nodes;
  std::vector<NodeIds> leaves;

  // -1 once there are more than `limit` nodes.
  NodeId Add(NodeIds root, size_t limit) {
    std::vector<Frame> stack;
    NodeId latest = Enter(std::move(root), stack);
    while (!stack.empty()) {
      if (nodes.size() + stack.size() > limit) return -1;
      Frame& top = stack.back();
      if (latest >= 0) top.node.operands[top.known++] = latest;
      if (top.known < Arity(top.node.op)) {
        NodeIds operands(top.bundle.size());
        for (size_t k = 0; k < operands.size(); ++k) {
          operands[k] = tape_.nodes[top.bundle[k]].operands[top.known];
        }
        latest = Enter(std::move(operands), stack);
        continue;
      }
      if (Arity(top.node.op) == 0) top.node = Leaf(top.bundle);
      latest = known_[std::move(top.bundle)] = static_cast<NodeId>(nodes.size());
      nodes.push_back(top.node);
      stack.pop_back();
    }
    return latest;
  }

 private:
  struct Frame {
    NodeIds bundle;
    Node node;
    int known = 0;  // Of its operands.
  };

  // The bundle's node, or -1 if that is yet to be made.
  NodeId Enter(NodeIds bundle, std::vector<Frame>& stack) {
    const Node& first = tape_.nodes[bundle[0]];
    const auto alike = [&](NodeId id) {
      return id == bundle[0] ||
             (first.op == Op::kConstant &&
              tape_.constants[tape_.nodes[id].operands[0]] == tape_.constants[first.operands[0]]);
    };
    if (std::all_of(bundle.begin(), bundle.end(), alike)) bundle = {bundle[0]};
    if (const auto entry = known_.find(bundle); entry != known_.end()) return entry->second;
    stack.push_back({std::move(bundle), {first.op, {}}});
    return -1;
  }

  Node Leaf(const NodeIds& bundle) {
    const Node& first = tape_.nodes[bundle[0]];
    if (bundle.size() == 1 && first.op == Op::kConstant) return first;
    leaves.push_back(bundle);
    return {Op::kInput, {static_cast<NodeId>(leaves.size() - 1)}};
  }

  const Tape& tape_;
  std::map<NodeIds, NodeId> known_;  // Bundles that differ mostly do so in their first node.
};

// `rows` are as in a RowGroup. False if the body has more than `limit` nodes, which it lowers.
bool MakeGroup(const Tape& tape, int32_t count, std::vector<int32_t> rows, size_t& limit,
               RowGroup& group) {
  constexpr size_t kMaxSweptNodes = 1 << 22;
  Unifier unifier(tape);
  NodeIds roots;
  for (auto first = rows.begin(); first != rows.end(); first += count) {
    NodeIds bundle(count);
    std::transform(first, first + count, bundle.begin(),
                   [&](int32_t row) { return tape.values[row]; });
    roots.push_back(unifier.Add(std::move(bundle), limit));
    if (roots.back() < 0) return false;
  }
  limit -= std::min(limit, unifier.nodes.size());

  std::vector<NodeIds>& leaves = unifier.leaves;
  std::vector<int32_t> order(leaves.size()), numbers(leaves.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end_of_variables =
      std::stable_partition(order.begin(), order.end(), [&](int32_t leaf) {
        const Node& first = tape.nodes[leaves[leaf][0]];
        return first.op == Op::kInput && first.operands[0] < tape.variables;
      });
  std::vector<bool> vary;
  for (const int32_t leaf : order) {
    numbers[leaf] = static_cast<int32_t>(vary.size());
    vary.push_back(leaves[leaf].size() > 1);
    group.sources.push_back(std::move(leaves[leaf]));
  }
  Expressions& body = group.body;
  body.variables = static_cast<int32_t>(end_of_variables - order.begin());
  body.inputs = static_cast<int32_t>(order.size());
  const size_t variables = body.variables;
  if (std::min(variables, roots.size()) * unifier.nodes.size() + variables * roots.size() >
      kMaxSweptNodes) {
    return false;
  }
  body.values = Translate(unifier.nodes, roots, body.graph, [&](const Node& leaf) {
    return leaf.op == Op::kInput ? body.graph.Input(numbers[leaf.operands[0]])
                                 : body.graph.Constant(tape.constants[leaf.operands[0]]);
  });
  Differentiate(body, count > 1 ? vary : std::vector<bool>());
  group.count = count;
  group.rows = std::move(rows);
  return true;
}

}  // namespace

std::vector<std::string> OperationNames() {
#define PIAZZI_NAME(op, function) #function,
  return {"constant",
          "input",
          "negate",
          "look_up",
          PIAZZI_UNARY_FUNCTIONS(PIAZZI_NAME) "add",
          "subtract",
          "multiply",
          "rounded_multiply",
          "divide",
          "less",
          "less_equal",
          "equal",
          PIAZZI_BINARY_FUNCTIONS(PIAZZI_NAME) "select"};
#undef PIAZZI_NAME
}

Expressions ToExpressions(const Tape& tape) {
  Expressions function;
  function.variables = tape.variables;
  function.inputs = tape.inputs;
  NodeIds results = tape.values;
  results.insert(results.end(), tape.jacobian.begin(), tape.jacobian.end());
  results = Translate(tape.nodes, results, function.graph, [&](const Node& leaf) {
    return leaf.op == Op::kInput ? function.graph.Input(leaf.operands[0])
                                 : function.graph.Constant(tape.constants[leaf.operands[0]]);
  });
  const auto middle = results.begin() + static_cast<ptrdiff_t>(tape.values.size());
  function.values.assign(results.begin(), middle);
  function.jacobian.assign(middle, results.end());
  return function;
}

std::vector<RowGroup> GroupRows(const Tape& tape, bool gather_variables) {
  constexpr size_t kMinTurns = 4;
  size_t limit = 1 << 15;
  const std::vector<uint64_t> shapes = Shapes(tape, gather_variables);
  std::unordered_map<uint64_t, size_t> places;
  std::vector<std::vector<int32_t>> alike;  // In the order of their first rows.
  for (size_t row = 0, place = 0; row < tape.values.size(); ++row) {
    const uint64_t shape = shapes[tape.values[row]];
    if (row == 0 || shape != shapes[tape.values[row - 1]]) {
      place = places.try_emplace(shape, alike.size()).first->second;
    }
    if (place == alike.size()) alike.emplace_back();
    alike[place].push_back(static_cast<int32_t>(row));
  }
  std::vector<RowGroup> groups;
  std::vector<int32_t> others;
  for (std::vector<int32_t>& rows : alike) {
    const auto count = static_cast<int32_t>(rows.size());
    if (rows.size() < kMinTurns) {
      others.insert(others.end(), rows.begin(), rows.end());
    } else if (!MakeGroup(tape, count, std::move(rows), limit, groups.emplace_back())) {
      return {};
    }
  }
  if (!others.empty() && !MakeGroup(tape, 1, others, limit, groups.emplace_back())) return {};
  return groups;
}

}  // namespace piazzi::internal
