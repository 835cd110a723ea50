// Variables that every residual reads together, such as a camera's pose and its own intrinsics, are
// one block to the linear solvers. That means fewer indices, wider kernels and a better
// preconditioner. Nothing else sees it: states, steps and gradients keep the program's order.
#pragma once

#include <cstdint>
#include <vector>

#include "evaluation/program.h"

namespace piazzi::internal {

struct JoinedBlocks {
  // Joins nothing, unless `search` is set.
  JoinedBlocks(const Program& program, bool search);

  struct Member {
    int leader;      // The first group of its blocks, which may be its own.
    int offset = 0;  // Of its columns within them.
    int width = 0;   // Of the blocks that it leads.
  };
  std::vector<Member> groups;
  // For each slot of each batch, the slot that reads the leader of its block.
  int LeadingSlot(int batch, int slot) const { return any() ? leading_slots[batch][slot] : slot; }
  bool any() const { return !leading_slots.empty(); }

  // For each of the program's reduced columns in the order of the blocks, its own number.
  std::vector<int32_t> Columns(const Program& program) const;

  std::vector<std::vector<int>> leading_slots;
};

}  // namespace piazzi::internal
