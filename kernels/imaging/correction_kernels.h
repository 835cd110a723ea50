// The corrections of a block of a scan, [view][row][column], on the back end that will solve.
#pragma once

#include "math/pixel_corrections.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

struct PixelBlock {
  int views = 0, rows = 0, columns = 0;
  float* values = nullptr;

  PIAZZI_INLINE int64_t lines() const { return int64_t{views} * rows; }
};

class CorrectionKernels : public Kernels {
 public:
  // Makes line integrals and weights of `counts` or, if that is null, of the block's values.
  // `unusable` gets the number of weights 0 in each line.
  virtual void Normalise(const PixelBlock& block, const DetectorFields& fields,
                         const ViewExposure* views, const uint16_t* counts, float* weights,
                         int32_t* unusable) = 0;
  // means[row][run][column] is that of one of `runs` even parts of the views in this `order`.
  virtual void MeanViews(const PixelBlock& block, const int32_t* order, int runs, float* means) = 0;
  // Subtracts offsets[row][column] from every view.
  virtual void Subtract(const PixelBlock& block, const float* offsets) = 0;
  // Between the block and traces[k][view], for `count` pixels of the detector.
  virtual void Gather(const PixelBlock& block, int count, const int32_t* pixels, float* traces) = 0;
  virtual void Scatter(const PixelBlock& block, int count, const int32_t* pixels,
                       const float* traces) = 0;
  // The terms are from the constant up.
  virtual void ApplyPolynomial(const PixelBlock& block, int count, const double* terms) = 0;
};

CorrectionKernels* MakeHostKernels(Backend&, CorrectionKernels*);

}  // namespace piazzi::internal
