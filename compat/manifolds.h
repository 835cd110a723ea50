#pragma once

#include "ceres/local_parameterization.h"
#include "ceres/manifold.h"

namespace ceres::internal {

// product = left right, for row-major matrices of rows x inner and inner x columns.
void Multiply(const double* left, const double* right, int rows, int inner, int columns,
              double* product);

// Writes a row-major matrix into a larger one, whose rows are `stride` apart.
void CopyBlock(const double* block, int rows, int columns, double* corner, int stride);

}  // namespace ceres::internal
