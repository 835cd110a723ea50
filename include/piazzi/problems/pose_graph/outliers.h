// Finds the measurements that are plain wrong, such as false loop closures, and solves without
// them.
#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/solver/solve.h"

namespace piazzi {

// The default probability with which true measurements are kept.
inline constexpr double kDefaultInlierProbability = 0.999;

// The summary of the last solve, but with the first cost and with the time of all the rounds.
struct OutlierSummary : Summary {
  std::vector<int64_t> rejected;  // Ascending positions among the suspects.
  int rounds = 0;
};

// The residuals should be whitened, and those that are not suspects are trusted. A suspect is
// rejected if the trusted and the accepted ones predict it too badly. Among few suspects the limit
// is the quantile of the chi-squared distribution at `inlier_probability`. From 40 on it follows
// the noise that they show, with its tail, so that all true ones are kept with about that
// probability. docs/pose_graphs.md describes the search.
//
// The suspects are left with weight 1, and the rejected ones switched off. The time limit covers
// all the rounds; the callback and the iteration limit are for the last solve. After an error the
// variables hold the result of the last round that succeeded.
Result<OutlierSummary> SolveWithoutOutliers(Problem& problem, Span<const ResidualId> suspects,
                                            const Options& options, Context& context,
                                            double inlier_probability = kDefaultInlierProbability);

}  // namespace piazzi
