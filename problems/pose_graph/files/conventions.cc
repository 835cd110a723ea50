#include "problems/pose_graph/files/conventions.h"

#include <algorithm>

#include "piazzi/math/internal/small_cholesky.h"
#include "piazzi/math/lie_groups.h"

namespace piazzi::internal {
namespace {

template <int N>
Matrix<double, N, N> Unpack(const double* triangle) {
  Matrix<double, N, N> matrix;
  for (int row = 0; row < N; ++row) {
    for (int column = row; column < N; ++column)
      matrix(row, column) = matrix(column, row) = *triangle++;
  }
  return matrix;
}

template <typename Entry>
void Pack(int rows, double* triangle, const Entry& entry) {
  for (int row = 0; row < rows; ++row) {
    for (int column = row; column < rows; ++column) *triangle++ = entry(row, column);
  }
}

template <int N>
bool IsDefinite(const double* triangle) {
  Matrix<double, N, N> m = Unpack<N>(triangle);
  for (int pivot = 0; pivot < N; ++pivot) {
    if (!(m(pivot, pivot) > 0)) return false;
    for (int row = pivot + 1; row < N; ++row) {
      for (int column = pivot + 1; column < N; ++column)
        m(row, column) -= m(row, pivot) / m(pivot, pivot) * m(pivot, column);
    }
  }
  return true;
}

template <int N>
bool Invert(double* triangle) {
  if (!IsDefinite<N>(triangle)) return false;
  Matrix<double, N, N> matrix = Unpack<N>(triangle);
  InvertSymmetric(N, matrix.entries);
  Pack(N, triangle, matrix);
  return true;
}

template <typename Pose>
void Move(Pose sensor, bool back, PoseGraph::Edge& edge) {
  constexpr int N = Pose::kSpace;
  if (back) sensor = sensor.Inverse();
  (sensor * Vector<double, N>::Load(edge.measurement.data())).Store(edge.measurement.data());
  const Matrix<double, N, N> turn = sensor.rotation.ToMatrix();
  Pack(N, edge.information.data(), turn * Unpack<N>(edge.information.data()) * turn.Transposed());
}

constexpr int kSwapped[] = {3, 4, 5, 0, 1, 2, 6};

}  // namespace

void MoveSighting(const PoseGraph::Offset& sensor, bool back, PoseGraph::Edge& edge) {
  if (sensor.kind == PoseGraph::Kind::kPose2)
    return Move(SE2<double>::Load(sensor.value.data()), back, edge);
  Move(SE3<double>::Load(sensor.value.data()), back, edge);
}

std::array<double, 8> SimilarityFromFile(const double* logarithm) {
  Vector<double, 7> tangent;
  for (int k = 0; k < 7; ++k) tangent[k] = logarithm[kSwapped[k]];
  std::array<double, 8> similarity{};
  Sim3<double>::Exp(tangent).Store(similarity.data());
  return similarity;
}

std::array<double, 7> SimilarityToFile(const double* similarity) {
  const Vector<double, 7> tangent = Sim3<double>::Load(similarity).Log();
  std::array<double, 7> logarithm{};
  for (int k = 0; k < 7; ++k) logarithm[k] = tangent[kSwapped[k]];
  return logarithm;
}

void SwapSimilarityRows(std::vector<double>& information) {
  const Matrix<double, 7, 7> matrix = Unpack<7>(information.data());
  Pack(7, information.data(),
       [&](int row, int column) { return matrix(kSwapped[row], kSwapped[column]); });
}

std::array<double, 7> PoseFromAngles(const double* numbers) {
  using Rotation = SO3<double>;
  std::array<double, 7> pose{numbers[0], numbers[1], numbers[2]};
  (Rotation::Exp({0, 0, numbers[5]}) * Rotation::Exp({0, numbers[4], 0}) *
   Rotation::Exp({numbers[3], 0, 0}))
      .Store(&pose[3]);
  return pose;
}

void InformationFromAngles(double* information) {
  const Matrix<double, 6, 6> matrix = Unpack<6>(information);
  Pack(6, information, [&](int row, int column) {
    return (row < 3 ? 1 : 2) * (column < 3 ? 1 : 2) * matrix(row, column);
  });
}

void InformationFromToro(double* information) {
  const double* given = information;
  const double sorted[] = {given[0], given[1], given[4], given[2], given[5], given[3]};
  if (IsDefinite<3>(sorted) || !IsDefinite<3>(given)) std::copy_n(sorted, 6, information);
}

bool InformationFromCovariance(int rows, double* triangle) {
  return rows == 2 ? Invert<2>(triangle) : Invert<3>(triangle);
}

}  // namespace piazzi::internal
