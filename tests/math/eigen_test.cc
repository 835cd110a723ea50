#include "piazzi/math/eigen.h"

#include <gtest/gtest.h>

namespace piazzi {
namespace {

TEST(EigenTest, CarriesDerivativesThroughEigensGeometry) {
  using D = Dual<double, 4>;
  const D q[] = {D(0.1, 0), D(-0.7, 1), D(0.4, 2), D(0.9, 3)};
  const Eigen::Vector3d point(1, 2, 3), target(0.5, 0, -1);
  const Eigen::Quaternion<D> rotation = Eigen::Map<const Eigen::Quaternion<D>>(q).normalized();
  const D theirs = (2.0 * (rotation * point.cast<D>() - target)).norm();

  const auto offset =
      SO3<D>::Load(q) * Vector<D, 3>::Load(point.data()) - Vector<D, 3>::Load(target.data());
  const D ours = 2.0 * sqrt(Dot(offset, offset));
  EXPECT_NEAR(theirs.value, ours.value, 1e-14);
  for (int i = 0; i < 4; ++i) EXPECT_NEAR(theirs.partial[i], ours.partial[i], 1e-13);
}

TEST(EigenTest, ConvertsPoses) {
  const SE3<double> pose = SE3<double>::Exp({1, 2, 3, 0.4, -2, 1});
  const Vector<double, 3> point{0.3, -1, 2};
  EXPECT_LT((ToEigen(pose) * ToEigen(point) - ToEigen(pose * point)).norm(), 1e-14);
  EXPECT_LT(ToEigen(FromEigen(ToEigen(pose)).Between(pose).Log()).norm(), 1e-14);
}

TEST(EigenTest, ViewsVectorsOfObjectsAsVariables) {
  std::vector<Eigen::Vector3d> points = {{1, 2, 3}, {4, 5, 6}};
  std::vector<Eigen::Quaterniond> rotations(3, Eigen::Quaterniond::Identity());
  EXPECT_EQ(ValuesOf(points).size(), 6);
  EXPECT_EQ(ValuesOf(points)[4], 5);
  EXPECT_EQ(ValuesOf(rotations).size(), 12);
  EXPECT_EQ(SO3<double>::Load(&ValuesOf(rotations)[8]).real, 1);
}

}  // namespace
}  // namespace piazzi
