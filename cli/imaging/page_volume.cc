#include "cli/imaging/page_volume.h"

#include "piazzi/base/internal/integer.h"
#include "report/imaging/pictures.h"

namespace piazzi::cli {

PageVolume::PageVolume(const tomography::Geometry& geometry, int64_t memory_limit)
    : whole_(geometry.grid), kept_(whole_) {
  constexpr int64_t kUsualFloats = int64_t{1} << 29, kMinFloats = 1 << 22;
  const int64_t room = memory_limit > 0 ? std::max(memory_limit / 16, kMinFloats) : kUsualFloats;
  has_residuals_ = whole_.count() + 2 * geometry.pixel_count() <= room;
  while (!has_residuals_ && kept_.count() > room / 8) {
    ++step_;
    for (int k = 0; k < 3; ++k) {
      kept_.size[k] = static_cast<int>(internal::DivideUp(whole_.size[k], step_));
      kept_.voxel[k] = whole_.voxel[k] * step_;
    }
  }
  values_.reserve(kept_.count());
}

void PageVolume::Add(int first_slice, Span<const float> values) {
  const int64_t width = whole_.size[0], height = whole_.size[1];
  for (int64_t line = 0; line < values.size() / width; ++line) {
    if ((first_slice + line / height) % step_ != 0 || line % height % step_ != 0) continue;
    for (int64_t x = 0; x < width; x += step_) values_.push_back(values[line * width + x]);
  }
}

void PageVolume::Draw(const tomography::ScanStream& scan,
                      const tomography::StreamedReconstruction& result, Context& context,
                      report::Page& page) const {
  const tomography::Scan measured = has_residuals_ ? *scan.Read() : tomography::Scan();
  tomography::Geometry geometry = result.geometry;
  geometry.grid = kept_;
  AddReconstruction(geometry, measured.projections, measured.weights, values_,
                    result.summary.plan.device, context, page);
  if (step_ > 1)
    page.stacks_note +=
        " Of each " + std::to_string(step_) + " voxels along an axis, one is shown and counted.";
}

}  // namespace piazzi::cli
