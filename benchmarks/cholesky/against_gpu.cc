// Our Cholesky factorisation on the host and on the GPU, beside cuDSS if the build has found it.
//
//   benchmark_cholesky_gpu [G2O...]
//
// Each cell is the milliseconds of the analysis, of one factorisation and of one solve, in FP64.
#include <cstdio>
#include <stdexcept>

#include "base/stopwatch.h"
#include "benchmarks/cholesky/cudss_peer.h"
#include "benchmarks/cholesky/systems.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "piazzi/base/context.h"

namespace piazzi::benchmarks {
namespace {

using internal::FactorForm;
using internal::FactorPrecision;

void Print(const Times& times) {
  std::printf(" %.3g + %.3g + %.2g |", times.analysis, times.factor, times.solve);
}

internal::SparseAnalysis TimeOurs(internal::Backend& backend, const System& system) {
  const internal::Stopwatch stopwatch;
  internal::SparseAnalysis analysis = AnalyzePattern(
      system.pattern.view(), internal::FillOrdering::kAuto,
      backend.is_gpu() ? FactorForm::kFrontal : FactorForm::kSupernodal, &backend.threads());
  const auto cholesky =
      MakeSparseCholesky(backend, system.pattern.view(), analysis, FactorPrecision::kDouble);
  backend.Synchronize();
  const double seconds = stopwatch.seconds();
  Times times = TimeFactorization(backend, *cholesky, FactorPrecision::kDouble, system);
  times.analysis = 1e3 * seconds;
  std::printf(" %.3g |", analysis.flops / 1e9);
  Print(times);
  return analysis;
}

void Compare(Context& context, const System& system) {
  std::printf("| %s | %ld |", system.name.c_str(), system.pattern.order());
  TimeOurs(context.host(), system);
  if (context.OpenGpu().ok()) {
    [[maybe_unused]] const internal::SparseAnalysis analysis = TimeOurs(context.gpu(), system);
#ifdef PIAZZI_HAS_CUDSS
    for (const bool ours : {false, true}) {
      try {
        Print(TimeCudss(context.gpu(), system, ours ? &analysis.block_at : nullptr));
      } catch (const std::runtime_error& error) {
        std::printf(" %s |", error.what());
      }
    }
#endif
  }
  std::printf("\n");
  std::fflush(stdout);
}

void Run(const std::vector<std::string>& paths) {
  Context context;
  const Result<GpuInfo> gpu = context.OpenGpu();
  std::printf("%d threads; %s (%.2f s to open)\n\n", context.threads(),
              (gpu.ok() ? gpu->name : gpu.status().message()).c_str(), context.start_up_seconds());
  std::printf(
      "| Pattern | Order | Gflop | Host | Gflop | GPU | cuDSS | cuDSS in our order |\n"
      "|---|---|---|---|---|---|---|---|\n");
  for (const int blocks : {16, 93, 257}) Compare(context, BandSystem(blocks, blocks));
  Compare(context, BandSystem(4500, 29, 6));
  Compare(context, SurveySystem(50, 4));
  Compare(context, GridSystem(14));
  Compare(context, TangleSystem(2500, 2500));
  for (const std::string& path : paths) Compare(context, PoseGraphSystem(path));
}

}  // namespace
}  // namespace piazzi::benchmarks

int main(int argc, char** argv) try {
  piazzi::benchmarks::Run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
