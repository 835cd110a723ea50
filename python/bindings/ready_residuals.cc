#include "python/bindings/ready_residuals.h"

#include <algorithm>

#include "base/guard.h"
#include "evaluation/array_residuals.h"
#include "piazzi/math/lie_groups.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/pose_graph/residuals.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"

namespace piazzi::python {
namespace {

struct Batch {
  template <int kFirst, int... kSecond, typename F>
  Residuals Add(const F& functor) const {
    const Residuals added = problem.AddResiduals(functor, data, At<kFirst>(0), At<kSecond>(1)...);
    internal::ThrowIfError(problem.TakeError());
    return added;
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

}  // namespace

Residuals AddReadyResiduals(Problem& problem, const std::string& name,
                            const ReadyParameters& parameters, Span<const double> data,
                            const std::vector<internal::ArraySlot>& slots) {
  const Batch batch{problem, data, slots};
  const double baseline = parameters.baseline, sigma = parameters.sigma;
  const PinholeCamera camera{parameters.fx, parameters.fy, parameters.cx, parameters.cy};
  if (name == "bal") return batch.Add<9, 3>(BalReprojection{});
  if (name == "pinhole") return batch.Add<7, 3>(PinholeReprojection{camera, sigma});
  if (name == "stereo") return batch.Add<7, 3>(StereoReprojection{camera, baseline, sigma});
  if (name == "point_to_plane") return batch.Add<7>(PointToPlane{sigma});
  if (name == "prior_1") return batch.Add<1>(VectorPrior<1>{});
  if (name == "prior_2") return batch.Add<2>(VectorPrior<2>{});
  if (name == "prior_3") return batch.Add<3>(VectorPrior<3>{});
  if (name == "prior_se2") return batch.Add<3>(Prior<SE2>{});
  if (name == "prior_so3") return batch.Add<4>(Prior<SO3>{});
  if (name == "prior_se3") return batch.Add<7>(Prior<SE3>{});
  if (name == "between_se2") return batch.Add<3, 3>(Between<SE2>{});
  if (name == "between_so3") return batch.Add<4, 4>(Between<SO3>{});
  if (name == "between_se3") return batch.Add<7, 7>(Between<SE3>{});
  if (name == "landmark_se2") return batch.Add<3, 2>(Landmark<SE2>{});
  if (name == "landmark_se3") return batch.Add<7, 3>(Landmark<SE3>{});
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
  throw Failure(InvalidInput("there is no residual named " + name));
}

}  // namespace piazzi::python
