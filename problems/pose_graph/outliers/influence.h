// How well the other residuals of a problem predict each of some suspects. A wrong measurement that
// the variables can follow has a small residual, but is still predicted badly.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/span.h"
#include "solver/problem/problem_data.h"

namespace piazzi::internal {

// The variances come from this many fits to simulated noise, so a square is known to about a
// quarter. That takes one factorisation, whichever variables the suspects join.
inline constexpr int kSimulations = 32;

// With e for the error of a prediction and S for its covariance, to first order.
struct Prediction {
  int rows = 0;
  // e'S^-1 e, which is also twice the cost that the suspect adds to the fit. It is infinite if the
  // residual is not finite.
  double square = 0;
  // log det S, in the units of the suspect's last variable, and so without its weights.
  double volume = 0;
  double gain = 0;      // The same with its weights: 0 if the others leave no doubt.
  bool checked = true;  // False if nothing else determines what the suspect measures.
  // The simulated errors along e, scaled to unit length. Suspects that contradict each other have
  // nearly the same, up to the sign.
  float signature[kSimulations] = {};
};

// One suspect of a group whose members may share an error. `motion` is square and row-major, and
// takes that error to a step of the variable in `slot`.
struct SharedError {
  int64_t suspect = 0;
  int slot = 0;
  std::vector<double> motion;
};

class Influence {
 public:
  // All are borrowed, and the problem's structure stays as it is.
  Influence(Backend& host, const ProblemData& data, Span<const ResidualId> suspects);
  ~Influence();

  int64_t suspect_count() const;

  // Linearises at the variables' present values, without losses, and fits the other residuals and
  // the `accepted` suspects. The suspects are switched on, with weight 1.
  void Update(const std::vector<bool>& accepted);
  // The operations in a factorisation of that fit.
  double FactorFlops(const std::vector<bool>& accepted) const;

  // From the fit without this suspect.
  Prediction Predict(int64_t suspect) const;
  // The same for the common error of accepted suspects, which one by one vouch for each other.
  Prediction Predict(const std::vector<SharedError>& group) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace piazzi::internal
