// Optional, and the only header that needs Eigen: lets Eigen's matrices and quaternions hold the
// dual numbers of a functor of the single form, and converts its geometry to and from ours.
//
// Eigen objects are variables as they are, through data() or coeffs().data(): a Quaterniond has the
// layout of SO3Manifold.
#pragma once

#include <Eigen/Core>
#include <Eigen/Geometry>
#include <type_traits>
#include <vector>

#include "piazzi/base/span.h"
#include "piazzi/math/lie_groups.h"

namespace piazzi {

// A vector of fixed-size matrices or quaternions as one array, for Problem::AddVariables.
template <typename Element, typename Allocator>
Span<double> ValuesOf(std::vector<Element, Allocator>& elements) {
  static_assert(std::is_same_v<typename Element::Scalar, double>);
  if (elements.empty()) return {};
  constexpr auto kSize = static_cast<int64_t>(sizeof(Element) / sizeof(double));
  const auto count = static_cast<int64_t>(elements.size());
  if constexpr (std::is_base_of_v<Eigen::QuaternionBase<Element>, Element>) {
    return {elements[0].coeffs().data(), kSize * count};
  } else {
    static_assert(Element::SizeAtCompileTime == kSize, "the elements must have a fixed size");
    return {elements[0].data(), kSize * count};
  }
}

// Copies a matrix into one of Eigen's.
template <typename T, int kRows, int kColumns>
Eigen::Matrix<T, kRows, kColumns> ToEigen(const Matrix<T, kRows, kColumns>& matrix) {
  return Eigen::Map<const Eigen::Matrix<T, kColumns, kRows>>(matrix.entries).transpose();
}

// Converts a pose to an isometry of Eigen's.
template <typename T>
Eigen::Transform<T, 3, Eigen::Isometry> ToEigen(const SE3<T>& pose) {
  Eigen::Transform<T, 3, Eigen::Isometry> result(ToEigen(pose.rotation.ToMatrix()));
  result.translation() = ToEigen(pose.translation);
  return result;
}

// Converts a rigid transform of Eigen's to a pose.
template <typename T, int kMode>
SE3<T> FromEigen(const Eigen::Transform<T, 3, kMode>& pose) {
  const Eigen::Matrix<T, 3, 3, Eigen::RowMajor> rotation = pose.linear();
  return {{pose(0, 3), pose(1, 3), pose(2, 3)},
          SO3<T>::FromMatrix(Matrix<T, 3, 3>::Load(rotation.data()))};
}

}  // namespace piazzi

namespace Eigen {

// NOLINTBEGIN(readability-identifier-naming): the names are Eigen's.
template <int N>
struct NumTraits<piazzi::Dual<double, N>> : NumTraits<double> {
  using Real = piazzi::Dual<double, N>;
  using NonInteger = Real;
  using Nested = Real;
  using Literal = Real;
  enum { RequireInitialization = 1, ReadCost = N + 1, AddCost = N + 1, MulCost = 3 * N + 1 };

  static Real epsilon() { return NumTraits<double>::epsilon(); }
  static Real dummy_precision() { return NumTraits<double>::dummy_precision(); }
  static Real highest() { return NumTraits<double>::highest(); }
  static Real lowest() { return NumTraits<double>::lowest(); }
};
// NOLINTEND(readability-identifier-naming)

// So that constants of double mix with dual numbers without a cast.
template <int N, typename Operation>
struct ScalarBinaryOpTraits<piazzi::Dual<double, N>, double, Operation> {
  using ReturnType = piazzi::Dual<double, N>;
};
template <int N, typename Operation>
struct ScalarBinaryOpTraits<double, piazzi::Dual<double, N>, Operation> {
  using ReturnType = piazzi::Dual<double, N>;
};

}  // namespace Eigen
