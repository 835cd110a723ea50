// What the bindings of traced functions share.
#pragma once

#include <memory>

#include "base/array_view.h"
#include "evaluation/traced/tape.h"
#include "piazzi/base/context.h"
#include "python/bindings/convert.h"

namespace piazzi::python {

struct BoundTape {
  std::shared_ptr<const internal::Tape> tape;
};

// An array on a GPU is reached through the context's.
template <typename T>
internal::ArrayView<T> ViewOf(const Borrowed<T>& array, Context& context) {
  return {array.span(), array.on_gpu() ? &context.gpu() : nullptr};
}

}  // namespace piazzi::python
