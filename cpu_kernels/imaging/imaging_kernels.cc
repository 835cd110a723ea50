#include "kernels/imaging/imaging_kernels.h"

#include <algorithm>
#include <type_traits>

#include "base/array.h"
#include "cpu_kernels/host_kernels.h"
#include "kernels/vector/host_loops.h"
#include "math/total_variation.h"

namespace piazzi::internal {
namespace {

// Sums step(i, neighbours) over `count` elements that have their neighbours at the same distances.
template <typename Step>
double VisitRun(const Step& shared, int64_t first, int64_t count, const Neighbours& shared_near) {
  const Step step = shared;
  const Neighbours near = shared_near;
  double sum = 0;
#ifndef __clang__
#pragma GCC ivdep  // No step reads what it writes for another element.
#endif
  for (int64_t i = first; i < first + count; ++i) {
    if constexpr (std::is_void_v<decltype(step(i, near))>) {
      step(i, near);
    } else {
      sum += step(i, near);
    }
  }
  return sum;
}

// Runs follow the last axis that is longer than 1, so that images are vectorised as volumes are.
template <typename Step>
double VisitStencil(ThreadPool& threads, const Shape& shape, const Step& step) {
  const bool flat = shape.size[2] == 1;
  const int length = shape.size[flat ? 1 : 2], lines = flat ? 1 : shape.size[1];
  return threads.Sum(shape.count() / length, DivideUp(kVectorGrain, length), [&](Range range) {
    double sum = 0;
    for (int64_t line = range.begin; line < range.end; ++line) {
      const auto a = static_cast<int>(line / lines), b = static_cast<int>(line % lines);
      for (int first = 0; first < length;) {
        const int count = first == 0 || first + 1 == length ? 1 : length - 2;
        sum += VisitRun(step, line * length + first, count,
                        flat ? shape.Around(a, first, 0) : shape.Around(a, b, first));
        first += count;
      }
    }
    return sum;
  });
}

class HostImagingKernels final : public ImagingKernels {
 public:
  explicit HostImagingKernels(Backend& backend) : backend_(backend), threads_(backend.threads()) {}

  double ForEachElement(int64_t count, const PointStep& any) override {
    return std::visit(
        [&](const auto& step) {
          if constexpr (std::is_void_v<decltype(step(0))>) {
            // As a run, a step is vectorised even if it works in place.
            threads_.ForRanges(count, kVectorGrain, [&](Range range) {
              VisitRun([step](int64_t i, const Neighbours&) { step(i); }, range.begin, range.size(),
                       {});
            });
            return 0.0;
          } else {
            return SumEach(threads_, count, step);
          }
        },
        any);
  }

  double ForEachStencil(const Shape& shape, const StencilStep& any) override {
    return std::visit([&](const auto& step) { return VisitStencil(threads_, shape, step); }, any);
  }

  // A band of lines reads whole cache lines of the source.
  void Permute(const Permutation& shared, const float* source, float* target) override {
    constexpr int kTile = 16;
    const int near_size = shared.shape.size[shared.near_axis()], length = shared.shape.size[2];
    const int64_t bands = DivideUp(near_size, kTile);
    const int64_t tasks = shared.shape.size[1 - shared.near_axis()] * bands;
    threads_.ForRanges(tasks, DivideUp(kVectorGrain, int64_t{kTile} * length), [&](Range range) {
      const Permutation permutation = shared;
      for (int64_t task = range.begin; task < range.end; ++task) {
        const auto far = static_cast<int>(task / bands);
        const auto first = static_cast<int>(task % bands * kTile);
        for (int start = 0; start < length; start += kTile) {
          for (int near = first; near < std::min(first + kTile, near_size); ++near) {
            const float* from = source + permutation.Source(far, near, start);
            float* to = target + permutation.Target(far, near, start);
            for (int c = 0; c < std::min(kTile, length - start); ++c) {
              to[c] = from[c * permutation.stride[2]];
            }
          }
        }
      }
    });
  }

  void Denoise(const Shape& shape, float weight, int iterations, const float* noisy,
               float* denoised) override {
    const int64_t count = shape.count();
    Array<float> scratch(backend_, 4 * count);
    scratch.Zero();
    backend_.Copy(denoised, noisy, count * int64_t{sizeof(float)});
    const TvState state{denoised, {&scratch[0], &scratch[count], &scratch[2 * count]}};
    float* extrapolated = &scratch[3 * count];
    TvIteration iteration(weight);
    for (int k = 0; k < iterations; ++k, iteration.Advance()) {
      VisitStencil(threads_, shape, [=](int64_t i, const Neighbours& near) {
        const float next = iteration.Primal(noisy, state, i, near);
        extrapolated[i] = iteration.Extrapolate(next, state.image[i]);
        state.image[i] = next;
      });
      VisitStencil(threads_, shape, [=](int64_t i, const Neighbours& near) {
        const float* u = extrapolated + i;
        const float differences[] = {u[near.ahead[0]] - *u, u[near.ahead[1]] - *u,
                                     u[near.ahead[2]] - *u};
        iteration.Ascend(state, i, differences, state);
      });
    }
  }

  void AddMotion(const DetectorMotion& motion, const float* amounts, float* images) override {
    threads_.For(motion.shape.size[0], [&](int64_t task, int) {
      const auto view = static_cast<int>(task);
      for (int n = 0; n < motion.shape.size[1]; ++n) {
        float* column = images + motion.shape.Index(view, n, 0);
        for (int m = 0; m < motion.shape.size[2]; ++m)
          column[m] += motion.Change(view, n, m, amounts);
      }
    });
  }

  void SumMotion(const DetectorMotion& motion, const float* values, bool squares,
                 double* sums) override {
    threads_.For(motion.shape.size[0], [&](int64_t view, int) {
      double totals[kDetectorMotions] = {};
      for (int n = 0; n < motion.shape.size[1]; ++n) {
        for (int m = 0; m < motion.shape.size[2]; ++m) {
          motion.Accumulate(static_cast<int>(view), n, m, values, squares, totals);
        }
      }
      std::copy_n(totals, kDetectorMotions, sums + view * kDetectorMotions);
    });
  }

 private:
  Backend& backend_;
  ThreadPool& threads_;
};

}  // namespace

PIAZZI_HOST_KERNELS(ImagingKernels, HostImagingKernels)

}  // namespace piazzi::internal
