// Poses and pose graphs for Ceres, with its automatic derivatives and manifolds.
#pragma once

#include <ceres/autodiff_cost_function.h>
#include <ceres/manifold.h>
#include <ceres/problem.h>
#include <ceres/product_manifold.h>

#include <Eigen/Geometry>

#include "piazzi/problems/pose_graph/pose_graph.h"

namespace piazzi::benchmarks {

using PoseManifold =
    ceres::ProductManifold<ceres::EuclideanManifold<3>, ceres::EigenQuaternionManifold>;
template <typename T, int N>
using View = Eigen::Map<const Eigen::Matrix<T, N, 1>>;
template <typename T>
using Rotation = Eigen::Map<const Eigen::Quaternion<T>>;

template <typename T, typename U>
Eigen::Matrix<T, 3, 1> InFrame(const T* pose, const U* point) {
  return Rotation<T>(pose + 3).conjugate() * (View<U, 3>(point) - View<T, 3>(pose));
}

template <int... kSizes, typename F, typename... Variables>
void Add(ceres::Problem& problem, const F& functor, Variables... variables) {
  problem.AddResidualBlock(new ceres::AutoDiffCostFunction<F, kSizes...>(new F(functor)), nullptr,
                           variables...);
}

// With g2o's errors. The variables are the vertices' values, of which the first is held.
void AddGraph(PoseGraph& graph, ceres::Problem& problem);

}  // namespace piazzi::benchmarks
