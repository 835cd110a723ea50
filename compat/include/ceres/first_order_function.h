#pragma once

namespace ceres {

// A cost and its gradient.
class FirstOrderFunction {
 public:
  virtual ~FirstOrderFunction() = default;

  // `gradient` may be null. Returns false where the function is not defined.
  virtual bool Evaluate(const double* parameters, double* cost, double* gradient) const = 0;
  virtual int NumParameters() const = 0;
};

}  // namespace ceres
