#include "kernels/vector/vector_kernels.h"

#include <absl/base/casts.h>

#include <cmath>

#include "cpu_kernels/host_kernels.h"
#include "kernels/vector/host_loops.h"

namespace piazzi::internal {
namespace {

template <typename T>
class HostVectorKernels final : public VectorKernels<T> {
 public:
  explicit HostVectorKernels(Backend& backend) : threads_(backend.threads()) {}

  void Fill(int64_t size, double value, T* y) override {
    ForEach(threads_, size, [=](int64_t i) { y[i] = static_cast<T>(value); });
  }
  void Combine(int64_t size, double a, const T* x, double b, T* y) override {
    Blend(size, a, x, b, y);
  }
  void FromDouble(int64_t size, double a, const double* x, T* y) override {
    Blend(size, a, x, 0, y);
  }
  void ToDouble(int64_t size, double a, const T* x, double b, double* y) override {
    Blend(size, a, x, b, y);
  }

  double Dot(int64_t size, const T* x, const T* y) override {
    return SumEach(threads_, size, [=](int64_t i) { return static_cast<double>(x[i]) * y[i]; });
  }
  double MaxAbs(int64_t size, const T* x) override {
    const auto largest_in = [=](Range range) {
      // Magnitudes have the order of their bits, with NaN above all, and integers vectorise.
      int64_t largest = 0;
      for (int64_t i = range.begin; i < range.end; ++i) {
        largest = std::max(largest, absl::bit_cast<int64_t>(std::abs(double{x[i]})));
      }
      return absl::bit_cast<double>(largest);
    };
    return threads_.template Reduce<double>(size, kVectorGrain, largest_in, MaxOrNan);
  }

 private:
  template <typename X, typename Y>
  void Blend(int64_t size, double a, const X* x, double b, Y* y) {
    if (b == 0) {
      ForEach(threads_, size, [=](int64_t i) { y[i] = static_cast<Y>(a * x[i]); });
    } else {
      ForEach(threads_, size, [=](int64_t i) { y[i] = static_cast<Y>(a * x[i] + b * y[i]); });
    }
  }

  ThreadPool& threads_;
};

}  // namespace

PIAZZI_HOST_KERNELS(VectorKernels<float>, HostVectorKernels<float>)
PIAZZI_HOST_KERNELS(VectorKernels<double>, HostVectorKernels<double>)

}  // namespace piazzi::internal
