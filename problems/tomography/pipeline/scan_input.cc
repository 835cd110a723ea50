#include "problems/tomography/pipeline/scan_input.h"

#include "problems/tomography/distributed/scan_partition.h"

namespace piazzi::internal {

Range ArrayInput::OwnViews(const Ranks& ranks, Range /*rows*/) {
  const Range own = internal::OwnViews(ranks, scan_);
  first_view_ = own.begin;
  return own;
}

std::optional<double> ArrayInput::FindCentre(const Ranks& ranks,
                                             const tomography::Geometry& geometry) {
  const auto centre = internal::FindCentre(ranks, geometry, scan_.projections);
  return centre ? std::optional(centre->column) : std::nullopt;
}

ScanBlock ArrayInput::Read(Range views, Range rows, Backend& backend, bool weighted) {
  const tomography::Geometry& geometry = scan_.geometry;
  const int64_t pixels = geometry.pixels_per_view();
  const Box all{{views, Range{0, geometry.rows}, Range{0, geometry.columns}}},
      part = all.With(1, rows);
  ScanBlock block;
  const auto take = [&](ArrayView<const float> values,
                        Array<float>& owned) -> ArrayView<const float> {
    if (values.empty()) return values;
    values =
        values.Slice({(views.begin - first_view_) * pixels, (views.end - first_view_) * pixels});
    if (rows.size() == geometry.rows) return values;
    Backend& place = values.on_gpu() || backend.is_gpu() ? *values.backend() : backend;
    CopyBox(place, part, {values.data(), all}, {owned.Reserve(place, part.count()), part});
    return owned.view();
  };
  block.projections = take(scan_.projections, block.owned[0]);
  if (weighted) block.weights = take(scan_.weights, block.owned[1]);
  return block;
}

void ReadCanonical(ScanInput& input, const CanonicalFrame& frame,
                   const tomography::Geometry& geometry, Range views, Range rows, Backend& backend,
                   bool weighted, CanonicalScan& part) {
  ScanBlock block = input.Read(views, frame.StoredRows(geometry, rows), backend, weighted);
  const Permutation permutation =
      frame.RowsToCanonical(geometry, static_cast<int>(views.size()), rows);
  const auto turn = [&](ArrayView<const float> values, Array<float> owned) {
    const bool as_it_is =
        frame.keeps_slices() && rows.size() == 1 && owned.view().backend() == &backend;
    return as_it_is && !values.empty() ? std::move(owned) : Permuted(permutation, values, backend);
  };
  part.projections = turn(block.projections, std::move(block.owned[0]));
  part.weights = turn(block.weights, std::move(block.owned[1]));
}

}  // namespace piazzi::internal
