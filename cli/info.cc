#include <absl/strings/str_format.h>

#include "base/control_groups.h"
#include "base/opencl_module.h"
#include "cli/commands.h"
#include "cli/input_kind.h"
#include "piazzi/base/internal/isa.h"

namespace piazzi::cli {
namespace {

void DescribeMachine() {
  Context context;
  absl::PrintF("piazzi %s\n", PIAZZI_VERSION);
  absl::PrintF("CPU: %d threads, %s kernels\n", context.threads(), internal::BestIsaName());
  absl::PrintF("     %s for working arrays\n", FormatBytes(internal::HostMemoryBudget(0)));
  const Result<internal::OpenClInfo> opencl = internal::FindOpenClDevice();
  absl::PrintF("OpenCL: %s\n",
               opencl.ok() ? opencl->name : "none (" + opencl.status().message() + ")");
  const Result<GpuInfo> gpu = context.OpenGpu();
  if (!gpu.ok()) {
    absl::PrintF("GPU: none (%s)\n", gpu.status().message());
    return;
  }
  absl::PrintF("GPU: %s, compute capability %d.%d, %d multiprocessors, FP64 at 1/%d of FP32\n",
               gpu->name, gpu->compute_capability / 10, gpu->compute_capability % 10,
               gpu->multiprocessors, gpu->fp64_slowdown);
  absl::PrintF("     %s free of %s\n", FormatBytes(gpu->free_bytes), FormatBytes(gpu->total_bytes));
}

void DescribeInput(const std::string& path) {
  const InputKinds kinds = MakeInputKinds();
  const InputKind& kind = KindOf(path, kinds);
  absl::PrintF("%s: %s\n%s", path, kind.name(), kind.Describe(path));
}

}  // namespace

Command InfoCommand() {
  const auto input = std::make_shared<std::string>();
  const auto run = [input] {
    input->empty() ? DescribeMachine() : DescribeInput(*input);
    return Status();
  };
  return {"info",
          "Describe this machine, or an input",
          {TextFlag("input", "PATH", *input, "Anything that `solve` takes")},
          run,
          {}};
}

}  // namespace piazzi::cli
