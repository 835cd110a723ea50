// Objects made of ellipsoids, whose projections are known exactly.
#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/base/context.h"
#include "piazzi/problems/tomography/reconstruct.h"

namespace piazzi::tomography {

// A solid ellipsoid of even attenuation.
struct Ellipsoid {
  double value = 1;  // Adds to that of the others.
  Point centre = {}, radii = {1, 1, 1};
  double angle = 0;  // About z.
};

// An object that is the sum of its ellipsoids.
using Phantom = std::vector<Ellipsoid>;

// A head in the manner of Shepp and Logan, with values from 0 to `bone`, that nearly fills a grid.
Phantom HeadPhantom(const Grid& grid, double bone = 1);

// Computes exact projections. Each pixel is the mean over `samples` points along each of its sides.
Result<std::vector<float>> ProjectPhantom(const Phantom& phantom, const Geometry& geometry,
                                          int samples = 2, Context context = Context());
// Computes the volume. Each voxel is the mean over `samples` points along each of its sides.
Result<std::vector<float>> SamplePhantom(const Phantom& phantom, const Grid& grid, int samples = 2,
                                         Context context = Context());

// Adds the Poisson noise of this many photons in each open pixel, and makes the counts the weights.
Status AddPhotonNoise(Scan& scan, double photons, uint64_t seed, Context context = Context());

}  // namespace piazzi::tomography
