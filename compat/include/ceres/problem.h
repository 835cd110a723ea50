#pragma once

#include <glog/logging.h>

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "ceres/context.h"
#include "ceres/internal/ownership.h"
#include "ceres/local_parameterization.h"
#include "ceres/types.h"

namespace ceres {

class CostFunction;
class EvaluationCallback;
class LossFunction;
class Solver;
struct CRSMatrix;

namespace internal {
class ProblemStore;
struct ResidualBlock;
}  // namespace internal

using ResidualBlockId = internal::ResidualBlock*;

// A sum of robust squared residuals over blocks of the caller's doubles.
//
// A call that Ceres would answer by aborting logs an error and changes nothing; a query then gives
// 0, null or false. From then on Solve, Evaluate and Covariance fail with that message.
class Problem {
 public:
  struct Options {
    // An owned object is deleted once, however many blocks share it.
    Ownership cost_function_ownership = TAKE_OWNERSHIP;
    Ownership loss_function_ownership = TAKE_OWNERSHIP;
    Ownership local_parameterization_ownership = TAKE_OWNERSHIP;
    Ownership manifold_ownership = TAKE_OWNERSHIP;
    // Each parameter block lists its residual blocks, which spares a scan when it is removed.
    bool enable_fast_removal = false;
    // Allows parameter blocks to overlap.
    bool disable_all_safety_checks = false;
    Context* context = nullptr;
    EvaluationCallback* evaluation_callback = nullptr;
  };

  struct EvaluateOptions {
    // The blocks of the columns and of the rows, in order. Empty means all.
    std::vector<double*> parameter_blocks;
    std::vector<ResidualBlockId> residual_blocks;
    bool apply_loss_function = true;
    int num_threads = 1;
  };

  Problem();
  explicit Problem(const Options& options);
  Problem(Problem&&) noexcept;
  Problem& operator=(Problem&&) noexcept;
  ~Problem();

  // Adds any parameter block that is new. The loss may be null.
  ResidualBlockId AddResidualBlock(CostFunction* cost_function, LossFunction* loss_function,
                                   double* const* parameter_blocks, int num_parameter_blocks);
  ResidualBlockId AddResidualBlock(CostFunction* cost_function, LossFunction* loss_function,
                                   const std::vector<double*>& parameter_blocks) {
    return AddResidualBlock(cost_function, loss_function, parameter_blocks.data(),
                            static_cast<int>(parameter_blocks.size()));
  }
  template <typename... Rest>
  ResidualBlockId AddResidualBlock(CostFunction* cost_function, LossFunction* loss_function,
                                   double* first, Rest*... rest) {
    double* const blocks[] = {first, rest...};
    return AddResidualBlock(cost_function, loss_function, blocks, 1 + sizeof...(rest));
  }

  void AddParameterBlock(double* values, int size);
  void AddParameterBlock(double* values, int size, Manifold* manifold);
  template <typename P, internal::IfParameterization<P> = 0>
  void AddParameterBlock(double* values, int size, P* parameterization) {
    AddParameterBlock(values, size);
    SetParameterization(values, parameterization);
  }

  // The last block of its kind takes the place of a removed one. A parameter block takes its
  // residual blocks along.
  void RemoveParameterBlock(const double* values);
  void RemoveResidualBlock(ResidualBlockId residual_block);

  void SetParameterBlockConstant(const double* values);
  void SetParameterBlockVariable(double* values);
  // Also true if its tangent size is 0.
  bool IsParameterBlockConstant(const double* values) const;

  // Null clears either kind. A parameterization also counts as a manifold.
  void SetManifold(double* values, Manifold* manifold);
  const Manifold* GetManifold(const double* values) const;
  bool HasManifold(const double* values) const { return GetManifold(values) != nullptr; }
  void SetParameterization(double* values, LocalParameterization* parameterization);
  const LocalParameterization* GetParameterization(const double* values) const;
  bool HasParameterization(const double* values) const {
    return GetParameterization(values) != nullptr;
  }

  // The largest double stands for no bound.
  void SetParameterLowerBound(double* values, int index, double lower_bound);
  void SetParameterUpperBound(double* values, int index, double upper_bound);
  double GetParameterLowerBound(const double* values, int index) const;
  double GetParameterUpperBound(const double* values, int index) const;

  int NumParameterBlocks() const;
  int NumParameters() const;
  int NumResidualBlocks() const;
  int NumResiduals() const;
  int ParameterBlockSize(const double* values) const;
  int ParameterBlockTangentSize(const double* values) const;
  int ParameterBlockLocalSize(const double* values) const {
    return ParameterBlockTangentSize(values);
  }
  bool HasParameterBlock(const double* values) const;

  // In the order of their addresses.
  void GetParameterBlocks(std::vector<double*>* parameter_blocks) const;
  void GetResidualBlocks(std::vector<ResidualBlockId>* residual_blocks) const;
  void GetParameterBlocksForResidualBlock(ResidualBlockId residual_block,
                                          std::vector<double*>* parameter_blocks) const;
  void GetResidualBlocksForParameterBlock(const double* values,
                                          std::vector<ResidualBlockId>* residual_blocks) const;
  const CostFunction* GetCostFunctionForResidualBlock(ResidualBlockId residual_block) const;
  const LossFunction* GetLossFunctionForResidualBlock(ResidualBlockId residual_block) const;

  // Any output may be null. Derivatives are by tangent vectors, and those by a constant block are
  // 0.
  bool Evaluate(const EvaluateOptions& options, double* cost, std::vector<double>* residuals,
                std::vector<double>* gradient, CRSMatrix* jacobian);
  // The same for one block. It fails if asked for the Jacobian of a constant block.
  bool EvaluateResidualBlock(ResidualBlockId residual_block, bool apply_loss_function, double* cost,
                             double* residuals, double** jacobians) const;
  // Tells the evaluation callback that the point is not new.
  bool EvaluateResidualBlockAssumingParametersUnchanged(ResidualBlockId residual_block,
                                                        bool apply_loss_function, double* cost,
                                                        double* residuals,
                                                        double** jacobians) const;

  const Options& options() const;

 private:
  friend struct internal::Access;
  std::unique_ptr<internal::ProblemStore> store_;
};

}  // namespace ceres
