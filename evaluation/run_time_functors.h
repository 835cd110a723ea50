#pragma once

#include <memory>
#include <vector>

#include "piazzi/evaluation/internal/residual_kernel.h"

namespace piazzi::internal {

// A batch of ResidualFunctions of one shape. Append() takes a std::shared_ptr to a const one.
KernelTraits RunTimeTraits(int rows, int slot_count);
std::unique_ptr<ResidualKernel> MakeRunTimeFunctors(int rows, std::vector<int> sizes);

}  // namespace piazzi::internal
