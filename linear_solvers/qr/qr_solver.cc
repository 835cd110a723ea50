// Spreads the block-sparse Jacobian into a dense matrix, and solves by QR.
#include <algorithm>

#include "linear_solvers/linear_system_solver.h"
#include "linear_solvers/qr/dense_qr.h"

namespace piazzi::internal {
namespace {

class QrSolver final : public LinearSystemSolver {
 public:
  explicit QrSolver(Evaluator& evaluator)
      : LinearSystemSolver(evaluator),
        jacobian_(evaluator.jacobian().page(0)),
        qr_(evaluator.host(), jacobian_.row_count, jacobian_.reduced_columns),
        damping_(evaluator.host(), jacobian_.reduced_columns) {}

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
    const int64_t rows = jacobian_.row_count;
    std::fill_n(qr_.jacobian(), rows * jacobian_.reduced_columns, 0.0);
    for (const BatchView& batch : jacobian_.batches) {
      for (const CellView& slot : jacobian_.ReducedSlots(batch)) {
        for (int64_t i = 0; i < batch.count; ++i) {
          const double* cell = static_cast<const double*>(jacobian_.values) + slot.Cell(i);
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

  const JacobianView& jacobian_;
  DenseQr qr_;
  Array<double> damping_;
  bool factored_ = false;
};

}  // namespace

std::unique_ptr<LinearSystemSolver> MakeQrSolver(Evaluator& evaluator) {
  return std::make_unique<QrSolver>(evaluator);
}

}  // namespace piazzi::internal
