// Deconvolution as a problem for the minimizer, in units of the noise:
//
//   |G x - b|^2 / 2 + penalty(grad x).
//
// Total variation is reweighted at each linearisation, which makes the Gauss-Newton matrix
// G'G + grad' diag(diffusivity) grad. With reflected edges and a uniform diffusivity the DCT-II
// makes it diagonal (Ng, Chan and Tang, 1999), so that with the mean diffusivity is the
// preconditioner.
//
// Noise that grows with the signal puts weights between G' and G, which follow the blurred image as
// in Fisher's scoring. They span orders of magnitude, and the diagonal then does as well as the
// DCT.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "base/guard.h"
#include "kernels/imaging/imaging_kernels.h"
#include "kernels/vector/vector_kernels.h"
#include "linear_solvers/iterative/conjugate_gradients.h"
#include "problems/deconvolution/methods.h"
#include "problems/deconvolution/noise.h"
#include "problems/deconvolution/run_dct.h"
#include "problems/deconvolution/statistics.h"

namespace piazzi::internal {
namespace {

class CosinePreconditioner {
 public:
  CosinePreconditioner(const DeconvolutionTask& task, Array<float> blur_power)
      : backend_(task.backend),
        size_(task.size),
        blur_power_(std::move(blur_power)),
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
class DeconvolutionModel final : public TrustRegionModel {
 public:
  DeconvolutionModel(const DeconvolutionTask& task, const GradientPenalty& penalty,
                     const ShotNoise& noise, const ImageStatistics& image, Array<float> power)
      : task_(task),
        shape_{{task.size.planes, task.size.height, task.size.width}},
        count_(shape_.count()),
        penalty_(penalty),
        scale_(static_cast<float>(1 / std::sqrt(noise.Variance(image.mean)))),
        noise_{noise.gain * scale_, noise.dark_level * scale_,
               noise.dark_variance * scale_ * scale_},
        vectors_(task.backend.kernels<VectorKernels<float>>()),
        steps_(task.backend.kernels<ImagingKernels>()),
        solver_(task.backend, count_) {
    for (Array<float>* array : {&x_, &step_, &gradient_, &diffusivity_, &residual_, &scratch_}) {
      array->Reserve(task.backend, count_);
    }
    blur_square_ = Sum(power.data(), power.size()) / static_cast<double>(power.size());
    if (task.options.precondition && even()) cosines_.emplace(task, std::move(power));
    Start(image);
  }

  int64_t missing() const { return missing_; }

  Result<Linearization> Linearize() override {
    const double cost =
        Misfit(residual_, weights_.data()) + Penalty(x_.data(), diffusivity_.data());
    if (!std::isfinite(cost)) return NumericalFailure("the cost of the image is not finite");
    if (even()) {
      PullBack(residual_.data(), x_.data(), gradient_.data());
      mean_diffusivity_ = Sum(diffusivity_.data(), count_) / static_cast<double>(count_);
    } else {
      steps_.ForEachElement(count_,
                            ProductStep{weights_.data(), residual_.data(), scratch_.data()});
      PullBack(scratch_.data(), x_.data(), gradient_.data());
      task_.blur.Apply(BlurSide::kMirrored, weights_.data(), scratch_.data());
      steps_.ForEachElement(count_, CleanStep{scratch_.data(), diagonal_.data(),
                                              static_cast<float>(blur_square_), 0, 0});
      steps_.ForEachStencil(shape_,
                            DiffusionDiagonalStep{penalty_, diffusivity_.data(), diagonal_.data()});
    }
    any_held_ = bounded() && Hold(gradient_.data()) > 0;
    return Linearization{cost, vectors_.MaxAbs(count_, gradient_.data())};
  }

  // The result is the step's negative, which spares an array for the right side.
  DampedSolve Solve(double damping, FunctionRef<bool()> stop) override {
    const auto product = [&](const float* x, float* y, const CgState*) {
      PushForward(x);
      if (!even()) steps_.ForEachElement(count_, MultiplyStep{weights_.data(), scratch_.data()});
      PullBack(scratch_.data(), x, y);
      vectors_.Combine(count_, damping, x, 1, y);
      if (any_held_) Hold(y);
    };
    const auto precondition = [&](const float* x, float* y, const CgState*) {
      if (cosines_) {
        cosines_->Apply(mean_diffusivity_, damping, x, scratch_.data(), y);
        if (any_held_) Hold(y);
      } else {
        steps_.ForEachElement(count_,
                              QuotientStep{x, diagonal_.data(), static_cast<float>(damping), y});
      }
    };
    const CgRule rule{500, 0.1, 1e-3};
    const CgState state = cosines_ || !even() ? solver_.Solve(product, precondition, rule,
                                                              gradient_.data(), step_.data(), stop)
                                              : solver_.Solve(product, BlockDiagonalView(), rule,
                                                              gradient_.data(), step_.data(), stop);
    return {state.iterations > 0, state.iterations};
  }

  // A projected search (More and Toraldo, 1991): a step that the bound spoils is shortened. The
  // candidate is in the caller's array, and its residual in the scratch.
  Trial Try(const StepMix& mix) override {
    constexpr double kShortening = 0.25, kMinLength = 1e-4, kSufficientDecrease = 0.01;
    float* candidate = task_.restored;
    Trial trial;
    for (double length = 1;; length *= kShortening) {
      const double scale = -mix.newton * length;
      const double stopped = steps_.ForEachElement(
          count_,
          ClippedStep{x_.data(), step_.data(), static_cast<float>(scale), lower_, candidate});
      trial.predicted_decrease = PredictDecrease(candidate);
      if (stopped == 0 || length < kMinLength ||
          trial.predicted_decrease >
              -kSufficientDecrease * scale * Dot(gradient_.data(), step_.data())) {
        break;
      }
      trial.clipped = true;
    }
    trial.step_norm = std::sqrt(Dot(candidate, candidate));
    vectors_.Combine(count_, 1, x_.data(), 1, candidate);
    vectors_.Combine(count_, 1, residual_.data(), 1, scratch_.data());
    trial.cost = Misfit(scratch_) + Penalty(candidate);
    return trial;
  }

  void Accept() override {
    x_.CopyFrom(task_.restored);
    residual_.swap(scratch_);
    moved_ = true;
  }

  // Writes the result, and ends the solve.
  void Finish() {
    if (non_negative_ && !bounded()) Clamp();
    const int64_t pixels = count_ / task_.size.planes;
    for (int64_t first = 0; first < count_; first += pixels) {
      vectors_.Combine(pixels, FluxFactor(first, pixels) / scale_, x_.data() + first, 0,
                       task_.restored + first);
    }
  }

 private:
  bool even() const { return noise_.gain == 0; }
  bool bounded() const { return lower_ == 0; }
  double Dot(const float* a, const float* b) { return vectors_.Dot(count_, a, b); }
  double Sum(const float* x, int64_t count) { return steps_.ForEachElement(count, MomentStep{x}); }
  double Hold(float* values) {
    return steps_.ForEachElement(count_, HoldAtZeroStep{x_.data(), gradient_.data(), values});
  }

  // Starts from the observed image, whose blur also tells its sign and each pixel's noise.
  void Start(const ImageStatistics& image) {
    missing_ = static_cast<int64_t>(
        steps_.ForEachElement(count_, CleanStep{task_.observed, x_.data(), scale_, -INFINITY,
                                                static_cast<float>(image.mean * scale_)}));
    task_.blur.Apply(BlurSide::kForward, x_.data(), residual_.data());
    if (!even()) {
      for (Array<float>* array : {&weights_, &diagonal_, &local_noise_}) {
        array->Reserve(task_.backend, count_);
      }
      local_noise_.CopyFrom(residual_.data());
      steps_.ForEachElement(count_, LocalNoiseStep{noise_, local_noise_.data()});
    }
    const bool linear = even() && penalty_.knee == 0;
    non_negative_ =
        !task_.options.allow_negative && !linear && (CountUpTo(x_, -FLT_MIN) == 0 || !IsSigned());
    if (non_negative_ && (!even() || HasDarkGround(image))) lower_ = 0;
    if (bounded()) return Clamp();
    steps_.ForEachElement(count_, ResidualStep{task_.observed, residual_.data(), scale_});
  }

  void Clamp() {
    steps_.ForEachElement(count_, CleanStep{x_.data(), x_.data(), 1, 0, 0});
    task_.blur.Apply(BlurSide::kForward, x_.data(), residual_.data());
    steps_.ForEachElement(count_, ResidualStep{task_.observed, residual_.data(), scale_});
  }

  // An active set spoils the DCT's preconditioning. On a dark ground it removes rings, which repays
  // that. For the few black pixels of a photograph, clamping the result does as well.
  bool HasDarkGround(const ImageStatistics& image) {
    constexpr double kDeviations = 3, kContrasts = 0.1, kMinShare = 0.3;
    return CountUpTo(residual_, kDeviations + kContrasts * scale_ * image.contrast) >
           kMinShare * static_cast<double>(count_);
  }

  double CountUpTo(const Array<float>& image, double level) {
    return steps_.ForEachElement(
        count_, CleanStep{image.data(), scratch_.data(), 1, static_cast<float>(level)});
  }

  // Whether the blurred image, which is in residual_, is negative by more than noise explains.
  bool IsSigned() {
    constexpr double kDeviations = 6, kStrayShare = 1e-4;
    const double noise = std::sqrt(noise_.dark_variance * blur_square_);
    return CountUpTo(residual_, -kDeviations * noise) > kStrayShare * static_cast<double>(count_);
  }

  // With uneven noise the penalty takes light away, and the bound adds some on a noisy black
  // ground. This gives a plane's blur the sum that was observed, unless that sum is mostly noise.
  double FluxFactor(int64_t first, int64_t pixels) {
    constexpr double kMaxFactor = 1.25;
    if (!moved_ || !non_negative_) return 1;
    const double observed = scale_ * Sum(task_.observed + first, pixels);
    const double fitted = observed + Sum(residual_.data() + first, pixels);
    return fitted > 0 ? std::clamp(observed / fitted, 1 / kMaxFactor, kMaxFactor) : 1;
  }

  double Misfit(const Array<float>& residual, float* weights = nullptr) {
    if (even()) return Dot(residual.data(), residual.data()) / 2;
    return steps_.ForEachElement(
        count_, ShotMisfitStep{noise_, task_.observed, residual.data(), scale_, weights});
  }
  double Penalty(const float* x, float* diffusivity = nullptr) {
    const PenaltyStep step{penalty_, x, diffusivity};
    return even() ? steps_.ForEachStencil(shape_, step)
                  : steps_.ForEachStencil(shape_, LocalPenaltyStep{step, local_noise_.data()});
  }

  // Leaves the step's blur in the scratch.
  double PredictDecrease(const float* step) {
    PushForward(step);
    const double curvature =
        (even() ? Dot(scratch_.data(), scratch_.data())
                : steps_.ForEachElement(count_,
                                        WeightedSquareStep{weights_.data(), scratch_.data()})) +
        steps_.ForEachStencil(shape_, RoughnessStep{diffusivity_.data(), step});
    return -Dot(gradient_.data(), step) - curvature / 2;
  }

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
  const ShotNoise noise_;  // Of the scaled image.
  VectorKernels<float>& vectors_;
  ImagingKernels& steps_;
  ConjugateGradients<float> solver_;
  std::optional<CosinePreconditioner> cosines_;
  Array<float> x_, step_, diffusivity_, residual_, scratch_;
  Array<float> gradient_;                          // 0 in the active set.
  Array<float> weights_, diagonal_, local_noise_;  // Empty if the noise is even.
  int64_t missing_ = 0;
  float lower_ = -INFINITY;
  bool non_negative_ = false, any_held_ = false, moved_ = false;
  double blur_square_ = 0;  // The sum of the point-spread function's squares.
  double mean_diffusivity_ = 0;
};

ShotNoise ChooseNoise(const DeconvolutionTask& task, const ImageStatistics& image) {
  const double given = task.options.noise;
  ShotNoise noise = given > 0 ? ShotNoise{0, 0, given * given}
                              : MeasureNoise(task.backend, task.size, task.observed, image);
  // Below this FP32 cannot tell a step from rounding, and a flat or black image shows no noise at
  // all.
  const double floor = std::max({1e-4 * image.contrast, 1e-6 * image.largest, 1e-36});
  noise.dark_variance = std::max(noise.dark_variance, floor * floor);
  if (noise.gain * image.largest < noise.dark_variance) {
    noise = {0, 0, noise.Variance(image.mean)};
  }
  return noise;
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

// A factor on the strength of total variation. Photographs have much the same spectrum, but counted
// photons may show stars, which need far less smoothing, or clouds, which need far more. Below its
// knee the penalty is quadratic, and this takes it halfway to Wiener's weight, in the logarithm.
float FitToSpectrum(const GradientPenalty& penalty, double wiener_weight) {
  constexpr double kFactor = 4, kMinFactor = 0.25, kMaxFactor = 20;
  const double ratio = wiener_weight * penalty.knee / penalty.strength;
  return static_cast<float>(std::clamp(kFactor * std::sqrt(ratio), kMinFactor, kMaxFactor));
}

}  // namespace

imaging::Deconvolution DeconvolveByLeastSquares(const DeconvolutionTask& task) {
  const ImageStatistics image = MeasureImage(task.backend, task.size, task.observed, task.restored);
  imaging::Deconvolution result;
  const ShotNoise shot = ChooseNoise(task, image);
  const double noise = result.noise = std::sqrt(shot.Variance(image.mean));
  result.gain = shot.gain;
  Array<float> power = task.blur.Power();
  GradientPenalty penalty = ChoosePenalty(task.options, std::max(image.contrast / noise, 1.0));
  if (shot.gain > 0 && penalty.knee > 0) {
    const double wiener = WienerWeight(task.backend, task.size, task.observed, power.data(),
                                       image.mean, noise * noise);
    penalty.strength *= FitToSpectrum(penalty, task.options.regularization * wiener);
  }
  result.knee = penalty.knee * noise;
  result.weight = penalty.strength * (penalty.knee > 0 ? noise : 1);
  DeconvolutionModel model(task, penalty, shot, image, std::move(power));
  result.unusable_pixels = model.missing();
  Summary& summary = result.summary;
  task.clock.EndSetUp();
  summary.plan.reason = absl::StrFormat("least squares with %s%s", task.blur.description(),
                                        shot.gain > 0 ? ", for noise that grows with the signal"
                                        : task.options.precondition ? ", preconditioned by the DCT"
                                                                    : "");

  Options options;
  options.function_tolerance = 1e-4;
  options.polish = Polish::kNever;
  MinimizerState state;
  IterationControl control(task.options, task.options.max_iterations, task.clock, summary);
  ThrowIfError(Minimize(model, options, control, state));
  model.Finish();
  return result;
}

}  // namespace piazzi::internal
