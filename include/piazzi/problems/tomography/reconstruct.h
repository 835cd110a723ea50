// From line integrals to a volume, and back.
#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "piazzi/base/context.h"
#include "piazzi/math/loss.h"
#include "piazzi/problems/tomography/geometry.h"
#include "piazzi/solver/summary.h"

namespace piazzi::tomography {

// Projections, with their geometry and their weights.
//
// With a communicator in the context, each rank has the whole geometry, and the projections and
// weights of consecutive views, in the order of the ranks.
struct Scan {
  Geometry geometry;
  std::vector<float> projections;  // Line integrals.
  // In proportion to the inverse variances, such as the counts; 0 leaves a pixel out of all
  // methods but FBP and CGLS. Empty means all equal.
  std::vector<float> weights = {};
  bool centre_known = true;    // If not, Reconstruct finds where the axis meets the detector.
  bool in_millimetres = true;  // If not, the unit of length is one pixel.
  // From ReadScan.
  std::vector<std::string> warnings = {}, files = {};
  int64_t unusable_pixels = 0;
};

// The methods of reconstruction. docs/tomography.md says which to take.
enum class Method {
  kLeastSquares,  // Weighted, regularised and bounded, started from kFbp.
  kFbp,           // Filtered back-projection, which for a cone is FDK.
  kCgls,
  kSirt,
  kSart,
  kMlem,
  kSartTv,  // SART, with TV denoising after each sweep.
};

// The name that the command line and the report use.
const char* Name(Method method);

// The regularisation of least squares. Total variation keeps edges sharp, and Tikhonov's smooths.
enum class Penalty { kTotalVariation, kTikhonov };
// The filter of filtered back-projection, from the sharpest to the smoothest.
enum class Filter { kRamp, kSheppLogan, kHann };

// What least squares refines together with the volume.
struct Calibration {
  bool centre = false, tilt = false;
  bool shifts = false;  // Of each view's detector, along both its sides.
};

// How far a reconstruction has come.
struct Progress {
  int slab = 0, slabs = 1;  // The one that this process is at, from 0, and how many it has.
  double seconds = 0;       // So far.
  double seconds_left = 0;  // An estimate, or NaN before the first step.
};

// The settings of Reconstruct.
struct ReconstructOptions {
  Method method = Method::kLeastSquares;
  Device device = Device::kAuto;
  // By default the method's own. An iteration of SART visits every view.
  std::optional<int> max_iterations = {};

  // For least squares and SART-TV, in units of the noise that is measured in the projections.
  double regularization = 1;
  Penalty penalty = Penalty::kTotalVariation;
  Loss loss = {};  // For least squares. Its scale counts standard deviations of the noise.
  Calibration calibration = {};
  // Stop when a step changes the cost, and on a short arc the volume too, by less than this share.
  double function_tolerance = 1e-3;

  // For all methods but FBP and CGLS.
  double lower_bound = 0, upper_bound = std::numeric_limits<double>::infinity();
  // Voxels further than this from the axis are held at 0. It helps most where the arc is short.
  double support_radius = std::numeric_limits<double>::infinity();
  int subsets = 0;  // 0: one for each view in SART, and one in all in MLEM.
  double relaxation = 1;
  Filter filter = Filter::kRamp;
  // Where the object reaches beyond the grid, iterative methods solve on a larger one and crop it.
  bool pad = true;

  // As in Options.
  double time_limit_seconds = std::numeric_limits<double>::infinity();
  std::function<Action(const Iteration&)> callback = {};
  const std::atomic<bool>* interrupt = nullptr;
  Checkpointing checkpoint = {};  // Not for FBP, CGLS or calibration.

  ProjectorKind projector = ProjectorKind::kAuto;
  // A large volume is solved slab by slab, each with iterations of its own, unless its slices
  // depend on one another. This is the most slices in a slab; with 0, the memory decides.
  int slab_slices = 0;
  // Called after each iteration and each slab.
  std::function<void(const Progress&)> progress = {};
};

// The limit on iterations that these options come to.
int IterationLimit(const ReconstructOptions& options);

// A reconstructed volume, with the geometry and the record of the run that made it.
struct Reconstruction {
  std::vector<float> volume;  // Attenuation per unit of length, on the scan's grid.
  Geometry geometry;          // With what was found or calibrated.
  Summary summary;
  int first_slice = 0;  // Each rank has consecutive slices of the volume, from this z on.
};

// Computes the volume that a scan shows.
Result<Reconstruction> Reconstruct(const Scan& scan, const ReconstructOptions& options = {},
                                   Context context = Context());

// A circular scan's detector positions, in the terms of Orbit.
struct Alignment {
  double centre_column = 0, tilt = 0;
  // For each view, how many columns and rows the shadow of the orbit's centre is from its usual
  // place.
  std::vector<std::array<double, 2>> shifts;
};

// Reads the axis, the tilt and the shifts off a geometry, such as a calibrated one.
Alignment MeasureAlignment(const Geometry& geometry);

// The column at which the axis meets the detector, from rays that are opposed. It is an error if
// none agree.
Result<double> FindCentre(const Geometry& geometry, Span<const float> projections,
                          Context context = Context());

}  // namespace piazzi::tomography
