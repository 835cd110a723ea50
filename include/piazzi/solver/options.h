// The settings of a solve. docs/options.md says when to change them.
#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <string>

#include "piazzi/base/context.h"

namespace piazzi {

struct Iteration;

// Where residuals and Jacobians are computed when the GPU solves.
enum class Evaluation {
  kAuto,
  kHost,    // On CPU threads; any functor.
  kDevice,  // On the GPU, for the functors that a .cu file has opted in.
};

// How the linear system of each step is solved.
enum class LinearSolver {
  kAuto,
  kCgnr,            // CG on the normal equations, through the CRS view of the Jacobian.
  kIterativeSchur,  // CG on the implicit Schur complement.
  kDenseSchur,
  kSparseSchur,
  kDenseCholesky,   // Of the normal equations.
  kSparseCholesky,  // Of the normal equations.
  kDenseQr,         // Of the Jacobian; for small or ill-conditioned problems. CPU only.
};

// The precision of the linear algebra. State, residuals, cost and gradient are always FP64. kMixed
// keeps Jacobians and factors in FP32 for as long as that makes progress.
enum class Precision { kAuto, kMixed, kDouble };

// How a step is kept within the trust region: by damping, or by Powell's dogleg.
enum class Strategy { kLevenbergMarquardt, kDogleg };

// The fill-reducing ordering of a sparse Cholesky factorisation.
enum class Ordering { kAuto, kAmd, kMetis };

// Whether to run inner iterations, which fit each eliminated variable again on its own after a
// step. kAuto starts them when progress is poor.
enum class Polish { kAuto, kAlways, kNever };

// A callback's answer. With kStop the solve ends with its best point so far.
enum class Action { kContinue, kStop };

// Saves a long run, so that another can go on from there.
struct Checkpointing {
  std::string path = {};  // Empty: nothing is saved.
  // It is written after the first step that ends this long after the last writing, and at the end.
  double interval_seconds = 60;
  // Go on from the file, if there is one. The problem and its start must be those that it was
  // written for. Iterations count on, and the time limit starts again.
  bool resume = false;
};

// The settings of a solve. The defaults are meant to serve any problem.
struct Options {
  // The planner fills in what is kAuto. A choice that it cannot honour is an error.
  Device device = Device::kAuto;
  Evaluation evaluate = Evaluation::kAuto;
  LinearSolver linear_solver = LinearSolver::kAuto;
  Precision precision = Precision::kAuto;
  Ordering ordering = Ordering::kAuto;
  Polish polish = Polish::kAuto;

  Strategy strategy = Strategy::kLevenbergMarquardt;
  // With D^2 = diag(J'J), Levenberg-Marquardt damps by D^2 / radius, and a dogleg keeps |D step|
  // within the radius. With 0, the first step has as little damping as the linear solver allows.
  double initial_radius = 0;
  // How many undamped steps in a row may end above the best cost so far. In a curved valley such a
  // step often overshoots, and the next lands far lower. If it does not, the solve goes back to its
  // best point, and from then on only downhill.
  int max_uphill_steps = 4;

  int max_iterations = 200;  // Rejected steps count.
  double time_limit_seconds = std::numeric_limits<double>::infinity();
  // No tolerance depends on the units or on the origin, and none is met by a step that is small
  // only for its damping. By this one, a step changes the cost by less than this share of it, and
  // was predicted to.
  double function_tolerance = 1e-6;
  // The part of the residuals that the linear model can remove is below this share of them.
  double gradient_tolerance = 1e-10;
  // A step is below this share of the distance travelled so far, and of each value.
  double parameter_tolerance = 1e-8;

  // CG stops when a step adds less than this share of the mean gain of its steps so far.
  double linear_tolerance = 0.1;
  int max_linear_iterations = 500;  // In one linear solve.

  // Called after the first evaluation and after each iteration. An exception passes through Solve,
  // and leaves the variables as they were.
  std::function<Action(const Iteration&)> callback;
  // Write the best point so far to the variables before each callback. They then keep it after an
  // error or an exception too.
  bool update_values_for_callback = false;
  // When another thread or a signal handler sets this, the solve ends with its best point so far.
  const std::atomic<bool>* interrupt = nullptr;
  Checkpointing checkpoint = {};

  // How far a constraint's row may end from its limits, or this share of a limit that is above 1.
  double constraint_tolerance = 1e-9;
};

// The names that the command line and the report use.
const char* Name(Device device);
const char* Name(Evaluation evaluation);
const char* Name(LinearSolver solver);
const char* Name(Precision precision);

}  // namespace piazzi
