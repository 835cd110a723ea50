#pragma once

#include <vector>

#include "piazzi/solver/problem.h"

namespace piazzi::internal {

// A step in a tangent space cannot be clipped to a box of the stored values. So while this lives,
// each variable with a manifold and bounds has a constraint on its values.
class ManifoldBounds {
 public:
  explicit ManifoldBounds(Problem& problem) : problem_(problem) {}
  ManifoldBounds(const ManifoldBounds&) = delete;
  ManifoldBounds& operator=(const ManifoldBounds&) = delete;
  ~ManifoldBounds();

  void AddConstraints();
  void RemoveConstraints() noexcept;
  // Moves the values onto their bounds, which the constraints meet only to their tolerance.
  void Clip() const;

 private:
  Problem& problem_;
  std::vector<VariableId> variables_;
  std::vector<ResidualId> constraints_;
};

}  // namespace piazzi::internal
