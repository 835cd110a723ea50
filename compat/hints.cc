#include "compat/hints.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <limits>

namespace ceres::internal {
namespace {

using piazzi::LinearSolver;

// A program that names QR may need its accuracy. Up to this size that costs little.
constexpr int kMaxQrColumns = 128;
// Where a program names a factorisation and the planner takes CG, its steps must be about as good.
constexpr double kNearlyExact = 1e-2;

bool IsIterative(LinearSolverType type) { return type == CGNR || type == ITERATIVE_SCHUR; }

LinearSolverType TypeOf(LinearSolver solver) {
  switch (solver) {
    case LinearSolver::kCgnr:
      return CGNR;
    case LinearSolver::kIterativeSchur:
      return ITERATIVE_SCHUR;
    case LinearSolver::kDenseSchur:
      return DENSE_SCHUR;
    case LinearSolver::kSparseSchur:
      return SPARSE_SCHUR;
    case LinearSolver::kDenseCholesky:
      return DENSE_NORMAL_CHOLESKY;
    case LinearSolver::kDenseQr:
      return DENSE_QR;
    default:
      return SPARSE_NORMAL_CHOLESKY;
  }
}

std::vector<int> GroupSizes(const ParameterBlockOrdering* ordering) {
  std::vector<int> sizes;
  if (ordering == nullptr) return sizes;
  for (const auto& [number, group] : ordering->group_to_elements())
    sizes.push_back(static_cast<int>(group.size()));
  return sizes;
}

}  // namespace

bool NamesCuda(const Solver::Options& options) {
  return options.dense_linear_algebra_library_type == CUDA ||
         options.sparse_linear_algebra_library_type == CUDA_SPARSE;
}

piazzi::Options NativeOptions(const Solver::Options& options, const ProblemStore& store,
                              const NativeProblem::Counts& counts) {
  piazzi::Options native;
  if (options.linear_solver_type == DENSE_QR && counts.tangents <= kMaxQrColumns) {
    native.linear_solver = LinearSolver::kDenseQr;
  }
  const bool inexact = IsIterative(options.linear_solver_type);
  native.linear_tolerance = inexact ? options.eta : kNearlyExact;
  if (inexact) native.max_linear_iterations = std::max(1, options.max_linear_solver_iterations);
  // Inner iterations suit landmarks. Elsewhere they can lead to another minimum than the program is
  // used to, and they evaluate points that an evaluation callback would not hear of.
  const bool has_landmarks =
      IsSchurType(options.linear_solver_type) || options.use_inner_iterations;
  // A dogleg is for a few steps in real time, which are tuned to go no further than Ceres's.
  const bool dogleg = options.trust_region_strategy_type == DOGLEG;
  if (!has_landmarks || dogleg || store.options().evaluation_callback != nullptr)
    native.polish = piazzi::Polish::kNever;

  if (dogleg) native.strategy = piazzi::Strategy::kDogleg;
  native.initial_radius =
      std::min(options.initial_trust_region_radius, std::numeric_limits<double>::max());
  native.max_iterations = options.max_num_iterations;
  native.function_tolerance = options.function_tolerance;
  native.max_uphill_steps = 0;
  native.gradient_tolerance = native.parameter_tolerance = 0;  // Ceres's have other meanings.
  return native;
}

void DescribeRequest(const Solver::Options& options, const ProblemStore& store,
                     Solver::Summary& summary) {
  summary.num_parameter_blocks = static_cast<int>(store.slots_in_order().size());
  summary.num_parameters = static_cast<int>(store.value_count());
  summary.num_effective_parameters = 0;
  for (const int32_t slot : store.slots_in_order())
    summary.num_effective_parameters += store.block(slot).tangent;
  summary.num_residual_blocks = static_cast<int>(store.residuals().size());
  summary.num_residuals = static_cast<int>(store.row_count());

  summary.trust_region_strategy_type = options.trust_region_strategy_type;
  summary.num_threads_given = options.num_threads;
  summary.linear_solver_type_given = summary.linear_solver_type_used = options.linear_solver_type;
  summary.preconditioner_type_given = options.preconditioner_type;
  summary.inner_iterations_given = options.use_inner_iterations;
  summary.linear_solver_ordering_given = GroupSizes(options.linear_solver_ordering.get());
  summary.inner_iteration_ordering_given = GroupSizes(options.inner_iteration_ordering.get());
  summary.visibility_clustering_type = options.visibility_clustering_type;
  summary.dense_linear_algebra_library_type = options.dense_linear_algebra_library_type;
  summary.sparse_linear_algebra_library_type = options.sparse_linear_algebra_library_type;
  summary.linear_solver_ordering_type = options.linear_solver_ordering_type;
}

void DescribePlan(const Solver::Options& options, const piazzi::Plan& plan,
                  Solver::Summary& summary) {
  const LinearSolverType used = summary.linear_solver_type_used = TypeOf(plan.linear_solver);
  summary.preconditioner_type_used = used == CGNR              ? JACOBI
                                     : used == ITERATIVE_SCHUR ? SCHUR_JACOBI
                                                               : IDENTITY;
  summary.mixed_precision_solves_used = plan.precision == piazzi::Precision::kMixed;
  summary.inner_iterations_used = summary.num_inner_iteration_steps > 0;
  summary.linear_solver_ordering_used = {summary.num_parameter_blocks_reduced};

  summary.notes.push_back(absl::StrFormat("Piazzi ran %s on the %s in %s precision: %s.",
                                          Name(plan.linear_solver), Name(plan.device),
                                          Name(plan.precision), plan.reason));
  const PreconditionerType preconditioner = options.preconditioner_type;
  const std::pair<bool, const char*> substitutes[] = {
      {options.minimizer_type == LINE_SEARCH, "A trust region ran in place of the line search."},
      {options.trust_region_strategy_type == DOGLEG && options.dogleg_type == SUBSPACE_DOGLEG,
       "The traditional dogleg ran in place of the subspace dogleg."},
      {options.use_nonmonotonic_steps, "Only steps that lower the cost were taken."},
      {options.use_inner_iterations,
       "In place of inner iterations, eliminated blocks are refitted when progress is poor."},
      {IsIterative(options.linear_solver_type) && preconditioner != JACOBI &&
           preconditioner != SCHUR_JACOBI,
       "The planner's choice ran in place of the preconditioner that was named."},
      {options.linear_solver_ordering != nullptr, "The planner made its own elimination ordering."},
      {options.dynamic_sparsity,
       "The pattern of the residual blocks stood in for dynamic sparsity."},
      {!options.trust_region_minimizer_iterations_to_dump.empty(), "No iterations were dumped."}};
  for (const auto& [applies, note] : substitutes) {
    if (applies) summary.notes.emplace_back(note);
  }
}

}  // namespace ceres::internal
