#include "solver/planning/sparse_work.h"

#include <algorithm>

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
  // Where a residual has several variables in the reduced system, a pair has several blocks.
  const double slots = Ratio(shape.cells - shape.track_residuals, shape.residuals);
  return Count(Operation::kLaunch, 5) +
         Work(Operation::kAssemblyUpdate,
              (pairs + static_cast<double>(shape.residuals)) * width * width) +
         Work(Operation::kBlockSearch, pairs * std::max(0.0, slots * slots - 1));
}

Work PatternWork(const ProblemShape& shape, double pairs) {
  return Count(Operation::kPatternResidual, shape.residuals) + Work(Operation::kPatternPair, pairs);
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

Work SparseFactorWork(double flops, int64_t factor_entries) {
  return Work(Operation::kSparseFlop, flops) + Count(Operation::kSparseEntry, factor_entries);
}

}  // namespace piazzi::internal
