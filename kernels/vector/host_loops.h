// Threaded loops over a range, for kernels that are a few lines of arithmetic.
#pragma once

#include <array>
#include <cstdint>

#include "piazzi/base/internal/backend.h"
#include "piazzi/math/internal/combine.h"

namespace piazzi::internal {

// Elements for one task: some ten microseconds of work.
inline constexpr int64_t kVectorGrain = 1 << 15;

// `cost` is the work of one call of the body, counted in additions of vector elements.
template <typename Body>
void ForEach(ThreadPool& threads, int64_t count, const Body& body, int64_t cost = 1) {
  threads.ForRanges(count, DivideUp(kVectorGrain, cost), [&body](Range range) {
    const Body local = body;  // The compiler can see that stores do not change a local copy.
    for (int64_t i = range.begin; i < range.end; ++i) local(i);
  });
}

// The sum of term(i). Sixteen running sums let it be vectorised without reordering.
template <typename Term>
double SumEach(ThreadPool& threads, int64_t count, const Term& term) {
  return threads.Sum(count, kVectorGrain, [&term](Range range) {
    constexpr int kSums = 16;
    const Term local = term;
    double sums[kSums] = {}, total = 0;
    int64_t i = range.begin;
    for (; i + kSums <= range.end; i += kSums) {
      for (int k = 0; k < kSums; ++k) sums[k] += local(i + k);
    }
    for (; i < range.end; ++i) total += local(i);
    for (const double sum : sums) total += sum;
    return total;
  });
}

// A family whose kernels are plain loops is written once, as a template on HostLoops or GpuLoops
// with PIAZZI_HD lambdas for bodies. Tests on the CPU then cover the GPU's arithmetic too.
class HostLoops {
 public:
  explicit HostLoops(Backend& backend) : threads_(backend.threads()) {}

  template <typename Body>
  void ForEach(int64_t count, const Body& body, int64_t cost = 1) const {
    internal::ForEach(threads_, count, body, cost);
  }

  // body(i, values) folds element i into N running values.
  template <int N, typename Body, typename Combine = SumOf>
  std::array<double, N> Reduce(int64_t count, const Body& body, Combine combine = {}) const {
    using Values = std::array<double, N>;
    const auto fold = [&body](Range range) {
      const Body local = body;
      Values values = {};
      for (int64_t i = range.begin; i < range.end; ++i) local(i, values.data());
      return values;
    };
    return threads_.Reduce<Values>(count, kVectorGrain / 2, fold, [&](Values a, const Values& b) {
      for (int k = 0; k < N; ++k) a[k] = combine(k, a[k], b[k]);
      return a;
    });
  }

 private:
  ThreadPool& threads_;
};

}  // namespace piazzi::internal
