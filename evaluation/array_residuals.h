// A batch of residuals with sizes that are known only at run time, from a function of arrays.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "evaluation/vectorized_batch.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

// One array for each slot.
using SlotArrays = std::vector<std::vector<double>>;

// The variables of a slot are [residual][value]. Each residual depends on its own variables alone.
struct ArrayFunction {
  int rows = 0;
  // Fills [residual][row]. A `tentative` point is one that differences chose in search of a step.
  // It may lie outside the function's domain, for which the answer is NaN.
  std::function<void(const SlotArrays& variables, bool tentative, Span<double> residuals)> evaluate;
  // Fills [residual][row][value] for each slot. Without it, central differences move one value of
  // all residuals at a time.
  std::function<void(const SlotArrays& variables, SlotArrays& jacobians)> differentiate;
};

std::unique_ptr<VectorizedBatch> MakeArrayResiduals(ArrayFunction function, std::vector<int> sizes,
                                                    int32_t count);

}  // namespace piazzi::internal
