// Volumes and images on a page, with the residuals of the fit that made them.
#pragma once

#include "piazzi/problems/deconvolution/blur.h"
#include "piazzi/problems/tomography/reconstruct.h"
#include "report/page.h"

namespace piazzi::report {

// Given projections, it projects the volume once more, on `device`. `geometry` is the result's.
void AddReconstruction(const tomography::Geometry& geometry, Span<const float> projections,
                       Span<const float> weights, Span<const float> volume, Device device,
                       Context& context, Page& page);

void AddDeconvolution(const imaging::PointSpread& spread, const imaging::ImageSize& size,
                      Span<const float> observed, Span<const float> restored, Context& context,
                      Page& page);

}  // namespace piazzi::report
