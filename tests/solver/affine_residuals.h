// Residuals whose measurements are their coefficients, so that a test knows their Jacobians.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "piazzi/base/macros.h"
#include "piazzi/evaluation/residual_function.h"

namespace piazzi::testing {

// A x + b, where x is the variables' values one after another. The data is the row-major [A b].
template <int kRows, int kFirst, int kSecond = 0, int kThird = 0>
struct Affine {
  static constexpr int kWidth = kFirst + kSecond + kThird + 1;
  static constexpr int kResiduals = kRows, kData = kRows * kWidth;

  template <typename S, typename T>
  PIAZZI_HD void operator()(const S* data, const T* x, const T* y, const T* z, T* residual) const {
    for (int r = 0; r < kRows; ++r) {
      const S* row = data + r * kWidth;
      residual[r] = T(row[kWidth - 1]);
      for (int c = 0; c < kFirst; ++c) residual[r] += x[c] * row[c];
      for (int c = 0; c < kSecond; ++c) residual[r] += y[c] * row[kFirst + c];
      for (int c = 0; c < kThird; ++c) residual[r] += z[c] * row[kFirst + kSecond + c];
    }
  }
  template <typename S, typename T>
  PIAZZI_HD void operator()(const S* data, const T* x, const T* y, T* residual) const {
    (*this)(data, x, y, y, residual);
  }
  template <typename S, typename T>
  PIAZZI_HD void operator()(const S* data, const T* x, T* residual) const {
    (*this)(data, x, x, x, residual);
  }
};

// The same with sizes known at run time.
class AffineFunction final : public ResidualFunction {
 public:
  AffineFunction(int rows, std::vector<int> sizes, std::vector<double> data)
      : rows_(rows), sizes_(std::move(sizes)), data_(std::move(data)) {}

  int residual_size() const override { return rows_; }
  bool Evaluate(const double* const* variables, double* residuals,
                double** jacobians) const override {
    const double* next = data_.data();
    for (int64_t r = 0; r < rows_; ++r) {
      double sum = 0;
      for (size_t k = 0; k < sizes_.size(); ++k) {
        for (int c = 0; c < sizes_[k]; ++c, ++next) {
          sum += *next * variables[k][c];
          if (jacobians != nullptr && jacobians[k] != nullptr)
            jacobians[k][r * sizes_[k] + c] = *next;
        }
      }
      residuals[r] = sum + *next++;
    }
    return true;
  }

 private:
  int rows_;
  std::vector<int> sizes_;
  std::vector<double> data_;
};

}  // namespace piazzi::testing
