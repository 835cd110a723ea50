// The back end that one call works on, and the way of the caller's arrays to it and back.
#pragma once

#include <string>
#include <vector>

#include "base/array.h"
#include "base/memory_scope.h"
#include "piazzi/problems/deconvolution/location.h"
#include "solver/planning/cost_model.h"

namespace piazzi::internal {

class Site {
 public:
  // Without `work` that is worth a transfer, kAuto is where the arrays are.
  Site(Context& context, const imaging::Location& location, const Work& work = {});
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;

  Backend& backend() { return backend_; }
  int64_t peak_bytes() const { return memory_.peak_bytes(); }

  template <typename T>
  const T* Input(Span<const T> array) {
    if (!copies_) return array.data();
    const Span<const std::byte> bytes(reinterpret_cast<const std::byte*>(array.data()),
                                      array.size() * sizeof(T));
    return reinterpret_cast<const T*>(inputs_.emplace_back(backend_, bytes).data());
  }
  template <typename T>
  T* Output(Span<T> array) {
    if (!copies_) return array.data();
    outputs_.emplace_back(array.data(), Array<std::byte>(backend_, array.size() * sizeof(T)));
    return reinterpret_cast<T*>(outputs_.back().second.data());
  }
  // Delivers the outputs.
  void Finish();

 private:
  Backend& backend_;
  MemoryScope memory_;
  bool copies_, waits_;
  std::vector<Array<std::byte>> inputs_;
  std::vector<std::pair<void*, Array<std::byte>>> outputs_;
};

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
