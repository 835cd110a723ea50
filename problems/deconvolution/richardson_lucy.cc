// Richardson (1972) and Lucy (1974). An iteration is two blurs, each with its arithmetic fused in.
#include <absl/strings/str_format.h>

#include <algorithm>

#include "problems/deconvolution/methods.h"

namespace piazzi::internal {

imaging::Deconvolution RichardsonLucy(const DeconvolutionTask& task) {
  constexpr int kQueuedIterations = 32;  // How far the host runs ahead of a GPU.
  const imaging::DeconvolveOptions& options = task.options;
  const int64_t count = task.size.count();
  auto& kernels = task.backend.kernels<BlurKernels>();
  Array<float> ratio(task.backend, count);
  float* x = task.restored;
  imaging::Deconvolution result;
  Summary& summary = result.summary;
  result.unusable_pixels = kernels.KeepUsable(count, task.observed, x);

  IterationControl control(options, options.max_iterations, task.clock, summary);
  const auto record = [&](int index) {
    task.blur.Apply(BlurSide::kForward, x, ratio.data());
    control.Record({index, kernels.SquaredMisfit(count, task.observed, ratio.data()) / 2});
  };
  record(0);
  task.clock.EndSetUp();

  const double threshold = std::max(options.damping, 1e-18);
  const auto damping = static_cast<float>(options.damping > 0 ? 2 / (threshold * threshold) : 0);
  int done = 0;
  for (; control.AllowsMore(done); ++done) {
    const ScopedTimer timer(task.clock.step_seconds);
    task.blur.Apply(BlurSide::kForward, x,
                    {BlurFinish::kRatio, ratio.data(), task.observed, damping});
    task.blur.Apply(BlurSide::kMirrored, ratio.data(), {BlurFinish::kMultiply, x, x});
    if ((done + 1) % kQueuedIterations == 0 || done + 1 == options.max_iterations)
      task.backend.Synchronize();
  }
  if (done > 0) record(done);
  summary.message = absl::StrFormat("ran %d of %d iterations", done, options.max_iterations);
  summary.plan.reason = absl::StrFormat("Richardson-Lucy with %s", task.blur.description());
  return result;
}

}  // namespace piazzi::internal
