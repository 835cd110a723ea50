#include "solver/linearization/gauss_newton_solver.h"

#include <algorithm>
#include <utility>

#include "solver/problem/problem_data.h"

namespace piazzi::internal {
namespace {

// One factorisation serves all the solves, and so pays sooner than it does for a step.
Options ForManySolves(const Problem& problem, Options options) {
  constexpr int64_t kMaxDenseOrder = 3000;
  const Program program = *CompileProgram(problem.data());
  const bool small = program.reduced_columns() <= kMaxDenseOrder;
  if (options.linear_solver == LinearSolver::kDenseQr ||  // It solves only for residuals.
      options.linear_solver == LinearSolver::kAuto) {
    const bool landmarks = program.eliminated_count() * int64_t{2} >= program.block_count;
    options.linear_solver = !landmarks ? LinearSolver::kSparseCholesky
                            : small    ? LinearSolver::kDenseSchur
                                       : LinearSolver::kAuto;
  }
  options.precision = Precision::kDouble;
  options.linear_tolerance = 0.01;
  return options;
}

// Calls copy(part of the set's array, first column) for each run of a group's variables.
template <typename Copy>
void ForRuns(const Program& program, const std::map<int32_t, ArrayView<double>>& vectors,
             const Copy& copy) {
  for (const VariableGroup& group : program.groups) {
    for (int32_t first = 0, end = 0; group.free && first < group.count; first = end) {
      const std::vector<int32_t>& members = group.members;
      end = members.empty() ? group.count : first + 1;
      while (end < group.count && members[end] == members[end - 1] + 1) ++end;
      const int64_t start = int64_t{members.empty() ? 0 : members[first]} * group.tangent;
      copy(vectors.at(group.set).Slice({start, start + int64_t{end - first} * group.tangent}),
           group.first_column + int64_t{first} * group.tangent);
    }
  }
}

}  // namespace

GaussNewtonSolver::GaussNewtonSolver(Problem& problem, const Options& options, Context& context)
    : options_(ForManySolves(problem, options)),
      clock_(context),
      control_(options_, clock_, summary_),
      solve_(problem, options_, context, control_),
      model_(solve_.Preprocess(options_)),
      columns_(model_.evaluator().backend(), model_.evaluator().program().column_count) {
  ThrowIfError(model_.Linearize().status());
}

void GaussNewtonSolver::Solve(const std::map<int32_t, ArrayView<double>>& vectors) {
  constexpr double kDamping = 1e-9;  // Less would blow up the rounding along a free gauge.
  const Program& program = model_.evaluator().program();
  const auto columns = [&](int64_t first, int64_t size) {
    return columns_.view().Slice({first, first + size});
  };
  ForRuns(program, vectors, [&](const ArrayView<double>& part, int64_t first) {
    part.CopyTo(columns(first, part.size()));
  });
  if (!model_.SolveFor(kDamping, std::exchange(solved_before_, true), columns_.data())) {
    throw Failure(NumericalFailure("the Gauss-Newton matrix is singular"));
  }
  ForRuns(program, vectors, [&](const ArrayView<double>& part, int64_t first) {
    columns(first, part.size()).CopyTo(part);
  });
  model_.evaluator().backend().Synchronize();
}

}  // namespace piazzi::internal
