// The caller's arrays: where they lie, which back end works on them, and whether they fit.
#pragma once

#include <string>

#include "base/array.h"
#include "base/memory_scope.h"
#include "piazzi/problems/deconvolution/location.h"
#include "piazzi/solver/summary.h"
#include "solver/planning/cost_model.h"

namespace piazzi::internal {

template <typename T>
ArrayView<T> ViewOf(Span<T> array, bool on_gpu, Context& context) {
  return {array, on_gpu ? &context.gpu() : &context.host()};
}

// Without `work` that is worth a transfer, kAuto is where the arrays are.
Backend& ChooseBackend(Context& context, const imaging::Location& location, const Work& work = {});

// Ends a call. A caller who gave a stream waits on that instead.
inline void AwaitResults(const Context& context, Backend& backend) {
  if (context.options().cuda_stream == nullptr) backend.Synchronize();
}

// Writes the plan of a matrix-free method, but for its reason, and the peak of memory.
void DescribeBackend(const Backend& backend, const MemoryScope& memory, Summary& summary);

// These throw unless the array has `count` elements, and unless the two share none.
void CheckArray(const std::string& name, const void* data, int64_t size, int64_t count);
void CheckApart(const void* input, const void* input_end, const void* output,
                const void* output_end);

template <typename T>
void CheckArrays(Span<const T> input, int64_t inputs, Span<T> output, int64_t outputs) {
  CheckArray("input", input.data(), input.size(), inputs);
  CheckArray("output", output.data(), output.size(), outputs);
  CheckApart(input.begin(), input.end(), output.begin(), output.end());
}

}  // namespace piazzi::internal
