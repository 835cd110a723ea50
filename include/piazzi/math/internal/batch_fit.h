// Levenberg-Marquardt for one small fit of a batch, in a GPU thread or in a SIMD lane.
#pragma once

#include <cstdint>

#include "piazzi/math/internal/small_cholesky.h"
#include "piazzi/math/internal/trust_region_rules.h"
#include "piazzi/math/loss.h"

// A GPU knows the size of a fit at compile time, and must keep its arrays in registers.
#ifdef __CUDA_ARCH__
#define PIAZZI_FIT_LOOP _Pragma("unroll") for
#else
#define PIAZZI_FIT_LOOP for
#endif

namespace piazzi {

// How one fit of a batch ended. All but the last leave it at its best point.
enum class FitStatus : int8_t {
  kConverged,
  kMaxIterations,
  kStalled,    // No step lowers the cost, though no tolerance is met.
  kUndefined,  // A residual or a derivative is not finite at the start.
};

namespace internal {

inline constexpr int kMaxFitSize = 32;
inline constexpr int kMaxGpuFitSize = 16;

// An input with a row for each fit or, with a stride of 0, one for all. It may be null.
struct FitRows {
  const double* values = nullptr;
  int64_t stride = 0;

  PIAZZI_INLINE const double* operator[](int64_t fit) const { return values + fit * stride; }
};

struct FitRules {
  Loss loss;
  int max_iterations = 0;
  double function_tolerance = 0, gradient_tolerance = 0, parameter_tolerance = 0;
};

// All arrays are on the back end that fits.
struct FitBatch {
  int64_t count = 0;
  int size = 0, residuals = 0;  // Of each fit. A residual has one loss and one weight.
  FitRules rules;
  FitRows start, data, weights, lower, upper;  // Both bounds, or neither.
  double *x = nullptr, *cost = nullptr, *covariances = nullptr;
  int32_t* iterations = nullptr;
  FitStatus* status = nullptr;

  PIAZZI_INLINE bool robust() const {
    return rules.loss.kind != LossKind::kSquared || weights.values != nullptr;
  }
};

inline namespace PIAZZI_ISA {

// Gives twice a residual's cost, and sets the factor of its terms in the normal equations. A
// residual without weight may be undefined.
template <typename T>
PIAZZI_INLINE T WeighResidual(const Loss& loss, const T& weight, const T& square, T* factor) {
  const Dual<T, 1> rho = loss(Dual<T, 1>(square, 0));
  *factor = Select(weight == 0.0, T(0.0), weight * rho.partial[0]);
  // A bounded loss must not hide a residual that is not finite, nor may a weight be negative.
  const T checked = Select(weight > 0.0, weight * rho.value + 0.0 * square, T(NAN));
  return Select(weight == 0.0, T(0.0), checked);
}

// Each round, the caller evaluates the candidate, and calls Judge() and then Propose(). Lanes share
// no branch that bears on their results, so each may be at any point of any fit.
//
// Nearly all steps of such fits are accepted. So a candidate is linearised at once, and after a
// rejection the best point is linearised again, which spares the room for two sets of equations.
template <typename T, int kRoom>
struct BatchFit {
  using Truth = decltype(T{} < T{});
  static constexpr double kRunning = -1;
  // What the candidate is.
  static constexpr double kStart = 0, kBestPoint = 1, kStep = 2, kClippedStep = 3;

  // A new fit needs only these two.
  T candidate[kRoom], kind;
  // What the caller finds there. `normal` is the packed lower triangle of J'J.
  T candidate_cost, gradient[kRoom], normal[TriangleSize(kRoom)];

  T point[kRoom], cost, iterations;
  T status;  // kRunning, or a FitStatus.

  PIAZZI_INLINE void Judge(int size, const FitRules& rules) {
    constexpr double kMinGain = 1e-3, kMaxDouble = 0x1.fffffffffffffp1023;
    const Truth first = kind == kStart, step = kind >= kStep;
    cost = Select(first, candidate_cost, cost);
    iterations = Select(first, T(0.0), iterations + Select(step, T(1.0), T(0.0)));
    damping_ = Select(first, T(kFirstDamping), damping_);
    distance_ = Select(first, T(0.0), distance_);
    probed_cost_ = Select(first, T(kMaxDouble), probed_cost_);

    T total = candidate_cost, excess = 0.0;
    PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) {
      total += normal[InTriangle(k, k)];
      excess = Larger<T>(excess,
                         abs(candidate[k] - point[k]) - rules.parameter_tolerance * abs(point[k]));
    }
    const Truth finite = total <= kMaxDouble;
    const T decrease = cost - candidate_cost, gain = decrease / predicted_;
    const Truth accepted = step && finite && predicted_ > 0.0 && gain > kMinGain;
    const Truth rejected = step && !accepted;

    // The tests of convergence.h. A step that was cut short says nothing.
    const T length = sqrt(scaled_square_);
    const Truth small =
        kind == kStep && finite &&
        (Larger(abs(decrease), predicted_) <= rules.function_tolerance * cost ||
         predicted_ <= rules.gradient_tolerance * rules.gradient_tolerance * cost ||
         (length < rules.parameter_tolerance * distance_ && excess <= 0.0) ||
         (decrease < 0.5 * predicted_ && predicted_ <= Larger(kCostRounding * cost, rounding_)));
    cost = Select(accepted, candidate_cost, cost);
    const T significant = SignificantShare(rules.function_tolerance) * cost;
    const Truth probe =
        small && cost > rounding_ && probed_cost_ - cost > significant &&
        DecreaseHiddenBy(damping_, damping_ * scaled_square_, kProbeDamping) > significant;

    T next = Larger(damping_ * DampingFactor(damping_, gain), T(kMinDamping));
    if (Any(rejected)) {
      const T curvature = CurvatureAlong(damping_, predicted_, scaled_square_);
      next = Select(rejected, RaisedDamping(damping_, shrink_, curvature), next);
    }
    damping_ = Select(probe, T(kProbeDamping), Select(step, next, damping_));
    shrink_ = Select(first || accepted || probe, T(2.0), Select(step, 2.0 * shrink_, shrink_));
    probed_cost_ = Select(probe, cost, probed_cost_);
    bound_ = Select(first, T(1.0), Select(step && bound_ > 0.0, NextBound(bound_, gain), bound_));
    distance_ += Select(accepted, length, T(0.0));
    PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) {
      point[k] = Select(first || accepted, candidate[k], point[k]);
    }

    status =
        Select(iterations >= rules.max_iterations, Code(FitStatus::kMaxIterations), T(kRunning));
    status = Select(shrink_ > double{1 << kMaxRejections}, Code(FitStatus::kStalled), status);
    status = Select(small && !probe, Code(FitStatus::kConverged), status);
    status = Select(first && !finite, Code(FitStatus::kUndefined), status);
    kind = Select(rejected, T(kBestPoint), Select(first, T(kStart), T(kStep)));
  }

  // lower(k) and upper(k) are called only if kBounded.
  template <bool kBounded, typename Lower, typename Upper>
  PIAZZI_INLINE void Propose(int size, const Lower& lower, const Upper& upper) {
    constexpr int kMaxSolves = 8;
    constexpr double kValueRounding = 0x1p-50;
    const Truth first = kind == kStart, again = kind == kBestPoint;
    T scale[kRoom], step[kRoom];
    Truth active[kRoom];
    PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) {
      const T diagonal = normal[InTriangle(k, k)];
      floor_[k] = Select(first || (floor_[k] == 0.0 && !again), 1e-6 * diagonal, floor_[k]);
      scale[k] = Larger(diagonal, floor_[k]);
      scale[k] = Select(scale[k] == 0.0, T(1.0), scale[k]);
      step[k] = -gradient[k];
      active[k] = first && again;  // False.
    }
    // A value on a bound may have an inward gradient and still an outward step. It is then held
    // there, and the others are solved for again.
    for (int solves = 0; solves < (kBounded ? kMaxSolves : 1); ++solves) {
      if constexpr (kBounded) {
        Truth added = first && again;
        PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) {
          const Truth pressed =
              (step[k] < 0.0 && point[k] <= lower(k)) || (step[k] > 0.0 && point[k] >= upper(k));
          added = added || pressed;
          active[k] = active[k] || pressed;
        }
        if (solves > 0 && !Any(added)) break;
      }
      T factor[TriangleSize(kRoom)];
      Factorize(size, factor, [&](int k, const T& pivot) {
        const T inverse = 1.0 / (Larger(pivot, T(0.0)) + damping_ * scale[k]);
        return kBounded ? Select(active[k], T(0.0), inverse) : inverse;
      });
      PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) step[k] = -gradient[k];
      Substitute(size, factor, step);
    }

    T slope = 0.0, square = 0.0, start_square = 0.0, reach = 0.0;
    PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) {
      slope -= gradient[k] * step[k];
      square += scale[k] * step[k] * step[k];
      start_square += scale[k] * point[k] * point[k];
      reach += normal[InTriangle(k, k)] * point[k] * point[k];
    }
    rounding_ = 0.5 * kValueRounding * kValueRounding * reach;
    const T share =
        Any(bound_ > 0.0) ? BoundedShare(bound_, start_square, square, slope, cost) : T(1.0);
    Truth clipped = share < 1.0;
    bound_ = Select(clipped || again, bound_, T(0.0));
    predicted_ = share * (slope - 0.5 * share * (slope - damping_ * square));
    scaled_square_ = share * share * square;
    PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) {
      candidate[k] = Select(again, point[k], point[k] + share * step[k]);
    }
    if constexpr (kBounded) clipped = Project(size, scale, lower, upper) || clipped;
    kind = Select(again, T(kBestPoint), Select(clipped, T(kClippedStep), T(kStep)));
  }

  // Calls store(row, column, entry) for the inverse of J'J, which is NaN unless the fit has
  // converged and determines all its values.
  template <typename Store>
  PIAZZI_INLINE void Invert(int size, const Store& store) const {
    constexpr double kMinPivot = 1e-14;  // As a share of the diagonal entry.
    T factor[TriangleSize(kRoom)], column[kRoom];
    Truth known = status == Code(FitStatus::kConverged);
    Factorize(size, factor, [&](int k, const T& pivot) {
      known = known && pivot > kMinPivot * normal[InTriangle(k, k)];
      return 1.0 / pivot;
    });
    for (int index = 0; index < size; ++index) {
      PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) column[k] = k == index ? 1.0 : 0.0;
      Substitute(size, factor, column);
      PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) store(index, k, Select(known, column[k], T(NAN)));
    }
  }

 private:
  static constexpr double kFirstDamping = 1e-3, kProbeDamping = 1e-12, kMinDamping = 1e-15;

  static PIAZZI_INLINE T Code(FitStatus ending) {
    return static_cast<double>(static_cast<int>(ending));
  }

  // L D L', with invert(k, pivot) in place of the inverse of each pivot, which the diagonal keeps.
  template <typename Invert>
  PIAZZI_INLINE void Factorize(int size, T* factor, const Invert& invert) const {
    PIAZZI_FIT_LOOP(int row = 0; row < size; ++row) {
      T scaled[kRoom], pivot = normal[InTriangle(row, row)];
      PIAZZI_FIT_LOOP(int column = 0; column < row; ++column) {
        T sum = normal[InTriangle(row, column)];
        PIAZZI_FIT_LOOP(int k = 0; k < column; ++k)
        sum -= scaled[k] * factor[InTriangle(column, k)];
        scaled[column] = sum;
        factor[InTriangle(row, column)] = sum * factor[InTriangle(column, column)];
        pivot -= sum * factor[InTriangle(row, column)];
      }
      factor[InTriangle(row, row)] = invert(row, pivot);
    }
  }

  static PIAZZI_INLINE void Substitute(int size, const T* factor, T* x) {
    PIAZZI_FIT_LOOP(int row = 1; row < size; ++row) {
      PIAZZI_FIT_LOOP(int k = 0; k < row; ++k) x[row] -= factor[InTriangle(row, k)] * x[k];
    }
    PIAZZI_FIT_LOOP(int row = size - 1; row >= 0; --row) {
      x[row] *= factor[InTriangle(row, row)];
      PIAZZI_FIT_LOOP(int k = row + 1; k < size; ++k) x[row] -= factor[InTriangle(k, row)] * x[k];
    }
  }

  // Projecting a step can meet many bounds at once, but may go uphill. Stopping at the first bound
  // never does. The model says which is better. True if a bound was met.
  template <typename Lower, typename Upper>
  PIAZZI_INLINE Truth Project(int size, const T* scale, const Lower& lower, const Upper& upper) {
    constexpr double kPastTheBound = 1 + 1e-12;  // So that the projection lands on it exactly.
    const auto inside = [&](int k, const T& x) {
      return Smaller<T>(Larger<T>(x, lower(k)), upper(k));
    };
    Truth met = kind < kStart;  // False.
    PIAZZI_FIT_LOOP(int k = 0; k < size; ++k)
    met = met || candidate[k] < lower(k) || candidate[k] > upper(k);
    if (!Any(met)) return met;
    T whole[kRoom], share = 1.0;
    PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) {
      const T projected = inside(k, candidate[k]);
      whole[k] = candidate[k] - point[k];
      share = Select(projected == candidate[k], share,
                     Smaller<T>(share, kPastTheBound * (projected - point[k]) / whole[k]));
    }
    for (int turn = 0; turn < 2; ++turn) {
      T to[kRoom], step[kRoom], predicted = 0.0, square = 0.0;
      PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) {
        to[k] = inside(k, point[k] + (turn == 0 ? share : T(1.0)) * whole[k]);
        step[k] = to[k] - point[k];
        T sum = gradient[k] + 0.5 * normal[InTriangle(k, k)] * step[k];
        PIAZZI_FIT_LOOP(int j = 0; j < k; ++j) sum += normal[InTriangle(k, j)] * step[j];
        predicted -= sum * step[k];
        square += scale[k] * step[k] * step[k];
      }
      const Truth better = turn == 0 ? met : met && predicted > predicted_;
      predicted_ = Select(better, predicted, predicted_);
      scaled_square_ = Select(better, square, scaled_square_);
      PIAZZI_FIT_LOOP(int k = 0; k < size; ++k) candidate[k] = Select(better, to[k], candidate[k]);
    }
    return met;
  }

  T floor_[kRoom];  // Of D^2.
  T damping_, shrink_, distance_, probed_cost_;
  T bound_;                      // See BoundedShare.
  T rounding_;                   // What rounding the best point does to the cost.
  T predicted_, scaled_square_;  // Of the latest step.
};

}  // namespace PIAZZI_ISA
}  // namespace internal
}  // namespace piazzi
