#include "problems/tomography/pipeline/slab_plan.h"

#include <algorithm>

#include "problems/tomography/distributed/slabs.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/operators/aligned_detector.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/projector.h"
#include "problems/tomography/operators/support.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int64_t kMebibyte = 1 << 20;

// The slices over which a penalty's pull fades to a few percent of the noise.
int HaloOf(const ReconstructOptions& options) {
  constexpr int kHalo = 4;
  const bool penalised =
      options.method == Method::kLeastSquares || options.method == Method::kSartTv;
  return penalised && options.regularization > 0 ? kHalo : 0;
}

// Whether slabs that are solved apart give the volume. CG's steps depend on all that it is given,
// and an iterative method must explain a ray by all the slices that it crosses.
bool Divides(const ReconstructOptions& options, bool planar) {
  if (Calibrates(options) || !options.checkpoint.path.empty()) return false;
  return options.method == Method::kFbp || (planar && options.method != Method::kCgls);
}

// Of the slab at either end, which shades the most.
int64_t RowsBehindSlab(Geometry canonical, int64_t slices) {
  const Grid grid = canonical.grid;
  int64_t rows = 1;
  for (const Range end : {Range{0, slices}, Range{grid.size[2] - slices, grid.size[2]}}) {
    SelectSlices(canonical.grid = grid, end);
    rows = std::max(rows, RowsBehindGrid(canonical, WarpReach(canonical)).size());
  }
  return rows;
}

}  // namespace

int64_t WorkingBytes(const Backend& device, int64_t limit) {
  if (limit > 0) return std::min(limit, device.available_bytes());
  return device.is_gpu() ? std::min(device.available_bytes() / 4 * 3, 32768 * kMebibyte)
                         : 4096 * kMebibyte;
}

int64_t BytesToSolve(const Geometry& canonical, Method method) {
  constexpr int kVolumes[] = {12, 1, 6, 4, 2, 4, 10}, kScans[] = {7, 4, 3, 5, 4, 5, 4};
  const auto k = static_cast<int>(method);
  return kFloatBytes * (kVolumes[k] * canonical.grid.count() + kScans[k] * canonical.pixel_count());
}

SlabPlan PlanSlabs(const Geometry& canonical, bool helical, const ReconstructOptions& options,
                   bool gpu, int64_t working_bytes, bool must_divide) {
  // Below this, slabs would save less than the program itself takes.
  const int64_t room = std::max(working_bytes, 32 * kMebibyte);
  const ProjectorPlan projector(canonical);
  const bool planar = projector.pass.planar && projector.warps.empty(),
             filters = options.method == Method::kFbp;
  if (!Divides(options, planar)) return {};
  const int64_t height = canonical.grid.size[2], slice_voxels = canonical.grid.count() / height;
  const auto views = static_cast<int64_t>(canonical.views.size());
  const int64_t whole = BytesToSolve(canonical, options.method), each = DivideUp(whole, height);
  SlabPlan plan{0, HaloOf(options), views};
  int64_t slices = height;
  if (whole > room / 4 * 3)
    slices = std::max<int64_t>(room / 4 * 3 / each - 2 * plan.halo, std::max(plan.halo, 1));
  if (filters && planar) {  // Thin slabs keep reading, solving and writing all busy.
    constexpr int64_t kGroup = GriddingPass::kMaxSlicesAtOnce;
    const int64_t fine = gpu ? RoundUp(DivideUp(64 * kMebibyte, slice_voxels), kGroup)
                             : DivideUp(kMebibyte, slice_voxels);
    slices = std::min(slices, fine);
  } else if (filters && slices < height && !helical) {
    // A slab waits on the host until it is written. Thicker ones would hardly be faster.
    constexpr int64_t kAmpleSlices = 256, kAmpleBytes = 4096 * kMebibyte;
    const int64_t slice_bytes = kFloatBytes * slice_voxels;
    const int64_t bytes = std::min(room / 2, std::max(kAmpleBytes, kAmpleSlices * slice_bytes));
    slices = std::clamp<int64_t>(bytes / slice_bytes, 1, height);
  } else if (filters && slices < height) {
    // A slab of a helix needs the views of a detector's height more.
    const double rise = std::abs(canonical.views.back().centre[2] - canonical.views[0].centre[2]);
    const double margin = 1.5 * canonical.rows * Norm(canonical.views[0].row_step) / rise *
                          static_cast<double>(height);
    slices = std::max(slices / 2 - static_cast<int64_t>(margin), std::min<int64_t>(height, 8));
  }
  if (options.slab_slices > 0) slices = std::min<int64_t>(options.slab_slices, height);
  if (slices == height && !must_divide && (whole <= room || !filters)) return {};
  // Of about equal thickness, unless the kernels like them as they are.
  plan.slices = static_cast<int>(filters ? slices : DivideUp(height, DivideUp(height, slices)));
  int64_t need = each * (plan.slices + 2 * plan.halo);
  if (filters && !planar && !helical) {
    constexpr int64_t kCopies = 8, kMaxPixels = 64 * kMebibyte;
    const int64_t pixels = RowsBehindSlab(canonical, slices) * canonical.columns;
    plan.batch_views = std::clamp<int64_t>(
        std::min(room / 4 / (kCopies * kFloatBytes), kMaxPixels) / pixels, 1, views);
    need = kFloatBytes * (slices * slice_voxels + kCopies * plan.batch_views * pixels);
  }
  plan.on_device = gpu && need <= working_bytes;
  return plan;
}

}  // namespace piazzi::internal
