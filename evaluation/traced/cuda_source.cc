#include "evaluation/traced/cuda_source.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "piazzi/base/status.h"

namespace piazzi::internal {
namespace {

using absl::StrCat;
using absl::StrFormat;
using InputNames = std::function<std::string(int32_t input)>;

constexpr int64_t kMaxStatements = 20000;
constexpr size_t kMaxConstants = 256;  // A kernel's arguments have little room.

class Writer {
 public:
  explicit Writer(const Table& table) : table_(table) {}

  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&text_, parts..., "\n");
  }

  // Defines Name(id) for the results and what they need, but for those that are `known`.
  void Define(const Graph& graph, const NodeIds& results, const InputNames& inputs,
              std::vector<bool> known = {}) {
    known.resize(graph.size());
    const NodeIds order = graph.Schedule(results);
    std::vector<bool> wanted(graph.size());
    for (const NodeId id : order) wanted[id] = !known[id];
    for (const NodeId id : order) {
      if (!wanted[id]) continue;
      if (++statements_ > kMaxStatements)
        throw Failure(Unavailable("the function is too large for the GPU"));
      const auto& [op, operands] = graph[id];
      const bool sine = op == Op::kSin;
      const NodeId twin =
          sine || op == Op::kCos ? graph.Find(sine ? Op::kCos : Op::kSin, operands[0]) : -1;
      if (twin < 0 || !wanted[twin]) {
        Line("const double ", Name(id), " = ",
             op == Op::kInput ? inputs(operands[0]) : Formula(graph, id), ";");
        continue;
      }
      wanted[twin] = false;
      Line(StrFormat("double %1$s, %2$s;\nsincos(%3$s, &%1$s, &%2$s);", Name(sine ? id : twin),
                     Name(sine ? twin : id), Name(operands[0])));
    }
  }

  // Writes the i-th result to array[i].
  void Assign(const std::string& array, const NodeIds& results) {
    for (size_t k = 0; k < results.size(); ++k) Line(array, "[", k, "] = ", Name(results[k]), ";");
  }

  // Opens the block that runs where a nudge helps, with the nudged variables in the array `moved`.
  void OpenNudge(const Expressions& function, const InputNames& inputs) {
    const std::string count = Name(function.singularities);
    Line("const double before = ", count, ";\n#pragma unroll 1");
    Line("for (int sign = 1; before > 0 && sign >= -1; sign -= 2) {");
    Line("double moved[", function.variables, "];");
    for (int32_t k = 0; k < function.variables; ++k) {
      Line("moved[", k, "] = ", inputs(k), ";");
      if (!function.nudged[k]) continue;
      Line(StrFormat("moved[%1$d] += sign * %2$a * (moved[%1$d] == 0 ? 1 : fabs(moved[%1$d]));", k,
                     NudgeOf(k)));
    }
    Define(function.graph, {function.singularities}, Moved(function, inputs));
    Line("if (", count, " < before) {");
  }
  void CloseNudge() { Line("break;\n}\n}"); }
  static InputNames Moved(const Expressions& function, const InputNames& inputs) {
    return [&function, inputs](int32_t k) {
      return k < function.variables ? StrCat("moved[", k, "]") : inputs(k);
    };
  }

  static std::string Name(NodeId id) { return StrCat("v", id); }

  // Appends numbers to the table, and returns the expression for the one of this turn.
  std::string Column(const std::vector<double>& numbers) {
    const size_t first = columns_.size();
    columns_.insert(columns_.end(), numbers.begin(), numbers.end());
    return StrCat("__ldg(table + ", first, " + turn)");
  }

  // What has been written becomes the members of Traced.
  CudaSource Finish(const char* header, const std::string& rest = "") {
    constants_.insert(constants_.begin(),
                      {static_cast<double>(columns_.size()), static_cast<double>(table_->size())});
    if (!columns_.empty()) {
      columns_.insert(columns_.end(), table_->begin(), table_->end());
      table_ = std::make_shared<std::vector<double>>(std::move(columns_));
    }
    return {StrFormat("#include \"%s\"\nusing namespace piazzi::internal;\n"
                      "struct Traced {\nconst double* table;\ndouble c[%d];\n"
                      "double LookUp(double k) const {\n"
                      "return k >= 0 && k < c[1] ? __ldg(table + static_cast<long>(c[0] + k)) : "
                      "NAN;\n}\n%s};\n%s",
                      header, constants_.size(), text_, rest),
            constants_, table_};
  }

 private:
  std::string Number(double value) {
    constexpr size_t kReserved = 2;  // Where the looked-up part of the table starts, and its size.
    const double size = std::abs(value);
    size_t place = std::find(constants_.begin(), constants_.end(), value) - constants_.begin();
    if (size == 0 || size == 0.5 || size == 1 || size == 2 || !std::isfinite(size) ||
        place == kMaxConstants) {
      uint64_t bits = 0;
      std::memcpy(&bits, &value, sizeof(bits));
      return StrFormat("__longlong_as_double(0x%xULL)", bits);
    }
    if (place == constants_.size()) constants_.push_back(value);
    return StrCat("c[", kReserved + place, "]");
  }

  std::string Formula(const Graph& graph, NodeId id) {
    const auto& [op, operands] = graph[id];
    const std::string a = Name(operands[0]), b = Name(operands[1]);
    switch (op) {
#define PIAZZI_UNARY(op, function) \
  case Op::op:                     \
    return StrCat(#function "(", a, ")");
#define PIAZZI_BINARY(op, function) \
  case Op::op:                      \
    return StrCat(#function "(", a, ", ", b, ")");
#define PIAZZI_INFIX(op, sign) \
  case Op::op:                 \
    return StrCat(a, " " #sign " ", b);
      PIAZZI_UNARY_FUNCTIONS(PIAZZI_UNARY)
      PIAZZI_BINARY_FUNCTIONS(PIAZZI_BINARY)
      PIAZZI_UNARY(kNegate, -)
      PIAZZI_UNARY(kLookUp, LookUp)
      PIAZZI_BINARY(kRoundedMultiply, __dmul_rn)
      PIAZZI_INFIX(kAdd, +)
      PIAZZI_INFIX(kSubtract, -)
      PIAZZI_INFIX(kMultiply, *)
      PIAZZI_INFIX(kDivide, /)
      PIAZZI_INFIX(kLess, <)
      PIAZZI_INFIX(kLessEqual, <=)
      PIAZZI_INFIX(kEqual, ==)
#undef PIAZZI_UNARY
#undef PIAZZI_BINARY
#undef PIAZZI_INFIX
      case Op::kSelect:
        return StrCat(a, " != 0 ? ", b, " : ", Name(operands[2]));
      default:
        return Number(graph.ConstantOf(id).value_or(NAN));
    }
  }

  Table table_;
  std::string text_;
  std::vector<double> constants_, columns_;
  int64_t statements_ = 0;
};

NodeIds Joined(NodeIds first, const NodeIds& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A whole number for each turn. Most go in equal steps.
std::string Sequence(Writer& writer, const std::vector<int32_t>& numbers) {
  if (numbers.size() == 1) return StrCat(numbers[0]);
  const int32_t step = numbers[1] - numbers[0];
  const auto uneven = [step](int32_t a, int32_t b) { return b - a != step; };
  if (std::adjacent_find(numbers.begin(), numbers.end(), uneven) == numbers.end()) {
    return StrCat(numbers[0], " + ", step, " * turn");
  }
  return StrCat("static_cast<int>(", writer.Column({numbers.begin(), numbers.end()}), ")");
}

void WriteLoop(Writer& writer, const Tape& tape, const RowGroup& group) {
  constexpr size_t kMaxUnrolledStatements = 200;
  const Expressions& body = group.body;
  std::vector<std::string> names;
  for (const NodeIds& source : group.sources) {
    const auto& [op, operands] = tape.nodes[source[0]];
    std::vector<double> constants;
    std::vector<int32_t> places;
    for (const NodeId id : source) {
      const int32_t number = tape.nodes[id].operands[0];
      op == Op::kConstant ? constants.push_back(tape.constants[number])
                          : places.push_back(number - tape.variables);
    }
    names.push_back(op == Op::kConstant ? writer.Column(constants)
                    : operands[0] < tape.variables
                        ? StrCat("x[", operands[0], "]")
                        : StrCat("__ldg(data + ", Sequence(writer, places), ")"));
  }
  const InputNames inputs = [&names](int32_t k) { return names[k]; };

  const NodeIds results = Joined(Joined(body.values, body.jacobian), {body.singularities});
  const NodeIds order = body.graph.Schedule(results);
  NodeIds outside;
  std::vector<bool> invariant(body.graph.size());
  for (const NodeId id : order) {
    const auto& [op, operands] = body.graph[id];
    invariant[id] = op != Op::kInput || group.sources[operands[0]].size() == 1;
    for (int k = 0; k < Arity(op); ++k) invariant[id] = invariant[id] && invariant[operands[k]];
    if (invariant[id]) outside.push_back(id);
  }
  writer.Line("{");
  writer.Define(body.graph, outside, inputs);
  writer.Line("#pragma unroll ",
              order.size() - outside.size() <= kMaxUnrolledStatements / 2 ? 2 : 1);
  writer.Line("for (int turn = 0; turn < ", group.count, "; ++turn) {");
  writer.Define(body.graph, results, inputs, invariant);
  writer.Line("double r[", body.values.size(), "], j[", body.jacobian.size() + 1, "];");
  writer.Assign("r", body.values);
  writer.Assign("j", body.jacobian);
  if (body.singularities != Graph::kZero) {
    writer.OpenNudge(body, inputs);
    writer.Define(body.graph, body.jacobian, Writer::Moved(body, inputs));
    writer.Assign("j", body.jacobian);
    writer.CloseNudge();
  }
  for (size_t output = 0; output < body.values.size(); ++output) {
    std::vector<std::string> row(tape.variables, "0");
    for (int32_t k = 0; k < body.variables; ++k) {
      row[tape.nodes[group.sources[k][0]].operands[0]] =
          StrCat("j[", output * body.variables + k, "]");
    }
    const int32_t* rows = &group.rows[output * group.count];
    writer.Line("{\nconst double row[] = {", absl::StrJoin(row, ", "), "};\nadd(",
                Sequence(writer, {rows, rows + group.count}), ", r + ", output, ", row);\n}");
  }
  writer.Line("}\n}");
}

}  // namespace

// The slots' values lie one after another, and so do their cells.
CudaSource ResidualSource(const Expressions& function, const std::vector<int>& sizes,
                          const Table& table) {
  const size_t rows = function.values.size(), columns = function.variables;
  std::string more_values, more_cells;
  NodeIds cells;
  for (size_t slot = 0, first = 0; slot < sizes.size(); first += sizes[slot++]) {
    if (slot > 0) more_values += ", const double*";
    if (slot > 0) more_cells += ", double*";
    for (size_t row = 0; row < rows; ++row) {
      const NodeId* entries = &function.jacobian[row * columns + first];
      cells.insert(cells.end(), entries, entries + sizes[slot]);
    }
  }
  const auto reading = [&function](const char* variables) {
    return [&function, variables](int32_t k) {
      return k < function.variables ? StrCat(variables, "[", k, "]")
                                    : StrCat("data[", k - function.variables, "]");
    };
  };
  const std::string arguments =
      StrCat("const double* data, const double* x", more_values, ", double* r");
  Writer writer(table);
  writer.Line("static constexpr int kResiduals = ", rows, ", kData = ", function.inputs - columns,
              ";");
  writer.Line("__forceinline__ void operator()(", arguments, ") const { Evaluate(data, x, r); }");
  writer.Line(
      "__forceinline__ void Evaluate(const double* data, const double* x, double* r) const {");
  writer.Define(function.graph, function.values, reading("x"));
  writer.Assign("r", function.values);
  writer.Line("}\ntemplate <typename = double>\n__forceinline__ void Linearize(", arguments,
              ", double* j", more_cells, ") const {");
  // The rare case comes first, so that the variables need not stay in registers for it.
  writer.Line("double at[", columns, "];\nbool nudged = false;");
  writer.Line("#pragma unroll\nfor (int k = 0; k < ", columns, "; ++k) at[k] = x[k];");
  if (function.singularities != Graph::kZero) {
    writer.Line("{");
    writer.Define(function.graph, {function.singularities}, reading("x"));
    writer.OpenNudge(function, reading("x"));
    writer.Line("Evaluate(data, x, r);\nnudged = true;");
    writer.Line("#pragma unroll\nfor (int k = 0; k < ", columns, "; ++k) at[k] = moved[k];");
    writer.CloseNudge();
    writer.Line("}");
  }
  writer.Define(function.graph, Joined(function.values, cells), reading("at"));
  writer.Assign("j", cells);
  writer.Line("if (nudged) return;");
  writer.Assign("r", function.values);
  writer.Line("}");
  return writer.Finish("piazzi/evaluation/internal/evaluation_kernels.cuh",
                       StrCat("using SlotList = Slots<", absl::StrJoin(sizes, ", "), ">;\n"));
}

CudaSource FitSource(const Tape& tape) {
  const std::vector<RowGroup> groups = GroupRows(tape, false);
  if (groups.empty()) throw Failure(Unavailable("the function is too large for the GPU"));
  Writer writer(tape.table);
  writer.Line("static constexpr int kSize = ", tape.variables,
              ", kRows = 1;\ntemplate <typename Add>");
  writer.Line(
      "__forceinline__ void ForResiduals(const double* data, int, const double* x, const Add& add) "
      "const {");
  for (const RowGroup& group : groups) WriteLoop(writer, tape, group);
  writer.Line("}");
  return writer.Finish("piazzi/evaluation/internal/fit_kernel.cuh");
}

CudaSource MapSource(const Expressions& function, const std::vector<int>& input_widths,
                     const std::vector<int>& output_widths, const Table& table) {
  Writer writer(table);
  writer.Line("__forceinline__ void operator()(const MapArrays& arrays, long item) const {");
  std::vector<std::string> names;
  for (size_t array = 0; array < input_widths.size(); ++array) {
    writer.Line(StrFormat("const double* in%1$d = arrays.Row(%1$d, item, %2$d);", array,
                          input_widths[array]));
    for (int k = 0; k < input_widths[array]; ++k)
      names.push_back(StrCat("__ldg(in", array, " + ", k, ")"));
  }
  writer.Define(function.graph, function.values, [&names](int32_t k) { return names[k]; });
  auto first = function.values.begin();
  for (size_t array = 0; array < output_widths.size(); first += output_widths[array++]) {
    writer.Line(StrFormat("double* out%1$d = arrays.outputs[%1$d] + item * %2$d;", array,
                          output_widths[array]));
    writer.Assign(StrCat("out", array), {first, first + output_widths[array]});
  }
  writer.Line("}");
  return writer.Finish("evaluation/traced/map_kernel.cuh");
}

}  // namespace piazzi::internal
