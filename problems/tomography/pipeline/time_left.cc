#include "problems/tomography/pipeline/time_left.h"

#include <algorithm>
#include <cmath>

namespace piazzi::internal {

tomography::ReconstructOptions TimeLeft::Watching() {
  tomography::ReconstructOptions options = options_;
  if (!options.progress) return options;
  options.callback = [this](const Iteration& latest) {
    Observe(latest);
    return options_.callback ? options_.callback(latest) : Action::kContinue;
  };
  return options;
}

// Least squares lowers its cost by about the same factor less in each step, until it meets the
// tolerance.
double TimeLeft::StepsLeft(const Iteration& latest) const {
  constexpr double kUsualRatio = 0.25, kMinRatio = 0.2, kMaxRatio = 0.9;
  const double allowed = std::max(IterationLimit(options_) - latest.index, 0);
  if (options_.method != tomography::Method::kLeastSquares) return allowed;
  const auto decrease = [&](size_t back) {
    const size_t k = steps_.size() - back;
    return 1 - steps_[k].cost / steps_[k - 1].cost;
  };
  if (!(decrease(1) > 0)) return std::min(1.0, allowed);
  const double ratio = steps_.size() > 2 && decrease(2) > 0
                           ? std::clamp(decrease(1) / decrease(2), kMinRatio, kMaxRatio)
                           : kUsualRatio;
  return std::clamp(
      std::ceil(std::log(options_.function_tolerance / decrease(1)) / std::log(ratio)), 0.0,
      allowed);
}

void TimeLeft::Observe(const Iteration& latest) {
  if (!steps_.empty() && latest.index <= steps_.back().index) steps_.clear();
  steps_.push_back(latest);
  progress_.seconds = clock_.seconds();
  const double spent = progress_.seconds - slab_started_;
  const double usual = progress_.slab > 0 ? (slab_started_ - started_) / progress_.slab : NAN;
  double left = usual - spent;
  if (steps_.size() > 1 && !(left > 0)) {
    left = StepsLeft(latest) * (latest.seconds - steps_[0].seconds) /
           static_cast<double>(steps_.size() - 1);
  }
  progress_.seconds_left = std::max(left, 0.0) + (progress_.slabs - progress_.slab - 1) *
                                                     (progress_.slab > 0 ? usual : spent + left);
  options_.progress(progress_);
}

void TimeLeft::EndSlab() {
  steps_.clear();
  progress_.seconds = slab_started_ = clock_.seconds();
  const int done = progress_.slab + 1;
  progress_.seconds_left = (slab_started_ - started_) / done * (progress_.slabs - done);
  if (options_.progress) options_.progress(progress_);
  progress_.slab = done;
}

}  // namespace piazzi::internal
