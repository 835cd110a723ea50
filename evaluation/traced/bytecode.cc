#include "evaluation/traced/bytecode.h"

#include <algorithm>
#include <cmath>

namespace piazzi::internal {
namespace {

struct alignas(64) Row {
  double lanes[kChunk];
};

// The instructions of a schedule, with nodes in place of registers.
std::vector<Instruction> SelectInstructions(const Graph& graph,
                                            const std::vector<Bytecode::Result>& results) {
  NodeIds roots;
  for (const Bytecode::Result& result : results) roots.push_back(result.id);
  const NodeIds order = graph.Schedule(roots);
  std::vector<int32_t> uses(graph.size());
  for (const NodeId id : roots) ++uses[id];
  for (const NodeId id : order) {
    for (int k = 0; k < Arity(graph[id].op); ++k) ++uses[graph[id].operands[k]];
  }
  // A sum takes in a product that nothing else reads.
  std::vector<int8_t> fused_operand(graph.size(), -1);
  std::vector<bool> skipped(graph.size()), done(graph.size());
  for (const NodeId id : order) {
    const auto& [op, operands] = graph[id];
    for (int8_t k = 1; k >= 0 && (op == Op::kAdd || op == Op::kSubtract); --k) {
      if (graph[operands[k]].op != Op::kMultiply || uses[operands[k]] > 1) continue;
      fused_operand[id] = k;
      skipped[operands[k]] = true;
      break;
    }
  }
  std::vector<Instruction> code;
  auto result = results.begin();
  for (const NodeId id : order) {
    const auto& [op, operands] = graph[id];
    if (skipped[id]) {
    } else if (const int k = fused_operand[id]; k >= 0) {
      const Op fused = op == Op::kAdd ? Op::kMultiplyAdd
                       : k == 0       ? Op::kMultiplySubtract
                                      : Op::kSubtractProduct;
      const Node& product = graph[operands[k]];
      code.push_back({fused, id, product.operands[0], product.operands[1], operands[1 - k]});
    } else if (op == Op::kSin || op == Op::kCos) {
      NodeId other = graph.Find(op == Op::kSin ? Op::kCos : Op::kSin, operands[0]);
      if (other < 0) other = graph.size();
      if (other < graph.size()) skipped[other] = true;
      code.push_back(
          {Op::kSinCos, op == Op::kSin ? id : other, operands[0], op == Op::kSin ? other : id});
    } else {
      code.push_back({op, id, operands[0], operands[1], operands[2]});
    }
    done[id] = true;
    for (; result != results.end() && done[result->id]; ++result) {
      code.push_back({Op::kOutput, result->row * kChunk, result->id, result->output});
    }
  }
  return code;
}

// The fields of an instruction that are registers which it reads, and which it writes.
std::vector<int32_t*> Reads(Instruction& step) {
  const int count = step.op == Op::kSinCos || step.op == Op::kOutput ? 1 : Arity(step.op);
  int32_t* const fields[] = {&step.a, &step.b, &step.c};
  return {fields, fields + count};
}
std::vector<int32_t*> Writes(Instruction& step) {
  if (step.op == Op::kOutput) return {};
  if (step.op == Op::kSinCos) return {&step.target, &step.b};
  return {&step.target};
}

// Goes backwards, so that a value's register is free before the instruction that makes it. Returns
// how many there are.
int32_t AllocateRegisters(std::vector<Instruction>& code, int32_t nodes) {
  std::vector<int32_t> places(nodes + size_t{1}, -1), unused;
  int32_t count = 0;
  const auto place = [&](int32_t* field) {
    int32_t& own = places[*field];
    if (own < 0 && unused.empty()) unused.push_back(kChunk * count++);
    if (own < 0) {
      own = unused.back();
      unused.pop_back();
    }
    *field = own;
  };
  for (auto step = code.rbegin(); step != code.rend(); ++step) {
    const std::vector<int32_t*> written = Writes(*step);
    for (int32_t* field : written) place(field);
    for (const int32_t* field : written) unused.push_back(*field);
    places[nodes] = -1;  // It stands for any half of a sine and cosine that is not wanted.
    for (int32_t* field : Reads(*step)) place(field);
  }
  return count;
}

std::vector<Bytecode::Result> ResultsOf(const Expressions& function, size_t first, size_t end) {
  std::vector<Bytecode::Result> results;
  const size_t columns = function.variables;
  for (size_t row = 0; row < function.values.size(); ++row) {
    results.push_back({function.values[row], 0, static_cast<int32_t>(row)});
    for (size_t entry = row * columns + first; entry < row * columns + end; ++entry) {
      results.push_back({function.jacobian[entry], 1, static_cast<int32_t>(entry)});
    }
  }
  if (end > first) results.push_back({function.singularities, 2, 0});
  return results;
}

}  // namespace

Bytecode::Bytecode(const Graph& graph, int32_t first_inputs, const std::vector<Result>& results,
                   Table table)
    : code_(SelectInstructions(graph, results)), table_(std::move(table)) {
  for (Instruction& step : code_) {
    if (step.op == Op::kConstant) {
      step.a = static_cast<int32_t>(constants_.size());
      step.b = 0;
      constants_.push_back(graph.ConstantOf(step.target).value_or(0));
    } else if (step.op == Op::kInput) {
      step.b = step.a < first_inputs ? 0 : 1;
      step.a = (step.a - step.b * first_inputs) * kChunk;
    }
  }
  registers_ = std::max(1, AllocateRegisters(code_, graph.size()));
}

void Bytecode::Run(int count, const double* const* inputs, double* const* outputs) const {
  thread_local std::vector<Row> registers;
  if (registers.size() < static_cast<size_t>(registers_)) registers.resize(registers_);
  Interpret({code_, constants_.data(), *table_, count, registers[0].lanes, inputs, outputs});
}

ChunkProgram::ChunkProgram(const Expressions& function, const std::vector<int>& sizes,
                           const Table& table)
    : rows_(function.values.size()), columns_(function.variables), nudged_(function.nudged) {
  const auto compile = [&](size_t first, size_t end) {
    return Bytecode(function.graph, function.variables, ResultsOf(function, first, end), table);
  };
  values_ = compile(0, 0);
  all_slots_ = compile(0, columns_);
  for (size_t slot = 0, first = 0; sizes.size() > 1 && slot < sizes.size();
       first += sizes[slot++]) {
    one_slot_.push_back(compile(first, first + sizes[slot]));
  }
}

const Bytecode& ChunkProgram::Linearization(const bool* wanted) const {
  const bool* end = wanted + one_slot_.size();
  if (std::count(wanted, end, true) != 1) return all_slots_;
  return one_slot_[std::find(wanted, end, true) - wanted];
}

void ChunkProgram::Evaluate(const ResidualChunk& chunk) const {
  double singularities[kChunk] = {};
  const double* const inputs[] = {chunk.variables, chunk.data};
  double* const outputs[] = {chunk.residuals, chunk.jacobian, singularities};
  const Bytecode& code = chunk.jacobian == nullptr ? values_ : Linearization(chunk.wanted);
  code.Run(chunk.count, inputs, outputs);
  for (const double sign : {1.0, -1.0}) {
    if (std::none_of(singularities, singularities + chunk.count, [](double n) { return n > 0; }))
      return;
    Nudge(code, chunk, sign, singularities);
  }
}

// It clears the singularities of the lanes that it helps.
void ChunkProgram::Nudge(const Bytecode& code, const ResidualChunk& chunk, double sign,
                         double* singularities) const {
  thread_local std::vector<double> scratch;
  scratch.resize((columns_ + rows_ + rows_ * columns_) * kChunk);
  double *const moved = scratch.data(), *const residuals = moved + columns_ * kChunk;
  double* const jacobian = residuals + rows_ * kChunk;
  for (size_t column = 0; column < columns_; ++column) {
    const double share = nudged_[column] ? sign * NudgeOf(static_cast<int32_t>(column)) : 0;
    for (size_t k = column * kChunk; k < (column + 1) * kChunk; ++k) {
      const double x = chunk.variables[k];
      moved[k] = x + share * (x == 0 ? 1 : std::abs(x));
    }
  }
  double remaining[kChunk];
  const double* const inputs[] = {moved, chunk.data};
  double* const outputs[] = {residuals, jacobian, remaining};
  code.Run(chunk.count, inputs, outputs);
  for (int lane = 0; lane < chunk.count; ++lane) {
    if (remaining[lane] >= singularities[lane]) continue;
    singularities[lane] = 0;
    for (size_t k = lane; k < rows_ * columns_ * kChunk; k += kChunk)
      chunk.jacobian[k] = jacobian[k];
  }
}

}  // namespace piazzi::internal
