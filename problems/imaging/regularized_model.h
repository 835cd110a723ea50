// The trust-region model of a volume or an image:
//
//   misfit(A x) + penalty(grad x),   lower <= x <= upper.
//
// Robust misfits and total variation are reweighted at each linearisation, which makes the
// Gauss-Newton matrix A' diag(curvature) A + grad' diag(diffusivity) grad.
#pragma once

#include "kernels/imaging/imaging_kernels.h"
#include "kernels/vector/vector_kernels.h"
#include "linear_solvers/iterative/conjugate_gradients.h"
#include "problems/imaging/linear_operator.h"
#include "solver/minimizer/trust_region_model.h"

namespace piazzi::internal {

// A back end with the kernels to use on it. Where ranks divide the arrays, those sum over all.
struct ImagingBackend {
  explicit ImagingBackend(Backend& backend)
      : backend(&backend),
        vectors(&backend.kernels<VectorKernels<float>>()),
        steps(&backend.kernels<ImagingKernels>()),
        cg(&backend.kernels<CgKernels<float>>()) {}

  Backend* backend;
  VectorKernels<float>* vectors;
  ImagingKernels* steps;
  CgKernels<float>* cg;
};

class RegularizedModel : public TrustRegionModel {
 public:
  Result<Linearization> Linearize() final;
  DampedSolve Solve(double damping, FunctionRef<bool()> stop) final;
  Trial Try(const StepMix& mix) final;
  void Accept() override;

  ArrayView<const float> x() const { return {x_, count_, &backend_}; }

 protected:
  // `spare` has room for the unknowns, and the current point may come to lie there. Unknowns beyond
  // those of `shape` have no penalty and no bounds. A subclass then fills x_ and predicted_.
  RegularizedModel(const ImagingBackend& kernels, LinearOperator& matrix, const Shape& shape,
                   const GradientPenalty& penalty, const CgRule& rule, ArrayView<float> spare,
                   int64_t measurements);

  // Without curvature_, predictions are residuals of equal weight, and these two are not called.
  // To `linearize`, the first fills curvature_, and rays_ with the misfit's slopes.
  virtual double Misfit(const float* predicted, bool linearize) = 0;
  // About the diagonal of A' diag(curvature) A.
  virtual void DataDiagonal(float* diagonal) = 0;

  virtual double Penalty(const float* x, float* diffusivity);
  // rays_ = A x, and y = A' rays.
  virtual void PushForward(const float* x);
  virtual void PullBack(const float* rays, float* y);
  // Turns rays_ from the step's into the candidate's predictions. False if it has none.
  virtual bool PredictCandidate();
  // Zeroes the elements that are no unknowns.
  virtual void Confine(float* /*values*/) {}
  // Whether a spectral filter, between two roots of the diagonal, is to precondition CG. In the
  // first round it may use the candidate for scratch.
  virtual bool PrepareFilter(double damping, bool first_round) = 0;
  virtual void Filter(const float* x, float* y) = 0;

  // y = x / diagonal_, or over its root, and 0 in the active set.
  void Scale(const float* x, float* y, bool root = false);

  Backend& backend_;
  VectorKernels<float>& vectors_;
  ImagingKernels& steps_;
  LinearOperator& matrix_;
  const Shape shape_;
  const int64_t count_, unknowns_, measurements_;
  const GradientPenalty penalty_;
  Bounds bounds_;
  bool costly_products_ = false;  // So much that it pays to wait for a GPU before each.
  Array<float> own_, step_, gradient_, diffusivity_, predicted_, rays_;
  Array<float> curvature_, diagonal_;  // If they are empty, damping is by the identity.
  float *x_, *candidate_;

 private:
  bool bounded() const { return bounds_.lower > -INFINITY || bounds_.upper < INFINITY; }
  double Dot(const float* a, const float* b) { return vectors_.Dot(unknowns_, a, b); }
  double Cost(const float* x, const float* predicted, bool linearize);
  void AddDiffusion(const float* x, float* y);
  void PullBackWeighted(float* y);
  int SolveOnFreeVariables(double damping, FunctionRef<bool()> stop);
  double StepWithinBounds();

  const CgRule rule_;
  ConjugateGradients<float> solver_;
  const float* from_ = nullptr;  // The point of the present round.
  float damped_ = 1;             // The factor on the diagonal.
  Trial trial_;
  bool gradient_moved_ = false;  // To the model's gradient at a projected point.
};

}  // namespace piazzi::internal
