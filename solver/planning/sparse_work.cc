#include "solver/planning/sparse_work.h"

#include <algorithm>
#include <cmath>

namespace piazzi::internal {
namespace {

Work Count(Operation operation, int64_t count) { return {operation, static_cast<double>(count)}; }

double Ratio(int64_t a, int64_t b) {
  return static_cast<double>(a) / static_cast<double>(std::max<int64_t>(b, 1));
}

}  // namespace

Work EvaluationWork(const ProblemShape& shape) {
  const Work on_host = Count(Operation::kHostDerivative, shape.jacobian_entries) +
                       Count(Operation::kTransferByte, 4 * shape.jacobian_entries);
  const double gpu_share = Ratio(shape.gpu_residuals, shape.residuals);
  return Count(Operation::kDerivative, shape.jacobian_entries) * gpu_share +
         on_host * (1 - gpu_share) + Count(Operation::kLaunch, gpu_share < 1 ? 20 : 10);
}

Work ProductWork(const ProblemShape& shape) {
  return Count(Operation::kLaunch, 3) + Count(Operation::kProductEntry, shape.jacobian_entries);
}

Work AssemblyWork(const ProblemShape& shape, double pairs) {
  const double width = Ratio(shape.jacobian_entries, shape.rows) - shape.eliminated_width;
  // The residuals of a track mostly have their shared variables in common, which then count once.
  const double own = width - Ratio(shape.shared_entries, shape.rows);
  // Where a residual has several variables in the reduced system, it has several blocks.
  const double slots =
      Ratio(shape.cells - shape.joined_cells - shape.track_residuals, shape.residuals);
  return Count(Operation::kLaunch, 5) +
         Work(Operation::kAssemblyUpdate,
              pairs * own * own + static_cast<double>(shape.residuals) * width * width) +
         Work(Operation::kBlockSearch,
              static_cast<double>(shape.residuals) * std::max(0.0, slots * slots - 1));
}

Work PatternWork(const ProblemShape& shape, double pairs) {
  return Count(Operation::kLaunch, 20) + Count(Operation::kPatternResidual, shape.residuals) +
         Work(Operation::kPatternPair, pairs);
}

Work OrderingWork(int64_t blocks, int64_t links) {
  return Count(Operation::kOrderedBlock, blocks) + Count(Operation::kOrderedLink, links);
}

// Tracks vary in length, which about doubles the pairs that their mean length gives.
double LikelyPairs(const ProblemShape& shape) {
  return static_cast<double>(shape.track_residuals) *
         (0.5 + Ratio(shape.track_residuals, shape.tracks));
}

Work DenseFactorWork(int64_t order) {
  const auto n = static_cast<double>(order);
  return Count(Operation::kLaunch, 10) + Work(Operation::kDenseColumn, n) +
         Work(Operation::kDenseEntry, n * n) + Work(Operation::kDenseFlop, n * n * n / 3);
}

Work HostFactorWork(double flops, double factor_entries) {
  return Work(Operation::kHostFactorFlop, flops) +
         Work(Operation::kHostFactorEntry, 2 * factor_entries);
}

Work LikelyFactorWork(int64_t blocks, int64_t order) {
  constexpr double kFlops = 4, kEntries = 20, kLaunches = 100;
  const double width = Ratio(order, blocks), side = std::sqrt(static_cast<double>(blocks)) * width;
  return Work(Operation::kDenseFlop, kFlops * side * side * side) +
         Work(Operation::kDenseEntry, kEntries * side * side) + Work(Operation::kLaunch, kLaunches);
}

}  // namespace piazzi::internal
