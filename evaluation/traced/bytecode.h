// Expressions as code for the interpreter.
#pragma once

#include <vector>

#include "evaluation/traced/tape.h"
#include "piazzi/math/internal/residual_chunk.h"

namespace piazzi::internal {

class Bytecode {
 public:
  // An expression, and where it goes: a row of one of the outputs.
  struct Result {
    NodeId id;
    int32_t output, row;
  };

  Bytecode() = default;
  // The first `first_inputs` inputs of the graph are the rows of one array, and the others those of
  // a second.
  Bytecode(const Graph& graph, int32_t first_inputs, const std::vector<Result>& results,
           Table table);

  // Rows are of kChunk lanes, of which `count` matter. Any number of threads may call at once.
  void Run(int count, const double* const* inputs, double* const* outputs) const;

 private:
  std::vector<Instruction> code_;
  std::vector<double> constants_;
  Table table_;
  int32_t registers_ = 0;
};

// A differentiated function, for chunks of residuals.
class ChunkProgram {
 public:
  // Its variables lie in slots of these sizes.
  ChunkProgram(const Expressions& function, const std::vector<int>& sizes, const Table& table);

  void Evaluate(const ResidualChunk& chunk) const;

 private:
  const Bytecode& Linearization(const bool* wanted) const;
  void Nudge(const Bytecode& code, const ResidualChunk& chunk, double sign,
             double* singularities) const;

  size_t rows_, columns_;
  std::vector<bool> nudged_;
  Bytecode values_, all_slots_;
  std::vector<Bytecode> one_slot_;  // Empty if there is only one.
};

}  // namespace piazzi::internal
