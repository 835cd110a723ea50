// Graduated non-convexity (Yang, Antonante, Tzoumas and Carlone, 2020) with the truncated square:
// finds the measurements that are plain wrong, such as false loop closures, and solves without
// them.
#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/solver/solve.h"

namespace piazzi {

inline constexpr double kDefaultInlierProbability = 0.999;

// Of the last solve, but with the first cost and with the time of all the rounds.
struct OutlierSummary : Summary {
  std::vector<int64_t> rejected;  // Ascending positions among the suspects.
  int rounds = 0;
};

// The residuals must be whitened: a suspect is rejected if its squared norm ends above the quantile
// of the chi-squared distribution at `inlier_probability`. Other residuals are trusted.
//
// A suspect is also rejected if leaving it out would lower the whole sum of squares by more than
// that. Where the fit shows much less than the stated noise, this second test assumes three times
// what it shows for the suspect, and twice for the others, but at least a third and a fifth of
// what is stated.
//
// The suspects are left with weight 1, and the rejected ones switched off. The time limit covers
// all the rounds; the callback and the iteration limit are for the last solve. After an error the
// variables hold the result of the last round that succeeded.
Result<OutlierSummary> SolveWithoutOutliers(Problem& problem, Span<const ResidualId> suspects,
                                            const Options& options, Context& context,
                                            double inlier_probability = kDefaultInlierProbability);

}  // namespace piazzi
