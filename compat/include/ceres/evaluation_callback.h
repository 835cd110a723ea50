#pragma once

namespace ceres {

// Lets cost functions share work.
class EvaluationCallback {
 public:
  virtual ~EvaluationCallback() = default;

  // Called before each pass over the cost functions, when the parameter blocks hold its point.
  virtual void PrepareForEvaluation(bool evaluate_jacobians, bool new_evaluation_point) = 0;
};

}  // namespace ceres
