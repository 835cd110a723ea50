// The normal equations of everything but the points, for a few cameras, as a packed triangle.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "piazzi/math/internal/small_cholesky.h"
#include "piazzi/problems/bundle_adjustment/internal/lens.h"
#include "problems/bundle_adjustment/colmap/similarity.h"

namespace piazzi::internal::colmap {

class ReducedSystem {
 public:
  // Of the Jacobian, for a pose, a mount and a lens.
  struct Row {
    void Add(int column, double value) {
      columns[size] = column;
      values[size++] = value;
    }

    int size = 0, columns[2 * 6 + kMaxTerms];
    double values[2 * 6 + kMaxTerms];
  };

  explicit ReducedSystem(int size)
      : size_(size),
        values_(TriangleSize(size)),
        diagonal_(size),
        coupling_(size),
        coupled_(size) {}

  // Adds a row whose derivative by the present point is `by_point`.
  void Add(const Row& row, const Point& by_point = {}) {
    const bool couples = Dot(by_point, by_point) > 0;
    for (int a = 0; a < row.size; ++a) {
      const int i = row.columns[a];
      diagonal_[i] += row.values[a] * row.values[a];
      for (int b = 0; b <= a; ++b) {
        const auto [low, high] = std::minmax(i, row.columns[b]);
        values_[InTriangle(high, low)] += row.values[a] * row.values[b];
      }
      if (!couples) continue;
      coupling_[i] = coupling_[i] + row.values[a] * by_point;
      coupled_[i] = 1;
    }
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j <= i; ++j) point_[InTriangle(i, j)] += by_point[i] * by_point[j];
    }
  }

  void EliminatePoint() {
    const double trace = point_[0] + point_[2] + point_[5];
    for (int i = 0; i < 3; ++i) point_[InTriangle(i, i)] += kDamping * trace;
    if (trace > 0) InvertPackedFactor(3, point_.data());
    whitened_.clear();
    for (int i = 0; i < size_; ++i) {
      if (std::exchange(coupled_[i], 0) == 0) continue;
      Point value = std::exchange(coupling_[i], Point{});
      Whiten(3, point_.data(), value.entries);
      whitened_.emplace_back(i, value);
      double* row = &values_[InTriangle(i, 0)];
      for (const auto& [j, other] : whitened_) row[j] -= Dot(value, other);
    }
    point_ = {};
  }

  std::vector<double> Variances() && {
    for (int i = 0; i < size_; ++i) {
      values_[InTriangle(i, i)] += diagonal_[i] > 0 ? kDamping * diagonal_[i] : 1;
    }
    InvertPackedFactor(size_, values_.data());
    std::vector<double> variances(size_);
    for (int i = 0; i < size_; ++i) {
      for (int j = 0; j <= i; ++j) variances[j] += std::pow(values_[InTriangle(i, j)], 2);
    }
    return variances;
  }

 private:
  static constexpr double kDamping = 1e-12;  // It holds the gauge.

  int size_;
  std::vector<double> values_, diagonal_;
  // Of the present point: its own triangle, and its products with the columns that it couples.
  std::array<double, TriangleSize(3)> point_ = {};
  std::vector<Point> coupling_;
  std::vector<uint8_t> coupled_;
  std::vector<std::pair<int, Point>> whitened_;
};

}  // namespace piazzi::internal::colmap
