#pragma once

#include <vector>

#include "piazzi/problems/tomography/streaming.h"
#include "report/page.h"

namespace piazzi::cli {

// Keeps what an HTML report shows of a volume that passes by. Of a large one that is every few
// voxels, and the report then has no residuals.
class PageVolume {
 public:
  PageVolume(const tomography::Geometry& geometry, int64_t memory_limit);

  void Add(int first_slice, Span<const float> values);
  // Reads the scan again for the residuals.
  void Draw(const tomography::ScanStream& scan, const tomography::StreamedReconstruction& result,
            Context& context, report::Page& page) const;

 private:
  tomography::Grid whole_, kept_;
  int step_ = 1;
  bool has_residuals_;
  std::vector<float> values_;
};

}  // namespace piazzi::cli
