// Differentiates a functor by calling it with Jets.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <type_traits>
#include <vector>

#include "ceres/internal/parameter_dims.h"
#include "ceres/jet.h"
#include "ceres/types.h"

namespace ceres {
namespace internal {

// An array on the stack if its size is known and modest, and else on the heap.
template <typename T, int kSize, bool kOnStack = (kSize >= 0 && sizeof(T) * kSize <= 32768)>
class Scratch {
 public:
  explicit Scratch(int /*size*/) {}
  T* data() { return entries_.data(); }
  T& operator[](int index) { return entries_[index]; }

 private:
  std::array<T, kSize> entries_;
};

template <typename T, int kSize>
class Scratch<T, kSize, false> : public std::vector<T, Eigen::aligned_allocator<T>> {
 public:
  explicit Scratch(int size) : std::vector<T, Eigen::aligned_allocator<T>>(size) {}
};

// Writes a row-major matrix column by column.
template <typename T>
inline void Transpose(const T* by_rows, int rows, int columns, T* by_columns) {
  for (int column = 0; column < columns; ++column) {
    for (int row = 0; row < rows; ++row) *by_columns++ = by_rows[row * columns + column];
  }
}

// Makes each of the values a variable of its own. Small cases are unrolled, so that the compiler
// sees which derivative is 1.
template <typename T, int N, int... kIndex>
inline void Seed(const T* values, std::ptrdiff_t stride, Jet<T, N>* variables,
                 std::integer_sequence<int, kIndex...> /*indices*/) {
  static constexpr T kUnit[2 * N] = {T(0 * kIndex)..., T(kIndex == 0)...};
  const auto seed = [&](int index) {
    variables[index].a = values[index * stride];
    const T* unit = kUnit + N - index;
    CombineDerivatives<N>(unit, unit, variables[index].v.data(), [](auto&, const auto&) {});
  };
#pragma GCC unroll 32
  for (int index = 0; index < N; ++index) seed(index);
}

// For the layout, see StridedEvaluator. An output that the functor leaves out is NaN.
template <int kNumResiduals, typename Dims, typename Functor, typename T>
inline bool DifferentiateStrided(const Functor& functor, int num_residuals, const T* values,
                                 T* residuals, T* jacobian, std::ptrdiff_t stride) {
  constexpr int kColumns = Dims::kNumParameters;
  const int rows = kNumResiduals == DYNAMIC ? num_residuals : kNumResiduals;
  Scratch<Jet<T, kColumns>, kColumns> variables(kColumns);
  Scratch<Jet<T, kColumns>, kNumResiduals> outputs(rows);
  Seed(values, stride, variables.data(), std::make_integer_sequence<int, kColumns>());
  for (int row = 0; row < rows; ++row) outputs[row].a = std::numeric_limits<T>::quiet_NaN();
  if (!CallWithValues<Dims>(functor, variables.data(), outputs.data())) return false;
  for (int row = 0; row < rows; ++row) {
    residuals[row * stride] = outputs[row].a;
    for (int column = 0; column < kColumns; ++column) {
      jacobian[(row * kColumns + column) * stride] = outputs[row].v[column];
    }
  }
  return true;
}

// Calls differentiate(values, jacobian) with the blocks one after another, and hands out the
// columns of its Jacobian to those of `jacobians` that are not null.
template <int kNumResiduals, typename Dims, typename T, typename Differentiate>
inline bool DifferentiateBlocks(const T* const* parameters, int rows, T** jacobians,
                                const Differentiate& differentiate) {
  constexpr int kColumns = Dims::kNumParameters;
  Scratch<T, kColumns> values(kColumns);
  Scratch<T, kNumResiduals * kColumns> jacobian(rows * kColumns);
  for (int block = 0; block < Dims::kNumParameterBlocks; ++block) {
    std::copy_n(parameters[block], Dims::GetDim(block), values.data() + Dims::GetOffset(block));
  }
  if (!differentiate(values.data(), jacobian.data())) return false;
  for (int block = 0; block < Dims::kNumParameterBlocks; ++block) {
    const int first = Dims::GetOffset(block), size = Dims::GetDim(block);
    for (int row = 0; jacobians[block] != nullptr && row < rows; ++row) {
      std::copy_n(jacobian.data() + row * kColumns + first, size, jacobians[block] + row * size);
    }
  }
  return true;
}

// The arguments are those of CostFunction::Evaluate.
template <int kNumResiduals, typename Dims, typename Functor, typename T>
inline bool AutoDifferentiate(const Functor& functor, T const* const* parameters, int num_residuals,
                              T* residuals, T** jacobians) {
  return DifferentiateBlocks<kNumResiduals, Dims>(
      parameters, num_residuals, jacobians, [&](const T* values, T* jacobian) {
        return DifferentiateStrided<kNumResiduals, Dims>(functor, num_residuals, values, residuals,
                                                         jacobian, 1);
      });
}

}  // namespace internal
}  // namespace ceres
