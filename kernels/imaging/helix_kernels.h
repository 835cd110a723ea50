// Weighted filtered back-projection for a helix (Stierstorfer and others, 2004). Views are rebinned
// into wedges, whose rays are parallel as seen from above. Each voxel then takes, for each
// direction, the weighted mean of the half turns that see it.
#pragma once

#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

// Where a wedge's pixel is found in the scan, and how many views on.
struct WedgeSource {
  float view, column, row, weight;
};

// Arrays are [view or wedge][column][row]. Lengths are in the wedges' columns, and heights in their
// rows. At the axis, row `middle_row` is at the source's height.
struct HelixPass {
  int first_view = 0, views = 0, scan_columns = 0, scan_rows = 0;
  int first_wedge = 0, wedges = 0, columns = 0, rows = 0;
  double views_per_wedge = 1;
  int half_turn = 1;         // Wedges.
  float turn = 0, rise = 0;  // From one wedge to the next. Wedge 0 is at height 0.
  float inverse_radius = 0;  // 0 for parallel beams.
  bool cone = false;
  float middle_row = 0;
  int size[3] = {};                   // Of the volume, along x, y and z.
  float first[3] = {}, step[3] = {};  // Of its voxels' centres.
};

class HelixKernels : public Kernels {
 public:
  virtual void Rebin(const HelixPass& pass, const WedgeSource* sources, const float* projections,
                     float* wedges) = 0;
  // `directions` has the cosine and the sine of each wedge in the first half turn.
  virtual void Back(const HelixPass& pass, const float* directions, const float* wedges,
                    float* volume) = 0;
};

HelixKernels* MakeHostKernels(Backend&, HelixKernels*);

}  // namespace piazzi::internal
