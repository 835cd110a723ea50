// The Jacobian as the linear solvers see it: pages of cells on a back end, with no word of how they
// are computed.
#pragma once

#include <vector>

#include "base/array.h"
#include "base/ranks.h"
#include "kernels/sparse/crs_kernels.h"
#include "kernels/vector/block_diagonal_kernels.h"
#include "piazzi/kernels/internal/jacobian_view.h"

namespace piazzi::internal {

class JacobianOperator {
 public:
  virtual ~JacobianOperator() = default;

  virtual Backend& backend() const = 0;
  // Each has the rows of its own tracks.
  virtual const Ranks& ranks() const = 0;
  // Memory that any one pass at a time may grow and overwrite.
  virtual Array<double>& scratch() = 0;

  // It has the sizes that all pages share. Its values hold only if there is no other.
  virtual const JacobianView& first_page() const = 0;
  // Of all pages.
  virtual int32_t eliminated_count() const = 0;
  // The diagonal blocks of the reduced system.
  virtual const std::vector<BlockRun>& diagonal_runs() const = 0;
  // On a GPU, for values in CRS order.
  virtual Span<const CrsPanel> panels() const = 0;

  // Visits each page of the latest linearisation. Pages that are not in memory are computed again.
  virtual void ForEachPage(FunctionRef<void(const JacobianView&)> visit) = 0;
};

}  // namespace piazzi::internal
