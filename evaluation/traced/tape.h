// What a front end has recorded of a function, and its translation to expressions.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "evaluation/traced/derivatives.h"

namespace piazzi::internal {

using Table = std::shared_ptr<const std::vector<double>>;

// Every operation as it was made, with nothing merged or simplified.
struct Tape {
  std::vector<Node> nodes;  // The operand of a constant is its place among `constants`.
  std::vector<double> constants;
  Table table;                        // What look-ups read.
  int32_t variables = 0, inputs = 0;  // The variables are the first inputs.
  NodeIds values;
  NodeIds jacobian;  // Empty, or as the user gave it.
};

// The names of the operations that a tape may hold, in the order of Op.
std::vector<std::string> OperationNames();

// The tape's function, without derivatives unless the tape has them.
Expressions ToExpressions(const Tape& tape);

// Values that differ only in the constants and inputs that they read, such as those of a curve at
// many points, as the body of a loop over `count` turns.
struct RowGroup {
  int32_t count = 0;
  Expressions body;  // With its derivatives.
  // Which of the tape's values is the body's i-th at each turn: rows[i * count + turn].
  std::vector<int32_t> rows;
  // For each input of the body, the tape's constant or input: one for each turn, or one for all.
  std::vector<NodeIds> sources;
};

// Cuts the values into groups. Those that are like few others share a group of one turn. With
// `gather_variables`, the turns of a group may read different variables. Empty if the bodies would
// be so large that the loops gain nothing.
std::vector<RowGroup> GroupRows(const Tape& tape, bool gather_variables);

}  // namespace piazzi::internal
