#include "evaluation/run_time_functors.h"

#include <cmath>
#include <numeric>

#include "piazzi/evaluation/residual_function.h"

namespace piazzi::internal {
namespace {

class RunTimeFunctors final : public ResidualKernel {
  using Function = std::shared_ptr<const ResidualFunction>;

 public:
  RunTimeFunctors(int rows, std::vector<int> sizes)
      : ResidualKernel(RunTimeTraits(rows, static_cast<int>(sizes.size()))),
        sizes_(std::move(sizes)),
        columns_(std::accumulate(sizes_.begin(), sizes_.end(), size_t{0})) {}

  void Evaluate(const ResidualChunk& chunk) const override {
    // A function may itself evaluate a problem, so the thread's buffers are taken while in use.
    thread_local Buffers spare;
    Buffers buffers = std::move(spare);
    const size_t rows = traits().rows, slots = sizes_.size();
    buffers.numbers.resize(columns_ + rows + rows * columns_);
    buffers.pointers.resize(2 * slots);
    double *values = buffers.numbers.data(), *residuals = values + columns_;
    double **variables = buffers.pointers.data(), **jacobians = variables + slots;
    for (size_t slot = 0, column = 0; slot < slots; column += sizes_[slot++]) {
      variables[slot] = values + column;
      jacobians[slot] = chunk.wanted[slot] ? residuals + rows + rows * column : nullptr;
    }

    for (int lane = 0; lane < chunk.count; ++lane) {
      for (size_t c = 0; c < columns_; ++c) values[c] = chunk.variables[c * kChunk + lane];
      const bool ok = functions_[chunk.positions[lane]]->Evaluate(
          variables, residuals, chunk.jacobian != nullptr ? jacobians : nullptr);
      for (size_t r = 0; r < rows; ++r)
        chunk.residuals[r * kChunk + lane] = ok ? residuals[r] : NAN;
      if (chunk.jacobian != nullptr) WriteJacobian(jacobians, chunk.jacobian + lane);
    }
    spare = std::move(buffers);
  }

  void EvaluateLoss(const ResidualChunk& chunk, const double* squared_norm, double* rho,
                    double* slope) const override {
    for (int lane = 0; lane < chunk.count; ++lane) {
      functions_[chunk.positions[lane]]->EvaluateLoss(squared_norm[lane], rho + lane, slope + lane);
    }
  }

  void Append(void* function) override {
    functions_.push_back(std::move(*static_cast<Function*>(function)));
  }
  void MoveLastTo(int32_t position) override {
    functions_[position].swap(functions_.back());
    functions_.pop_back();
  }

 private:
  struct Buffers {
    std::vector<double> numbers;
    std::vector<double*> pointers;
  };

  void WriteJacobian(const double* const* jacobians, double* lane) const {
    for (size_t slot = 0, column = 0; slot < sizes_.size(); column += sizes_[slot++]) {
      const double* entry = jacobians[slot];
      for (int r = 0; entry != nullptr && r < traits().rows; ++r) {
        for (int c = 0; c < sizes_[slot]; ++c)
          lane[(r * columns_ + column + c) * kChunk] = *entry++;
      }
    }
  }

  std::vector<int> sizes_;
  size_t columns_;
  std::vector<Function> functions_;
};

}  // namespace

KernelTraits RunTimeTraits(int rows, int slot_count) {
  KernelTraits traits;
  traits.type = &typeid(ResidualFunction);
  traits.rows = rows;
  traits.slot_count = slot_count;
  traits.has_loss = true;
  return traits;
}

std::unique_ptr<ResidualKernel> MakeRunTimeFunctors(int rows, std::vector<int> sizes) {
  return std::make_unique<RunTimeFunctors>(rows, std::move(sizes));
}

}  // namespace piazzi::internal
