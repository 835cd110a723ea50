#include "piazzi/evaluation/numeric_derivatives.h"

#include <absl/container/fixed_array.h>

#include <algorithm>
#include <array>
#include <limits>

namespace piazzi::internal {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// Residuals of up to this many rows need no memory from the heap.
constexpr size_t kUsualRows = 32;
template <typename T>
using Rows = absl::FixedArray<T, kUsualRows>;

void CentralDifference(Probe probe, double step, Span<double> derivative) {
  Rows<double> behind(derivative.size());
  const double width = probe(step, derivative.data()) - probe(-step, behind.data());
  for (int row = 0; row < derivative.size(); ++row) {
    derivative[row] = (derivative[row] - behind[row]) / width;
  }
}

// Far out, a scale cannot be less than what the value resolves.
double ScaleAt(double value, double scale) { return std::max(scale, 1e-8 * std::abs(value)); }

}  // namespace

double CentralStep(double value, double scale) {
  scale = ScaleAt(value, scale);
  return scale * std::cbrt(kEpsilon * std::max(1.0, std::abs(value) / scale));
}

void ExtrapolateDifferences(Probe probe, double scale, Span<double> derivative,
                            Span<double> error) {
  constexpr int kLevels = 8;
  constexpr double kFirstStep = 1.0 / 16;
  std::fill(derivative.begin(), derivative.end(), NAN);
  std::fill(error.begin(), error.end(), HUGE_VAL);
  // For each residual, the latest row of the Richardson table.
  Rows<std::array<double, kLevels>> tables(derivative.size());
  Rows<double> difference(derivative.size());
  for (int level = 0; level < kLevels; ++level) {
    CentralDifference(probe, std::ldexp(kFirstStep * scale, -level), difference);
    for (int row = 0; row < derivative.size(); ++row) {
      double estimate = difference[row];
      for (int order = 0; order < level; ++order) {
        const double coarser = std::exchange(tables[row][order], estimate);
        estimate += (estimate - coarser) / (std::ldexp(4.0, 2 * order) - 1);
        if (const double change = std::abs(estimate - coarser); change < error[row]) {
          error[row] = change;
          derivative[row] = estimate;
        }
      }
      tables[row][level] = estimate;
    }
  }
}

void DifferentiateNumerically(FunctionRef<void(double* residual)> evaluate, int rows,
                              Span<double> values, const Differences& differences,
                              double* jacobian) {
  Rows<double> derivative(rows), error(rows);
  for (int64_t column = 0; column < values.size(); ++column) {
    const double value = values[column];
    const auto probe = [&](double step, double* residual) {
      values[column] = value + step;
      evaluate(residual);
      return std::exchange(values[column], value) - value;
    };
    if (differences.method == Differences::Method::kRidders) {
      ExtrapolateDifferences(probe, ScaleAt(value, differences.scale), derivative, error);
    } else {
      CentralDifference(probe, CentralStep(value, differences.scale), derivative);
    }
    for (int row = 0; row < rows; ++row) jacobian[row * values.size() + column] = derivative[row];
  }
}

}  // namespace piazzi::internal
