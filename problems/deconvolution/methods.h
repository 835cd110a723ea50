// The two methods of deconvolution.
#pragma once

#include "piazzi/problems/deconvolution/deconvolve.h"
#include "problems/deconvolution/blur_operator.h"
#include "solver/minimizer/minimizer.h"

namespace piazzi::internal {

// Checked, with its arrays on the back end and its number of iterations settled.
struct DeconvolutionTask {
  Backend& backend;
  BlurOperator& blur;
  imaging::ImageSize size;
  const imaging::DeconvolveOptions& options;
  SolveClock& clock;
  const float* observed;
  float* restored;
};

// These throw Failure.
imaging::Deconvolution RichardsonLucy(const DeconvolutionTask& task);
imaging::Deconvolution DeconvolveByLeastSquares(const DeconvolutionTask& task);

}  // namespace piazzi::internal
