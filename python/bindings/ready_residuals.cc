#include "python/bindings/ready_residuals.h"

#include <algorithm>
#include <memory>

#include "base/guard.h"
#include "evaluation/array_residuals.h"
#include "evaluation/traced/traced_residuals.h"
#include "piazzi/math/lie_groups.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/pose_graph/positioning.h"
#include "piazzi/problems/pose_graph/residuals.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"

namespace piazzi::python {
namespace {

// x - z for plain numbers of any size.
class AnyPriors final : public internal::ResidualKernel {
 public:
  explicit AnyPriors(int size) : ResidualKernel({&typeid(AnyPriors), size, size, 1}) {}

  void Evaluate(const internal::ResidualChunk& chunk) const override {
    constexpr int kChunk = internal::kChunk;
    const int64_t size = traits().rows;
    for (int64_t k = 0; k < size * kChunk; ++k)
      chunk.residuals[k] = chunk.variables[k] - chunk.data[k];
    for (int64_t k = 0; chunk.jacobian != nullptr && k < size * size; ++k) {
      std::fill_n(chunk.jacobian + k * kChunk, kChunk, k % (size + 1) == 0 ? 1.0 : 0.0);
    }
  }
  void EvaluateLoss(const internal::ResidualChunk& /*chunk*/, const double* /*squared_norm*/,
                    double* /*rho*/, double* /*slope*/) const override {}
};

// As a trace, they have code for the GPU too.
std::unique_ptr<internal::ResidualKernel> MakePriors(int size) {
  constexpr int kMaxTracedSize = 32;
  if (size > kMaxTracedSize) return std::make_unique<AnyPriors>(size);
  internal::Tape tape{{}, {}, std::make_shared<std::vector<double>>(), size, 2 * size, {}, {}};
  for (int k = 0; k < 2 * size; ++k) tape.nodes.push_back({internal::Op::kInput, {k}});
  for (int k = 0; k < size; ++k) {
    tape.values.push_back(2 * size + k);
    tape.nodes.push_back({internal::Op::kSubtract, {k, size + k}});
  }
  return std::make_unique<internal::TracedResiduals>(tape, std::vector{size});
}

struct Batch {
  template <int kFirst, int... kSecond, typename F>
  Residuals Add(const F& functor) const {
    const Residuals added = problem.AddResiduals(functor, data, At<kFirst>(0), At<kSecond>(1)...);
    internal::ThrowIfError(problem.TakeError());
    return added;
  }

  Residuals AddPrior() const {
    const auto& [variables, indices] = slots.at(0);
    auto set = std::make_unique<internal::ResidualSet>();
    set->kernel = MakePriors(problem.data().FindArray(variables.first)->size);
    set->variable_sets = {variables.first.set};
    set->borrowed_indices.emplace_back(indices);
    set->borrowed_data = data;
    return *InsertBatch(problem.data(), std::move(set), indices.size());
  }

  template <int N>
  Slot<N> At(size_t slot) const {
    return {slots.at(slot).variables.first, slots.at(slot).indices};
  }

  Problem& problem;
  Span<const double> data;
  const std::vector<internal::ArraySlot>& slots;
};

namespace colmap = internal::colmap;

// One function serves every camera model, since eighteen functors would take minutes to compile.
class ColmapArrays {
 public:
  ColmapArrays(const colmap::CameraModel& model, const ReadyParameters& given,
               Span<const double> pixels)
      : layout_(model.layout), size_(model.parameter_count()), pixels_(pixels) {
    layout_.fixed = colmap::FixedTerms(given.refine_focal_length, given.refine_distortion,
                                       given.refine_principal_point);
  }

  void operator()(const internal::SlotArrays& variables, bool /*tentative*/,
                  Span<double> residuals) const {
    for (int64_t i = 0; i < pixels_.size() / 2; ++i) {
      const auto local = SE3<double>::Load(&variables[0][7 * i])
                             .Local(Vector<double, 3>::Load(&variables[2][3 * i]));
      const colmap::Lens<double> lens = LensOf(variables, i);
      lens.Error(lens.Project(local), &pixels_[2 * i]).Store(&residuals[2 * i]);
    }
  }

  void operator()(const internal::SlotArrays& variables, internal::SlotArrays& jacobians) const {
    using D = Dual<double, 7>;
    for (int64_t i = 0; i < pixels_.size() / 2; ++i) {
      D pose[7], point[3];
      for (int k = 0; k < 7; ++k) pose[k] = D(variables[0][7 * i + k], k);
      for (int k = 0; k < 3; ++k) point[k] = D(variables[2][3 * i + k]);
      const Vector<D, 3> local = SE3<D>::Load(pose).Local(Vector<D, 3>::Load(point));
      Matrix<double, 3, 7> by_pose;
      for (int k = 0; k < 3 * 7; ++k) by_pose(k / 7, k % 7) = local[k / 7].partial[k % 7];
      Matrix<double, 2, 3> slope;
      double by_lens[2 * colmap::kMaxTerms];
      LensOf(variables, i)
          .Linearize<colmap::kMaxTerms>(layout_, {local[0].value, local[1].value, local[2].value},
                                        slope, by_lens);
      (slope * by_pose).Store(&jacobians[0][14 * i]);
      for (int64_t row = 0; row < 2; ++row) {
        std::copy_n(by_lens + colmap::kMaxTerms * row, size_, &jacobians[1][(2 * i + row) * size_]);
      }
      // To move the point is to move the camera the other way.
      for (int64_t k = 0; k < 6; ++k) {
        jacobians[2][6 * i + k] = -jacobians[0][14 * i + k / 3 * 7 + k % 3];
      }
    }
  }

 private:
  colmap::Lens<double> LensOf(const internal::SlotArrays& variables, int64_t i) const {
    double values[colmap::kMaxTerms] = {};
    std::copy_n(&variables[1][size_ * i], size_, values);
    return colmap::Lens<double>::Load<colmap::kMaxTerms>(layout_, values);
  }

  colmap::LensLayout layout_;
  int size_;
  Span<const double> pixels_;
};

struct Single {
  template <int kFirst, int... kSecond, typename F>
  ResidualId Add(const F& functor) const {
    std::array<double, F::kData> numbers{};
    std::copy_n(data.begin(), F::kData, numbers.begin());
    return problem.AddResidual(functor, numbers, Variable<kFirst>{variables.at(0)},
                               Variable<kSecond>{variables.at(1)}...);
  }

  ResidualId AddPrior() const {
    return AddPooled(problem.data(), std::make_unique<AnyPriors>(static_cast<int>(data.size())),
                     data.data(), variables);
  }

  Problem& problem;
  Span<const double> data;
  const std::vector<VariableId>& variables;
};

template <typename Adder>
auto AddNamed(const Adder& adder, const std::string& name, const ReadyParameters& parameters) {
  const double baseline = parameters.baseline, sigma = parameters.sigma, *lever = parameters.lever;
  const PinholeCamera camera{parameters.fx, parameters.fy, parameters.cx, parameters.cy};
  if (name == "prior") return adder.AddPrior();
  if (name == "bal") return adder.template Add<9, 3>(BalReprojection{});
  if (name == "pinhole") return adder.template Add<7, 3>(PinholeReprojection{camera, sigma});
  if (name == "stereo")
    return adder.template Add<7, 3>(StereoReprojection{camera, baseline, sigma});
  if (name == "point_to_plane") return adder.template Add<7>(PointToPlane{sigma});
  if (name == "prior_se2") return adder.template Add<3>(Prior<SE2>{});
  if (name == "prior_so3") return adder.template Add<4>(Prior<SO3>{});
  if (name == "prior_se3") return adder.template Add<7>(Prior<SE3>{});
  if (name == "between_se2") return adder.template Add<3, 3>(Between<SE2>{});
  if (name == "between_so3") return adder.template Add<4, 4>(Between<SO3>{});
  if (name == "between_se3") return adder.template Add<7, 7>(Between<SE3>{});
  if (name == "landmark_se2") return adder.template Add<3, 2>(Landmark<SE2>{});
  if (name == "landmark_se3") return adder.template Add<7, 3>(Landmark<SE3>{});
  if (name == "prior_1") return adder.template Add<1>(VectorPrior<1>{});
  if (name == "prior_2") return adder.template Add<2>(VectorPrior<2>{});
  if (name == "prior_3") return adder.template Add<3>(VectorPrior<3>{});
  if (name == "prior_sim3") return adder.template Add<8>(Prior<Sim3>{});
  if (name == "between_sim3") return adder.template Add<8, 8>(Between<Sim3>{});
  if (name == "position_se2")
    return adder.template Add<3>(Position<SE2>{sigma, {lever[0], lever[1]}});
  if (name == "position_se3")
    return adder.template Add<7>(Position<SE3>{sigma, {lever[0], lever[1], lever[2]}});
  if (name == "bearing_se2") return adder.template Add<3, 2>(Bearing<SE2>{sigma});
  if (name == "bearing_se3") return adder.template Add<7, 3>(Bearing<SE3>{sigma});
  if (name == "distance_2_2") return adder.template Add<2, 2>(Distance<2>{sigma});
  if (name == "distance_se2_2") return adder.template Add<3, 2>(Distance<2>{sigma});
  if (name == "distance_se2_se2") return adder.template Add<3, 3>(Distance<2>{sigma});
  if (name == "distance_3_3") return adder.template Add<3, 3>(Distance<3>{sigma});
  if (name == "distance_se3_3") return adder.template Add<7, 3>(Distance<3>{sigma});
  if (name == "distance_se3_se3") return adder.template Add<7, 7>(Distance<3>{sigma});
  throw Failure(InvalidInput("there is no residual named " + name));
}

}  // namespace

Residuals AddReadyResiduals(Problem& problem, const std::string& name,
                            const ReadyParameters& parameters, Span<const double> data,
                            const std::vector<internal::ArraySlot>& slots) {
  if (const colmap::CameraModel* model = colmap::FindCameraModel(name)) {
    if (parameters.data_on_gpu) {
      throw Failure(Unavailable("ColmapReprojection needs its pixels in host memory"));
    }
    const ColmapArrays function(*model, parameters, data);
    return *AddVectorizedBatch(
        problem.data(),
        internal::MakeArrayResiduals({2, function, function}, {7, model->parameter_count(), 3},
                                     static_cast<int32_t>(data.size() / 2)),
        slots);
  }
  return AddNamed(Batch{problem, data, slots}, name, parameters);
}

ResidualId AddReadyResidual(Problem& problem, const std::string& name,
                            const ReadyParameters& parameters, Span<const double> data,
                            const std::vector<VariableId>& variables) {
  if (colmap::FindCameraModel(name) != nullptr) {
    throw Failure(InvalidInput("ColmapReprojection is for batches; use add_residuals"));
  }
  return AddNamed(Single{problem, data, variables}, name, parameters);
}

}  // namespace piazzi::python
