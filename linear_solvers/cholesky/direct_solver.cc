#include "linear_solvers/cholesky/direct_solver.h"

#include <utility>

namespace piazzi::internal {
namespace {

// `pattern` is on the back end.
std::unique_ptr<Factorization> Factorize(Backend& backend, const BlockPatternView& pattern,
                                         const DirectMethod& method) {
  return method.analysis
             ? MakeSparseCholesky(backend, pattern, *method.analysis, method.precision)
             : MakeDenseCholesky(backend, pattern, method.pattern.order(), method.precision);
}

// A factor on another back end than its matrix. Only the matrix's stored blocks travel.
class RemoteCholesky final : public Factorization {
 public:
  RemoteCholesky(Backend& near, const DirectMethod& method)
      : near_(near),
        pattern_(method.pattern, *method.factor_backend),
        values_(*method.factor_backend, method.pattern.value_count()),
        b_(*method.factor_backend, method.pattern.order()),
        x_(*method.factor_backend, method.pattern.order()),
        factor_(Factorize(*method.factor_backend, pattern_.view(), method)) {}

  bool Factor(const double* values, double shift) override {
    ArrayView(values, values_.size(), &near_).CopyTo(values_.view());
    return factor_->Factor(values_.data(), shift);
  }
  void Solve(const double* b, double* x) override {
    ArrayView(b, b_.size(), &near_).CopyTo(b_.view());
    factor_->Solve(b_.data(), x_.data());
    x_.view().CopyTo({x, x_.size(), &near_});
  }

 private:
  Backend& near_;
  PlacedPattern pattern_;
  Array<double> values_, b_, x_;
  std::unique_ptr<Factorization> factor_;
};

}  // namespace

DirectSolver::DirectSolver(Backend& backend, DirectMethod method)
    : backend_(backend),
      method_(std::move(method)),
      pattern_(method_.pattern, backend),
      values_(backend, method_.pattern.value_count()),
      matrix_{pattern_.view(), method_.pattern.order(), values_.size(), values_.data()} {
  if (method_.precision != FactorPrecision::kDouble) refinement_.emplace(backend, matrix_.order);
  MakeFactorization();
}

void DirectSolver::MakeFactorization() {
  factorization_ = nullptr;
  const bool remote = method_.factor_backend != nullptr && method_.factor_backend != &backend_;
  factorization_ = remote ? std::make_unique<RemoteCholesky>(backend_, method_)
                          : Factorize(backend_, matrix_.pattern, method_);
}

const SymmetricView& DirectSolver::Clear() {
  values_.Zero();
  return matrix_;
}

bool DirectSolver::Solve(const double* b, double* x) {
  if (refinement_) {
    auto& kernels = backend_.kernels<AssemblyKernels>();
    const auto multiply = [&](const double* v, double* y) { kernels.Multiply(matrix_, v, y); };
    const auto approximate = [&](const double* r, double* v) {
      factorization_->Solve(r, v);
      return true;
    };
    if (factorization_->Factor(matrix_.values, 0) &&
        refinement_->Solve(multiply, approximate, {}, b, x).converged) {
      return true;
    }
    refinement_.reset();
    // A wary factor was only a try, and later solves are glad to be spared it.
    fell_back_ = method_.precision == FactorPrecision::kFloat;
    method_.precision = FactorPrecision::kDouble;
    MakeFactorization();
  }
  if (!factorization_->Factor(matrix_.values, 0)) return false;
  factorization_->Solve(b, x);
  return true;
}

}  // namespace piazzi::internal
