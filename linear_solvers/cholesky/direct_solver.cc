#include "linear_solvers/cholesky/direct_solver.h"

#include <utility>

namespace piazzi::internal {

DirectSolver::DirectSolver(Backend& backend, DirectMethod method)
    : backend_(backend),
      method_(std::move(method)),
      pattern_(method_.pattern.view(), backend),
      values_(backend, method_.pattern.value_count()),
      matrix_{pattern_.view(), method_.pattern.order(),          values_.size(),
              values_.data(),  method_.pattern.row_start.back(), method_.max_track} {
  if (method_.precision != FactorPrecision::kDouble) refinement_.emplace(backend, matrix_.order);
  MakeFactorization();
}

void DirectSolver::MakeFactorization() {
  factorization_ = nullptr;
  factorization_ = MakeSparseCholesky(backend_, method_.pattern.view(), method_.analysis,
                                      method_.precision, method_.factor_backend);
}

const SymmetricView& DirectSolver::Clear() {
  values_.Zero();
  return matrix_;
}

bool DirectSolver::Solve(const double* b, double* x, FunctionRef<bool()> stop) {
  if (refinement_) {
    auto& kernels = backend_.kernels<SymmetricProductKernels>();
    const auto multiply = [&](const double* v, double* y) { kernels.Multiply(matrix_, v, y); };
    const auto approximate = [&](const double* r, double* v) {
      factorization_->Solve(r, v);
      return true;
    };
    if (factorization_->Factor(matrix_.values, 0, stop) &&
        refinement_->Solve(multiply, approximate, {}, b, x).converged) {
      return true;
    }
    if (stop()) return false;
    refinement_.reset();
    // A wary factor was only a try, and later solves are glad to be spared it.
    fell_back_ = method_.precision == FactorPrecision::kFloat;
    method_.precision = FactorPrecision::kDouble;
    MakeFactorization();
  }
  if (!factorization_->Factor(matrix_.values, 0, stop)) return false;
  factorization_->Solve(b, x);
  return true;
}

}  // namespace piazzi::internal
