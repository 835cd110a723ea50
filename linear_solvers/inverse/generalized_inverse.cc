#include "linear_solvers/inverse/generalized_inverse.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <string>

#include "kernels/cholesky/double_double_kernels.h"
#include "linear_solvers/inverse/probes.h"

namespace piazzi::internal {
namespace {

// In FP64, a curvature below this share of the diagonal's may be rounding error.
constexpr double kMinToleranceInDouble = 1e-13;

std::vector<double> ColumnNorms(const BlockPatternView& pattern, const double* values) {
  std::vector<double> norms;
  norms.reserve(pattern.first_row[pattern.blocks]);
  for (int32_t block = 0; block < pattern.blocks; ++block) {
    const double* square = values + pattern.value_start[pattern.row_start[block + 1] - 1];
    for (int64_t i = 0; i < pattern.size(block); ++i) {
      const double diagonal = square[i * (PaddedWidth(pattern.size(block)) + 1)];
      norms.push_back(diagonal > 0 ? std::sqrt(diagonal) : 1);
    }
  }
  return norms;
}

}  // namespace

GeneralizedInverse::GeneralizedInverse(Backend& host, NormalMatrix matrix, double tolerance)
    : host_(host),
      matrix_(std::move(matrix)),
      tolerance_(tolerance),
      analysis_(AnalyzePattern(matrix_.pattern)),
      column_norms_(ColumnNorms(matrix_.pattern, matrix_.values)),
      cholesky_(std::in_place_index<0>, host, matrix_.pattern, analysis_, matrix_.values) {
  if (!FactorInDouble({}) || !FixedDirectionsAreNull()) FactorInDoubleDouble({}, tolerance_);
}

const std::vector<int64_t>& GeneralizedInverse::fixed() const {
  return *std::visit([](const auto& cholesky) { return &cholesky.fixed(); }, cholesky_);
}

// The relative error of G is about that of A's entries, times the trace of the scaled G. In a long
// sum of like terms the errors add up, and for that worst case three digits are enough.
bool GeneralizedInverse::FactorInDouble(const std::vector<int64_t>& rows) {
  const double max_trace =
      std::min(1e-5, 1e-2 / static_cast<double>(matrix_.max_terms)) / (DBL_EPSILON / 2);
  probes_.reset();
  return std::get<0>(cholesky_).Factor(rows, std::max(tolerance_, kMinToleranceInDouble),
                                       max_trace);
}

void GeneralizedInverse::FactorInDoubleDouble(const std::vector<int64_t>& rows, double tolerance) {
  probes_.reset();
  if (!is_double_double()) cholesky_.emplace<1>(host_, matrix_.pattern, analysis_, PreciseValues());
  std::get<1>(cholesky_).Factor(rows, tolerance);
}

// A long null vector could hide a short and merely weak one, hence the margin.
bool GeneralizedInverse::FixedDirectionsAreNull() {
  constexpr double kMargin = 1e-4;
  if (fixed().empty() || tolerance_ >= kMinToleranceInDouble) return true;
  const NullProbes& probes = Probe(fixed());
  for (int k = 0; k < kProbes; ++k) {
    if (probes.curvatures[k] > kMargin * tolerance_ * probes.squared_lengths[k]) return false;
  }
  return true;
}

void GeneralizedInverse::Fix(const std::vector<int64_t>& rows) {
  const size_t nullity = fixed().size();
  if (!is_double_double() && FactorInDouble(rows) && fixed().size() == nullity) return;
  FactorInDoubleDouble(rows, rows.size() == nullity ? 0 : tolerance_);
  if (fixed().size() == nullity) return;
  throw Failure(NumericalFailure("the rank is unclear: the nullity is " + std::to_string(nullity) +
                                 " or " + std::to_string(fixed().size()) +
                                 ", depending on the gauge; change rank_tolerance"));
}

const DoubleDouble* GeneralizedInverse::PreciseValues() {
  if (precise_values_.empty()) precise_values_ = matrix_.precise_values();
  return precise_values_.data();
}

Array<DoubleDouble> GeneralizedInverse::Widen(const std::vector<double>& x) const {
  Array<DoubleDouble> wide(host_, static_cast<int64_t>(x.size()));
  std::copy(x.begin(), x.end(), wide.data());
  return wide;
}

Array<DoubleDouble> GeneralizedInverse::Multiply(int count, const std::vector<double>& x) {
  Array<DoubleDouble> product(host_, order() * count);
  host_.kernels<DoubleDoubleKernels>().Multiply(matrix_.pattern, PreciseValues(), count,
                                                Widen(x).data(), product.data());
  return product;
}

std::vector<double> GeneralizedInverse::Solve(int count, Array<DoubleDouble> b) {
  if (is_double_double()) std::get<1>(cholesky_).Solve(count, b.data());
  std::vector<double> x(b.size());
  for (int64_t k = 0; k < b.size(); ++k) x[k] = static_cast<double>(b[k]);
  if (!is_double_double()) std::get<0>(cholesky_).Solve(count, x.data());
  return x;
}

void GeneralizedInverse::Solve(int count, std::vector<double>& x) { x = Solve(count, Widen(x)); }

// x -= G A x. A second pass removes the error of an FP64 factor.
void GeneralizedInverse::CompleteNullVectors(int count, std::vector<double>& x) {
  for (int pass = 0; pass < (is_double_double() ? 1 : 2); ++pass) {
    const std::vector<double> excess = Solve(count, Multiply(count, x));
    for (size_t k = 0; k < x.size(); ++k) x[k] -= excess[k];
  }
}

std::vector<double> GeneralizedInverse::RandomNullVectors(const std::vector<int64_t>& moved,
                                                          int64_t batch) {
  if (batch == 0 && probes_ && probes_->moved == moved) return probes_->vectors;
  std::minstd_rand random(kProbeSeed);
  random.discard(batch * kProbes * moved.size());
  std::vector<double> vectors(order() * kProbes);
  for (const int64_t row : moved) {
    for (int k = 0; k < kProbes; ++k) {
      vectors[row * kProbes + k] = DrawProbe(random) / column_norms_[row];
    }
  }
  CompleteNullVectors(kProbes, vectors);
  return vectors;
}

auto GeneralizedInverse::Probe(const std::vector<int64_t>& moved) -> const NullProbes& {
  if (probes_ && probes_->moved == moved) return *probes_;
  const std::vector<double> zeros(kProbes);
  NullProbes probes{moved, RandomNullVectors(moved, 0), zeros, zeros, zeros};
  const Array<DoubleDouble> products = Multiply(kProbes, probes.vectors);
  for (int64_t i = 0; i < order(); ++i) {
    for (int k = 0; k < kProbes; ++k) {
      const double value = probes.vectors[i * kProbes + k], scaled = value * column_norms_[i];
      probes.curvatures[k] += value * static_cast<double>(products[i * kProbes + k]);
      probes.squared_lengths[k] += scaled * scaled;
      probes.largest[k] = std::max(probes.largest[k], std::abs(scaled));
    }
  }
  return probes_.emplace(std::move(probes));
}

// Errors in J move a determined unknown i along a null vector v by at most |J v| sqrt(G_ii). If v
// is only weak, an unknown that moves by more than that owes most of its variance to v.
std::vector<bool> GeneralizedInverse::FreeRows(const std::vector<int64_t>& moved) {
  constexpr double kRounding = 1e-14;   // Of J v, beside the largest element of v.
  constexpr double kSureMotion = 1e-6;  // Beside a motion of about 1 in the fixed unknowns.
  std::vector<bool> free(order());
  if (moved.empty()) return free;
  const NullProbes& probes = Probe(moved);
  std::vector<double> variances;  // Scaled, and so at least 1. They are seldom needed.
  const auto deviation = [&](int64_t row) {
    if (variances.empty()) {
      variances = std::visit([](auto& cholesky) { return cholesky.EstimateDiagonal(); }, cholesky_);
    }
    return std::sqrt(variances[row]);
  };
  double errors[kProbes];
  for (int k = 0; k < kProbes; ++k) {
    errors[k] = std::sqrt(std::abs(probes.curvatures[k])) + kRounding * probes.largest[k];
  }
  for (int64_t i = 0; i < order(); ++i) {
    double largest = 0, over_error = 0;
    for (int k = 0; k < kProbes; ++k) {
      const double motion = std::abs(probes.vectors[i * kProbes + k]) * column_norms_[i];
      largest = std::max(largest, motion);
      over_error = std::max(over_error, motion / errors[k]);
    }
    free[i] = largest > kSureMotion || (over_error > 1 && over_error > deviation(i));
  }
  return free;
}

void GeneralizedInverse::Invert() {
  probes_.reset();
  matrix_.precise_values = nullptr;
  if (!is_double_double()) precise_values_ = {};
  std::visit([&](auto& cholesky) { selected_.emplace(host_, cholesky.cholesky()); }, cholesky_);
}

void GeneralizedInverse::SolveForEntries(Span<const int64_t> rows, double* const* targets,
                                         Span<const int64_t> columns, const int64_t* places) {
  std::visit(
      [&](auto& cholesky) {
        cholesky.Restore();
        cholesky.SolveForEntries(rows, targets, columns, places);
      },
      cholesky_);
}

}  // namespace piazzi::internal
