#pragma once

#include <glog/logging.h>

#include <cstdint>
#include <vector>

#include "ceres/cost_function.h"
#include "ceres/internal/parameter_dims.h"
#include "ceres/types.h"

namespace ceres {

// A cost function whose block sizes are Ns. With DYNAMIC residuals, it calls set_num_residuals.
template <int kNumResiduals, int... Ns>
class SizedCostFunction : public CostFunction {
  static_assert(kNumResiduals > 0 || kNumResiduals == DYNAMIC, "a cost function needs residuals");
  static_assert(sizeof...(Ns) > 0, "a cost function needs the size of each parameter block");

 public:
  using ParameterDims = internal::StaticParameterDims<Ns...>;

  SizedCostFunction() : CostFunction(kNumResiduals, Sizes()) {}

 private:
  // Never destroyed, so that static problems may outlive it.
  static const std::vector<int32_t>& Sizes() {
    static const auto* const sizes = new std::vector<int32_t>{Ns...};
    return *sizes;
  }
};

}  // namespace ceres
