// The projector, its exact transpose, and TV denoising, for use in methods of your own.
#pragma once

#include <array>

#include "piazzi/base/context.h"
#include "piazzi/problems/tomography/geometry.h"

namespace piazzi::tomography {

// The settings of Project and BackProject.
struct ProjectOptions {
  Span<const int> views;  // Those that the projections hold, in order. Empty means all.
  Device device = Device::kAuto;
  // Both arrays are in the memory of the context's GPU. The work is queued on the context's stream,
  // and the call does not wait for it. Of arrays on the host, pinned ones travel fastest.
  bool arrays_on_gpu = false;
  ProjectorKind projector = ProjectorKind::kAuto;
};

// Computes the line integrals through a volume, and overwrites `projections` with them.
Status Project(const Geometry& geometry, Span<const float> volume, Span<float> projections,
               const ProjectOptions& options = {}, Context context = Context());
// Applies the exact transpose of Project, and overwrites `volume` with the result.
Status BackProject(const Geometry& geometry, Span<const float> projections, Span<float> volume,
                   const ProjectOptions& options = {}, Context context = Context());

// Replaces the volume f by the minimiser of |u - f|^2 / 2 + weight sum |grad u|, at unit spacing.
// `size` is along x, y and z. For TIGRE's lambda, the weight is (max f - min f) / lambda.
Status DenoiseTv(const std::array<int, 3>& size, Span<float> volume, double weight,
                 int iterations = 50, Device device = Device::kAuto, Context context = Context());

}  // namespace piazzi::tomography
