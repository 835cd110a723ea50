// Residuals that are called through a virtual function.
#pragma once

namespace piazzi {

// A residual whose sizes are known only at run time. It is evaluated on the host, one residual at
// a time and from several threads at once. Its variables' sizes are those that it is added with.
class ResidualFunction {
 public:
  virtual ~ResidualFunction() = default;

  // How many entries the residual has.
  virtual int residual_size() const = 0;

  // `jacobians` is null when only the residuals are wanted. Otherwise jacobians[k] is null, or gets
  // the derivative by the k-th variable's stored values: residual_size() x its size, row-major.
  // Returns false where the residual is not defined.
  virtual bool Evaluate(const double* const* variables, double* residuals,
                        double** jacobians) const = 0;

  // A loss of the residual's own, in place of the one that the problem has for it. Returns false
  // if there is none; else gives rho and its derivative at `squared_norm`.
  virtual bool EvaluateLoss(double /*squared_norm*/, double* /*rho*/, double* /*slope*/) const {
    return false;
  }
};

}  // namespace piazzi
