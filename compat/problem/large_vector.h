#pragma once

#include "base/large_vector.h"

namespace ceres::internal {

// For what has an entry for each block of a problem.
using piazzi::internal::LargeVector;

}  // namespace ceres::internal
