// Turns a scanner's frames into line integrals and weights.
#pragma once

#include "piazzi/base/internal/ranks.h"
#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/problems/tomography/internal/scan_source.h"
#include "piazzi/problems/tomography/reconstruct.h"

namespace piazzi::internal {

// Pixels that do not fill a bin are dropped.
struct Binning {
  int columns = 1, rows = 1;
  Range kept_rows;  // After binning.
};

// Fills the projections and the weights of a scan whose geometry is that after binning. Frames pass
// through one at a time. Unusable pixels get weight 0, their neighbours' values, and a warning.
// Each rank reads an even part of the views.
void LoadProjections(const Ranks& ranks, const ScanSource& source, const Binning& binning,
                     const std::function<void(int, int)>& progress, ThreadPool& threads,
                     tomography::Scan& scan);

// Whether pixels differ from their neighbours, through all the views, by more than noise would.
bool ShowsRings(const tomography::Scan& scan);
// Removes the stripes, up to `width` pixels wide, that such pixels draw in each sinogram.
void RemoveRings(int width, ThreadPool& threads, tomography::Scan& scan);

}  // namespace piazzi::internal
