// The directions from which an upright scan looks, about the z axis.
#pragma once

#include <vector>

#include "piazzi/problems/tomography/geometry.h"

namespace piazzi::internal {

struct Coverage {
  explicit Coverage(const tomography::Geometry& upright);

  // The same direction, in [start, start + 2 pi).
  double Wrap(double angle) const;

  std::vector<double> angles;   // Of each view, as Orbit counts them, wrapped.
  std::vector<double> widths;   // The arc that is nearer to each view than to any other.
  std::vector<int> order;       // The views by rising angle.
  double start = 0, range = 0;  // Of all the arcs together.
  bool whole_turn = false;
  bool helical = false;
};

}  // namespace piazzi::internal
