// The arithmetic of the host's Cholesky factorisations, dense and sparse.
//
// A factor is stored as panels: dense column-major pieces of a few consecutive columns, with only
// the rows that are not zero. A panel's first rows are its own columns. Its diagonal holds the
// reciprocals of the factor's diagonal, and what lies above the diagonal has no meaning.
#pragma once

#include <cstdint>
#include <type_traits>

#include "math/double_double.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/base/internal/integer.h"

namespace piazzi::internal {

inline constexpr int kWidestPanel = 96;

// Rows that are consecutive both in a source panel and in a target panel.
struct RowRun {
  int32_t source, target, length;
};

// The product of an earlier panel with some of its own rows, to be taken from a later panel.
struct PanelUpdate {
  int32_t source;   // The earlier panel.
  int32_t columns;  // So many rows at the start of the runs are columns of the later panel.
  Range runs;
};

// A block of the matrix, or the part of it that lies in one panel.
struct PanelEntry {
  int64_t value;                  // Where its first value is in the matrix.
  int32_t row_step, column_step;  // From there to the next row and column.
  int32_t row, rows;              // In the panel.
  int16_t column, columns;
};

struct Panel {
  int32_t first_column, width, height, stride;
  int64_t first_value;  // In the factor.
  int64_t first_row;    // In PanelsView::rows.
  Range entries, updates;
};

// Rows and columns are numbered in the order of elimination.
struct PanelsView {
  int32_t count;
  const Panel* panels;
  const int32_t* rows;
  const PanelEntry* entries;
  const PanelUpdate* updates;
  const RowRun* runs;
};

// What a matrix comes in, for a factor in float, double or DoubleDouble.
template <typename T>
using MatrixValue = std::conditional_t<std::is_same_v<T, float>, double, T>;

// Each call runs on the calling thread, and calls on different rows may run at once. `rows` counts
// within the panel, and holds either all of its diagonal square or none of it.
template <typename T>
class PanelKernels : public Kernels {
 public:
  // Fills the rows with S A S + shift I, where S is the diagonal matrix of `scale`.
  virtual void Load(const PanelsView& view, const Panel& panel, Range rows,
                    const MatrixValue<T>* matrix, const double* scale, double shift,
                    T* factor) const = 0;
  virtual void Update(const PanelsView& view, const Panel& panel, Range rows, Range updates,
                      T* factor) const = 0;
  // Factors the diagonal square, and divides the other rows by it. A column whose pivot is not
  // above `min_pivot` becomes zero, as if its variable were constant, and the result is then
  // false.
  virtual bool Eliminate(const Panel& panel, Range rows, double min_pivot, T* factor) const = 0;
};

PanelKernels<float>* MakeHostKernels(Backend&, PanelKernels<float>*);
PanelKernels<double>* MakeHostKernels(Backend&, PanelKernels<double>*);
PanelKernels<DoubleDouble>* MakeHostKernels(Backend&, PanelKernels<DoubleDouble>*);

}  // namespace piazzi::internal
