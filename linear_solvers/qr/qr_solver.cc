// Spreads the block-sparse Jacobian into a dense matrix, and solves by QR.
#include <algorithm>
#include <vector>

#include "base/collectives.h"
#include "linear_solvers/linear_system_solver.h"
#include "linear_solvers/qr/dense_qr.h"

namespace piazzi::internal {
namespace {

// A tall matrix is first reduced in panels of so many rows, which stay in cache and share out among
// the threads (Demmel and others, 2012).
// Their columns must not lie a power of two apart, or they would compete for the same cache lines.
constexpr int64_t kPanelRows = 1000;

int64_t PanelsOf(const JacobianView& cells) {
  const bool tall = cells.row_count >= 4 * kPanelRows && 8 * cells.reduced_columns <= kPanelRows;
  return tall ? DivideUp(cells.row_count, kPanelRows) : 0;
}

class QrSolver final : public LinearSystemSolver {
 public:
  explicit QrSolver(JacobianOperator& jacobian)
      : LinearSystemSolver(jacobian),
        threads_(jacobian.backend().threads()),
        cells_(jacobian.first_page()),
        columns_(cells_.reduced_columns),
        panels_(PanelsOf(cells_)),
        qr_(jacobian.backend(), panels_ > 0 ? panels_ * columns_ : cells_.row_count, columns_),
        residuals_(jacobian.backend(), panels_ > 0 ? cells_.row_count : 0),
        damping_(jacobian.backend(), columns_) {
    for (int64_t k = 0; k < std::min<int64_t>(threads_.size(), panels_ / 3); ++k) {
      panel_qrs_.emplace_back(jacobian.backend(), kPanelRows, columns_);
    }
  }

  double* residuals() override { return panels_ > 0 ? residuals_.data() : qr_.residuals(); }
  void Linearized() override { factored_ = false; }

  StepOutcome Solve(const StepRequest& request, double* step) override {
    if (!factored_) {
      panels_ > 0 ? ReducePanels() : Spread({0, cells_.row_count}, qr_.jacobian());
      qr_.Factor();
      factored_ = true;
    }
    for (int64_t i = 0; i < damping_.size(); ++i) {
      damping_[i] = request.system.damping * request.system.scale[i];
    }
    return {qr_.Solve(damping_.data(), step), 0};
  }

 private:
  void ReducePanels() {
    const auto parts = static_cast<int64_t>(panel_qrs_.size());
    threads_.For(parts, [&](int64_t part, int) {
      DenseQr& qr = panel_qrs_[part];
      const Range own = Range{0, panels_}.Part(part, parts);
      for (int64_t panel = own.begin; panel < own.end; ++panel) {
        const Range rows{panel * kPanelRows, (panel + 1) * kPanelRows};
        Spread(rows, qr.jacobian());
        const int64_t count = std::min(rows.end, cells_.row_count) - rows.begin;
        std::fill_n(std::copy_n(&residuals_[rows.begin], count, qr.residuals()), kPanelRows - count,
                    0.0);
        qr.Factor();
        qr.WriteReduced(qr_.jacobian() + panel * columns_, panels_ * columns_);
      }
    });
  }

  // Rows beyond the last are zero.
  void Spread(Range rows, double* matrix) const {
    std::fill_n(matrix, rows.size() * columns_, 0.0);
    for (const BatchView& batch : cells_.batches) {
      const Range own = Intersection({rows.begin - batch.first_row, rows.end - batch.first_row},
                                     {0, int64_t{batch.count} * batch.rows});
      if (own.size() <= 0) continue;
      for (const CellView& slot : cells_.ReducedSlots(batch)) {
        for (int64_t i = own.begin / batch.rows, row = own.begin; row < own.end; ++i) {
          const double* cell = static_cast<const double*>(cells_.values) + slot.Cell(i);
          const int64_t column = slot.first_column + int64_t{slot.index[i]} * slot.width;
          for (; row < std::min(own.end, (i + 1) * batch.rows); ++row) {
            const double* from = cell + (row - i * batch.rows) * slot.row_stride;
            double* to = matrix + column * rows.size() + (batch.first_row + row - rows.begin);
            for (int c = 0; c < slot.width; ++c) to[c * rows.size()] += from[c];
          }
        }
      }
    }
  }

  ThreadPool& threads_;
  const JacobianView& cells_;
  int64_t columns_, panels_;
  DenseQr qr_;
  std::vector<DenseQr> panel_qrs_;
  Array<double> residuals_, damping_;
  bool factored_ = false;
};

}  // namespace

std::unique_ptr<LinearSystemSolver> MakeQrSolver(JacobianOperator& jacobian) {
  return std::make_unique<QrSolver>(jacobian);
}

}  // namespace piazzi::internal
