// Scalar expressions. A graph simplifies each as it is added, and holds equal ones once.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "kernels/vector/interpreter.h"

namespace piazzi::internal {

using NodeId = int32_t;
using NodeIds = std::vector<NodeId>;

// How many operands an operation of a graph has.
inline int Arity(Op op) {
  return op < Op::kNegate ? 0 : op < Op::kAdd ? 1 : op < Op::kSelect ? 2 : 3;
}
// Whether its result jumps, so that the last bit of an operand can matter.
inline bool IsStep(Op op) {
  return op == Op::kFloor || op == Op::kRint || op == Op::kLookUp ||
         (op >= Op::kLess && op <= Op::kEqual);
}

// Operands come before their node. An input has its number as its first operand.
struct Node {
  Op op;
  std::array<NodeId, 3> operands;

  bool operator==(const Node& other) const { return op == other.op && operands == other.operands; }
};

class Graph {
 public:
  static constexpr NodeId kZero = 0, kOne = 1;

  Graph();

  int32_t size() const { return static_cast<int32_t>(nodes_.size()); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  std::optional<double> ConstantOf(NodeId id) const;
  // -1 if there is no such node.
  NodeId Find(Op op, NodeId a) const;

  NodeId Constant(double value);
  NodeId Input(int32_t number) { return Intern({Op::kInput, {number}}); }
  // Results may differ from the plain operation's in the last bits, and a product with 0 is 0.
  NodeId Apply(Op op, NodeId a, NodeId b = 0, NodeId c = 0);
  // The same, but products and quotients are rounded as IEEE 754 has them.
  NodeId ApplyExactly(Op op, NodeId a, NodeId b = 0, NodeId c = 0);

  NodeId Negate(NodeId a);
  NodeId Add(NodeId a, NodeId b);
  NodeId Subtract(NodeId a, NodeId b) { return Add(a, Negate(b)); }
  NodeId Multiply(NodeId a, NodeId b);
  NodeId Reciprocal(NodeId a);
  NodeId Select(NodeId condition, NodeId a, NodeId b);
  NodeId Not(NodeId a) { return Select(a, kZero, kOne); }
  NodeId And(NodeId a, NodeId b) { return a == b ? a : Select(a, b, kZero); }
  NodeId Or(NodeId a, NodeId b);

  // What `results` need, each after its operands and as late as it can be.
  NodeIds Schedule(const NodeIds& results) const;
  // The results again, with each of the first inputs replaced.
  NodeIds Substitute(const NodeIds& results, const NodeIds& inputs);

 private:
  struct Hash {
    size_t operator()(const Node& node) const;
  };

  NodeId Intern(const Node& node);
  // Folds constants, and nothing else.
  NodeId Plain(Op op, NodeId a, NodeId b = 0);
  NodeId Power(NodeId base, NodeId exponent);
  // The operand of a node with that operation, or -1.
  NodeId Within(Op op, NodeId id) const {
    return nodes_[id].op == op ? nodes_[id].operands[0] : -1;
  }
  bool IsNot(NodeId id) const;

  std::vector<Node> nodes_;
  std::unordered_map<Node, NodeId, Hash> ids_;
};

}  // namespace piazzi::internal
