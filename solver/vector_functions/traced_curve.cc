#include "solver/vector_functions/traced_curve.h"

#include <algorithm>
#include <cmath>

#include "base/guard.h"
#include "evaluation/traced/traced_residuals.h"
#include "piazzi/math/dual.h"
#include "solver/problem/problem_data.h"
#include "solver/sparse_solve.h"

namespace piazzi::internal {
namespace {

// Fills in the residuals and the derivatives at `x`.
void Describe(const VectorFunction& function, const ResidualKernel& kernel, Span<const double> data,
              Span<const double> x, ThreadPool& threads, VectorSolution& solution) {
  constexpr int64_t kGrain = int64_t{256} * kChunk;
  const int64_t size = x.size(), width = kernel.traits().data_size;
  solution.residuals.resize(function.rows);
  solution.jacobian.resize(function.rows * size);
  std::vector<double> gradients(DivideUp(function.rows, kGrain) * size);
  threads.ForRanges(function.rows, kGrain, [&](Range rows) {
    std::vector<double> variables, own(width * kChunk), slopes(size * kChunk), gradient(size);
    for (const double value : x) variables.insert(variables.end(), kChunk, value);
    double residuals[kChunk];
    const bool wanted = true;
    for (int64_t first = rows.begin; first < rows.end; first += kChunk) {
      const auto count = static_cast<int>(std::min<int64_t>(kChunk, rows.end - first));
      for (int64_t k = 0; k < width * kChunk; ++k) {
        own[k] = data[std::min(first + k % kChunk, rows.end - 1) * width + k / kChunk];
      }
      kernel.Evaluate(
          {count, nullptr, own.data(), variables.data(), residuals, slopes.data(), &wanted});
      for (int lane = 0; lane < count; ++lane) {
        const double value = solution.residuals[first + lane] = residuals[lane];
        const double pull = function.loss(Dual<double, 1>(value * value, 0)).partial[0] * value;
        for (int64_t k = 0; k < size; ++k) {
          gradient[k] +=
              pull * (solution.jacobian[(first + lane) * size + k] = slopes[k * kChunk + lane]);
        }
      }
    }
    std::copy(gradient.begin(), gradient.end(), &gradients[rows.begin / kGrain * size]);
  });
  solution.gradient.resize(size);
  for (size_t k = 0; k < gradients.size(); ++k) solution.gradient[k % size] += gradients[k];
  solution.optimality = Optimality(function, x, solution.gradient);
}

}  // namespace

VectorSolution SolveTracedCurve(const VectorFunction& function, const Tape& tape,
                                Span<const double> data, Span<double> x, const Options& options,
                                Context& context) {
  const auto size = static_cast<int>(x.size());
  Problem problem;
  const VariableArray variables = problem.AddVariables(x, size);
  for (int k = 0; k < size; ++k) {
    if (std::isinf(function.lower[k]) && std::isinf(function.upper[k])) continue;
    ThrowIfError(problem.SetBounds(variables[0], k, function.lower[k], function.upper[k]));
  }
  const std::vector<int32_t> zeros(function.rows);
  auto set = std::make_unique<ResidualSet>();
  set->kernel = std::make_unique<TracedResiduals>(tape, std::vector{size});
  set->borrowed_data = data;
  set->variable_sets.push_back(variables.first.set);
  set->borrowed_indices.emplace_back(zeros);
  const ResidualKernel& kernel = *set->kernel;
  ThrowIfError(
      problem.SetLoss(*InsertBatch(problem.data(), std::move(set), function.rows), function.loss));

  VectorSolution solution;
  SolveClock clock(context);
  IterationControl control(options, clock, solution.summary);
  SparseSolve solve(problem, options, context, control);
  solve.Preprocess(DenseRequests(options));
  solve.Minimize();
  solve.Finish();
  Describe(function, kernel, data, x, context.host().threads(), solution);
  for (const Iteration& iteration : solution.summary.iterations) {
    ++solution.evaluations;
    solution.linearizations += iteration.accepted ? 1 : 0;
  }
  return solution;
}

}  // namespace piazzi::internal
