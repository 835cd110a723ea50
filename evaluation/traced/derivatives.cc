#include "evaluation/traced/derivatives.h"

#include <algorithm>
#include <cmath>

namespace piazzi::internal {
namespace {

constexpr NodeId kZero = Graph::kZero, kOne = Graph::kOne;

// Writes the rules below in infix form.
struct Term {
  Graph& graph;
  NodeId id;

  Term Of(Op op) const { return {graph, graph.Apply(op, id)}; }
  Term Number(double value) const { return {graph, graph.Constant(value)}; }
  Term Inverse() const { return {graph, graph.Reciprocal(id)}; }
  // An infinite slope is taken as 0, or it would spoil a derivative that a zero factor removes.
  Term UnlessZero(const Term& base) const {
    return {graph, graph.Select(graph.Apply(Op::kEqual, base.id, kZero), kZero, id)};
  }
  Term InverseRoot() const { return Of(Op::kSqrt).Inverse().UnlessZero(*this); }

  Term operator-() const { return {graph, graph.Negate(id)}; }
  Term operator+(const Term& b) const { return {graph, graph.Add(id, b.id)}; }
  Term operator-(const Term& b) const { return {graph, graph.Subtract(id, b.id)}; }
  Term operator*(const Term& b) const { return {graph, graph.Multiply(id, b.id)}; }
  Term operator*(double factor) const { return *this * Number(factor); }
};

// The derivative of a node other than a selection by one of its operands.
Term Slope(Graph& graph, NodeId id, int operand) {
  const Node node = graph[id];
  const Term f{graph, id}, x{graph, node.operands[0]}, y{graph, node.operands[1]}, one{graph, kOne};
  const bool first = operand == 0;
  switch (node.op) {
    case Op::kNegate:
      return -one;
    case Op::kAbs:
      return {graph, graph.Select(graph.Apply(Op::kLess, x.id, kZero), (-one).id, kOne)};
    case Op::kSqrt:
      return x.InverseRoot() * 0.5;
    case Op::kCbrt:
      return (f * f * 3).Inverse().UnlessZero(x);
    case Op::kExp:
      return f;
    case Op::kExpm1:
      return x.Of(Op::kExp);
    case Op::kLog:
      return x.Inverse();
    case Op::kLog1p:
      return (one + x).Inverse();
    case Op::kSin:
      return x.Of(Op::kCos);
    case Op::kCos:
      return -x.Of(Op::kSin);
    case Op::kTan:
      return one + f * f;
    case Op::kAsin:
      return ((one - x) * (one + x)).InverseRoot();
    case Op::kAcos:
      return -((one - x) * (one + x)).InverseRoot();
    case Op::kAtan:
      return (one + x * x).Inverse();
    case Op::kSinh:
      return x.Of(Op::kCosh);
    case Op::kCosh:
      return x.Of(Op::kSinh);
    case Op::kTanh:
      return one - f * f;
    case Op::kAsinh:
      return (one + x * x).Of(Op::kSqrt).Inverse();
    case Op::kAcosh:
      return ((x - one) * (x + one)).InverseRoot();
    case Op::kAtanh:
      return ((one - x) * (one + x)).Inverse();
    case Op::kErf:
      return (-(x * x)).Of(Op::kExp) * M_2_SQRTPI;
    case Op::kErfc:
      return (-(x * x)).Of(Op::kExp) * -M_2_SQRTPI;
    case Op::kErfcx:
      return x * f * 2 - one * M_2_SQRTPI;
    case Op::kAdd:
      return one;
    case Op::kSubtract:
      return first ? one : -one;
    case Op::kMultiply:
    case Op::kRoundedMultiply:
      return first ? y : x;
    case Op::kDivide:
      return first ? y.Inverse() : -(f * y.Inverse());
    case Op::kPow:
      return (first ? y * f * x.Inverse() : f * x.Of(Op::kLog)).UnlessZero(x);
    case Op::kAtan2:
      return (first ? y : -x) * (x * x + y * y).Inverse().UnlessZero(x * x + y * y);
    case Op::kFmod:
      return first ? one : ((f - x) * y.Inverse()).Of(Op::kRint);
    default:
      return {graph, kZero};
  }
}

// The operands through which a node has derivatives start with this one.
int FirstSmoothOperand(Op op) { return IsStep(op) ? Arity(op) : op == Op::kSelect ? 1 : 0; }

// The nodes of `order` that have derivatives by the first `count` inputs.
std::vector<bool> Active(const Graph& graph, const NodeIds& order, int32_t count) {
  std::vector<bool> active(graph.size());
  for (const NodeId id : order) {
    const auto& [op, operands] = graph[id];
    active[id] = op == Op::kInput && operands[0] < count;
    for (int k = FirstSmoothOperand(op); k < Arity(op); ++k) {
      if (active[operands[k]]) active[id] = true;
    }
  }
  return active;
}

// The nodes of `order` that come of an exponential, and so may overflow at ordinary inputs.
std::vector<bool> Explosive(const Graph& graph, const NodeIds& order) {
  std::vector<bool> explosive(graph.size());
  for (const NodeId id : order) {
    const auto& [op, operands] = graph[id];
    explosive[id] =
        op == Op::kExp || op == Op::kExpm1 || op == Op::kSinh || op == Op::kCosh || op == Op::kPow;
    for (int k = 0; k < Arity(op); ++k) explosive[id] = explosive[id] || explosive[operands[k]];
  }
  return explosive;
}

// A derivative, which is `value` where `condition` holds and else 0. The value may be NaN there,
// as on the side of a selection that is not chosen, which a factor of 0 would not remove.
struct Guarded {
  NodeId condition = kZero, value = kZero;

  NodeId Resolved(Graph& graph) const { return graph.Select(condition, value, kZero); }
  void Add(Graph& graph, const Guarded& other) {
    if (value == kZero) {
      *this = other;
    } else if (condition == other.condition) {
      value = graph.Add(value, other.value);
    } else {
      *this = {graph.Or(condition, other.condition),
               graph.Add(Resolved(graph), other.Resolved(graph))};
    }
  }
};

// Takes a derivative between a node and one of its operands, in either direction.
Guarded Chain(Graph& graph, NodeId id, int operand, Guarded through,
              const std::vector<bool>& explosive) {
  constexpr double kAllButInfinite = 1e300;
  const auto [op, operands] = graph[id];
  if (op == Op::kSelect) {
    return {graph.And(through.condition, operand == 1 ? operands[0] : graph.Not(operands[0])),
            through.value};
  }
  const Term x{graph, operands[operand]}, value{graph, through.value};
  // These level off, as 1 / (1 + exp(x)) does, and have no slope where their operand overflows.
  const bool divisor = op == Op::kDivide && operand == 1;
  const bool levels_off = divisor || op == Op::kExp || op == Op::kExpm1 || op == Op::kTanh ||
                          op == Op::kAtan || op == Op::kErf || op == Op::kErfc;
  if (!levels_off || !explosive[x.id])
    return {through.condition, (value * Slope(graph, id, operand)).id};
  const NodeId finite = graph.Apply(Op::kLess, x.Of(Op::kAbs).id, graph.Constant(kAllButInfinite));
  // The square of the divisor's inverse could underflow.
  const Term product =
      divisor ? -(value * Term{graph, id} * x.Inverse()) : value * Slope(graph, id, operand);
  return {graph.And(through.condition, finite), product.id};
}

NodeIds Forward(Graph& graph, const NodeIds& order, const std::vector<bool>& explosive,
                const NodeIds& results, const NodeIds& direction) {
  NodeIds tangents(*std::max_element(order.begin(), order.end()) + size_t{1}, kZero);
  for (const NodeId id : order) {
    const auto [op, operands] = graph[id];
    const auto [a, b, c] = operands;
    if (op == Op::kInput && a < static_cast<int32_t>(direction.size())) tangents[id] = direction[a];
    if (op == Op::kSelect) {
      tangents[id] = graph.Select(a, tangents[b], tangents[c]);
      continue;
    }
    for (int k = FirstSmoothOperand(op); k < Arity(op); ++k) {
      if (tangents[operands[k]] == kZero) continue;
      const Guarded term = Chain(graph, id, k, {kOne, tangents[operands[k]]}, explosive);
      tangents[id] = graph.Add(tangents[id], term.Resolved(graph));
    }
  }
  NodeIds derivatives;
  for (const NodeId id : results) derivatives.push_back(tangents[id]);
  return derivatives;
}

// The operations that a schedule takes, in multiplications.
double WorkOf(const Graph& graph, const NodeIds& results, const std::vector<bool>& vary) {
  constexpr double kFunction = 10, kOutsideLoop = 0.05;
  std::vector<bool> varies(graph.size(), vary.empty());
  double work = 0;
  for (const NodeId id : graph.Schedule(results)) {
    const auto& [op, operands] = graph[id];
    if (op == Op::kInput && !vary.empty()) varies[id] = vary[operands[0]];
    for (int k = 0; k < Arity(op); ++k) varies[id] = varies[id] || varies[operands[k]];
    const bool function = (op >= Op::kSqrt && op < Op::kAdd) || op == Op::kDivide || op == Op::kPow;
    if (op > Op::kNegate) work += (function ? kFunction : 1) * (varies[id] ? 1 : kOutsideLoop);
  }
  return work;
}

// The condition under which the node's derivatives cannot be trusted. Beyond a domain's edge it
// holds too, so that no nudge leads there.
NodeId IsSingular(Graph& graph, NodeId id, const std::vector<bool>& active, bool guarded) {
  const auto [op, operands] = graph[id];
  const Term x{graph, operands[0]}, y{graph, operands[1]};
  const auto at_most = [&](NodeId a, NodeId b) { return graph.Apply(Op::kLessEqual, a, b); };
  const auto is_zero = [&](NodeId a) {
    return graph[a].op == Op::kSqrt ? at_most(graph[a].operands[0], kZero)
                                    : graph.Apply(Op::kEqual, a, kZero);
  };
  switch (op) {
    case Op::kSqrt:
    case Op::kPow:
      return active[x.id] ? at_most(x.id, kZero) : kZero;
    case Op::kCbrt:
      return active[x.id] ? is_zero(x.id) : kZero;
    case Op::kAsin:
    case Op::kAcos:
      return active[x.id] ? at_most(kOne, x.Of(Op::kAbs).id) : kZero;
    case Op::kAcosh:
      return active[x.id] ? at_most(x.id, kOne) : kZero;
    case Op::kAtan2:
      return active[id] ? at_most((x * x + y * y).id, kZero) : kZero;
    case Op::kDivide:
      return guarded && active[y.id] ? is_zero(y.id) : kZero;
    case Op::kEqual:
      if (x.id == y.id || !(active[x.id] || active[y.id])) return kZero;
      return y.id == kZero ? is_zero(x.id) : id;
    default:
      return kZero;
  }
}

void FindSingularities(Expressions& function, const NodeIds& order) {
  Graph& graph = function.graph;
  const std::vector<bool> active = Active(graph, order, function.variables);
  std::vector<bool> guarded(graph.size());  // A selection may discard it.
  NodeIds conditions;
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const auto [op, operands] = graph[*id];
    for (int k = 0; k < Arity(op); ++k) {
      if (op == Op::kSelect || guarded[*id]) guarded[operands[k]] = true;
    }
    conditions.push_back(IsSingular(graph, *id, active, guarded[*id]));
  }
  std::sort(conditions.begin(), conditions.end());
  conditions.erase(std::unique(conditions.begin(), conditions.end()), conditions.end());
  for (const NodeId condition : conditions)
    function.singularities = graph.Add(function.singularities, condition);
  function.nudged.assign(function.variables, false);
  for (const NodeId id : graph.Schedule({function.singularities})) {
    const auto& [op, operands] = graph[id];
    if (op == Op::kInput && operands[0] < function.variables) function.nudged[operands[0]] = true;
  }
}

}  // namespace

NodeIds Directional(Graph& graph, const NodeIds& results, const NodeIds& direction) {
  const NodeIds order = graph.Schedule(results);
  return Forward(graph, order, Explosive(graph, order), results, direction);
}

NodeIds Gradient(Graph& graph, NodeId result, int32_t count) {
  const NodeIds order = graph.Schedule({result});
  const std::vector<bool> active = Active(graph, order, count), explosive = Explosive(graph, order);
  std::vector<Guarded> adjoints(result + size_t{1});
  adjoints[result] = {kOne, kOne};
  NodeIds gradient(count, kZero);
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const auto [op, operands] = graph[*id];
    const Guarded own = adjoints[*id];
    if (!active[*id] || own.value == kZero) continue;
    if (op == Op::kInput) gradient[operands[0]] = own.Resolved(graph);
    for (int k = FirstSmoothOperand(op); k < Arity(op); ++k) {
      if (active[operands[k]])
        adjoints[operands[k]].Add(graph, Chain(graph, *id, k, own, explosive));
    }
  }
  return gradient;
}

// Enough to leave the guards that people write around a zero angle.
double NudgeOf(int32_t variable) {
  constexpr double kMinNudge = 0x1p-22, kGoldenRatio = 1.618033988749895;
  return kMinNudge * (1 + std::fmod(variable * kGoldenRatio, 1));
}

void Differentiate(Expressions& function, const std::vector<bool>& vary) {
  constexpr size_t kMaxSweepRatio = 8;  // Beyond it, the mode with more sweeps is not even tried.
  Graph& graph = function.graph;
  const NodeIds order = graph.Schedule(function.values);
  FindSingularities(function, order);
  const size_t rows = function.values.size(), columns = function.variables;
  NodeIds forward, reverse;
  if (columns <= kMaxSweepRatio * rows) {
    const std::vector<bool> explosive = Explosive(graph, order);
    forward.resize(rows * columns);
    for (size_t column = 0; column < columns; ++column) {
      NodeIds direction(column + 1, kZero);
      direction.back() = kOne;
      const NodeIds derivatives = Forward(graph, order, explosive, function.values, direction);
      for (size_t row = 0; row < rows; ++row) forward[row * columns + column] = derivatives[row];
    }
  }
  for (size_t row = 0; row < rows && rows <= kMaxSweepRatio * columns; ++row) {
    const NodeIds gradient = Gradient(graph, function.values[row], function.variables);
    reverse.insert(reverse.end(), gradient.begin(), gradient.end());
  }
  const auto work = [&](NodeIds results) {
    if (results.empty()) return HUGE_VAL;
    results.insert(results.end(), function.values.begin(), function.values.end());
    return WorkOf(graph, results, vary);
  };
  function.jacobian = work(forward) <= work(reverse) ? forward : reverse;
}

}  // namespace piazzi::internal
