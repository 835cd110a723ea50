#include "solver/minimizer/column_scaling.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace piazzi::internal {
namespace {

// The array itself if it is on the host, or else `copy` of it.
template <typename T>
const T* OnHost(const Backend& backend, const Array<T>& array, std::vector<T>& copy) {
  if (!backend.is_gpu()) return array.data();
  copy = array.ToVector();
  return copy.data();
}

// A value that a stiff prior holds still is not rounded anew, however large its column is.
double ErrorSquare(double value, double step) {
  constexpr double kStill = 1e-3;  // Of the rounding error.
  return std::pow(std::min(ColumnScaling::kRounding * std::abs(value), std::abs(step) / kStill), 2);
}

}  // namespace

ColumnScaling::ColumnScaling(Backend& backend, const Program& program)
    : backend_(backend),
      program_(program),
      squares_(backend, program.column_count),
      floor_(backend, program.column_count) {}

ColumnExtremes ColumnScaling::Update(const double* gradient) {
  if (!sizes_.empty()) SetFloorBySizes();
  return backend_.kernels<StepKernels>().Rescale(squares_.size(), gradient, floor_.data(), data());
}

void ColumnScaling::Renew() {
  floor_.Zero();
  sizes_.clear();
  diagonal_.clear();
}

void ColumnScaling::ReserveSizes() {
  sizes_.reserve(squares_.size());
  diagonal_.reserve(squares_.size());
}

void ColumnScaling::SetFloorBySizes() {
  diagonal_.resize(sizes_.size());
  squares_.Download(diagonal_.data());
  reach_ = 0;
  for (size_t k = 0; k < sizes_.size(); ++k) {
    reach_ = std::max(reach_, std::sqrt(diagonal_[k]) * sizes_[k]);
  }
  std::vector<float> staged(backend_.is_gpu() ? sizes_.size() : 0);
  float* floor = backend_.is_gpu() ? staged.data() : floor_.data();
  for (size_t k = 0; k < sizes_.size(); ++k) {
    if (sizes_[k] > 0) floor[k] = static_cast<float>(std::min<double>(reach_ / sizes_[k], FLT_MAX));
  }
  if (backend_.is_gpu()) floor_.Upload(floor);
}

// A column at its floor has next to no effect. Which value of a manifold goes with which column is
// unknown, so there the largest value meets the least scale, as a pose's position does.
double ColumnScaling::RoundingSquare(const double* x, const Array<double>& step) const {
  std::vector<double> step_copy, squares_copy;
  std::vector<float> floor_copy;
  const double* s = OnHost(backend_, step, step_copy);
  double sum = 0;
  for (size_t k = 0; k < diagonal_.size(); ++k) sum += diagonal_[k] * ErrorSquare(x[k], s[k]);
  if (!diagonal_.empty()) return sum;  // Only plain numbers have sizes.

  const double* squares = OnHost(backend_, squares_, squares_copy);
  const float* floor = OnHost(backend_, floor_, floor_copy);
  const auto smaller = [](double a, double b) { return std::abs(a) < std::abs(b); };
  for (const VariableGroup& group : program_.groups) {
    if (!group.free) break;
    if (!program_.ranks.first() && group.first_column < program_.reduced_columns()) continue;
    for (int64_t i = 0; i < group.count; ++i) {
      const double* values = x + group.first_value + i * group.size;
      const int64_t first = group.first_column + i * group.tangent, end = first + group.tangent;
      const double largest = *std::max_element(values, values + group.size, smaller);
      const double least = *std::min_element(squares + first, squares + end);
      for (int64_t k = first; k < end; ++k) {
        if (squares[k] == kActive || floor[k] == 0 || squares[k] <= std::pow(floor[k], 2.0))
          continue;
        sum += group.manifolds.empty() ? squares[k] * ErrorSquare(values[k - first], s[k])
                                       : least * ErrorSquare(largest, s[k]);
      }
    }
  }
  return sum;
}

}  // namespace piazzi::internal
