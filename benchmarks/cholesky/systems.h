// The matrices that the Cholesky benchmarks factor, and how they are timed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "linear_solvers/cholesky/factorization.h"
#include "piazzi/base/internal/function_ref.h"

namespace piazzi::benchmarks {

// A pattern, filled like a slightly damped and perturbed graph Laplacian.
struct System {
  std::string name;
  internal::BlockPattern pattern;
  std::vector<double> values;
  std::vector<double> row_sums;  // So the solution for this right-hand side is all ones.

  // Visits the lower triangle.
  void ForEachEntry(
      internal::FunctionRef<void(int64_t row, int64_t column, int64_t value)> visit) const;
};

// The pattern of the normal equations of a g2o file.
System PoseGraphSystem(const std::string& path);
// Blocks that are each joined to the `band` blocks before it: the Schur complement of a street.
System BandSystem(int blocks, int band, int size = 9);
// Blocks of 6 on a square grid, each joined to those within `reach`: that of an aerial survey.
System SurveySystem(int side, int reach);
// Blocks of 6 on a cubic grid, whose fill is heavy.
System GridSystem(int side);
// A chain of blocks of 6 with links between random pairs, whose factor ends in a large dense block.
System TangleSystem(int blocks, int links);

// The least time of at least two runs.
double Milliseconds(internal::FunctionRef<void()> run, double enough_seconds = 0.1);

// Throws unless `x` is all ones, to the accuracy of a factor of that precision.
void CheckSolution(const std::vector<double>& x, internal::FactorPrecision precision);

struct Times {
  double analysis = 0, factor = 0, solve = 0;  // Milliseconds.
};
Times TimeFactorization(internal::Backend& backend, internal::Factorization& factorization,
                        internal::FactorPrecision precision, const System& system);

}  // namespace piazzi::benchmarks
