#pragma once

#include "piazzi/solver/problem.h"

namespace piazzi::testing {

// These use types of an unnamed namespace, whose names another file uses too.

// A point of the plane whose x alone moves, by the manifold `Rail`.
Variable<2> AddOnRailAlongX(Problem& problem, double* point);
// The residual point - (1, 1), by the functor `Pull`.
void PullToOne(Problem& problem, Variable<2> point);

}  // namespace piazzi::testing
