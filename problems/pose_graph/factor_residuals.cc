// The residual of each type of factor.
#include <algorithm>

#include "base/guard.h"
#include "piazzi/problems/pose_graph/positioning.h"
#include "problems/pose_graph/edge_residuals.h"
#include "problems/pose_graph/factors.h"
#include "problems/pose_graph/information.h"

namespace piazzi::internal {
namespace {

// An edge's error between sensors on two bodies. Data: the measurement, and the two offsets.
template <typename Error, template <typename> class Group>
struct BetweenSensors {
  static constexpr int kResiduals = Error::kResiduals, kPose = Error::kData, kData = 3 * kPose;
  static constexpr int kTangentSizes[2] = {kResiduals, kResiduals};

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* a, const T* b, T* residual) const {
    Error{}(data, Sensor(a, data + kPose).entries, Sensor(b, data + 2 * kPose).entries, residual);
  }
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* a, const S* b, S* residual, S* by_a,
                               S* by_b) const {
    Matrix<S, kResiduals, kResiduals> by_first, by_second;
    Error{}.Linearize(data, Sensor(a, data + kPose).entries, Sensor(b, data + 2 * kPose).entries,
                      residual, by_first.entries, by_second.entries);
    (by_first * Group<S>::Load(data + kPose).Inverse().Adjoint()).Store(by_a);
    (by_second * Group<S>::Load(data + 2 * kPose).Inverse().Adjoint()).Store(by_b);
  }

 private:
  template <typename S, typename T>
  static PIAZZI_INLINE Vector<T, kPose> Sensor(const T* body, const S* offset) {
    Vector<T, kPose> sensor;
    (Group<T>::Load(body) * Group<T>::Load(offset)).Store(sensor.entries);
    return sensor;
  }
};

template <int N>
struct Displacement {
  static constexpr int kResiduals = N, kData = N;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* a, const T* b, T* residual) const {
    for (int k = 0; k < N; ++k) residual[k] = b[k] - a[k] - data[k];
  }
};

struct BearingRange {
  static constexpr int kResiduals = 2, kData = 2;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* pose, const T* point, T* residual) const {
    Bearing<SE2>{}(data, pose, point, residual);
    Distance<2>{}(data + 1, pose, point, residual + 1);
  }
};

struct Adder {
  // The sizes are those of `to`, or of `from` and `to`.
  template <typename F, int kFirst, int... kSecond>
  ResidualId Add() const {
    std::array<double, F::kData> numbers{};
    std::copy_n(data.begin(), F::kData, numbers.begin());
    return problem.AddResidual(F{}, numbers, Variable<kFirst>{sizeof...(kSecond) > 0 ? from : to},
                               Variable<kSecond>{to}...);
  }

  ResidualId AddOf(FactorType type, VertexKind kind) const {
    if (type == FactorType::kBearing) return Add<Bearing<SE2>, 3, 2>();
    if (type == FactorType::kBearingRange) return Add<BearingRange, 3, 2>();
    const bool position = type == FactorType::kPosition;
    switch (kind) {
      case VertexKind::kPose2:
        return position ? Add<VectorPrior<2>, 3>() : Add<BetweenSensors<PlanarError, SE2>, 3, 3>();
      case VertexKind::kPose3:
        return position ? Add<VectorPrior<3>, 7>() : Add<BetweenSensors<SpatialError, SE3>, 7, 7>();
      case VertexKind::kPoint2:
        return position ? Add<VectorPrior<2>, 2>() : Add<Displacement<2>, 2, 2>();
      case VertexKind::kPoint3:
        return position ? Add<VectorPrior<3>, 3>() : Add<Displacement<3>, 3, 3>();
      default:
        return Add<Between<Sim3>, 8, 8>();
    }
  }

  Problem& problem;
  VariableId from, to;
  std::vector<double> data;
};

}  // namespace

ResidualId AddFactor(const PoseGraph& graph, const PoseGraph::Factor& factor, VariableId from,
                     VariableId to, Problem& problem, bool& indefinite) {
  const FactorTraits& traits = *TraitsOf(graph, factor);
  Adder adder{problem, from, to, factor.measurement};
  for (const int32_t offset : {factor.from_offset, factor.to_offset}) {
    const std::array<double, 7> pose = OffsetOf(graph, offset, traits.to);
    adder.data.insert(adder.data.end(), pose.begin(), pose.begin() + Traits(traits.to).value_size);
  }
  const ResidualId residual = adder.AddOf(factor.type, traits.to);
  ThrowIfError(problem.TakeError());

  const int rows = traits.rows;
  std::vector<double> packed(factor.information.size()), root(size_t{1} * rows * rows);
  indefinite = !SquareRootOfInformation(factor.information.data(), rows, packed.data());
  for (int row = 0, k = 0; row < rows; k += rows - row, ++row) {
    std::copy_n(&packed[k], rows - row, &root[size_t{1} * row * (rows + 1)]);
  }
  ThrowIfError(problem.SetSqrtInformation(residual, root));
  return residual;
}

}  // namespace piazzi::internal
