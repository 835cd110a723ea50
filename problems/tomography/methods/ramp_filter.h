// The filter of FBP: its tables, and their use on a back end.
#pragma once

#include <vector>

#include "base/array.h"
#include "kernels/imaging/spectral_kernels.h"
#include "piazzi/problems/tomography/reconstruct.h"

namespace piazzi::internal {

class RampFilter {
 public:
  // The result has so many more columns `before` and `after` the input's. `continuation` is that of
  // wide_sample.h, and `arc` the angle between the columns of a curved detector.
  RampFilter(int columns, int before, int after, std::vector<float> continuation,
             tomography::Filter filter, double arc = 0);

  int64_t ScratchBytes(bool gpu, int rows) const;
  // `projections` has the views from `first` on.
  void Apply(Backend& backend, int64_t first, int rows, ArrayView<const float> projections,
             float* filtered) const;

  // For the owner to fill; see RampPass.
  std::vector<RampView> views;
  std::vector<float> profiles;

 private:
  RampPass PassFor(int rows) const;

  RampPass pass_;
  std::vector<float> continuation_, response_;
};

}  // namespace piazzi::internal
