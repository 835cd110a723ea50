// Blurs of one plane of floats, each of which ends in the pass's BlurFinish.
#pragma once

#include "math/blur_pass.h"
#include "math/recursive_gaussian.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

class BlurKernels : public Kernels {
 public:
  // A Gaussian with reflected edges is its own transpose, so these two are never asked for that.
  virtual void Direct(const BlurPass& pass, const GaussianTaps& taps) = 0;
  virtual void Recursive(const BlurPass& pass, const RecursiveGaussian& along_rows,
                         const RecursiveGaussian& along_columns, float* scratch) = 0;
  virtual int64_t RecursiveScratch(int width, int height) const = 0;  // In floats.

  // What comes before and after FourierKernels::Convolve.
  virtual void Extend(const BlurPass& pass, const Canvas& canvas) = 0;
  virtual void Crop(const BlurPass& pass, const Canvas& canvas) = 0;

  // All else that Richardson-Lucy needs, over any number of planes. The first copies the values
  // that are positive and finite, and counts the others, which become 0. The second sums over the
  // finite ones, and may overwrite the model.
  virtual int64_t KeepUsable(int64_t count, const float* observed, float* usable) = 0;
  virtual double SquaredMisfit(int64_t count, const float* observed, float* model) = 0;
};

BlurKernels* MakeHostKernels(Backend&, BlurKernels*);

}  // namespace piazzi::internal
