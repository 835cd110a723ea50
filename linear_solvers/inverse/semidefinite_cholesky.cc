#include "linear_solvers/inverse/semidefinite_cholesky.h"

#include <algorithm>

#include "linear_solvers/inverse/probes.h"

namespace piazzi::internal {
namespace {

std::vector<bool> Marks(int64_t order, const std::vector<int64_t>& rows) {
  std::vector<bool> marks(order);
  for (const int64_t row : rows) marks[row] = true;
  return marks;
}

// -1 for a root of the tree.
int32_t ParentOf(const PanelLayout& layout, const Panel& panel) {
  if (panel.height == panel.width) return -1;
  return layout.unknowns[layout.rows[panel.first_row + panel.width]].panel;
}

template <typename T>
double MeanSquare(const T* values, int count) {
  double sum = 0;
  for (int k = 0; k < count; ++k) sum += std::pow(static_cast<double>(values[k]), 2);
  return sum / count;
}

}  // namespace

template <typename T>
SemidefiniteCholesky<T>::SemidefiniteCholesky(Backend& host, const BlockPatternView& pattern,
                                              const SparseAnalysis& analysis, const T* values)
    : host_(host),
      kernels_(host.kernels<BlockSubstitutionKernels<T>>()),
      values_(values),
      cholesky_(host, pattern, analysis),
      unknown_of_row_(order()) {
  for (int32_t i = 0; i < order(); ++i) unknown_of_row_[cholesky_.layout().unknowns[i].row] = i;
}

template <typename T>
bool SemidefiniteCholesky<T>::Factor(const std::vector<int64_t>& fixed, double tolerance,
                                     double max_trace) {
  std::vector<bool> marks = Marks(order(), fixed), before;
  do {
    before = marks;
    cholesky_.FactorSemidefinite(values_, marks, tolerance);
    if (MarkNullPivots(tolerance, marks) > max_trace) return false;
  } while (marks != before);

  const PanelLayout& layout = cholesky_.layout();
  fixed_.clear();
  for (const Panel& panel : layout.panels) {
    for (int64_t c = 0; c < panel.width; ++c) {
      const T reciprocal = cholesky_.factor()[panel.first_value + c + c * panel.stride];
      if (static_cast<double>(reciprocal) != 0) continue;
      fixed_.push_back(layout.unknowns[panel.first_column + c].row);
    }
  }
  std::sort(fixed_.begin(), fixed_.end());
  return true;
}

template <typename T>
void SemidefiniteCholesky<T>::Restore() {
  if (cholesky_.factor() == nullptr)
    cholesky_.FactorSemidefinite(values_, Marks(order(), fixed_), 0);
}

// The size of a pivot says little: rounding leaves that of a large graph's gauge far above the
// tolerance. But row j of L^-1 is a direction v with v'A v = 1, and element j of L^-1 times a
// random vector has the mean square v'v. Each null pivot found so also inflates the rows that
// depend on it, so only those that depend on no other are marked in one round.
template <typename T>
double SemidefiniteCholesky<T>::MarkNullPivots(double tolerance, std::vector<bool>& fixed) const {
  Array<T> probes = RandomVectors(kProbes);
  SolveLower(kProbes, probes.data());
  const PanelLayout& layout = cholesky_.layout();
  std::vector<bool> spoiled(layout.panels.size());
  double trace = 0;
  for (size_t p = 0; p < layout.panels.size(); ++p) {
    const Panel& panel = layout.panels[p];
    for (int64_t i = panel.first_column; !spoiled[p] && i < panel.first_column + panel.width; ++i) {
      const double mean_square = MeanSquare(&probes[i * kProbes], kProbes);
      if (mean_square * tolerance > 1) {
        fixed[layout.unknowns[i].row] = spoiled[p] = true;
      } else {
        trace += mean_square;
      }
    }
    if (spoiled[p] && ParentOf(layout, panel) >= 0) spoiled[ParentOf(layout, panel)] = true;
  }
  return trace;
}

template <typename T>
std::vector<double> SemidefiniteCholesky<T>::EstimateDiagonal() {
  constexpr int kCount = 4 * kProbes;
  Array<T> probes = RandomVectors(kCount);
  SolveUpper(kCount, probes.data());
  std::vector<double> diagonal(order());
  for (int64_t row = 0; row < order(); ++row) {
    diagonal[row] = MeanSquare(&probes[int64_t{unknown_of_row_[row]} * kCount], kCount);
  }
  return diagonal;
}

template <typename T>
Array<T> SemidefiniteCholesky<T>::SolveHalf(int count, const T* x) {
  Array<T> y(host_, order() * count);
  for (int64_t i = 0; i < order(); ++i) {
    const T* source = x + int64_t{cholesky_.layout().unknowns[i].row} * count;
    for (int k = 0; k < count; ++k) y[i * count + k] = source[k] * cholesky_.scale(i);
  }
  SolveLower(count, y.data());
  return y;
}

template <typename T>
void SemidefiniteCholesky<T>::Solve(int count, T* x) {
  Array<T> y = SolveHalf(count, x);
  SolveUpper(count, y.data());
  for (int64_t i = 0; i < order(); ++i) {
    T* target = x + int64_t{cholesky_.layout().unknowns[i].row} * count;
    for (int k = 0; k < count; ++k) target[k] = y[i * count + k] * cholesky_.scale(i);
  }
}

// A unit vector reaches only the panels between its own and the root, and an entry of the solution
// depends only on those between its own and the root.
template <typename T>
void SemidefiniteCholesky<T>::SolveForEntries(Span<const int64_t> rows, double* const* targets,
                                              Span<const int64_t> columns, const int64_t* places) {
  constexpr int64_t kGroup = 16;
  const int64_t widest = std::min(kGroup, rows.size()), groups = DivideUp(rows.size(), kGroup);
  const int64_t room = (order() + cholesky_.layout().greatest_height) * widest;
  Array<T> memory(host_, room * std::min<int64_t>(groups, host_.threads().size()));
  const Paths needed = PathsToRoots(columns);
  host_.threads().For(groups, [&](int64_t group, int worker) {
    const int64_t first = group * kGroup, count = std::min(kGroup, rows.size() - first);
    T* x = memory.data() + worker * room;
    std::fill_n(x, order() * count, 0);
    for (int64_t k = 0; k < count; ++k) {
      const int64_t i = unknown_of_row_[rows[first + k]];
      x[i * count + k] = cholesky_.scale(i);
    }
    SolveLower(static_cast<int>(count), x, PathsToRoots({rows.data() + first, count}));
    SolveUpper(static_cast<int>(count), x, x + order() * count, needed);
    for (int64_t k = 0; k < count; ++k) {
      for (int64_t j = 0; j < columns.size(); ++j) {
        const int64_t i = unknown_of_row_[columns[j]];
        targets[first + k][places[j]] = static_cast<double>(x[i * count + k]) * cholesky_.scale(i);
      }
    }
  });
}

template <typename T>
auto SemidefiniteCholesky<T>::PathsToRoots(Span<const int64_t> rows) const -> Paths {
  const PanelLayout& layout = cholesky_.layout();
  Paths paths(layout.panels.size());
  for (const int64_t row : rows) {
    int32_t p = layout.unknowns[unknown_of_row_[row]].panel;
    for (; p >= 0 && !paths[p]; p = ParentOf(layout, layout.panels[p])) paths[p] = true;
  }
  return paths;
}

template <typename T>
Array<T> SemidefiniteCholesky<T>::RandomVectors(int count) const {
  std::minstd_rand random(kProbeSeed);
  Array<T> vectors(host_, order() * count);
  std::generate_n(vectors.data(), vectors.size(), [&] { return DrawProbe(random); });
  return vectors;
}

template <typename T>
void SemidefiniteCholesky<T>::SolveLower(int count, T* x, const Paths& paths) const {
  const PanelsView view = cholesky_.layout().view();
  for (int32_t p = 0; p < view.count; ++p) {
    if (!paths.empty() && !paths[p]) continue;
    kernels_.SolveLower(view, view.panels[p], cholesky_.factor(), count, x);
  }
}

template <typename T>
void SemidefiniteCholesky<T>::SolveUpper(int count, T* x, T* scratch, const Paths& paths) const {
  const PanelsView view = cholesky_.layout().view();
  for (int32_t p = view.count - 1; p >= 0; --p) {
    if (!paths.empty() && !paths[p]) continue;
    kernels_.SolveUpper(view, view.panels[p], cholesky_.factor(), count, x, scratch);
  }
}

template <typename T>
void SemidefiniteCholesky<T>::SolveUpper(int count, T* x) const {
  Array<T> scratch(host_, int64_t{cholesky_.layout().greatest_height} * count);
  SolveUpper(count, x, scratch.data());
}

template class SemidefiniteCholesky<double>;
template class SemidefiniteCholesky<DoubleDouble>;

}  // namespace piazzi::internal
