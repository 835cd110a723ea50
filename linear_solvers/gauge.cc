#include "piazzi/linear_solvers/gauge.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "piazzi/cpu_kernels/vector_kernels.h"

namespace piazzi::internal {
namespace {

// One row of the datum for each null direction that moves it, by Gaussian elimination with pivoting
// on random null vectors. Holding the rows that move most keeps G small, and P G P' accurate.
std::vector<int64_t> ChooseHeldRows(VectorKernels<double>& vectors, SemidefiniteCholesky& cholesky,
                                    const std::vector<bool>& datum) {
  constexpr double kLeastShare = 1e-7;  // Of a vector's largest motion; less is rounding.
  constexpr int kMostMisses = 3;
  const int64_t order = cholesky.order();
  std::mt19937 random;
  std::vector<int64_t> rows;
  std::vector<std::vector<double>> reduced;
  for (int misses = 0; rows.size() < cholesky.held().size() && misses < kMostMisses;) {
    std::vector<double> motion = cholesky.RandomNullVector(cholesky.held(), random);
    for (int64_t i = 0; i < order; ++i) motion[i] *= cholesky.ColumnNorm(i);
    double largest = kLeastShare * vectors.MaxAbs(order, motion.data());
    for (size_t k = 0; k < rows.size(); ++k) {
      vectors.Combine(order, -motion[rows[k]] / reduced[k][rows[k]], reduced[k].data(), 1,
                      motion.data());
    }
    int64_t pivot = -1;
    for (int64_t i = 0; i < order; ++i) {
      if (!datum[i] || std::abs(motion[i]) <= largest) continue;
      largest = std::abs(motion[i]);
      pivot = i;
    }
    misses = pivot < 0 ? misses + 1 : 0;
    if (pivot < 0) continue;
    rows.push_back(pivot);
    reduced.push_back(std::move(motion));
  }
  std::sort(rows.begin(), rows.end());
  return rows;
}

}  // namespace

Gauge::Gauge(Backend& host, SemidefiniteCholesky& cholesky, const std::vector<bool>& datum)
    : order_(cholesky.order()) {
  auto& vectors = host.kernels<VectorKernels<double>>();
  const size_t nullity = cholesky.held().size();
  const std::vector<int64_t> rows = ChooseHeldRows(vectors, cholesky, datum);
  if (!rows.empty()) cholesky.Hold(rows);
  const std::vector<int64_t>& held = cholesky.held();
  if (held.size() != nullity) {
    throw Failure(NumericalFailure("the rank is unclear: the nullity is " +
                                   std::to_string(nullity) + " or " + std::to_string(held.size()) +
                                   ", depending on the gauge; change rank_tolerance"));
  }
  std::set_difference(held.begin(), held.end(), rows.begin(), rows.end(),
                      std::back_inserter(open_));

  directions_ = static_cast<int64_t>(rows.size());
  basis_ = Array<double>(host, order_ * directions_);
  correction_ = Array<double>(host, order_ * directions_);
  basis_.Zero();
  const auto basis = [&](int64_t k) { return basis_.data() + k * order_; };
  std::vector<double> within(order_);
  const auto restrict_to_datum = [&](const double* x) {
    for (int64_t i = 0; i < order_; ++i) within[i] = datum[i] ? x[i] : 0;
  };
  // Takes from x a share of its part along the first `count` vectors of the basis.
  const auto deflate = [&](double* x, int64_t count, double share) {
    restrict_to_datum(x);
    for (int64_t k = 0; k < count; ++k) {
      vectors.Combine(order_, -share * vectors.Dot(order_, basis(k), within.data()), basis(k), 1,
                      x);
    }
  };
  for (int64_t k = 0; k < directions_; ++k) {
    basis(k)[rows[k]] = 1;
    cholesky.CompleteNullVector(basis(k));
    for (int pass = 0; pass < 2; ++pass) deflate(basis(k), k, 1);
    restrict_to_datum(basis(k));
    const double norm = std::sqrt(vectors.Dot(order_, within.data(), within.data()));
    vectors.Combine(order_, 1 / norm, basis(k), 0, basis(k));
  }
  for (int64_t k = 0; k < directions_; ++k) {
    restrict_to_datum(basis(k));
    cholesky.Solve(within.data(), correction_.data() + k * order_);
    deflate(correction_.data() + k * order_, directions_, 0.5);
  }
}

void Gauge::Transform(Range rows, Range columns, double* entries, int64_t stride) const {
  for (int64_t k = 0; k < directions_; ++k) {
    const double *basis = basis_.data() + k * order_, *correction = correction_.data() + k * order_;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        entries[(i - rows.begin) * stride + j - columns.begin] -=
            basis[i] * correction[j] + correction[i] * basis[j];
      }
    }
  }
}

}  // namespace piazzi::internal
