// The terms that a problem's constraints add to its cost, with their multipliers.
#pragma once

#include <string>
#include <vector>

#include "piazzi/solver/summary.h"
#include "solver/problem/problem_data.h"

namespace piazzi::internal {

// All calls work at the caller's values. The problem outlives it, and keeps its structure.
class Penalties {
 public:
  struct Measures {
    double violation = 0;  // The largest distance of a row from its limits.
    // The same, but an inequality with a multiplier has to be on its limit. It is relative to a
    // limit that is above 1.
    double error = 0;
    std::string worst;  // The constraint with the largest violation.
  };

  // It scales each row so that, at a stiffness of 1, it is as curved as the cost is on average.
  Penalties(Backend& host, ProblemData& data);

  // An active inequality stays so up to `margin` inside its limit.
  void SetStiffness(double stiffness, double margin = 0);
  // It may also set the multipliers to the forces that the penalties exert.
  Measures Measure(bool update_multipliers);
  void ClearMultipliers();

 private:
  struct Member {
    int32_t set;
    std::vector<double> weights;  // For each row, its square's weight at a stiffness of 1.
  };

  template <typename Visit>
  void ForEachRow(const Visit& visit);

  ProblemData& data_;
  std::vector<Member> members_;
};

// Of each batch of constraints, and of each single one.
std::vector<Multipliers> ListMultipliers(const ProblemData& data);

}  // namespace piazzi::internal
