// Expressions as CUDA source. It is made of operations and numbers alone, and holds no user's text.
#pragma once

#include <string>
#include <vector>

#include "evaluation/traced/tape.h"

namespace piazzi::internal {

// Defines the struct Traced, whose members are a pointer to the table and then the constants. So
// other values for those need no other code.
struct CudaSource {
  std::string text;
  std::vector<double> constants;
  Table table;
};

// These throw a Failure that is kUnavailable if the function would take too long to compile.

// A functor for evaluation_kernels.cuh, with its SlotList.
CudaSource ResidualSource(const Expressions& function, const std::vector<int>& sizes,
                          const Table& table);
// A model for fit_kernel.cuh.
CudaSource FitSource(const Tape& tape);
// MapKernel(Traced, MapArrays), for the arrays of traced_map.h with these widths.
CudaSource MapSource(const Expressions& function, const std::vector<int>& input_widths,
                     const std::vector<int>& output_widths, const Table& table);

}  // namespace piazzi::internal
