#include "piazzi/linear_solvers/semidefinite_cholesky.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace piazzi::internal {
namespace {

// Random probes stand in for a computation on each unknown or each null vector.
constexpr int kProbes = 4;
constexpr double kNegligibleChance = 1e-4;

// Of mean 0 and variance 1, and the same with every standard library.
double Draw(std::mt19937& random) {
  return (static_cast<double>(random()) * 0x1p-31 - 1) * std::sqrt(3.0);
}

}  // namespace

SemidefiniteCholesky::SemidefiniteCholesky(Backend& host, const BlockPatternView& pattern,
                                           const double* values, double tolerance)
    : pattern_(pattern),
      values_(values),
      tolerance_(tolerance),
      vectors_(host.kernels<VectorKernels<double>>()),
      products_(host.kernels<AssemblyKernels>()),
      cholesky_(host, pattern, AnalyzePattern(pattern)),
      column_norms_(order()) {
  for (const PanelLayout::Unknown& unknown : cholesky_.layout().unknowns) {
    column_norms_[unknown.row] =
        values[unknown.diagonal] > 0 ? std::sqrt(values[unknown.diagonal]) : 1;
  }
  Hold({});
}

void SemidefiniteCholesky::Hold(const std::vector<int64_t>& rows) {
  std::vector<bool> held(order());
  for (const int64_t row : rows) held[row] = true;
  do {
    cholesky_.FactorSemidefinite(values_, held, tolerance_);
  } while (MarkNullPivots(held));

  const PanelLayout& layout = cholesky_.layout();
  held_.clear();
  for (const Panel& panel : layout.panels) {
    for (int64_t c = 0; c < panel.width; ++c) {
      if (cholesky_.factor()[panel.first_value + c + c * panel.stride] != 0) continue;
      held_.push_back(layout.unknowns[panel.first_column + c].row);
    }
  }
  std::sort(held_.begin(), held_.end());
}

// The size of a pivot says little: rounding leaves that of a large graph's gauge far above the
// tolerance. But row j of L^-1 is a direction v with v'A v = 1, and element j of L^-1 times a
// random vector has the mean square v'v. Each null pivot found so also inflates the rows that
// depend on it, so only those that depend on no other are marked in one round.
bool SemidefiniteCholesky::MarkNullPivots(std::vector<bool>& held) {
  std::mt19937 random;
  std::vector<double> probe(order()), mean_square(order());
  for (int round = 1; round <= kProbes; ++round) {
    for (double& value : probe) value = Draw(random);
    cholesky_.SolveLower(probe.data());
    for (int64_t i = 0; i < order(); ++i) mean_square[i] += probe[i] * probe[i] / kProbes;
    // The chance that a null pivot would have looked this small in every round so far.
    const double largest = vectors_.MaxAbs(order(), mean_square.data()) * kProbes * tolerance_;
    if (std::pow(largest, 0.5 * round) < kNegligibleChance) return false;
  }
  const PanelLayout& layout = cholesky_.layout();
  std::vector<bool> spoiled(layout.panels.size());
  bool found = false;
  for (size_t p = 0; p < layout.panels.size(); ++p) {
    const Panel& panel = layout.panels[p];
    for (int32_t i = panel.first_column; !spoiled[p] && i < panel.first_column + panel.width; ++i) {
      if (mean_square[i] * tolerance_ > 1) held[layout.unknowns[i].row] = spoiled[p] = found = true;
    }
    if (spoiled[p] && panel.height > panel.width) {
      spoiled[layout.unknowns[layout.rows[panel.first_row + panel.width]].panel] = true;
    }
  }
  return found;
}

void SemidefiniteCholesky::SolveHalf(const double* b, double* y) {
  const auto& unknowns = cholesky_.layout().unknowns;
  for (int64_t i = 0; i < order(); ++i) y[i] = b[unknowns[i].row] * cholesky_.scale(i);
  cholesky_.SolveLower(y);
}

// x -= G A x. The second pass removes most of the rounding error of the first.
void SemidefiniteCholesky::CompleteNullVector(double* x) {
  const SymmetricView matrix{pattern_, order(), 0, const_cast<double*>(values_), {}};
  std::vector<double> excess(order());
  for (int pass = 0; pass < 2; ++pass) {
    products_.Multiply(matrix, x, excess.data());
    Solve(excess.data(), excess.data());
    for (int64_t i = 0; i < order(); ++i) x[i] -= excess[i];
  }
}

std::vector<double> SemidefiniteCholesky::RandomNullVector(const std::vector<int64_t>& moved,
                                                           std::mt19937& random) {
  std::vector<double> direction(order());
  for (const int64_t row : moved) direction[row] = Draw(random) / column_norms_[row];
  CompleteNullVector(direction.data());
  return direction;
}

std::vector<bool> SemidefiniteCholesky::FreeRows(const std::vector<int64_t>& moved) {
  constexpr double kLeastMotion = 1e-6;  // Beside a motion of about 1 in the held unknowns.
  std::vector<bool> free(order());
  std::mt19937 random;
  for (int round = 0; round < kProbes && !moved.empty(); ++round) {
    const std::vector<double> direction = RandomNullVector(moved, random);
    for (int64_t i = 0; i < order(); ++i) {
      if (std::abs(direction[i]) * column_norms_[i] > kLeastMotion) free[i] = true;
    }
  }
  return free;
}

}  // namespace piazzi::internal
