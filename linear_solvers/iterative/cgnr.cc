// Conjugate gradients on the normal equations, through products with the CRS view. With an FP32
// Jacobian, CG runs in FP32 inside the refinement loop, until that stalls.
#include <algorithm>
#include <type_traits>

#include "kernels/vector/vector_kernels.h"
#include "linear_solvers/iterative/block_jacobi.h"
#include "linear_solvers/iterative/conjugate_gradients.h"
#include "linear_solvers/linear_system_solver.h"

namespace piazzi::internal {
namespace {

class Cgnr final : public LinearSystemSolver {
 public:
  explicit Cgnr(JacobianOperator& jacobian)
      : LinearSystemSolver(jacobian),
        backend_(jacobian.backend()),
        cells_(jacobian.first_page()),
        size_(cells_.reduced_columns),
        preconditioner_(jacobian),
        rhs_(backend_, size_),
        rows_(backend_, cells_.row_count) {
    rows_.Zero();  // No product writes the rows of residuals whose variables are all constant.
  }

  void Linearized() override {
    if (products_ != nullptr && single_precision_ == cells_.single_precision) return;
    single_precision_ = cells_.single_precision;
    products_ = backend_.kernels<CrsKernels>().MakeProducts(cells_, jacobian_.panels());
    mixed_ = nullptr;
    if (single_precision_) mixed_ = std::make_unique<Mixed>(backend_, size_, rows_.size());
  }

  StepOutcome Solve(const StepRequest& request, double* step) override {
    const SystemView& system = request.system;
    backend_.kernels<VectorKernels<double>>().Combine(size_, -1, system.gradient, 0, rhs_.data());
    Array<double>& blocks = preconditioner_.values();
    blocks.Zero();
    backend_.kernels<SchurKernels>().Eliminate(cells_, system, rhs_.data(), blocks.data(),
                                               blocks.size(), jacobian_.scratch());
    preconditioner_.Invert(system.damping, system.scale);

    StepOutcome outcome;
    if (mixed_ != nullptr) {
      outcome = Refine(request, step);
      if (outcome.ok || request.stop()) return outcome;
      mixed_ = nullptr;
    }
    if (!cg_) cg_.emplace(backend_, size_);
    Iterate(*cg_, request, rows_.data(), rhs_.data(), step, outcome);
    return outcome;
  }

  double SquaredNorm(const double* x) override {
    products_->Multiply(true, x, rows_.data());
    return backend_.kernels<VectorKernels<double>>().Dot(rows_.size(), rows_.data(), rows_.data());
  }

  bool IsIterative() const override { return true; }
  bool Adapted() const override { return single_precision_ && mixed_ == nullptr; }

 private:
  struct Mixed {
    Mixed(Backend& backend, int64_t size, int64_t row_count)
        : cg(backend, size),
          refinement(backend, size),
          b(backend, size),
          x(backend, size),
          rows(backend, row_count) {}
    ConjugateGradients<float> cg;
    Refinement refinement;
    Array<float> b, x, rows;
  };

  template <typename T>
  void Multiply(const SystemView& system, T* rows, const T* x, T* y, const CgState* cg) {
    constexpr bool kFp64 = std::is_same_v<T, double>;
    products_->Multiply(kFp64, x, rows);
    products_->MultiplyTransposed(kFp64, rows, system.damping, system.scale, x, y, cg);
  }

  template <typename T>
  void Iterate(ConjugateGradients<T>& cg, const StepRequest& request, T* rows, const T* b, T* x,
               StepOutcome& outcome) {
    const CgState state =
        cg.Solve([&](const T* v, T* y,
                     const CgState* progress) { Multiply(request.system, rows, v, y, progress); },
                 preconditioner_.view(), request.rule, b, x, request.stop);
    outcome.ok = state.usable();
    outcome.iterations += state.iterations;
  }

  StepOutcome Refine(const StepRequest& request, double* step) {
    constexpr double kMaxTrust = 1e-2;
    auto& floats = backend_.kernels<VectorKernels<float>>();
    StepOutcome outcome;
    const auto multiply = [&](const double* x, double* y) {
      Multiply(request.system, rows_.data(), x, y, nullptr);
    };
    const auto approximate = [&](const double* r, double* x) {
      floats.FromDouble(size_, 1, r, mixed_->b.data());
      Iterate(mixed_->cg, request, mixed_->rows.data(), mixed_->b.data(), mixed_->x.data(),
              outcome);
      floats.ToDouble(size_, 1, mixed_->x.data(), 0, x);
      return outcome.ok;
    };
    RefinementRule rule;
    rule.trust = std::min(kMaxTrust, request.rule.model_tolerance);
    rule.tolerance = std::max(rule.tolerance, request.rule.model_tolerance);
    outcome.ok = mixed_->refinement.Solve(multiply, approximate, rule, rhs_.data(), step).converged;
    return outcome;
  }

  Backend& backend_;
  const JacobianView& cells_;
  int64_t size_;
  bool single_precision_ = false;
  std::unique_ptr<CrsProducts> products_;
  BlockJacobi preconditioner_;
  Array<double> rhs_, rows_;
  std::unique_ptr<Mixed> mixed_;
  std::optional<ConjugateGradients<double>> cg_;
};

}  // namespace

std::unique_ptr<LinearSystemSolver> MakeCgnr(JacobianOperator& jacobian) {
  return std::make_unique<Cgnr>(jacobian);
}

}  // namespace piazzi::internal
