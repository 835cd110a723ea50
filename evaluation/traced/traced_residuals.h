// A batch of residuals whose function has been traced.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "evaluation/traced/tape.h"
#include "piazzi/evaluation/internal/residual_kernel.h"

namespace piazzi::internal {

class TracedResiduals final : public ResidualKernel {
 public:
  // The tape's variables lie in slots of these sizes, and its other inputs are the data.
  TracedResiduals(const Tape& tape, std::vector<int> sizes);
  ~TracedResiduals() override;

  // Takes a function with as many variables, data and values, between two evaluations.
  void Replace(const Tape& tape);
  // Empty unless OnGpu() has found that there is no code.
  const std::string& why_not_on_gpu() const;

  void Evaluate(const ResidualChunk& chunk) const override;
  void EvaluateLoss(const ResidualChunk&, const double*, double*, double*) const override {}
  GpuEntry OnGpu(const Backend& gpu) const override;

 private:
  struct Code;

  // False if there is no code for this GPU.
  bool Prepare(Backend& gpu) const;

  std::vector<int> sizes_;
  std::unique_ptr<Code> code_;
};

}  // namespace piazzi::internal
