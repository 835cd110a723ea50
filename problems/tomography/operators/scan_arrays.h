// What passes between the stages of a reconstruction, and the passes over it that run where it
// lies.
#pragma once

#include <optional>
#include <vector>

#include "base/array.h"
#include "kernels/imaging/scan_kernels.h"
#include "piazzi/problems/tomography/geometry.h"

namespace piazzi::internal {

// As a tomography::Scan, but borrowed. All views here have a back end.
struct ScanView {
  tomography::Geometry geometry;
  ArrayView<const float> projections, weights;
  bool centre_known = true;
};

struct NoiseLevel {
  double deviation = 1;  // Of a pixel of weight 1.
  double mean_weight = 1;
};

struct CanonicalScan {
  tomography::Geometry geometry;
  Array<float> projections = {}, weights = {};
  double sample_radius = 0;  // See wide_sample.h.
  // If this is a part of a scan, these two are of the whole.
  bool helical = false;
  std::optional<NoiseLevel> noise = {};
};

// Between any two back ends. A GPU does the work if it has room.
void Permute(const Permutation& permutation, ArrayView<const float> source,
             ArrayView<float> target);
Array<float> Permuted(const Permutation& permutation, ArrayView<const float> source,
                      Backend& target);

// See ScanKernels. The sums are on the host.
int64_t FindBelow(ArrayView<const float> values, float minimum);
double Sum(ArrayView<const float> values);
std::vector<float> SumLines(ArrayView<const float> values, const Permutation& layout);

// Zeros. All threads ask the system for the pages, which takes one thread longer than a GPU takes
// to reconstruct into them.
std::vector<float> LargeVector(int64_t count, ThreadPool& threads);

}  // namespace piazzi::internal
