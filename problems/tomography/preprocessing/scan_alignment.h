// Settles from the views what a scan's files leave open: signs, and where the axis is.
#pragma once

#include <optional>

#include "piazzi/base/internal/backend.h"
#include "problems/tomography/io/scan_source.h"

namespace piazzi::internal {

// Where the files can be read in several ways, reconstructs a thumbnail in each, and keeps the way
// that explains the views clearly best, or else the first. Every rank does the same by itself.
void SettleDoubts(int threads, ScanSource& source);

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

// That of the survey's sinogram.
tomography::Geometry SinogramGeometry(tomography::Geometry geometry);

}  // namespace piazzi::internal
