// Spreads the block-sparse Jacobian into a dense matrix, and solves by QR.
#include <algorithm>

#include "linear_solvers/linear_system_solver.h"
#include "linear_solvers/qr/dense_qr.h"

namespace piazzi::internal {
namespace {

class QrSolver final : public LinearSystemSolver {
 public:
  explicit QrSolver(JacobianOperator& jacobian)
      : LinearSystemSolver(jacobian),
        cells_(jacobian.first_page()),
        qr_(jacobian.backend(), cells_.row_count, cells_.reduced_columns),
        damping_(jacobian.backend(), cells_.reduced_columns) {}

  double* residuals() override { return qr_.residuals(); }
  void Linearized() override { factored_ = false; }

  StepOutcome Solve(const StepRequest& request, double* step) override {
    if (!factored_) {
      Spread();
      qr_.Factor();
      factored_ = true;
    }
    for (int64_t i = 0; i < damping_.size(); ++i) {
      damping_[i] = request.system.damping * request.system.scale[i];
    }
    return {qr_.Solve(damping_.data(), step), 0};
  }

 private:
  void Spread() {
    const int64_t rows = cells_.row_count;
    std::fill_n(qr_.jacobian(), rows * cells_.reduced_columns, 0.0);
    for (const BatchView& batch : cells_.batches) {
      for (const CellView& slot : cells_.ReducedSlots(batch)) {
        for (int64_t i = 0; i < batch.count; ++i) {
          const double* cell = static_cast<const double*>(cells_.values) + slot.Cell(i);
          const int64_t column = slot.first_column + int64_t{slot.index[i]} * slot.width;
          double* corner = qr_.jacobian() + column * rows + batch.first_row + i * batch.rows;
          for (int r = 0; r < batch.rows; ++r) {
            for (int c = 0; c < slot.width; ++c)
              corner[c * rows + r] += cell[r * slot.row_stride + c];
          }
        }
      }
    }
  }

  const JacobianView& cells_;
  DenseQr qr_;
  Array<double> damping_;
  bool factored_ = false;
};

}  // namespace

std::unique_ptr<LinearSystemSolver> MakeQrSolver(JacobianOperator& jacobian) {
  return std::make_unique<QrSolver>(jacobian);
}

}  // namespace piazzi::internal
