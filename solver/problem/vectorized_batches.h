// A Problem's batches of the kind VectorizedBatch.
#pragma once

#include <memory>
#include <vector>

#include "evaluation/vectorized_batch.h"
#include "piazzi/base/internal/function_ref.h"
#include "solver/problem/problem_data.h"

namespace piazzi::internal {

// For each residual of a batch, which variable of the array it reads. The indices are borrowed.
struct ArraySlot {
  VariableArray variables;
  Span<const int32_t> indices;
};

// Like Problem::AddResiduals. The batch was made for these slots' sizes and counts.
Result<Residuals> AddVectorizedBatch(ProblemData& data, std::unique_ptr<VectorizedBatch> batch,
                                     const std::vector<ArraySlot>& slots);

// Readies a set, if it is of this kind, for evaluation at the caller's values, outside a solve.
void ComputeVectorizedBatch(const ProblemData& data, int32_t set, bool derivatives);
// The same where values(variable set, index) says.
void ComputeVectorizedBatch(const ProblemData& data, int32_t set, bool derivatives,
                            FunctionRef<const double*(int32_t, int32_t)> values);

}  // namespace piazzi::internal
