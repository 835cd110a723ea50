#include "kernels/vector/cg_kernels.h"

#include <algorithm>

#include "cpu_kernels/host_kernels.h"
#include "kernels/vector/host_loops.h"

namespace piazzi::internal {
namespace {

template <typename T>
class HostCgKernels final : public CgKernels<T> {
 public:
  explicit HostCgKernels(Backend& backend) : threads_(backend.threads()) {}

  int64_t Run(const CgView<T>& view, unsigned phases) override {
    const auto runs = [&](CgPhase phase) {
      return (phases & phase) != 0 && view.state->stop == CgStop::kRunning;
    };
    if ((phases & kStart) != 0) Start(view);
    if (runs(kAdvance)) Advance(view);
    if (runs(kPrecondition)) Precondition(view);
    if (runs(kTurn)) Turn(view);
    latest_ = *view.state;
    return 0;
  }

  CgState Read(int64_t /*ticket*/) override { return latest_; }

 private:
  double Dot(int64_t size, const T* x, const T* y) {
    return SumEach(threads_, size, [=](int64_t i) { return static_cast<double>(x[i]) * y[i]; });
  }

  void Start(const CgView<T>& view) {
    ForEach(threads_, view.size, [x = view.x, r = view.r, p = view.p, b = view.b](int64_t i) {
      x[i] = p[i] = 0;
      r[i] = b[i];
    });
    view.state->Start(Dot(view.size, view.b, view.b));
  }

  void Advance(const CgView<T>& view) {
    const double alpha = view.state->Advance(Dot(view.size, view.p, view.q));
    if (view.state->stop != CgStop::kRunning) return;
    const auto update = [alpha, x = view.x, r = view.r, p = view.p, q = view.q](int64_t i) {
      x[i] = static_cast<T>(x[i] + alpha * p[i]);
      r[i] = static_cast<T>(r[i] - alpha * q[i]);
    };
    ForEach(threads_, view.size, update);
    view.state->Test(view.rule, alpha, Dot(view.size, view.r, view.r));
  }

  void Precondition(const CgView<T>& view) {
    const BlockDiagonalView& matrix = view.preconditioner;
    if (matrix.run_count == 0) {
      ForEach(threads_, view.size, [q = view.q, r = view.r](int64_t i) { q[i] = r[i]; });
    }
    for (int k = 0; k < matrix.run_count; ++k) {
      const BlockRun& run = matrix.runs[k];
      const int64_t size = run.size;
      threads_.ForRanges(run.count, DivideUp(kVectorGrain, size * size), [&](Range blocks) {
        for (int64_t block = blocks.begin; block < blocks.end; ++block) {
          const int64_t first = run.first_row + block * size;
          const double* row = matrix.values + run.first_value + block * size * size;
          for (int64_t i = 0; i < size; ++i, row += size) {
            double sum = 0;
            for (int64_t j = 0; j < size; ++j) sum += row[j] * view.r[first + j];
            view.q[first + i] = static_cast<T>(sum);
          }
        }
      });
    }
  }

  void Turn(const CgView<T>& view) {
    const double beta = view.state->Turn(Dot(view.size, view.r, view.q));
    ForEach(threads_, view.size, [beta, p = view.p, z = view.q](int64_t i) {
      p[i] = static_cast<T>(z[i] + beta * p[i]);
    });
  }

  ThreadPool& threads_;
  CgState latest_;
};

}  // namespace

PIAZZI_HOST_KERNELS(CgKernels<float>, HostCgKernels<float>)
PIAZZI_HOST_KERNELS(CgKernels<double>, HostCgKernels<double>)

}  // namespace piazzi::internal
