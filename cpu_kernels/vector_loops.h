// Threaded loops over a range, for kernels that are a few lines of arithmetic.
#pragma once

#include <cstdint>

#include "piazzi/base/internal/thread_pool.h"

namespace piazzi::internal {

// Elements for one task: some ten microseconds of work.
inline constexpr int64_t kVectorGrain = 1 << 15;

PIAZZI_INLINE double MaxOrNan(double a, double b) { return a > b || a != a ? a : b; }

template <typename Body>
void ForEach(ThreadPool& threads, int64_t count, const Body& body) {
  threads.ForRanges(count, kVectorGrain, [&body](Range range) {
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

}  // namespace piazzi::internal
