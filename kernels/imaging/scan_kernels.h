// The passes over a scan's pixels that come before a reconstruction. They run where the scan lies,
// and hand the host only what they find.
#pragma once

#include <cstdint>

#include "kernels/imaging/imaging_kernels.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

// Every `stride`th pixel of a canonical scan, of which the arrays hold some rows.
struct PixelSampling {
  int64_t count = 0, stride = 1;
  int64_t columns = 0, all_rows = 0, first_row = 0, rows = 0;
};

struct SampleSums {
  double weighted_square = 0, count = 0;  // Over the samples whose weight is not 0.
};

// A box within two three-dimensional arrays, whose last axes are contiguous.
struct BoxCopy {
  int64_t size[3] = {};
  const float* source = nullptr;
  float* target = nullptr;
  int64_t source_stride[2] = {}, target_stride[2] = {};
  bool add = false;
};

class ScanKernels : public Kernels {
 public:
  // The first position of a value that is not finite or is below `minimum`, or -1.
  virtual int64_t FindBelow(int64_t count, const float* values, float minimum) = 0;
  virtual double Sum(int64_t count, const float* values) = 0;
  // Sums the permuted array along its last axis.
  virtual void SumLines(const Permutation& layout, const float* values, float* sums) = 0;
  // For each sample, the size of the second difference along the detector, scaled so that its noise
  // is that of one pixel of weight 1. It is -1 where there is none. `weights` may be null.
  virtual SampleSums SecondDifferences(const PixelSampling& sampling, const float* values,
                                       const float* weights, float* differences) = 0;
  // Zeroes the values whose weight is 0.
  virtual void Mask(int64_t count, const float* weights, float* values) = 0;
  virtual void Copy(const BoxCopy& copy) = 0;
};

ScanKernels* MakeHostKernels(Backend&, ScanKernels*);

}  // namespace piazzi::internal
