// The scales that make regularisation independent of units, exposure and sampling.
#pragma once

#include "problems/tomography/distributed/slabs.h"
#include "problems/tomography/operators/scan_arrays.h"

namespace piazzi::internal {

// Second differences along the detector, from any number of parts of a scan.
class NoiseSamples {
 public:
  // `part` has these rows of the whole.
  void Add(const CanonicalScan& part, const tomography::Geometry& whole, Range rows);
  NoiseLevel Level(const Ranks& ranks, const tomography::Geometry& whole) const;

 private:
  std::vector<float> differences_;
  double square_ = 0, samples_ = 0, weight_ = 0;
};

// The standard deviation of a pixel of weight 1 in a canonical scan, from the median second
// difference along the detector. It is never below the error of the voxel model, nor 0.
double PixelNoise(const CanonicalScan& canonical, const Slabs& slabs = {});

// About sum(a^2) / sum(a) over the entries a of one voxel's column of the projection matrix.
double TypicalEntry(const tomography::Geometry& canonical);

// The standard deviation of a voxel that is fitted while all others are known.
double VoxelNoise(const CanonicalScan& canonical, const Slabs& slabs = {});

}  // namespace piazzi::internal
