// The choice among the generalised inverses of a singular matrix.
#pragma once

#include <cstdint>
#include <vector>

#include "linear_solvers/inverse/generalized_inverse.h"

namespace piazzi::internal {

// Turns G into the generalised inverse whose trace over the datum, a set of rows, is least: the
// inner constraints of geodesy. That is P G P', where P moves a vector along the null space until
// its part in the datum is shortest. With every row in the datum it is the pseudo-inverse.
class Gauge {
 public:
  // It factors `inverse` again, with the fixed unknowns in the datum as far as they can be.
  // `free` marks the rows that the null space moves.
  Gauge(Backend& host, GeneralizedInverse& inverse, const std::vector<bool>& free,
        std::vector<bool> datum);

  // The fixed unknowns of the null directions that leave the datum in place, and so stay open.
  const std::vector<int64_t>& open() const { return open_; }
  // Changes entries of G into those of P G P'.
  void Transform(Range rows, Range columns, double* entries, int64_t stride) const;

 private:
  int directions_ = 0;
  std::vector<int64_t> open_;
  // P G P' = G - N M' - M N', where N is a basis of the null space, orthonormal within the datum.
  // Both are row-major.
  std::vector<double> basis_, correction_;
};

}  // namespace piazzi::internal
