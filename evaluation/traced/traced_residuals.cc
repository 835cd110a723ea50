#include "evaluation/traced/traced_residuals.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <optional>

#include "evaluation/traced/bytecode.h"
#include "evaluation/traced/gpu_program.h"
#include "piazzi/evaluation/internal/launches.h"

namespace piazzi::internal {
namespace {

KernelTraits TraitsFor(const Tape& tape, size_t slots) {
  KernelTraits traits;
  traits.type = &typeid(TracedResiduals);
  traits.rows = static_cast<int>(tape.values.size());
  traits.data_size = tape.inputs - tape.variables;
  traits.slot_count = static_cast<int>(slots);
  traits.may_run_on_gpu = true;
  return traits;
}

Expressions Differentiated(const Tape& tape) {
  Expressions function = ToExpressions(tape);
  if (function.jacobian.empty()) Differentiate(function);
  return function;
}

}  // namespace

struct TracedResiduals::Code {
  Code(const Tape& tape, const std::vector<int>& sizes)
      : function(Differentiated(tape)), table(tape.table), host(function, sizes, table) {}

  Expressions function;
  Table table;
  ChunkProgram host;
  std::optional<GpuProgram> gpu;
  std::string why_not_on_gpu;
};

TracedResiduals::TracedResiduals(const Tape& tape, std::vector<int> sizes)
    : ResidualKernel(TraitsFor(tape, sizes.size())), sizes_(std::move(sizes)) {
  Replace(tape);
}

TracedResiduals::~TracedResiduals() = default;

void TracedResiduals::Replace(const Tape& tape) { code_ = std::make_unique<Code>(tape, sizes_); }

const std::string& TracedResiduals::why_not_on_gpu() const { return code_->why_not_on_gpu; }

void TracedResiduals::Evaluate(const ResidualChunk& chunk) const { code_->host.Evaluate(chunk); }

bool TracedResiduals::Prepare(Backend& gpu) const {
  if (!code_->why_not_on_gpu.empty()) return false;
  try {
    const GpuLoader& loader = LoaderOf(gpu);
    if (code_->gpu && code_->gpu->device() == loader.device()) return true;
    if (!loader.CanStage(traits().rows, *std::max_element(sizes_.begin(), sizes_.end()))) {
      throw Failure(Unavailable("its residuals are too large for the GPU"));
    }
    std::vector<std::string> names = {"CostKernel<Traced, SlotList>",
                                      "LinearizeKernel<Traced, SlotList"};
    for (size_t slot = 0; slot < sizes_.size(); ++slot) {
      absl::StrAppend(&names[1], ", ", slot);
      names.push_back(absl::StrCat("GradientKernel<Traced, SlotList, ", slot, ">"));
    }
    names[1] += ">";
    code_->gpu.emplace(gpu, ResidualSource(code_->function, sizes_, code_->table), names);
    return true;
  } catch (const Failure& failure) {
    if (failure.status().code() != StatusCode::kUnavailable) throw;
    code_->why_not_on_gpu = failure.what();
    return false;
  }
}

GpuEntry TracedResiduals::OnGpu(const Backend& gpu) const {
  if (!Prepare(const_cast<Backend&>(gpu))) return {};
  const auto launch = [](const void* state, const ResidualLaunch& arguments) {
    const auto& self = *static_cast<const TracedResiduals*>(state);
    // The function may have been replaced since.
    if (!self.Prepare(*arguments.gpu)) throw Failure(Unavailable(self.why_not_on_gpu()));
    const GpuProgram& program = *self.code_->gpu;
    LoaderOf(*arguments.gpu).LaunchResidual(program.kernels().data(), program.functor(), arguments);
  };
  return {launch, this};
}

}  // namespace piazzi::internal
