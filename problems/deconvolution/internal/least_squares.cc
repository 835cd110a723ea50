// Deconvolution as a problem for the minimizer, in units of the noise:
//
//   |G x - b|^2 / 2 + penalty(grad x).
//
// Total variation is reweighted at each linearisation, which makes the Gauss-Newton matrix
// G'G + grad' diag(diffusivity) grad. With reflected edges and a uniform diffusivity the DCT-II
// makes it diagonal (Ng, Chan and Tang, 1999), so that with the mean diffusivity is the
// preconditioner.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "piazzi/base/internal/guard.h"
#include "piazzi/cpu_kernels/imaging_kernels.h"
#include "piazzi/cpu_kernels/vector_kernels.h"
#include "piazzi/linear_solvers/conjugate_gradients.h"
#include "piazzi/problems/deconvolution/internal/methods.h"
#include "piazzi/problems/deconvolution/internal/run_dct.h"
#include "piazzi/problems/deconvolution/internal/statistics.h"

namespace piazzi::internal {
namespace {

class CosinePreconditioner {
 public:
  explicit CosinePreconditioner(const DeconvolutionTask& task)
      : backend_(task.backend),
        size_(task.size),
        blur_power_(task.blur.Power()),
        laplacian_(backend_, blur_power_.size()) {
    const auto along = [&](int length) {
      std::vector<float> values(length);
      for (int k = 0; k < length; ++k)
        values[k] = static_cast<float>(LaplacianEigenvalue(k, length));
      return Array<float>(backend_, values);
    };
    const Array<float> down = along(size_.height), across = along(size_.width);
    backend_.kernels<ImagingKernels>().ForEachElement(
        laplacian_.size(),
        OuterStep{down.data(), across.data(), size_.width, true, laplacian_.data()});
  }

  void Apply(double diffusivity, double damping, const float* x, float* scratch, float* y) {
    RunPlaneDct(backend_, 2, size_, x, scratch, y);
    const int64_t pixels = laplacian_.size();
    for (int64_t plane = 0; plane < size_.planes; ++plane) {
      backend_.kernels<ImagingKernels>().ForEachElement(
          pixels, SpectralInverseStep{blur_power_.data(), laplacian_.data(),
                                      static_cast<float>(diffusivity), static_cast<float>(damping),
                                      y + plane * pixels});
    }
    RunPlaneDct(backend_, 3, size_, y, scratch, y);
  }

 private:
  Backend& backend_;
  imaging::ImageSize size_;
  Array<float> blur_power_, laplacian_;
};

// The blur has norm 1, so the damping's scaling is the identity.
class DeconvolutionModel final : public Model {
 public:
  DeconvolutionModel(const DeconvolutionTask& task, const GradientPenalty& penalty, double noise,
                     double mean)
      : task_(task),
        shape_{{task.size.planes, task.size.height, task.size.width}},
        count_(shape_.count()),
        penalty_(penalty),
        scale_(static_cast<float>(1 / noise)),
        vectors_(task.backend.kernels<VectorKernels<float>>()),
        steps_(task.backend.kernels<ImagingKernels>()),
        solver_(task.backend, count_) {
    for (Array<float>* array : {&x_, &step_, &gradient_, &diffusivity_, &residual_, &scratch_}) {
      array->Reserve(task.backend, count_);
    }
    if (task.options.precondition) preconditioner_.emplace(task);
    missing_ = static_cast<int64_t>(steps_.ForEachElement(
        count_,
        CleanStep{task.observed, x_.data(), scale_, -INFINITY, static_cast<float>(mean / noise)}));
    task.blur.Apply(BlurSide::kForward, x_.data(), residual_.data());
    steps_.ForEachElement(count_, ResidualStep{task.observed, residual_.data(), scale_});
  }

  int64_t missing() const { return missing_; }

  Result<Linearization> Linearize() override {
    const double cost =
        Square(residual_) / 2 +
        steps_.ForEachStencil(shape_, PenaltyStep{penalty_, x_.data(), diffusivity_.data()});
    if (!std::isfinite(cost)) return NumericalFailure("the cost of the image is not finite");
    PullBack(residual_.data(), x_.data(), gradient_.data());
    mean_diffusivity_ = steps_.ForEachElement(count_, MomentStep{diffusivity_.data()}) /
                        static_cast<double>(count_);
    return Linearization{cost, vectors_.MaxAbs(count_, gradient_.data())};
  }

  // The result is the step's negative, which spares an array for the right side.
  DampedSolve Solve(double damping, FunctionRef<bool()> stop) override {
    const auto product = [&](const float* x, float* y, const CgState*) {
      PushForward(x);
      PullBack(scratch_.data(), x, y);
      vectors_.Combine(count_, damping, x, 1, y);
    };
    const auto precondition = [&](const float* x, float* y, const CgState*) {
      preconditioner_->Apply(mean_diffusivity_, damping, x, scratch_.data(), y);
    };
    const CgRule rule{500, 0.1, 1e-3};
    const CgState state = preconditioner_ ? solver_.Solve(product, precondition, rule,
                                                          gradient_.data(), step_.data(), stop)
                                          : solver_.Solve(product, BlockDiagonalView(), rule,
                                                          gradient_.data(), step_.data(), stop);
    return {state.iterations > 0, state.iterations};
  }

  // The candidate is in the caller's array, and its residual in the scratch.
  Trial Try(const StepMix& mix) override {
    float* candidate = task_.restored;
    vectors_.Combine(count_, -mix.newton, step_.data(), 0, step_.data());
    task_.backend.Zero(candidate, step_.bytes());
    steps_.ForEachStencil(shape_,
                          DiffusionStep{penalty_, diffusivity_.data(), step_.data(), candidate});
    PushForward(step_.data());
    const double curvature = Square(scratch_) + vectors_.Dot(count_, step_.data(), candidate);
    Trial trial;
    trial.predicted_decrease = -Dot(gradient_, step_) - curvature / 2;
    trial.step_norm = std::sqrt(Square(step_));
    steps_.ForEachElement(count_, BoundedStep{{}, 1, x_.data(), step_.data(), candidate});
    vectors_.Combine(count_, 1, residual_.data(), 1, scratch_.data());
    trial.cost =
        Square(scratch_) / 2 + steps_.ForEachStencil(shape_, PenaltyStep{penalty_, candidate});
    return trial;
  }

  void Accept() override {
    x_.CopyFrom(task_.restored);
    residual_.swap(scratch_);
  }

  void Publish() override { vectors_.Combine(count_, 1.0 / scale_, x_.data(), 0, task_.restored); }

 private:
  double Dot(const Array<float>& a, const Array<float>& b) {
    return vectors_.Dot(count_, a.data(), b.data());
  }
  double Square(const Array<float>& a) { return Dot(a, a); }

  // scratch = G x, at the pixels that were observed.
  void PushForward(const float* x) {
    task_.blur.Apply(BlurSide::kForward, x, scratch_.data());
    if (missing_ > 0)
      steps_.ForEachElement(count_, ResidualStep{task_.observed, scratch_.data(), 0});
  }
  // y = G' residual, plus the penalty's matrix times x.
  void PullBack(const float* residual, const float* x, float* y) {
    task_.blur.Apply(BlurSide::kTransposed, residual, y);
    steps_.ForEachStencil(shape_, DiffusionStep{penalty_, diffusivity_.data(), x, y});
  }

  const DeconvolutionTask& task_;
  const Shape shape_;
  const int64_t count_;
  const GradientPenalty penalty_;
  const float scale_;
  VectorKernels<float>& vectors_;
  ImagingKernels& steps_;
  ConjugateGradients<float> solver_;
  std::optional<CosinePreconditioner> preconditioner_;
  Array<float> x_, step_, gradient_, diffusivity_, residual_, scratch_;
  int64_t missing_ = 0;
  double mean_diffusivity_ = 0;
};

// Below this FP32 cannot tell a step from rounding, and a flat or black image shows no noise at
// all.
double UsableNoise(double noise, const ImageStatistics& image) {
  const double floor = std::max({1e-4 * image.contrast, 1e-6 * image.largest, 1e-36});
  return std::max(noise > 0 ? noise : image.noise, floor);
}

// `contrast` is in units of the noise.
GradientPenalty ChoosePenalty(const imaging::DeconvolveOptions& options, double contrast) {
  GradientPenalty penalty;
  penalty.axis_weight[0] = 0;
  if (options.penalty == imaging::Penalty::kTikhonov) {
    penalty.strength = static_cast<float>(options.regularization * 0.5 / contrast);
  } else {
    penalty.strength = static_cast<float>(options.regularization * 0.3 / std::sqrt(contrast));
    penalty.knee = static_cast<float>(0.08 * contrast);
  }
  return penalty;
}

}  // namespace

imaging::Deconvolution DeconvolveByLeastSquares(const DeconvolutionTask& task) {
  const ImageStatistics image = MeasureImage(task.backend, task.size, task.observed, task.restored);
  imaging::Deconvolution result;
  const double noise = result.noise = UsableNoise(task.options.noise, image);
  const GradientPenalty penalty =
      ChoosePenalty(task.options, std::max(image.contrast / noise, 1.0));
  result.knee = penalty.knee * noise;
  result.weight = penalty.strength * (penalty.knee > 0 ? noise : 1);
  DeconvolutionModel model(task, penalty, noise, image.mean);
  result.unusable_pixels = model.missing();
  Summary& summary = result.summary;
  summary.setup_seconds = task.clock.seconds();
  summary.plan.reason =
      absl::StrFormat("least squares with %s%s", task.blur.description(),
                      task.options.precondition ? ", preconditioned by the DCT" : "");

  Options options;
  options.max_iterations = task.options.max_iterations;
  options.time_limit_seconds = task.options.time_limit_seconds;
  options.callback = task.options.callback;
  options.interrupt = task.options.interrupt;
  options.initial_radius = 1e8;
  options.function_tolerance = 1e-4;
  options.polish = Polish::kNever;
  MinimizerState state;
  ThrowIfError(Minimize(model, options, task.clock, state, summary));
  model.Publish();
  return result;
}

}  // namespace piazzi::internal
