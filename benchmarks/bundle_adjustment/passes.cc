// The passes of one iteration with an FP32 Jacobian, each against the bytes that it must move.
#include <absl/strings/str_format.h>

#include "evaluation/evaluator.h"
#include "kernel_benchmark.h"
#include "kernels/sparse/schur_kernels.h"
#include "linear_solvers/iterative/block_jacobi.h"

namespace benchmarks {
namespace {

using namespace piazzi::internal;  // NOLINT(google-build-using-namespace)

// Bytes for each observation.
constexpr double kPixel = 16, kIndex = 4, kCameraCell = 72, kPointCell = 24, kRecord = 20;
// Bytes for each point.
constexpr double kVector = 24, kFactor = 48;

double CopyBytesPerSecond(Backend& backend) {
  Array<std::byte> source(backend, 512 << 20), target(backend, source.size());
  source.Zero();
  return 2.0 * static_cast<double>(source.bytes()) /
         Seconds(backend, 2, [&] { target.CopyFrom(source.data()); });
}

}  // namespace

void MeasurePasses(piazzi::Context& context, bool gpu, const Program& program) {
  Backend& backend = gpu ? context.gpu() : context.host();
  const double bandwidth = CopyBytesPerSecond(backend);
  absl::PrintF("%-16s %9s %9s %7s  of a copy's %.0f GB/s\n", "pass", "ms", "MB", "share",
               bandwidth / 1e9);
  // A GPU sums over cameras in a second pass, in their order.
  const auto measure = [&](const char* name, double observation, double second_pass, double point,
                           const auto& work) {
    const double seconds = Seconds(backend, gpu ? 10 : 2, work);
    const double bytes = (observation + (gpu ? second_pass : 0)) * program.batches[0].count +
                         point * program.eliminated_count();
    absl::PrintF("%-16s %9.3f %9.0f %6.0f%%\n", name, 1e3 * seconds, bytes / 1e6,
                 100 * bytes / seconds / bandwidth);
  };

  Evaluator evaluator(context.host(), backend, program, {JacobianForm::kEliminated, true}, gpu);
  const JacobianView& jacobian = evaluator.jacobian().page(0);
  const int64_t columns = program.column_count;
  Array<double> gradient(backend, columns), scale(backend, columns), x(backend, columns),
      y(backend, columns), factors(backend, int64_t{6} * program.eliminated_count());
  const SystemView system{1e-4, scale.data(), gradient.data(), factors.data()};
  BlockJacobi preconditioner(evaluator);
  Array<double>& blocks = preconditioner.values();
  Array<double>& scratch = evaluator.scratch();
  auto& kernels = backend.kernels<SchurKernels>();

  constexpr double kInput = kPixel + 2 * kIndex, kCells = kCameraCell + kPointCell + 2 * kIndex;
  measure("cost", kInput, 0, kVector, [&] { evaluator.Cost(evaluator.current()); });
  measure("linearize", kPixel + kCells, kInput + kVector, 3 * kVector, [&] {
    evaluator.Linearize({gradient.data(), scale.data()});
  });
  x.CopyFrom(gradient.data());
  y.Zero();
  blocks.Zero();
  measure("eliminate", kCells, 2 * kRecord, 2 * kVector + kFactor, [&] {
    kernels.Eliminate(jacobian, system, y.data(), blocks.data(), blocks.size(), scratch);
  });
  measure("Schur product", kCells, 0, kFactor,
          [&] { kernels.Multiply(jacobian, system, true, x.data(), y.data(), nullptr, scratch); });
  measure("back-substitute", kCells, 0, 2 * kVector + kFactor,
          [&] { kernels.BackSubstitute(jacobian, system, x.data(), scratch); });
}

}  // namespace benchmarks
