#include "linear_solvers/inverse/gauge.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "kernels/vector/vector_kernels.h"
#include "linear_solvers/inverse/probes.h"

namespace piazzi::internal {
namespace {

// The row of the datum to hold against a motion, which is scaled, or -1 if none moves by more than
// `noise`. Among those that clearly move, the one that moves most in its own unit keeps G near
// P G P', so that few digits cancel.
int64_t ChoosePivot(const GeneralizedInverse& inverse, const std::vector<bool>& datum,
                    const std::vector<double>& motion, double noise) {
  constexpr double kClearShare = 1e-4;
  double clear = noise, largest = 0;
  for (int64_t i = 0; i < inverse.order(); ++i) {
    if (datum[i]) clear = std::max(clear, kClearShare * std::abs(motion[i]));
  }
  int64_t pivot = -1;
  for (int64_t i = 0; i < inverse.order(); ++i) {
    const double scaled = std::abs(motion[i]);
    if (!datum[i] || scaled <= std::max(clear, largest * inverse.ColumnNorm(i))) continue;
    largest = scaled / inverse.ColumnNorm(i);
    pivot = i;
  }
  return pivot;
}

// One row of the datum for each null direction that moves it, by Gaussian elimination with pivoting
// on random null vectors.
std::vector<int64_t> ChooseHeldRows(VectorKernels<double>& vectors, GeneralizedInverse& inverse,
                                    const std::vector<bool>& datum) {
  constexpr int kMaxMisses = 3;
  // What may be an error of J, as shares of a vector's largest motion before and after elimination.
  const double accuracy = std::sqrt(inverse.tolerance());
  const double share_before = std::clamp(0.1 * accuracy, 1e-13, 1e-7);
  const double share_after = std::clamp(1e3 * accuracy, 1e-9, 1e-7);
  const int64_t order = inverse.order();
  std::vector<int64_t> rows;
  std::vector<double> batch;
  std::vector<std::vector<double>> reduced;
  for (int64_t drawn = 0, misses = 0;
       rows.size() < inverse.fixed().size() && misses < kMaxMisses;) {
    const int64_t place = drawn++ % kProbes;
    if (place == 0) batch = inverse.RandomNullVectors(inverse.fixed(), drawn / kProbes);
    std::vector<double> motion(order);
    for (int64_t i = 0; i < order; ++i) {
      motion[i] = batch[i * kProbes + place] * inverse.ColumnNorm(i);
    }
    double size = vectors.MaxAbs(order, motion.data());
    for (size_t k = 0; k < rows.size(); ++k) {
      vectors.Combine(order, -motion[rows[k]] / reduced[k][rows[k]], reduced[k].data(), 1,
                      motion.data());
      size = std::max(size, vectors.MaxAbs(order, motion.data()));
    }
    const double noise =
        std::max(share_before * size, share_after * vectors.MaxAbs(order, motion.data()));
    const int64_t pivot = ChoosePivot(inverse, datum, motion, noise);
    misses = pivot < 0 ? misses + 1 : 0;
    if (pivot < 0) continue;
    rows.push_back(pivot);
    reduced.push_back(std::move(motion));
  }
  std::sort(rows.begin(), rows.end());
  return rows;
}

}  // namespace

// What a null vector has in a row that is not free is an error of J. It is left out, since that
// row's variance may be large enough to make it count.
Gauge::Gauge(Backend& host, GeneralizedInverse& inverse, const std::vector<bool>& free,
             std::vector<bool> datum) {
  for (size_t i = 0; i < datum.size(); ++i) datum[i] = datum[i] && free[i];
  const std::vector<int64_t> rows =
      ChooseHeldRows(host.kernels<VectorKernels<double>>(), inverse, datum);
  if (!rows.empty()) inverse.Fix(rows);
  std::set_difference(inverse.fixed().begin(), inverse.fixed().end(), rows.begin(), rows.end(),
                      std::back_inserter(open_));
  if (rows.empty()) return;

  directions_ = static_cast<int>(rows.size());
  const int64_t order = inverse.order(), width = directions_;
  // The products, within the datum, of column k of x with the first `count` vectors of the basis.
  const auto parts_of = [&](const std::vector<double>& x, int64_t k, int64_t count) {
    std::vector<double> parts(count);
    for (int64_t i = 0; i < order; ++i) {
      for (int64_t j = 0; datum[i] && j < count; ++j) {
        parts[j] += basis_[i * width + j] * x[i * width + k];
      }
    }
    return parts;
  };
  // Takes from that column a share of its part along those vectors.
  const auto deflate = [&](std::vector<double>& x, int64_t k, int64_t count, double share) {
    const std::vector<double> parts = parts_of(x, k, count);
    for (int64_t i = 0; i < order; ++i) {
      x[i * width + k] -=
          share * std::inner_product(parts.begin(), parts.end(), &basis_[i * width], 0.0);
    }
  };
  basis_.resize(order * width);
  for (int64_t k = 0; k < width; ++k) basis_[rows[k] * width + k] = 1;
  inverse.CompleteNullVectors(directions_, basis_);
  for (int64_t i = 0; i < order; ++i) {
    if (!free[i]) std::fill_n(&basis_[i * width], width, 0.0);
  }
  for (int64_t k = 0; k < width; ++k) {
    for (int pass = 0; pass < 2; ++pass) deflate(basis_, k, k, 1);
    const double norm = std::sqrt(parts_of(basis_, k, k + 1)[k]);
    for (int64_t i = 0; i < order; ++i) basis_[i * width + k] /= norm;
  }
  correction_ = basis_;
  for (int64_t i = 0; i < order; ++i) {
    if (!datum[i]) std::fill_n(&correction_[i * width], width, 0.0);
  }
  inverse.Solve(directions_, correction_);
  for (int64_t k = 0; k < width; ++k) deflate(correction_, k, width, 0.5);
}

void Gauge::Transform(Range rows, Range columns, double* entries, int64_t stride) const {
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    for (int64_t j = columns.begin; j < columns.end; ++j) {
      double sum = 0;
      for (int k = 0; k < directions_; ++k) {
        sum += basis_[i * directions_ + k] * correction_[j * directions_ + k] +
               correction_[i * directions_ + k] * basis_[j * directions_ + k];
      }
      entries[(i - rows.begin) * stride + j - columns.begin] -= sum;
    }
  }
}

}  // namespace piazzi::internal
