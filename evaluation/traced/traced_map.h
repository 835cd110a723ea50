// Applies expressions to the rows of arrays, on either device.
#pragma once

#include <optional>
#include <vector>

#include "base/array_view.h"
#include "evaluation/traced/bytecode.h"
#include "evaluation/traced/gpu_program.h"

namespace piazzi::internal {

class TracedMap {
 public:
  // An item reads row indices[item] of `rows`, or its own if there are no indices.
  struct Input {
    ArrayView<const double> rows;
    ArrayView<const int32_t> indices;
  };

  // The function's inputs and values are the rows of arrays with these widths, side by side.
  TracedMap(Expressions function, Table table, std::vector<int> input_widths,
            std::vector<int> output_widths);

  // The arrays may lie anywhere. A function that has no code for the GPU runs on the `host`.
  void Run(Backend& backend, Backend& host, int64_t count, const std::vector<Input>& inputs,
           const std::vector<ArrayView<double>>& outputs);

 private:
  bool Prepare(Backend& gpu);

  Expressions function_;
  Table table_;
  std::vector<int> input_widths_, output_widths_;
  std::optional<Bytecode> host_;
  std::optional<GpuProgram> gpu_;
  bool lacks_gpu_code_ = false;
};

// The tape has one value, f. Its inputs are `steps` numbers s, a direction d for them, and others.
// The results are the derivatives of d . df/ds at s = 0 by the inputs that are `wanted`, which are
// the product of the Hessian with d for those among s. The new function lacks the inputs s.
Expressions MixedDerivatives(const Tape& tape, int32_t steps, const std::vector<int32_t>& wanted);

}  // namespace piazzi::internal
