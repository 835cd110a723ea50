#include "piazzi/problems/tomography/internal/scan_shares.h"

#include "piazzi/base/internal/collectives.h"
#include "piazzi/problems/tomography/internal/corrections.h"
#include "piazzi/problems/tomography/internal/frame.h"
#include "piazzi/problems/tomography/internal/support.h"

namespace piazzi::internal {

using tomography::Geometry;
using tomography::Scan;

namespace {

// Every rank gets all views of one row, which is the sum of these. `layout` takes the share to
// [view][column][row].
Scan Sinogram(const Ranks& ranks, Geometry geometry, const Scan& share, const Permutation& layout,
              Range rows) {
  const int64_t views = OwnViews(ranks, share).size();
  std::vector<float> own(views * geometry.columns);
  float* sum = own.data();
  for (int64_t v = 0; v < views; ++v) {
    for (int n = 0; n < geometry.columns; ++n, ++sum) {
      const int64_t first = layout.offset + v * layout.stride[0] + n * layout.stride[1];
      for (int64_t m = rows.begin; m < rows.end; ++m) {
        *sum += share.projections[first + m * layout.stride[2]];
      }
    }
  }
  const int64_t middle = (rows.begin + rows.end) / 2;
  SelectRows(geometry, {middle, middle + 1});
  return {std::move(geometry), AllGather<float>(ranks, own)};
}

}  // namespace

std::vector<Range> ViewsOfRanks(const Ranks& ranks, const Scan& share) {
  return ranks.Stack(static_cast<int64_t>(share.projections.size()) /
                     share.geometry.pixels_per_view());
}

void AddGeometry(const Geometry& geometry, Fingerprint& fingerprint) {
  const tomography::Grid& grid = geometry.grid;
  fingerprint.Add(geometry.beam, geometry.columns, geometry.rows).AddArray(grid.size.data(), 3);
  fingerprint.AddArray(grid.voxel.data(), 3).AddArray(grid.centre.data(), 3);
  for (const tomography::View& view : geometry.views) {
    for (const auto* point : {&view.source, &view.centre, &view.column_step, &view.row_step}) {
      fingerprint.AddArray(point->data(), 3);
    }
  }
}

std::optional<CentreEstimate> FindCentre(const Ranks& ranks, const Geometry& geometry,
                                         const Scan& share, ThreadPool& threads) {
  if (ranks.size() == 1) return FindCentre(geometry, share.projections.data(), threads);
  const Frame frame(geometry);
  const Geometry upright = frame.ToUpright(geometry);
  const Scan plane = Sinogram(ranks, upright, share, frame.ProjectionsToUpright(geometry, 1),
                              CentralRows(upright));
  return FindCentre(plane.geometry, plane.projections.data(), threads);
}

bool ShowsRings(const Ranks& ranks, const Scan& share) {
  if (ranks.size() == 1) return ShowsRings(share);
  const Geometry& geometry = share.geometry;
  const Permutation layout{{}, {geometry.pixels_per_view(), 1, geometry.columns}};
  const int middle = geometry.rows / 2;
  return ShowsRings(Sinogram(ranks, geometry, share, layout, {middle, middle + 1}));
}

// A row needs all its views, so the ranks trade views for rows, and back.
void RemoveRings(const Ranks& ranks, int width, Backend& host, Scan& share) {
  if (ranks.size() == 1) return RemoveRings(width, host.threads(), share);
  const Geometry& geometry = share.geometry;
  const Box all{{Range{0, static_cast<int64_t>(geometry.views.size())}, Range{0, geometry.rows},
                 Range{0, geometry.columns}}};
  std::vector<Box> by_views, by_rows;
  for (const Range views : ViewsOfRanks(ranks, share)) {
    by_rows.push_back(
        all.With(1, all.axes[1].Part(static_cast<int>(by_views.size()), ranks.size())));
    by_views.push_back(all.With(0, views));
  }
  Scan band{geometry,
            MoveBoxes(ranks, host, by_views, std::exchange(share.projections, {}), by_rows)};
  SelectRows(band.geometry, by_rows[ranks.rank()].axes[1]);
  RemoveRings(width, host.threads(), band);
  share.projections = MoveBoxes(ranks, host, by_rows, band.projections, by_views);
}

}  // namespace piazzi::internal
