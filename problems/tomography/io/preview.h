#pragma once

#include <vector>

#include "base/ranks.h"
#include "piazzi/problems/image_files/image.h"
#include "piazzi/problems/tomography/geometry.h"

namespace piazzi::internal {

// The central slices across z, y and x, side by side in true proportion, with index 0 at the top
// left. A volume of one slice gives only that. They share one grey scale, which ignores outliers.
class CentralSlices {
 public:
  explicit CentralSlices(const tomography::Grid& grid);

  // Each slice is added once, on one rank.
  void Add(int first_slice, Span<const float> values);
  Image Picture(const Ranks& ranks = {});

 private:
  int64_t Pixels(int axis) const;
  // The voxel behind a pixel.
  int64_t VoxelAt(int axis, int64_t pixel) const {
    return (2 * pixel + 1) * grid_.size[axis] / (2 * Pixels(axis));
  }

  tomography::Grid grid_;
  double pixel_;
  int panels_;
  Image image_;  // NaN between the panels.
};

// Slices [trial][y][x] in rows, each under its label, with one grey scale.
Image LabelledSheet(const tomography::Grid& grid, const std::vector<float>& slices,
                    const std::vector<double>& labels);

}  // namespace piazzi::internal
