// The directions from which a canonical scan looks, about the z axis.
#pragma once

#include <vector>

#include "piazzi/problems/tomography/geometry.h"

namespace piazzi::internal {

struct Coverage {
  explicit Coverage(const tomography::Geometry& canonical);

  // The same direction, in [start, start + 2 pi).
  double Wrap(double angle) const;

  std::vector<double> angles;   // Of each view, as Orbit counts them, wrapped.
  std::vector<double> widths;   // The arc that is nearer to each view than to any other.
  std::vector<int> order;       // The views by rising angle.
  double start = 0, range = 0;  // Of all the arcs together.
  bool whole_turn = false;
  bool helical = false;
};

// Whether the orbit is a helix, on which the views do not all see the same slices. A parallel or
// fan beam may rise a little.
bool Rises(const tomography::Geometry& canonical);

}  // namespace piazzi::internal
