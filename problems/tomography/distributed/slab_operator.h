// The projection matrix between a rank's slab and its rows. The rows that slabs share are summed on
// their owners after a projection, and fetched from them before a back-projection.
#pragma once

#include <vector>

#include "problems/tomography/distributed/slabs.h"
#include "problems/tomography/operators/scan_operator.h"

namespace piazzi::internal {

// The calls are those of ScanOperator, which does the work.
class SlabOperator final : public LinearOperator {
 public:
  SlabOperator(Workspace& workspace, const tomography::Geometry& own);

  void SetGeometry(const tomography::Geometry& own) {
    local_.SetGeometry(slabs_.ForProjector(own));
  }
  Span<const int> all_views() const override { return local_.all_views(); }

  void Forward(Span<const int> views, const float* volume, float* projections) override;
  void Back(Span<const int> views, const float* projections, float* volume) override {
    Back(views, projections, volume, BackWeights::kTranspose);
  }
  void Back(Span<const int> views, const float* projections, float* volume, BackWeights weights,
            bool accumulate = false);
  void Update(Span<const int> views, const float* corrections, const UpdateRule& rule,
              float* volume);

 private:
  // The rows of some views: those that each rank owns, and those that its slab shades.
  struct Rows {
    std::vector<Box> owned, shaded;
    BoxArray<float> buffer;  // The projector's.
  };

  Rows RowsOf(Span<const int> views);
  // Gives the projector's rows, from the owners' `projections`.
  const float* Fetch(Span<const int> views, const float* projections);
  void ForBatches(Span<const int> views,
                  FunctionRef<void(Span<const int> batch, int64_t first_pixel)> body) const;

  const Slabs& slabs_;
  Backend& backend_;
  ScanOperator local_;
  BoxMover mover_;
  int64_t columns_, own_pixels_;  // The latter of one view.
  Array<float> buffer_;
};

}  // namespace piazzi::internal
