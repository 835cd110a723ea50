#include "solver/batch/traced_fit.h"

#include <absl/strings/str_format.h>

#include "evaluation/traced/cuda_source.h"
#include "evaluation/traced/gpu_program.h"
#include "evaluation/traced/traced_residuals.h"

namespace piazzi::internal {
namespace {

class TracedFit final : public FitFunction {
 public:
  explicit TracedFit(std::shared_ptr<const Tape> tape) : tape_(std::move(tape)) {}

  HostFitModel OnHost() const override {
    if (host_ == nullptr)
      host_ = std::make_unique<TracedResiduals>(*tape_, std::vector<int>{tape_->variables});
    return {host_.get(), 1, host_->traits().rows, host_->traits().data_size};
  }

  Launch OnGpu(GpuBackend& gpu, const FitBatch& like) const override {
    if (tape_->variables > kMaxGpuFitSize) {
      throw Failure(Unavailable(
          absl::StrFormat("a fit on the GPU has at most %d parameters", kMaxGpuFitSize)));
    }
    const std::string name =
        absl::StrFormat("FitKernel<Traced, %d, %d>", like.robust(), like.lower.values != nullptr);
    const auto program =
        std::make_shared<GpuProgram>(gpu, FitSource(*tape_), std::vector<std::string>{name});
    return [&gpu, program](const FitBatch& batch) {
      LoaderOf(gpu).LaunchFits(program->kernels()[0], program->functor().data(), batch);
    };
  }

 private:
  std::shared_ptr<const Tape> tape_;
  mutable std::unique_ptr<TracedResiduals> host_;
};

}  // namespace

std::unique_ptr<FitFunction> MakeTracedFit(std::shared_ptr<const Tape> tape) {
  return std::make_unique<TracedFit>(std::move(tape));
}

}  // namespace piazzi::internal
