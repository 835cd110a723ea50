// Deconvolution as a problem for the minimizer, in units of the noise:
//
//   |G x - b|^2 / 2 + penalty(grad x).
//
// With reflected edges and a uniform diffusivity the DCT-II makes the Gauss-Newton matrix diagonal
// (Ng, Chan and Tang, 1999), so that with the mean diffusivity is the preconditioner.
//
// Noise that grows with the signal puts weights between G' and G, which follow the blurred image as
// in Fisher's scoring. They span orders of magnitude, and the diagonal then does as well as the
// DCT.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "base/guard.h"
#include "problems/deconvolution/methods.h"
#include "problems/deconvolution/noise.h"
#include "problems/deconvolution/run_dct.h"
#include "problems/deconvolution/statistics.h"
#include "problems/imaging/regularized_model.h"

namespace piazzi::internal {
namespace {

// Of the cosines of a plane.
Array<float> LaplacianEigenvalues(Backend& backend, const imaging::ImageSize& size) {
  const std::vector<float> rows = LaplacianSpectrum(size.height),
                           columns = LaplacianSpectrum(size.width);
  const Array<float> down(backend, rows), across(backend, columns);
  Array<float> values(backend, down.size() * across.size());
  backend.kernels<ImagingKernels>().ForEachElement(
      values.size(), OuterStep{down.data(), across.data(), size.width, true, values.data()});
  return values;
}

// Its predictions are residuals. The blur has norm 1, so with even noise the identity scales well.
class DeconvolutionModel final : public RegularizedModel {
 public:
  DeconvolutionModel(const DeconvolutionTask& task, const GradientPenalty& penalty,
                     const ShotNoise& noise, const ImageStatistics& image, Array<float> power)
      : RegularizedModel(ImagingBackend(task.backend), task.blur,
                         {{task.size.planes, task.size.height, task.size.width}}, penalty,
                         {500, 0.1, 1e-3}, {task.restored, task.size.count()}, task.size.count()),
        task_(task),
        scale_(static_cast<float>(1 / std::sqrt(noise.Variance(image.mean)))),
        noise_{noise.gain * scale_, noise.dark_level * scale_,
               noise.dark_variance * scale_ * scale_},
        blur_square_(Sum(power.data(), power.size()) / static_cast<double>(power.size())) {
    if (task.options.precondition && even()) {
      blur_power_ = std::move(power);
      laplacian_ = LaplacianEigenvalues(backend_, task.size);
    }
    Start(image);
  }

  int64_t missing() const { return missing_; }

  void Accept() override {
    RegularizedModel::Accept();
    moved_ = true;
  }

  // Writes the result, and ends the solve.
  void Finish() {
    if (non_negative_ && bounds_.lower < 0) Clamp();
    const int64_t pixels = count_ / task_.size.planes;
    for (int64_t first = 0; first < count_; first += pixels) {
      vectors_.Combine(pixels, FluxFactor(first, pixels) / scale_, x_ + first, 0,
                       task_.restored + first);
    }
  }

 private:
  bool even() const { return noise_.gain == 0; }
  double Sum(const float* x, int64_t count) { return steps_.ForEachElement(count, MomentStep{x}); }

  // Starts from the observed image, whose blur also tells its sign and each pixel's noise.
  void Start(const ImageStatistics& image) {
    missing_ = static_cast<int64_t>(steps_.ForEachElement(
        count_,
        CleanStep{task_.observed, x_, scale_, -INFINITY, static_cast<float>(image.mean * scale_)}));
    task_.blur.Apply(BlurSide::kForward, x_, predicted_.data());
    if (!even()) {
      for (Array<float>* array : {&curvature_, &diagonal_, &local_noise_}) {
        array->Reserve(task_.backend, count_);
      }
      local_noise_.CopyFrom(predicted_.data());
      steps_.ForEachElement(count_, LocalNoiseStep{noise_, local_noise_.data()});
    }
    const bool linear = even() && penalty_.knee == 0;
    non_negative_ =
        !task_.options.allow_negative && !linear && (CountUpTo(x_, -FLT_MIN) == 0 || !IsSigned());
    if (non_negative_ && (!even() || HasDarkGround(image))) bounds_.lower = 0;
    if (bounds_.lower == 0) return Clamp();
    steps_.ForEachElement(count_, ResidualStep{task_.observed, predicted_.data(), scale_});
  }

  void Clamp() {
    steps_.ForEachElement(count_, CleanStep{x_, x_, 1, 0, 0});
    task_.blur.Apply(BlurSide::kForward, x_, predicted_.data());
    steps_.ForEachElement(count_, ResidualStep{task_.observed, predicted_.data(), scale_});
  }

  // An active set spoils the DCT's preconditioning. On a dark ground it removes rings, which repays
  // that. For the few black pixels of a photograph, clamping the result does as well.
  bool HasDarkGround(const ImageStatistics& image) {
    constexpr double kDeviations = 3, kContrasts = 0.1, kMinShare = 0.3;
    return CountUpTo(predicted_.data(), kDeviations + kContrasts * scale_ * image.contrast) >
           kMinShare * static_cast<double>(count_);
  }

  double CountUpTo(const float* image, double level) {
    return steps_.ForEachElement(count_,
                                 CleanStep{image, rays_.data(), 1, static_cast<float>(level)});
  }

  // Whether the blurred image, which is in predicted_, is negative by more than noise explains.
  bool IsSigned() {
    constexpr double kDeviations = 6, kStrayShare = 1e-4;
    const double noise = std::sqrt(noise_.dark_variance * blur_square_);
    return CountUpTo(predicted_.data(), -kDeviations * noise) >
           kStrayShare * static_cast<double>(count_);
  }

  // With uneven noise the penalty takes light away, and the bound adds some on a noisy black
  // ground. This gives a plane's blur the sum that was observed, unless that sum is mostly noise.
  double FluxFactor(int64_t first, int64_t pixels) {
    constexpr double kMaxFactor = 1.25;
    if (!moved_ || !non_negative_) return 1;
    const double observed = scale_ * Sum(task_.observed + first, pixels);
    const double fitted = observed + Sum(predicted_.data() + first, pixels);
    return fitted > 0 ? std::clamp(observed / fitted, 1 / kMaxFactor, kMaxFactor) : 1;
  }

  double Misfit(const float* residual, bool linearize) override {
    float* weights = linearize ? curvature_.data() : nullptr;
    const double cost = steps_.ForEachElement(
        count_, ShotMisfitStep{noise_, task_.observed, residual, scale_, weights});
    if (linearize) steps_.ForEachElement(count_, ProductStep{weights, residual, rays_.data()});
    return cost;
  }

  void DataDiagonal(float* diagonal) override {
    task_.blur.Apply(BlurSide::kMirrored, curvature_.data(), rays_.data());
    steps_.ForEachElement(
        count_, CleanStep{rays_.data(), diagonal, static_cast<float>(blur_square_), 0, 0});
  }

  double Penalty(const float* x, float* diffusivity) override {
    if (even()) return RegularizedModel::Penalty(x, diffusivity);
    return steps_.ForEachStencil(shape_,
                                 LocalPenaltyStep{{penalty_, x, diffusivity}, local_noise_.data()});
  }

  // Only the pixels that were observed count.
  void PushForward(const float* x) override {
    RegularizedModel::PushForward(x);
    if (missing_ > 0) steps_.ForEachElement(count_, ResidualStep{task_.observed, rays_.data(), 0});
  }

  bool PrepareFilter(double damping, bool /*first_round*/) override {
    if (laplacian_.empty()) return false;
    const double diffusivity = Sum(diffusivity_.data(), count_) / static_cast<double>(count_);
    filter_ = {blur_power_.data(), laplacian_.data(), static_cast<float>(diffusivity),
               static_cast<float>(damping), nullptr};
    return true;
  }

  void Filter(const float* x, float* y) override {
    RunPlaneDct(backend_, 2, task_.size, x, rays_.data(), y);
    for (filter_.values = y; filter_.values < y + count_; filter_.values += laplacian_.size()) {
      steps_.ForEachElement(laplacian_.size(), filter_);
    }
    RunPlaneDct(backend_, 3, task_.size, y, rays_.data(), y);
  }

  const DeconvolutionTask& task_;
  const float scale_;
  const ShotNoise noise_;     // Of the scaled image.
  const double blur_square_;  // The sum of the point-spread function's squares.
  Array<float> blur_power_, laplacian_, local_noise_;
  SpectralInverseStep filter_ = {};
  int64_t missing_ = 0;
  bool non_negative_ = false, moved_ = false;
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
