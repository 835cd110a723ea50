#include "evaluation/traced/graph.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/fingerprint.h"
#include "piazzi/math/internal/residual_chunk.h"

namespace piazzi::internal {
namespace {

double Compute(Op op, double a, double b) {
  constexpr int32_t kSecond = kChunk;
  double registers[3 * kChunk] = {};
  registers[0] = a;
  registers[kSecond] = b;
  const Instruction code[] = {{op, 0, 0, kSecond}};
  Interpret({code, nullptr, {}, 1, registers});
  return registers[0];
}

}  // namespace

size_t Graph::Hash::operator()(const Node& node) const {
  uint64_t halves[2];
  std::memcpy(halves, &node, sizeof(halves));
  return Scramble(Scramble(halves[0]) + halves[1]);
}

Graph::Graph() {
  Constant(0);
  Constant(1);
}

NodeId Graph::Intern(const Node& node) {
  const auto [entry, added] = ids_.try_emplace(node, size());
  if (added) nodes_.push_back(node);
  return entry->second;
}

NodeId Graph::Find(Op op, NodeId a) const {
  const auto entry = ids_.find({op, {a}});
  return entry == ids_.end() ? -1 : entry->second;
}

// A constant keeps its bits in place of operands.
NodeId Graph::Constant(double value) {
  Node node{Op::kConstant, {}};
  if (value != 0) std::memcpy(node.operands.data(), &value, sizeof(value));
  return Intern(node);
}

std::optional<double> Graph::ConstantOf(NodeId id) const {
  if (nodes_[id].op != Op::kConstant) return std::nullopt;
  double value = 0;
  std::memcpy(&value, nodes_[id].operands.data(), sizeof(value));
  return value;
}

NodeId Graph::Plain(Op op, NodeId a, NodeId b) {
  const std::optional<double> x = ConstantOf(a), y = ConstantOf(b);
  return x && y && op != Op::kLookUp ? Constant(Compute(op, *x, *y)) : Intern({op, {a, b}});
}

// Negations move outwards through products, until a sum takes them in.
NodeId Graph::Negate(NodeId a) {
  const NodeId inner = Within(Op::kNegate, a);
  return inner >= 0 ? inner : Plain(Op::kNegate, a);
}

NodeId Graph::Add(NodeId a, NodeId b) {
  if (a == kZero || b == kZero) return a == kZero ? b : a;
  const NodeId minus_a = Within(Op::kNegate, a), minus_b = Within(Op::kNegate, b);
  if (minus_a >= 0 && minus_b >= 0) return Negate(Add(minus_a, minus_b));
  if (minus_b >= 0) return Plain(Op::kSubtract, a, minus_b);
  if (minus_a >= 0) return Plain(Op::kSubtract, b, minus_a);
  return Plain(Op::kAdd, std::min(a, b), std::max(a, b));
}

NodeId Graph::Multiply(NodeId a, NodeId b) {
  if (ConstantOf(b) || (!ConstantOf(a) && b < a)) std::swap(a, b);  // A constant comes first.
  if (a == kZero || b == kZero) return kZero;
  if (a == kOne) return b;
  if (const NodeId inner = Within(Op::kNegate, a); inner >= 0) return Negate(Multiply(inner, b));
  if (const NodeId inner = Within(Op::kNegate, b); inner >= 0) return Negate(Multiply(a, inner));
  const std::optional<double> factor = ConstantOf(a);
  if (factor == -1) return Negate(b);
  if (const NodeId inner = Within(Op::kMultiply, b); factor && inner >= 0) {
    const double both = *factor * ConstantOf(inner).value_or(0);
    if (std::isnormal(both)) return Multiply(Constant(both), nodes_[b].operands[1]);
  }
  return Plain(Op::kMultiply, a, b);
}

NodeId Graph::Reciprocal(NodeId a) {
  const NodeId inner = Within(Op::kNegate, a);
  return inner >= 0 ? Negate(Reciprocal(inner)) : Plain(Op::kDivide, kOne, a);
}

bool Graph::IsNot(NodeId id) const {
  return nodes_[id] == Node{Op::kSelect, {nodes_[id].operands[0], kZero, kOne}};
}

NodeId Graph::Select(NodeId condition, NodeId a, NodeId b) {
  if (const std::optional<double> known = ConstantOf(condition)) return *known != 0 ? a : b;
  if (a == b) return a;
  if (a == kOne && b == kZero) return condition;
  if (IsNot(condition)) return Select(nodes_[condition].operands[0], b, a);
  if (Within(Op::kSelect, a) == condition) return Select(condition, nodes_[a].operands[1], b);
  if (Within(Op::kSelect, b) == condition) return Select(condition, a, nodes_[b].operands[2]);
  return Intern({Op::kSelect, {condition, a, b}});
}

NodeId Graph::Or(NodeId a, NodeId b) {
  if (IsNot(a) && nodes_[a].operands[0] == b) return kOne;
  return a == b ? a : Select(a, kOne, b);
}

NodeId Graph::Power(NodeId base, NodeId exponent) {
  constexpr double kMaxProduct = 32;
  const double power = ConstantOf(exponent).value_or(NAN);
  if (!(std::abs(power) <= kMaxProduct) || 2 * power != std::floor(2 * power)) {
    return Plain(Op::kPow, base, exponent);
  }
  auto whole = static_cast<int>(std::abs(power));
  NodeId product = std::abs(power) > whole ? Plain(Op::kSqrt, base) : kOne;
  for (NodeId square = base; whole > 0; whole /= 2, square = Multiply(square, square)) {
    if (whole % 2 == 1) product = Multiply(product, square);
  }
  return power < 0 ? Reciprocal(product) : product;
}

NodeId Graph::Apply(Op op, NodeId a, NodeId b, NodeId c) {
  switch (op) {
    case Op::kNegate:
      return Negate(a);
    case Op::kAdd:
      return Add(a, b);
    case Op::kSubtract:
      return Subtract(a, b);
    case Op::kMultiply:
      return Multiply(a, b);
    case Op::kDivide:
      return Multiply(a, Reciprocal(b));
    case Op::kPow:
      return Power(a, b);
    case Op::kSelect:
      return Select(a, b, c);
    default:
      return Plain(op, a, b);
  }
}

NodeId Graph::ApplyExactly(Op op, NodeId a, NodeId b, NodeId c) {
  if (op == Op::kDivide) return Plain(op, a, b);
  if (op == Op::kPow && ConstantOf(b) == 2) return ApplyExactly(Op::kMultiply, a, a);
  if (op != Op::kMultiply || std::min(a, b) <= kOne) return Apply(op, a, b, c);
  return Plain(Op::kRoundedMultiply, std::min(a, b), std::max(a, b));
}

NodeIds Graph::Schedule(const NodeIds& results) const {
  NodeIds order, pending(results.rbegin(), results.rend());
  std::vector<bool> done(nodes_.size());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    const size_t depth = pending.size();
    for (int k = done[id] ? 0 : Arity(nodes_[id].op); k-- > 0;) {
      if (!done[nodes_[id].operands[k]]) pending.push_back(nodes_[id].operands[k]);
    }
    if (pending.size() > depth) continue;
    pending.pop_back();
    if (!done[id]) order.push_back(id);
    done[id] = true;
  }
  return order;
}

NodeIds Graph::Substitute(const NodeIds& results, const NodeIds& inputs) {
  NodeIds images(nodes_.size());
  for (const NodeId id : Schedule(results)) {
    auto [op, operands] = nodes_[id];
    for (int k = 0; k < Arity(op); ++k) operands[k] = images[operands[k]];
    const auto [a, b, c] = operands;
    if (op == Op::kInput && a < static_cast<int32_t>(inputs.size())) {
      images[id] = inputs[a];
    } else if (Node{op, operands} == nodes_[id]) {
      images[id] = id;
    } else {
      images[id] = op == Op::kDivide ? Plain(op, a, b) : Apply(op, a, b, c);
    }
  }
  NodeIds replaced;
  for (const NodeId id : results) replaced.push_back(images[id]);
  return replaced;
}

}  // namespace piazzi::internal
