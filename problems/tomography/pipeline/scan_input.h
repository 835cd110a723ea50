// Where a reconstruction gets its line integrals: any block of views and rows, when it needs it.
#pragma once

#include <optional>

#include "base/ranks.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/scan_arrays.h"

namespace piazzi::internal {

// [view][row][column], borrowed or owned.
struct ScanBlock {
  ArrayView<const float> projections, weights;
  Array<float> owned[2] = {};
};

class ScanInput {
 public:
  virtual ~ScanInput() = default;

  // Whether the caller has it on the GPU.
  virtual bool on_gpu() const { return false; }
  // Whether this rank can read any view, and not only its own.
  virtual bool has_all_views(const Ranks& ranks) const = 0;
  // The views that this rank takes if ranks solve together. All of them call it, before Read().
  virtual Range OwnViews(const Ranks& ranks, Range rows) = 0;
  virtual std::optional<double> FindCentre(const Ranks& ranks,
                                           const tomography::Geometry& geometry) = 0;
  // [view][column] in the plane of the orbit, if that is at hand without more reading.
  virtual Span<const float> sinogram() const { return {}; }

  // Many blocks will be read.
  virtual void ExpectSlabs() {}
  // After the rows that were read last, these will be read, a few views at a time.
  virtual void ExpectRows(Range /*rows*/) {}
  // The next Read() but one will be of this block, to `backend`.
  virtual void Prefetch(Range /*views*/, Range /*rows*/, Backend& /*backend*/) {}
  // The block may be anywhere, but is best on `backend`.
  virtual ScanBlock Read(Range views, Range rows, Backend& backend, bool weighted) = 0;
};

// The caller's arrays.
class ArrayInput final : public ScanInput {
 public:
  explicit ArrayInput(const ScanView& scan) : scan_(scan) {}

  bool on_gpu() const override { return scan_.projections.on_gpu(); }
  bool has_all_views(const Ranks& ranks) const override { return !ranks.distributed(); }
  Range OwnViews(const Ranks& ranks, Range rows) override;
  std::optional<double> FindCentre(const Ranks& ranks,
                                   const tomography::Geometry& geometry) override;
  ScanBlock Read(Range views, Range rows, Backend& backend, bool weighted) override;

 private:
  const ScanView& scan_;
  int64_t first_view_ = 0;
};

// Fills the arrays of `part`, on `backend`, with these views and canonical rows of `geometry`.
void ReadCanonical(ScanInput& input, const CanonicalFrame& frame,
                   const tomography::Geometry& geometry, Range views, Range rows, Backend& backend,
                   bool weighted, CanonicalScan& part);

}  // namespace piazzi::internal
