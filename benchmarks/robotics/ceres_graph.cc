#include "benchmarks/robotics/ceres_graph.h"

#include "problems/pose_graph/information.h"

namespace piazzi::benchmarks {
namespace {

template <int N>
struct Edge {
  explicit Edge(const PoseGraph::Edge& edge) : z(edge.measurement) {
    internal::SquareRootOfInformation(edge.information.data(), N, root);
  }

  template <typename T>
  bool Whiten(const T* error, T* residual) const {
    const double* weight = root;
    for (int row = 0; row < N; ++row) {
      residual[row] = *weight++ * error[row];
      for (int k = row + 1; k < N; ++k) residual[row] += *weight++ * error[k];
    }
    return true;
  }

  std::array<double, 7> z;
  double root[N * (N + 1) / 2] = {};
};

// To a pose if N is 3, and to a landmark if it is 2.
template <int N>
struct PlanarEdge : Edge<N> {
  using Edge<N>::Edge;

  template <typename T>
  bool operator()(const T* a, const T* b, T* residual) const {
    const T c = cos(a[2]), s = sin(a[2]), dx = b[0] - a[0], dy = b[1] - a[1];
    const T x = c * dx + s * dy - this->z[0], y = c * dy - s * dx - this->z[1];
    T error[3] = {cosine * x + sine * y, cosine * y - sine * x, T(0)};
    if constexpr (N == 3) {
      const T angle = b[2] - a[2] - this->z[2];
      error[2] = angle - 2 * M_PI * floor(angle / (2 * M_PI) + 0.5);
    }
    return this->Whiten(error, residual);
  }

  double cosine = std::cos(this->z[2]), sine = std::sin(this->z[2]);
};

struct SpatialEdge : Edge<6> {
  using Edge<6>::Edge;

  template <typename T>
  bool operator()(const T* a, const T* b, T* residual) const {
    const Eigen::Quaternion<T> turn =
        back.cast<T>() * (Rotation<T>(a + 3).conjugate() * Rotation<T>(b + 3));
    Eigen::Matrix<T, 6, 1> error;
    error.template head<3>() = back_matrix * (InFrame(a, b) - View<double, 3>(z.data()));
    error.template tail<3>() = turn.vec() * (turn.w() < 0.0 ? -1.0 : 1.0);
    return Whiten(error.data(), residual);
  }

  Eigen::Quaterniond back = Rotation<double>(&z[3]).normalized().conjugate();
  Eigen::Matrix3d back_matrix = back.toRotationMatrix();
};

}  // namespace

void AddGraph(PoseGraph& graph, ceres::Problem& problem) {
  PoseManifold* manifold = nullptr;
  for (PoseGraph::Vertex& vertex : graph.vertices) {
    if (vertex.kind != PoseGraph::Kind::kPose3) continue;
    if (manifold == nullptr) manifold = new PoseManifold;
    Eigen::Map<Eigen::Vector4d>(&vertex.value[3]).normalize();
    problem.AddParameterBlock(vertex.value.data(), 7, manifold);
  }
  for (const PoseGraph::Edge& edge : graph.edges) {
    double *a = graph.vertices[edge.from].value.data(), *b = graph.vertices[edge.to].value.data();
    switch (graph.vertices[edge.to].kind) {
      case PoseGraph::Kind::kPose2:
        Add<3, 3, 3>(problem, PlanarEdge<3>(edge), a, b);
        break;
      case PoseGraph::Kind::kPoint2:
        Add<2, 3, 2>(problem, PlanarEdge<2>(edge), a, b);
        break;
      default:
        Add<6, 7, 7>(problem, SpatialEdge(edge), a, b);
        break;
    }
  }
  problem.SetParameterBlockConstant(graph.vertices[0].value.data());
}

}  // namespace piazzi::benchmarks
