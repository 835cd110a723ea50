// The element-wise parts of a trust-region step: scaling, bounds, and the re-fitting of tracks.
#pragma once

#include <cstdint>

#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

// The scaling D^2 of a column in the active set. Damping by it takes the column out of
// any linear solve, so the solvers need not know about bounds.
inline constexpr double kActive = 1e100;

// The values of one group of variables that have no manifold.
struct BoxView {
  int64_t size = 0;
  const double *lower = nullptr, *upper = nullptr;  // Null if there are no bounds.
};

struct ColumnExtremes {
  double gradient = 0, diagonal = 0;  // NaN if any is.
  double inverse_diagonal = 0;        // Of the columns whose floor has just been set.
  double overdamping = 0;             // D^2 over the diagonal.
};

// Sums over the columns outside the active set, for a step s.
struct StepSums {
  double slope = 0;           // g's
  double scaled_square = 0;   // |D s|^2
  double square = 0;          // |s|^2
  double descent_square = 0;  // |D^-1 g|^2
};

// The line on which a track's next trial lies.
struct TrackLine {
  double cost, slope;  // At its start, and -g's for the way s from there to the trial.
  double steps;        // That way, as a multiple of the track's step.
};

// A line search for each variable of the eliminated group. Each array has an entry for each.
struct TrackView {
  int32_t count = 0;
  int size = 0, width = 0;
  double* values = nullptr;  // On trial.
  double* sums = nullptr;    // Its TrackSumsSize(width) sums there.
  double *best = nullptr, *best_costs = nullptr;
  double* step = nullptr;      // To the next trial.
  uint8_t* busy = nullptr;     // Else the search is over, and the step is zero.
  TrackLine* lines = nullptr;  // Null if the searches take only one step.
};

struct TrackProgress {
  double cost = 0;  // The sum of the best ones that are finite.
  double slope = 0;
};

class StepKernels : public Kernels {
 public:
  // Turns diag(J'J) into D^2, in place, so that D is at least `floor`. Where that is 0 it becomes a
  // thousandth of the column's norm, which keeps a column that fades from losing all its damping.
  virtual ColumnExtremes Rescale(int64_t size, const double* gradient, float* floor,
                                 double* scale) = 0;
  virtual StepSums Sum(int64_t size, const double* gradient, const double* scale,
                       const double* step) = 0;
  // step = a newton - b D^-2 gradient, and 0 in the active set.
  virtual void Mix(int64_t size, double a, const double* newton, double b, const double* gradient,
                   const double* scale, double* step) = 0;

  // Adds the values that are on a bound and that `sign` times `direction` points out of it, and
  // returns how many are new to it. Their gradient becomes 0.
  virtual int64_t AddToActiveSet(const BoxView& box, const double* x, double sign,
                                 const double* direction, double* gradient, double* scale) = 0;
  // The largest ratio of a step to the room that its bound leaves it.
  virtual double Overshoot(const BoxView& box, const double* x, const double* step) = 0;
  // result = x + step, projected onto the bounds. Where that cuts the step, `step` is rewritten.
  virtual void Move(const BoxView& box, const double* x, double* step, double* result) = 0;

  // Begins a search for each track whose best cost is at least `min_cost`.
  virtual void StartTracks(const TrackView& tracks, double min_cost) = 0;
  // Gives each busy track the Gauss-Newton step of its sums, or zeros if that is not finite.
  virtual void SolveTracks(const TrackView& tracks) = 0;
  // Keeps the values that are the best so far, by their cost in every `stride`-th of the sums.
  virtual void KeepBetter(const TrackView& tracks, int stride) = 0;
  // A track whose trial has lowered its cost gets a Gauss-Newton step, and any other goes part of
  // the way back. A search ends once its slope is at most `min_slope`, or cannot beat its best.
  virtual TrackProgress AdvanceTracks(const TrackView& tracks, double min_slope) = 0;
};

StepKernels* MakeHostKernels(Backend&, StepKernels*);

}  // namespace piazzi::internal
