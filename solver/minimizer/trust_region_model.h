// What the minimizer needs from a problem. Block-sparse problems implement it with stored
// Jacobians, and imaging problems with matrix-free operators.
#pragma once

#include <cstdint>

#include "piazzi/base/internal/function_ref.h"
#include "piazzi/base/status.h"

namespace piazzi::internal {

// Below, g is the gradient, J the Jacobian, and D^2 the model's positive scaling, usually
// diag(J'J). Variables that are constant, or that g presses against a bound, are not free.

struct Linearization {
  double cost = 0;
  double gradient_norm = 0;  // The largest free component.
  double overdamping = 1;    // The largest ratio of D^2 to diag(J'J).
  bool faded = false;        // Some column has lost all but a thousandth of its norm.
};

// How little damping suits a model. The defaults are for steps that are inexact, as those of CG or
// of FP32 arithmetic are.
struct DampingRange {
  double first = 1e-5;  // Of a solve's first step.
  double small = 1e-8;  // Less is only for steps that this much holds back.
  double least = 1e-8;  // Of a step that must not be held back.

  bool starts_undamped() const { return first <= small; }
};

// For a factorisation in FP64. Below 1e-12, rounding begins to move a free gauge.
inline constexpr DampingRange kExactSteps = {1e-12, 1e-12, 1e-20};

struct DampedSolve {
  bool ok = false;
  int iterations = 0;
};

// A step: `newton` times the latest damped solve, plus `descent` times -D^-2 g.
struct StepMix {
  double newton = 1, descent = 0;
};

// For the dogleg: with n the latest damped solve, and d = -D^-2 g.
struct DoglegTerms {
  double newton_square = 0;      // |D n|^2
  double descent_square = 0;     // |D d|^2
  double cross = 0;              // (D n)'(D d)
  double descent_curvature = 0;  // |J d|^2
};

// The outcome of a step s, after its projection onto the bounds.
struct Trial {
  double cost = 0;                // May be NaN or infinite.
  double predicted_decrease = 0;  // -g's - |J s|^2 / 2.
  double step_norm = 0;           // |s|
  double scaled_norm = 0;         // |D s|, or 0 if the model does not know it.
  bool clipped = false;           // A bound cut the step short.
};

// The points that the minimizer may come back to.
enum class Bookmark { kBeforeUphill, kBestTry };

// How a further try keeps its steps short.
enum class Caution {
  kBySize,    // No parameter changes by much more than its own size.
  kByEffect,  // By damping, in proportion to each parameter's effect on the residuals.
};

class TrustRegionModel {
 public:
  virtual ~TrustRegionModel() = default;

  // At the current point. The error names the residual that is not finite.
  virtual Result<Linearization> Linearize() = 0;
  // Solves (J'J + damping D^2) n = -g on the free variables. It may give up once `stop` says so.
  virtual DampedSolve Solve(double damping, FunctionRef<bool()> stop) = 0;
  // Makes the candidate: the current point plus the step, projected onto the bounds.
  virtual Trial Try(const StepMix& mix) = 0;
  // The candidate becomes the current point.
  virtual void Accept() = 0;

  virtual DampingRange damping_range() const { return {}; }
  virtual DoglegTerms Dogleg() { throw Failure(Unavailable("this problem has no dogleg step")); }
  // Improves the candidate that the trial made by cheap local moves, and returns its new cost.
  virtual double InnerIteration(const Trial& trial) { return trial.cost; }
  // Once a step lowers the cost by less than this share, robust losses have settled on a minimum,
  // and longer steps will not lead to another. 0 if there are none.
  virtual double settled_share() const { return 0; }
  // From the next Linearize() on, J'J has the losses' own curvature along each residual, down to
  // this share of what reweighting gives.
  virtual void SetMinCurvature(double /*share*/) {}
  // Whether rounding the variables to doubles changes the cost by about as much as `decrease`.
  virtual bool IsRounding(double /*decrease*/) { return false; }
  // Whether the candidate differs from the current point by at most this share of each value.
  virtual bool IsShort(double /*share*/) { return false; }
  // Remembers the current point, for Return() to make it current again. False if it cannot.
  virtual bool Remember(Bookmark /*bookmark*/) { return false; }
  virtual void Return(Bookmark /*bookmark*/) {}
  // From the next Linearize() on, D forgets how large the columns once were.
  virtual void RenewScaling() {}
  // Switches to FP64 from the next Linearize() on. False if there is nothing to raise.
  virtual bool RaisePrecision() { return false; }
  // Writes the current point to the caller's variables.
  virtual void Publish() {}

  // Whether the problem is small enough to be solved again, and knows its start.
  virtual bool CanStartOver() const { return false; }
  // Such a problem then cuts its first steps to the length of their point.
  virtual void BoundFirstStep() {}
  // Goes back to the start, and returns the damping for the first step from there.
  virtual double StartOver(Caution /*caution*/) { return 0; }
};

}  // namespace piazzi::internal
