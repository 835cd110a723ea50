// The variables and residuals that make up a least-squares problem.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "piazzi/base/span.h"
#include "piazzi/base/status.h"
#include "piazzi/evaluation/internal/residual_kernel.h"
#include "piazzi/evaluation/manifold.h"
#include "piazzi/evaluation/residual_function.h"
#include "piazzi/math/loss.h"
#include "piazzi/solver/handles.h"
#include "piazzi/solver/limits.h"

namespace piazzi {

namespace internal {
struct ProblemData;
}

// A residual at the variables' present values.
struct ResidualValue {
  std::vector<double> residual;  // After its square-root information, and before its loss.
  double cost = 0;               // With its loss and weight; 0 if it is switched off.
};

// A nonlinear least-squares problem: minimise the sum of weight * rho(|W r|^2) / 2.
//
// Variables are blocks of the caller's doubles, which a solve reads at its start and writes when it
// has a usable result. Residuals come from functors, in one of two forms.
//
// The batch form declares kData. One functor serves many residuals, each with its own kData
// measurements, and runs on SIMD lanes or on the GPU:
//
//   struct Distance {
//     static constexpr int kResiduals = 1, kData = 1;
//     template <typename S, typename T>
//     PIAZZI_HD void operator()(const S* data, const T* a, const T* b, T* residual) const;
//   };
//
// S is double or Lanes, and T is S or a Dual over it. So the functor branches with Select, and
// fails by giving NaN. The single form has no kData and no data argument. Each residual has its own
// functor, which may branch with `if` and may return false to fail:
//
//   template <typename T> bool operator()(const T* a, const T* b, T* residual) const;
//
// Either form may add:
//   - Analytic Jacobians: `template <typename S> void Linearize(...) const`, with the arguments of
//     the call operator and then one row-major Jacobian for each variable. With
//     `static constexpr int kTangentSizes[] = {...}` they are by the manifolds' tangent vectors.
//   - A member `loss`; see WithLoss.
//   - In the batch form, `using Guess = G`: a functor with the same data and variables that is
//     linear in the eliminated variable, such as the distance of a point from a ray. The solver
//     uses it to place such variables afresh after a rough start.
//
// A refused Add call changes nothing, and returns a handle that is not ok(). Its error stays until
// TakeError(), and until then Solve, Cost and covariances return it. Any other call that
// gives an error, even for want of memory, changes nothing either.
//
// Several threads may make the const calls at once. A solve calls functors from several threads
// too. Its callback may read the problem, but not add, remove, fix or bound anything.
class Problem {
 public:
  Problem();
  Problem(Problem&&) noexcept;
  Problem& operator=(Problem&&) noexcept;
  ~Problem();

  // Adds the variables that lie one after another in `values`, N doubles each. The array is
  // borrowed.
  template <int N>
  Variables<N> AddVariables(Span<double> values) {
    return {AddVariables(values, N)};
  }
  // The same for variables on a manifold.
  template <typename M, int N = M::kAmbient>
  Variables<N> AddVariables(Span<double> values, const M& manifold) {
    return {AddVariables(values, N, MakeManifold(manifold))};
  }
  // The same for a size that is known only at run time.
  VariableArray AddVariables(Span<double> values, int size,
                             std::shared_ptr<const Manifold> manifold = nullptr);

  // Adds one variable. Adding a known pointer with the same size again gives its handle.
  template <int N>
  Variable<N> AddVariable(double* values) {
    return {AddVariable(values, N)};
  }
  // The same for a variable on a manifold.
  template <typename M, int N = M::kAmbient>
  Variable<N> AddVariable(double* values, const M& manifold) {
    return {AddVariable(values, N, MakeManifold(manifold))};
  }
  // The same for a size that is known only at run time.
  VariableId AddVariable(double* values, int size,
                         std::shared_ptr<const Manifold> manifold = nullptr);

  // Adds a batch, with one residual for each index of the slots. `data` holds kData numbers for
  // each. It is borrowed, and read anew by every solve.
  template <typename F, int... N>
  Residuals AddResiduals(const F& functor, Span<const double> data, const Slot<N>&... slots) {
    static_assert(internal::kIsBatched<F>, "AddResiduals needs a functor that declares kData");
    const VariableId arrays[] = {slots.first...};
    const Span<const int32_t> indices[] = {slots.indices...};
    const int sizes[] = {N...};
    return AddBatch(&internal::MakeResidualKernel<F, internal::Slots<N...>>, &functor, data, arrays,
                    indices, sizes);
  }

  // Adds one residual of the batch form. It joins the batch of the functors that are equal to it,
  // so what differs from one residual to the next belongs in `data`, and not in a member.
  template <typename F, int... N>
  ResidualId AddResidual(F functor, const std::array<double, F::kData>& data,
                         const Variable<N>&... variables) {
    return AddOne<F, N...>(functor, data.data(), variables...);
  }
  // Adds one residual of the single form.
  template <typename F, int... N, typename = decltype(F::kResiduals)>
  ResidualId AddResidual(F functor, const Variable<N>&... variables) {
    static_assert(!internal::kIsBatched<F>, "a functor that declares kData needs its data");
    return AddOne<F, N...>(functor, nullptr, variables...);
  }
  // Adds one residual whose sizes are known only at run time.
  ResidualId AddResidual(std::shared_ptr<const ResidualFunction> function,
                         Span<const VariableId> variables);

  // Constraints take the same functors and functions as residuals. They add nothing to the cost:
  // Solve keeps each of their rows within its limits instead. Evaluate gives the rows' values, and
  // the other calls for residuals serve for constraints too.
  template <typename F, int... N>
  Residuals AddConstraints(const Limits& limits, const F& functor, Span<const double> data,
                           const Slot<N>&... slots) {
    return Constrain(AddResiduals(functor, data, slots...), limits);
  }
  // One constraint of the batch form.
  template <typename F, int... N>
  ResidualId AddConstraint(const Limits& limits, F functor,
                           const std::array<double, F::kData>& data,
                           const Variable<N>&... variables) {
    return Constrain(AddResidual(std::move(functor), data, variables...), limits);
  }
  // One constraint of the single form.
  template <typename F, int... N, typename = decltype(F::kResiduals)>
  ResidualId AddConstraint(const Limits& limits, F functor, const Variable<N>&... variables) {
    return Constrain(AddResidual(std::move(functor), variables...), limits);
  }
  // One constraint whose sizes are known only at run time.
  ResidualId AddConstraint(const Limits& limits, std::shared_ptr<const ResidualFunction> function,
                           Span<const VariableId> variables) {
    return Constrain(AddResidual(std::move(function), variables), limits);
  }
  // Changes the limits of a constraint, or makes a constraint of a residual.
  Status SetLimits(ResidualId residual, const Limits& limits);
  // The same for a whole batch.
  Status SetLimits(const Residuals& residuals, const Limits& limits);

  // The first error of a refused Add call since the last TakeError(), which it clears.
  Status TakeError();

  // Holds a variable constant, or frees it. A solve neither moves nor writes a constant variable.
  Status SetConstant(VariableId variable, bool constant = true);
  Status SetConstant(const VariableArray& variables, bool constant = true);
  // Bounds one stored value of a variable. An infinite bound is no bound. A start outside the
  // bounds is moved onto them. On a manifold, such as for the position of a pose, bounds are met in
  // the way of constraints, and so only at the end of a solve.
  Status SetBounds(VariableId variable, int coordinate, double lower, double upper);
  // Gives a variable the name that messages call it by.
  Status SetName(VariableId variable, std::string name);
  // For a Context with a communicator: these variables, such as some of a scene's points, are this
  // rank's alone, and may be none. A residual reads at most one of them. Every rank adds all other
  // variables alike, and the cost is the sum over the residuals of all ranks.
  Status SetLocal(const VariableArray& variables);

  // Uses a robust loss in place of the plain square. A functor with a loss of its own keeps that.
  Status SetLoss(ResidualId residual, const Loss& loss);
  Status SetLoss(const Residuals& residuals, const Loss& loss);
  // Multiplies the residual's cost. It is finite and not negative.
  Status SetWeight(ResidualId residual, double weight);
  // Switches a residual on or off. One that is off keeps its place in the structure, and may be
  // undefined.
  Status SetEnabled(ResidualId residual, bool enabled);
  // Sets W, square and row-major, such that W'W is the inverse covariance of the residual.
  Status SetSqrtInformation(ResidualId residual, Span<const double> matrix);
  // Replaces the data of a residual of AddResidual. Those of AddResiduals read the caller's array.
  Status SetData(ResidualId residual, Span<const double> data);

  // Removes what one Add call made. A variable takes the residuals that read it along; it is an
  // error if a batch of AddResiduals reads it. A residual goes in constant time, while a variable
  // costs a pass over the residuals that read variables of its size and manifold.
  Status Remove(ResidualId residual);
  Status Remove(const Residuals& residuals);
  Status Remove(VariableId variable);
  Status Remove(const VariableArray& variables);

  // True if the handle names a part of this problem, and false if it is stale or foreign.
  bool Has(VariableId variable) const;
  bool Has(ResidualId residual) const;
  // How many variables there are, with those that are constant.
  int64_t variable_count() const;
  // How many residuals there are, with those that are switched off.
  int64_t residual_count() const;

  // Evaluates a residual at the variables' present values, on the calling thread. One that is not
  // defined there gives NaN, and no error. SquaredNorms and Cost work in the same way.
  Result<ResidualValue> Evaluate(ResidualId residual) const;
  // |W r|^2 of each residual, whether or not it is switched on.
  Result<std::vector<double>> SquaredNorms(const Residuals& residuals) const;
  // The sum of the residuals' costs.
  Result<double> Cost() const;

  // Internal.
  internal::ProblemData& data() const { return *data_; }

 private:
  using FunctorFactory = std::unique_ptr<internal::ResidualKernel> (*)(const void* functor);

  template <typename F, int... N>
  ResidualId AddOne(F& functor, const double* data, const Variable<N>&... variables) {
    using SlotList = internal::Slots<N...>;
    const VariableId ids[] = {variables...};
    const int sizes[] = {N...};
    return AddToBatch(internal::TraitsOf<F, SlotList>(), &internal::MakeResidualKernel<F, SlotList>,
                      &functor, data, ids, sizes);
  }

  ResidualId Constrain(ResidualId added, const Limits& limits);
  Residuals Constrain(const Residuals& added, const Limits& limits);
  Residuals AddBatch(FunctorFactory make, const void* functor, Span<const double> data,
                     Span<const VariableId> arrays, const Span<const int32_t>* indices,
                     const int* sizes);
  ResidualId AddToBatch(const internal::KernelTraits& traits, FunctorFactory make, void* functor,
                        const double* data, Span<const VariableId> variables, const int* sizes);

  std::unique_ptr<internal::ProblemData> data_;
};

}  // namespace piazzi
