#pragma once

#include <cmath>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "ceres/crs_matrix.h"
#include "ceres/internal/minimizer_options.h"
#include "ceres/iteration_callback.h"
#include "ceres/ordered_groups.h"
#include "ceres/problem.h"
#include "ceres/types.h"

namespace ceres {

class Solver {
 public:
  // The limits, tolerances and callbacks are in the base.
  struct Options : internal::MinimizerOptions {
    // On failure `error`, unless it is null, gets the cause.
    bool IsValid(std::string* error) const;

    // With 1, no two calls into the program's code overlap.
    int num_threads = 1;
    TrustRegionStrategyType trust_region_strategy_type = LEVENBERG_MARQUARDT;
    double initial_trust_region_radius = 1e4;
    double max_trust_region_radius = 1e16;
    double min_trust_region_radius = 1e-32;
    double min_relative_decrease = 1e-3;
    int max_num_consecutive_invalid_steps = 5;
    double eta = 0.1;
    int max_linear_solver_iterations = 500;

    // Compares each cost function's Jacobians with finite differences, at each accepted point.
    bool check_gradients = false;
    double gradient_check_relative_precision = 1e-8;
    double gradient_check_numeric_derivative_relative_step_size = 1e-6;

    // A hint to the planner.
    LinearSolverType linear_solver_type = SPARSE_NORMAL_CHOLESKY;

    // The rest are accepted, and Piazzi makes its own choices. The summary says what ran.
    MinimizerType minimizer_type = TRUST_REGION;
    DoglegType dogleg_type = TRADITIONAL_DOGLEG;
    bool use_nonmonotonic_steps = false;
    int max_consecutive_nonmonotonic_steps = 5;
    double min_lm_diagonal = 1e-6;
    double max_lm_diagonal = 1e32;
    bool jacobi_scaling = true;

    PreconditionerType preconditioner_type = JACOBI;
    VisibilityClusteringType visibility_clustering_type = CANONICAL_VIEWS;
    std::unordered_set<ResidualBlockId> residual_blocks_for_subset_preconditioner;
    int min_linear_solver_iterations = 0;
    int max_num_spse_iterations = 5;
    bool use_spse_initialization = false;
    double spse_tolerance = 0.1;

    DenseLinearAlgebraLibraryType dense_linear_algebra_library_type = EIGEN;
    SparseLinearAlgebraLibraryType sparse_linear_algebra_library_type = SUITE_SPARSE;
    LinearSolverOrderingType linear_solver_ordering_type = AMD;
    std::shared_ptr<ParameterBlockOrdering> linear_solver_ordering;
    bool use_explicit_schur_complement = false;
    bool use_postordering = false;
    bool dynamic_sparsity = false;
    bool use_mixed_precision_solves = false;
    int max_num_refinement_iterations = 0;

    bool use_inner_iterations = false;
    std::shared_ptr<ParameterBlockOrdering> inner_iteration_ordering;
    double inner_iteration_tolerance = 1e-3;

    std::vector<int> trust_region_minimizer_iterations_to_dump;
    std::string trust_region_problem_dump_directory = "/tmp";
    DumpFormatType trust_region_problem_dump_format_type = TEXTFILE;
  };

  // The costs, iterations and termination are in the base.
  struct Summary : internal::MinimizerSummary {
    std::string BriefReport() const;
    std::string FullReport() const;

    // Of the residual blocks whose parameters are all constant. The other costs include it.
    double fixed_cost = -1;

    int num_successful_steps = -1, num_unsuccessful_steps = -1;
    int num_inner_iteration_steps = -1, num_line_search_steps = -1;
    int num_linear_solves = -1, num_residual_evaluations = -1, num_jacobian_evaluations = -1;

    double preprocessor_time_in_seconds = -1, minimizer_time_in_seconds = -1;
    double postprocessor_time_in_seconds = -1, linear_solver_time_in_seconds = -1;
    double residual_evaluation_time_in_seconds = -1, jacobian_evaluation_time_in_seconds = -1;
    double inner_iteration_time_in_seconds = 0, line_search_total_time_in_seconds = 0;
    double line_search_cost_evaluation_time_in_seconds = 0;
    double line_search_gradient_evaluation_time_in_seconds = 0;

    int num_parameter_blocks = -1, num_effective_parameters = -1;
    int num_residual_blocks = -1, num_residuals = -1;
    // Without what is constant or unused.
    int num_parameter_blocks_reduced = -1, num_parameters_reduced = -1;
    int num_effective_parameters_reduced = -1;
    int num_residual_blocks_reduced = -1, num_residuals_reduced = -1;
    bool is_constrained = false;

    MinimizerType minimizer_type = TRUST_REGION;
    TrustRegionStrategyType trust_region_strategy_type = LEVENBERG_MARQUARDT;
    DoglegType dogleg_type = TRADITIONAL_DOGLEG;
    int num_threads_given = -1, num_threads_used = -1;
    LinearSolverType linear_solver_type_given = SPARSE_NORMAL_CHOLESKY;
    LinearSolverType linear_solver_type_used = SPARSE_NORMAL_CHOLESKY;
    PreconditionerType preconditioner_type_given = IDENTITY, preconditioner_type_used = IDENTITY;
    bool mixed_precision_solves_used = false;
    bool inner_iterations_given = false, inner_iterations_used = false;
    // The sizes of the groups.
    std::vector<int> linear_solver_ordering_given, linear_solver_ordering_used;
    std::vector<int> inner_iteration_ordering_given, inner_iteration_ordering_used;
    std::string schur_structure_given, schur_structure_used;

    // As in the options.
    VisibilityClusteringType visibility_clustering_type = CANONICAL_VIEWS;
    DenseLinearAlgebraLibraryType dense_linear_algebra_library_type = EIGEN;
    SparseLinearAlgebraLibraryType sparse_linear_algebra_library_type = SUITE_SPARSE;
    LinearSolverOrderingType linear_solver_ordering_type = AMD;

    // Piazzi's own: the planner's choice with its reason, and what ran in place of an option.
    std::vector<std::string> notes;
  };

  virtual ~Solver() = default;
  virtual void Solve(const Options& options, Problem* problem, Summary* summary);
};

// The parameter blocks change only if the summary's solution is usable, or by
// update_state_every_iteration.
void Solve(const Solver::Options& options, Problem* problem, Solver::Summary* summary);

}  // namespace ceres
