// How badly a true measurement may be predicted, judged by the noise that the data show.
#pragma once

#include <cstdint>
#include <vector>

#include "problems/pose_graph/outliers/influence.h"

namespace piazzi::internal {

// Throws a Failure unless it lies between 0 and 1.
void CheckInlierProbability(double probability);

// The value that a chi-squared variable stays below with this probability.
double ChiSquaredQuantile(int degrees, double probability);

// Whether the doubt that the others leave is far above the suspect's own noise.
bool IsWide(const Prediction& prediction);

// The excess of what is to go only when nothing is much worse.
inline constexpr double kJustBeyond = 1.01;

// For the suspects that have one number of rows. A graph's closures and sightings differ in noise.
class ErrorLimits {
 public:
  // Of the predictions that are finite and checked.
  struct Evidence {
    std::vector<const Prediction*> accepted, rejected;
    int64_t count = 0;  // With the others.
  };

  // The residuals are said to have `stated_variance`, which is 1 if they are whitened rightly.
  ErrorLimits(int rows, double inlier_probability, double stated_variance);

  // Cuts off long tails, and so holds even while false suspects are among the accepted ones.
  void SetStrict(const Evidence& evidence);
  // Follows the tail of the accepted suspects, which must be true but for a few. Of the rejected
  // ones, `wild` are surely false.
  void SetLenient(const Evidence& evidence, int64_t wild);
  // After that, limits the score too, and the squares of wide predictions.
  void SetMaxScore(const Evidence& evidence, int64_t wild);

  // As a share of the stated one.
  double variance() const { return variance_; }
  double max_square() const { return max_square_; }
  double max_score() const { return max_score_; }

  // Of all suspects, which is too high if many are false. It is 0 if they are too few to tell.
  double ShownVariance(const Evidence& evidence) const;
  // Above 1 if the square is beyond its limit.
  double Excess(const Prediction& prediction) const;
  // Whether Gaussian noise of `margin` times variance() would explain the error.
  bool IsUsual(const Prediction& prediction, double margin = 1) const;

  // Twice the negative logarithm of the error's density, under Student's distribution. A wide
  // prediction scores badly even if it is met, since a false suspect would meet it too.
  double Score(const Prediction& prediction) const;
  // The same, but an error far below the noise counts in favour. That shows the covariance to be
  // too wide, and a false suspect would seldom come so near.
  double Rank(const Prediction& prediction) const;

 private:
  void Reset();
  void SetVariance(std::vector<double>& squares);

  int rows_;
  double probability_, stated_, quantile_, median_;
  double variance_ = 1, max_square_, max_score_, max_narrow_volume_, first_max_score_;
};

}  // namespace piazzi::internal
