// Seeded problems of random block structure, and dense FP64 arithmetic to check results against.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <random>
#include <vector>

#include "piazzi/solver/problem.h"

namespace piazzi::testing {

// A well-conditioned problem that starts near its minimum. The seed picks its sizes, manifolds,
// constants, losses, weights and square-root information, and whether it is added in bulk.
class RandomProblem {
 public:
  enum class Kind {
    kCompiled,  // Functors that run on every route.
    kRunTime,   // Any sizes, with up to four variables each.
    kUneven,    // Compiled, with thousands of residuals on some variables and none on others.
  };
  RandomProblem(int seed, Kind kind);

  // Confines some variables to boxes that hold the start, but often not the minimum.
  void AddBounds();

  Problem& problem() { return problem_; }
  std::vector<VariableId> variables() const;
  // All of them one after another, as stored.
  std::vector<double>& values() { return values_; }

  // The rest is computed at values() from the dense Jacobian, without the problem.
  double Cost() const;
  // The largest part of the gradient that no bound holds back, or infinity outside the bounds.
  double FreeGradient() const;
  // The values after the step (J'J + damping diag(J'J)) step = -J'r.
  std::vector<double> AfterStep(double damping) const;
  // Where such steps without damping lead.
  std::vector<double> Minimum();
  // Of the variables at these places of variables().
  std::vector<double> Covariance(const std::vector<int>& places) const;

 private:
  struct Block {
    VariableId id;
    int size, tangent;
    int64_t first_value, first_column;
    const Manifold* manifold;
    bool constant;
  };
  struct Group {
    int size, count;
    std::shared_ptr<const Manifold> manifold;
    int first_block = 0;
    VariableArray array = {};
  };
  struct Term {
    ResidualId id;
    int rows = 0;
    std::vector<int> blocks;
    std::vector<double> data, sqrt_information;
    Loss loss;
    double weight = 1;
  };
  struct Dense;

  int Draw(int least, int most);
  double Noise();
  bool Chance(double probability);

  void AddVariables(std::vector<Group> groups);
  void MakeCompiled();
  void MakeRunTime();
  std::vector<Term> DrawTerms(int rows, const std::vector<int>& groups);
  template <int kRows, int... kSizes>
  void AddCompiled(const std::vector<int>& groups);
  void Vary();
  std::vector<double> Plus(const double* step) const;
  Dense Linearize() const;

  std::mt19937 random_;
  bool bulk_, uneven_;
  std::vector<double> values_, lower_, upper_;
  int64_t columns_ = 0;
  std::vector<Group> groups_;
  std::vector<Block> blocks_;
  std::vector<Term> terms_;
  std::deque<std::vector<double>> lent_data_;
  std::deque<std::vector<int32_t>> lent_indices_;
  Problem problem_;
};

// The largest difference of two entries.
double Distance(const std::vector<double>& a, const std::vector<double>& b);

}  // namespace piazzi::testing
