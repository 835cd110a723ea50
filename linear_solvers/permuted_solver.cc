#include <utility>

#include "kernels/vector/index_kernels.h"
#include "linear_solvers/linear_system_solver.h"
#include "linear_solvers/permutation.h"

namespace piazzi::internal {
namespace {

class PermutedSolver final : public LinearSystemSolver {
 public:
  PermutedSolver(JacobianOperator& jacobian, std::unique_ptr<LinearSystemSolver> solver,
                 const std::vector<int32_t>& columns, int64_t size)
      : LinearSystemSolver(jacobian),
        solver_(std::move(solver)),
        inwards_(jacobian.backend(), columns),
        scale_(jacobian.backend(), size),
        gradient_(jacobian.backend(), size),
        step_(jacobian.backend(), size) {
    const std::vector<int32_t> places = Inverse(columns);
    outwards_ = {jacobian.backend(), places};
  }

  StepOutcome Solve(const StepRequest& original, double* step) override {
    StepRequest request = original;
    request.system.scale = Permute(inwards_, original.system.scale, scale_.data());
    request.system.gradient = Permute(inwards_, original.system.gradient, gradient_.data());
    const StepOutcome outcome = solver_->Solve(request, step_.data());
    if (outcome.ok) Permute(outwards_, step_.data(), step);
    return outcome;
  }
  double SquaredNorm(const double* x) override {
    return solver_->SquaredNorm(Permute(inwards_, x, step_.data()));
  }

  double* residuals() override { return solver_->residuals(); }
  void Restart() override { solver_->Restart(); }
  void Linearized() override { solver_->Linearized(); }
  bool IsIterative() const override { return solver_->IsIterative(); }
  bool Adapted() const override { return solver_->Adapted(); }

 private:
  double* Permute(const Array<int32_t>& order, const double* source, double* target) const {
    Backend& backend = jacobian_.backend();
    const int64_t moved = order.size();
    backend.kernels<IndexKernels>().Gather(static_cast<int32_t>(moved), order.data(), source,
                                           target);
    ArrayView(source + moved, step_.size() - moved, &backend)
        .CopyTo({target + moved, step_.size() - moved, &backend});
    return target;
  }

  std::unique_ptr<LinearSystemSolver> solver_;
  Array<int32_t> inwards_, outwards_;
  Array<double> scale_, gradient_, step_;
};

}  // namespace

std::unique_ptr<LinearSystemSolver> MakePermuted(JacobianOperator& jacobian,
                                                 std::unique_ptr<LinearSystemSolver> solver,
                                                 const std::vector<int32_t>& columns,
                                                 int64_t size) {
  return std::make_unique<PermutedSolver>(jacobian, std::move(solver), columns, size);
}

}  // namespace piazzi::internal
