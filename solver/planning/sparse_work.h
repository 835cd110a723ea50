// The work in the parts of a block-sparse solve.
#pragma once

#include <cstdint>

#include "solver/planning/cost_model.h"
#include "solver/planning/problem_shape.h"

namespace piazzi::internal {

// What a solve is taken to need before it has begun.
inline constexpr double kUsualIterations = 10;

// Of one iteration, without its linear solve.
Work EvaluationWork(const ProblemShape& shape);
// Of one step of CG.
Work ProductWork(const ProblemShape& shape);
// `pairs` are those of residuals that share a track.
Work AssemblyWork(const ProblemShape& shape, double pairs);
Work PatternWork(const ProblemShape& shape, double pairs);
Work OrderingWork(int64_t blocks, int64_t links);
// Before they have been counted.
double LikelyPairs(const ProblemShape& shape);

Work DenseFactorWork(int64_t order);
Work HostFactorWork(double flops, double factor_entries);
// Of a sparse factor on either side, before its pattern is known: that of a planar graph.
Work LikelyFactorWork(int64_t blocks, int64_t order);

}  // namespace piazzi::internal
