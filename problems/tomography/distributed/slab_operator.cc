#include "problems/tomography/distributed/slab_operator.h"

namespace piazzi::internal {

SlabOperator::SlabOperator(Workspace& workspace, const tomography::Geometry& own)
    : slabs_(workspace.slabs()),
      backend_(workspace.backend()),
      local_(workspace, slabs_.ForProjector(own)),
      mover_(slabs_.ranks(), backend_),
      columns_(own.columns),
      own_pixels_(own.pixels_per_view()) {}

void SlabOperator::Forward(Span<const int> views, const float* volume, float* projections) {
  if (slabs_.rows_stay()) return local_.Forward(views, volume, projections);
  backend_.Zero(projections, views.size() * own_pixels_ * kFloatBytes);
  ForBatches(views, [&](Span<const int> batch, int64_t first_pixel) {
    const Rows rows = RowsOf(batch);
    const int own = slabs_.ranks().rank();
    if (rows.shaded[own].count() > 0) local_.Forward(batch, volume, rows.buffer.data);
    mover_.Move(rows.shaded, {rows.buffer.data, rows.buffer.box}, rows.owned,
                {projections + first_pixel, rows.owned[own]}, true);
  });
}

void SlabOperator::Back(Span<const int> views, const float* projections, float* volume,
                        BackWeights weights, bool accumulate) {
  if (slabs_.rows_stay()) return local_.Back(views, projections, volume, weights, accumulate);
  ForBatches(views, [&](Span<const int> batch, int64_t first_pixel) {
    const float* rows = Fetch(batch, projections + first_pixel);
    const bool first = first_pixel == 0 && !accumulate;
    if (first || slabs_.ShadedRows(slabs_.ranks().rank(), batch).size() > 0) {
      local_.Back(batch, rows, volume, weights, !first);
    }
  });
}

void SlabOperator::Update(Span<const int> views, const float* corrections, const UpdateRule& rule,
                          float* volume) {
  local_.Update(views, slabs_.rows_stay() ? corrections : Fetch(views, corrections), rule, volume);
}

SlabOperator::Rows SlabOperator::RowsOf(Span<const int> views) {
  const Box box{{Range{0, views.size()}, Range{0, columns_}, slabs_.projector_rows()}};
  Rows rows{{}, {}, {buffer_.Reserve(backend_, box.count()), box}};
  for (int rank = 0; rank < slabs_.ranks().size(); ++rank) {
    rows.owned.push_back(box.With(2, slabs_.rows(rank)));
    rows.shaded.push_back(box.With(2, slabs_.ShadedRows(rank, views)));
  }
  return rows;
}

const float* SlabOperator::Fetch(Span<const int> views, const float* projections) {
  const Rows rows = RowsOf(views);
  const int own = slabs_.ranks().rank();
  const int64_t count = rows.buffer.box.count();
  if (rows.shaded[own].count() < count) backend_.Zero(rows.buffer.data, count * kFloatBytes);
  mover_.Move(rows.owned, {projections, rows.owned[own]}, rows.shaded, rows.buffer);
  return rows.buffer.data;
}

void SlabOperator::ForBatches(Span<const int> views,
                              FunctionRef<void(Span<const int>, int64_t)> body) const {
  const int64_t batches = DivideUp(views.size(), slabs_.batch_views());
  for (int64_t batch = 0; batch < batches; ++batch) {
    const Range part = Range{0, views.size()}.Part(batch, batches);
    body(views.subspan(part.begin, part.size()), part.begin * own_pixels_);
  }
}

}  // namespace piazzi::internal
