// The tests that end a solve. None depends on the unit of a parameter or of the residuals.
#pragma once

#include <optional>
#include <string>

#include "solver/minimizer/minimizer.h"

namespace piazzi::internal {

// Why a descent has come to an end by itself.
struct Ending {
  enum Cause {
    // It has converged.
    kFlat,
    kGradient,
    kFunction,
    kParameter,
    kRounding,
    // It has stalled.
    kNoDescent,
    kContradiction,
    kUndefined,
  };
  Cause cause = kFlat;
  double value = 0, limit = 0;
  Status failure = {};  // Of the linearisation.

  Termination termination() const {
    return cause < kNoDescent ? Termination::kConverged : Termination::kStalled;
  }
  // Overwrites the message, in the memory that it has.
  void Describe(std::string& message) const;
};

// For a trial from the best point, before the model accepts it. A step can also be small because
// it was damped, which is for the caller to rule out.
std::optional<Ending> FindToleranceMet(TrustRegionModel& model, const Options& options,
                                       const MinimizerState& state, const Trial& trial);

// A fall in the cost that is too large to leave for another solve to find.
double SignificantDecrease(const Options& options, double cost);

// Watches a run of rejected steps. With right derivatives the error of the prediction falls faster
// than the step's length. With wrong ones, or at a kink, the gain stays as it is.
class DerivativeCheck {
 public:
  void Rejected(const Trial& trial, double gain);
  bool Fails(double significant_decrease) const {
    return like_gains_ >= 2 && largest_prediction_ > significant_decrease;
  }

 private:
  double gain_ = 0, prediction_ = 0, largest_prediction_ = 0;
  int like_gains_ = 0;
};

}  // namespace piazzi::internal
