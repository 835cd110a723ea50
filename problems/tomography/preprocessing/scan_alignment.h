// Settles from the views what a scan's files leave open: the arc, its direction, and where the axis
// is.
#pragma once

#include <optional>

#include "piazzi/base/internal/backend.h"
#include "problems/tomography/io/scan_source.h"
#include "problems/tomography/preprocessing/centre.h"

namespace piazzi::internal {

// Gives views without angles half a turn or a whole one. See SettleAxis for the arguments.
void SettleArc(const std::vector<float>& sinogram, FunctionRef<tomography::Geometry()> geometry,
               ThreadPool& threads, ScanSource& source);

// Writes the line integrals of one whole view. Several threads call it at once.
using ViewReader = FunctionRef<void(int64_t view, float* values)>;

// Sets the orbit's centre column and the direction of its angles, where they are not known. Pixels
// are averaged over `bin` columns, and `geometry` gives their geometry for the orbit as it is. A
// plain orbit needs only the survey's sinogram. False if the axis was sought and not found.
bool SettleAxis(const std::vector<float>& sinogram, ViewReader read, int bin,
                FunctionRef<tomography::Geometry()> geometry, Backend& host, ScanSource& source);

// For an orbit that is not plain. Translations are undone in a sinogram of the views that see the
// orbit's centre. If the axis leans, only the mean of a whole turn is symmetric about it.
std::optional<CentreEstimate> FindSteadiedCentre(ViewReader read,
                                                 const tomography::Geometry& geometry,
                                                 const tomography::Orbit& orbit, Backend& host);
// Its column among the pixels of the files.
double Unbinned(const CentreEstimate& centre, int bin);
// Changes the direction of its turn.
void Reverse(tomography::Orbit& orbit);

// That of the survey's sinogram.
tomography::Geometry SinogramGeometry(tomography::Geometry geometry);

}  // namespace piazzi::internal
