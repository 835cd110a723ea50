// Loops over images and volumes of floats. The arithmetic is in math/.
#pragma once

#include <cstdint>
#include <variant>

#include "math/deconvolution_steps.h"
#include "math/detector_motion.h"
#include "math/imaging_steps.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

using PointStep =
    std::variant<AddProductStep, ProductStep, WeightedSquareStep, CorrectionStep, UpdateStep,
                 MisfitStep, FreeStep, JacobiStep, ProjectStep, ClampStep, SupportStep, CleanStep,
                 ResidualStep, MomentStep, OuterStep, SpectralInverseStep, RampInverseStep,
                 ShotMisfitStep, LocalNoiseStep>;
using StencilStep = std::variant<PenaltyStep, DiffusionStep, DiffusionDiagonalStep,
                                 LocalPenaltyStep, RoughnessStep>;

// Reorders and reverses axes: element (a, b, c) of the result, which has `shape`, is at
// offset + a stride[0] + b stride[1] + c stride[2] in the source.
struct Permutation {
  Shape shape;
  int64_t stride[3] = {}, offset = 0;

  // Of the result's two outer axes, the one whose elements are closest in the source.
  PIAZZI_INLINE int near_axis() const {
    if (shape.size[0] == 1 || shape.size[1] == 1) return shape.size[0] == 1 ? 1 : 0;
    return stride[0] * stride[0] < stride[1] * stride[1] ? 0 : 1;
  }
  // The place of an element in the result, and in the source.
  PIAZZI_INLINE int64_t Target(int far, int near, int c) const {
    return near_axis() == 0 ? shape.Index(near, far, c) : shape.Index(far, near, c);
  }
  PIAZZI_INLINE int64_t Source(int far, int near, int c) const {
    return offset + c * stride[2] +
           (near_axis() == 0 ? near * stride[0] + far * stride[1]
                             : far * stride[0] + near * stride[1]);
  }
};

class ImagingKernels : public Kernels {
 public:
  // These give the sum of what the step returns, in FP64 and in a fixed order, or else 0 at once.
  virtual double ForEachElement(int64_t count, const PointStep& step) = 0;
  virtual double ForEachStencil(const Shape& shape, const StencilStep& step) = 0;

  virtual void Permute(const Permutation& permutation, const float* source, float* target) = 0;

  // See math/total_variation.h. The weight is positive, and the images are distinct.
  virtual void Denoise(const Shape& shape, float weight, int iterations, const float* noisy,
                       float* denoised) = 0;
  static constexpr int kDenoiseScratchImages = 7;  // At most.

  // `amounts` and `sums` have kDetectorMotions entries for each view.
  virtual void AddMotion(const DetectorMotion& motion, const float* amounts, float* images) = 0;
  virtual void SumMotion(const DetectorMotion& motion, const float* values, bool squares,
                         double* sums) = 0;
};

ImagingKernels* MakeHostKernels(Backend&, ImagingKernels*);

}  // namespace piazzi::internal
