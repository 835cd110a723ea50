// The projection matrix, A, applied to arrays on a workspace's back end. It hides whether they have
// to pass through the device in pieces.
#pragma once

#include <optional>
#include <vector>

#include "problems/tomography/operators/fourier_projector.h"
#include "problems/tomography/operators/workspace.h"

namespace piazzi::internal {

// Projections hold `views`, in that order.
class ScanOperator {
 public:
  ScanOperator(Workspace& workspace, const tomography::Geometry& canonical);

  // The detector and the grid keep their sizes.
  void SetGeometry(const tomography::Geometry& canonical);
  Span<const int> all_views() const { return all_views_; }

  void Forward(Span<const int> views, const float* volume, float* projections);
  void Back(Span<const int> views, const float* projections, float* volume,
            BackWeights weights = BackWeights::kTranspose, bool accumulate = false);
  // Applies A' corrections / A' 1 by the rule, a slab at a time, so neither takes a whole volume.
  void Update(Span<const int> views, const float* corrections, const UpdateRule& rule,
              float* volume);

 private:
  // An array of the method, cut along its first axis.
  struct Pieces {
    const float* input;  // Null if it is only written.
    float* output;       // Null if it is only read.
    int64_t items, items_per_piece, floats_per_item;
    Array<float>* buffers;  // Two.

    int64_t count() const { return DivideUp(items, items_per_piece); }
    Range operator[](int64_t piece) const;
  };
  using Visitor = FunctionRef<void(Range outer, float* target, Range inner, const float* source)>;

  bool ByFourier(Span<const int> views) const;
  Pieces Slabs(const float* input, float* output);
  Pieces Batches(Span<const int> views, const float* input, float* output);
  // Visits each piece of `outer`, on the device, with each piece of `inner` in turn.
  void Sweep(const Pieces& outer, const Pieces& inner, Visitor visit);
  void Stream(const Pieces& outer, const Pieces& inner, Visitor visit);

  Workspace& workspace_;
  Backend& device_;
  std::optional<Projector> projector_;
  std::optional<FourierProjector> fourier_;
  std::vector<int> all_views_;
  int64_t lines_, line_floats_, view_floats_;
  Array<float> slabs_[2], batches_[2], ones_, corrections_, coverage_;
};

}  // namespace piazzi::internal
