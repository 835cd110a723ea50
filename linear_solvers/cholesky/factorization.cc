#include "linear_solvers/cholesky/factorization.h"

#include <numeric>

#include "linear_solvers/cholesky/frontal_cholesky.h"
#include "linear_solvers/cholesky/panel_cholesky.h"
#include "linear_solvers/cholesky/simplicial_cholesky.h"

namespace piazzi::internal {
namespace {

// Only the matrix's stored blocks and the vectors travel.
class RemoteCholesky final : public Factorization {
 public:
  RemoteCholesky(Backend& near, Backend& far, const BlockPatternView& pattern,
                 std::unique_ptr<Factorization> factor)
      : near_(near),
        values_(far, pattern.value_start[pattern.stored_blocks()]),
        b_(far, pattern.first_row[pattern.blocks]),
        x_(far, b_.size()),
        factor_(std::move(factor)) {}

  bool Factor(const double* values, double shift, FunctionRef<bool()> stop) override {
    ArrayView(values, values_.size(), &near_).CopyTo(values_.view());
    return factor_->Factor(values_.data(), shift, stop);
  }
  void Solve(const double* b, double* x) override {
    ArrayView(b, b_.size(), &near_).CopyTo(b_.view());
    factor_->Solve(b_.data(), x_.data());
    x_.view().CopyTo({x, x_.size(), &near_});
  }

 private:
  Backend& near_;
  Array<double> values_, b_, x_;
  std::unique_ptr<Factorization> factor_;
};

}  // namespace

SparseAnalysis AnalyzeAsDense(const BlockPatternView& pattern) {
  SparseAnalysis one_supernode;
  const auto order = static_cast<double>(pattern.first_row[pattern.blocks]);
  one_supernode.flops = order * order * order / 3;
  one_supernode.factor_entries = static_cast<int64_t>(order * order / 2);
  one_supernode.block_at.resize(pattern.blocks);
  std::iota(one_supernode.block_at.begin(), one_supernode.block_at.end(), 0);
  one_supernode.first_position = {0, pattern.blocks};
  one_supernode.below_start = {0, 0};
  return one_supernode;
}

std::unique_ptr<Factorization> MakeSparseCholesky(Backend& backend, const BlockPatternView& pattern,
                                                  const SparseAnalysis& analysis,
                                                  FactorPrecision precision,
                                                  Backend* factor_backend) {
  if (factor_backend != nullptr && factor_backend != &backend) {
    return std::make_unique<RemoteCholesky>(
        backend, *factor_backend, pattern,
        MakeSparseCholesky(*factor_backend, pattern, analysis, precision));
  }
  if (backend.is_gpu()) return std::make_unique<FrontalCholesky>(backend, pattern, analysis);
  if (analysis.form == FactorForm::kSimplicial) {
    return std::make_unique<SimplicialCholesky>(backend, pattern, analysis);
  }
  return MakePanelCholesky(backend, pattern, analysis, precision);
}

}  // namespace piazzi::internal
