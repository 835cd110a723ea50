#pragma once

#include <cstdint>

namespace piazzi::internal {

// Takes the terms of the `count` largest eigenvalues out of a dense symmetric matrix.
void DropLargestEigenvalues(int64_t order, int64_t count, double* matrix);

}  // namespace piazzi::internal
