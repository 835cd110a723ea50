#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/solver/options.h"
#include "problems/pose_graph/outliers/influence.h"

namespace piazzi::internal {

// For a solve on the way to the one that the caller watches.
inline Options Brief(Options options, int max_iterations, double function_tolerance) {
  options.callback = nullptr;
  options.max_iterations = max_iterations;
  options.function_tolerance = function_tolerance;
  return options;
}

// What the search for false measurements needs of a problem, besides its Influence.
class Suspects {
 public:
  virtual ~Suspects() = default;

  // Moves the variables near to the optimum of the trusted residuals and the `accepted` suspects.
  // False if the search has to end, for a time limit or an interrupt.
  virtual bool Fit(const std::vector<bool>& accepted) = 0;
  // The cost that the last fit ended with.
  virtual double cost() const = 0;
  // Remembers the variables, and goes back to them.
  virtual void Save() = 0;
  virtual void Restore() = 0;

  // Whether a suspect misses the last fit by so much that it might have joined any variables. Its
  // square is `excess` times the limit.
  virtual bool IsWild(int64_t suspect, double excess) const = 0;
  // Whether a few trusted residuals join its variables.
  virtual bool IsLocal(int64_t /*suspect*/) const { return false; }
  // Sets of suspects that one mistake could have made together. Each suspect is in one.
  virtual const std::vector<std::vector<int64_t>>& groups() const = 0;
  // What such a mistake would do to these members of a group.
  virtual std::vector<SharedError> Share(const std::vector<int64_t>& /*members*/) const {
    return {};
  }
};

}  // namespace piazzi::internal
