#pragma once

#include <memory>
#include <string>
#include <vector>

#include "evaluation/traced/cuda_source.h"
#include "evaluation/traced/gpu_loader.h"

namespace piazzi::internal {

// Kernels of one source, ready to launch on one GPU. A process compiles or loads each only once.
class GpuProgram {
 public:
  // It throws a Failure that is kUnavailable if they cannot be had.
  GpuProgram(Backend& gpu, const CudaSource& source, const std::vector<std::string>& names);

  int device() const { return device_; }
  const std::vector<const void*>& kernels() const { return kernels_; }
  // The bytes of a Traced.
  const std::vector<double>& functor() const { return functor_; }

 private:
  int device_;
  std::vector<const void*> kernels_;
  std::shared_ptr<const double> table_;
  std::vector<double> functor_;
};

}  // namespace piazzi::internal
