#include "problems/pose_graph/outliers/headings.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "linear_solvers/cholesky/clique_pattern.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "problems/pose_graph/kinds.h"

namespace piazzi::internal {
namespace {

// Points and headings are complex numbers, and a product turns one by another.
using Complex = std::complex<double>;

// weight |constant + the sum of factor * unknown|^2. A negative unknown is left out.
struct Term {
  double weight;
  Complex constant;
  struct {
    int32_t unknown = -1;
    Complex factor;
  } parts[3];
};

// The unknowns that minimise the sum of the terms, or none.
std::vector<Complex> Minimize(const std::vector<Term>& terms, int32_t count, Context& context) {
  const auto size = static_cast<int64_t>(terms.size());
  const IndexLists parts(size, [&](const auto& add) {
    for (int64_t i = 0; i < size; ++i) {
      for (const auto& part : terms[i].parts) add(i, part.unknown);
    }
  });
  const BlockPattern pattern =
      PatternOfCliques(context.host().threads(), std::vector<int>(count, 2), parts);
  std::vector<double> matrix(pattern.value_count());
  std::vector<Complex> side(count), solution(count);
  for (const Term& term : terms) {
    for (const auto& a : term.parts) {
      if (a.unknown < 0) continue;
      side[a.unknown] -= term.weight * std::conj(a.factor) * term.constant;
      for (const auto& b : term.parts) {
        if (b.unknown < 0 || b.unknown > a.unknown) continue;
        const Complex product = term.weight * std::conj(a.factor) * b.factor;
        double* block = &matrix[pattern.view().Find(a.unknown, b.unknown)];
        block[0] += product.real();
        block[1] -= product.imag();
        block[PaddedWidth(2)] += product.imag();
        block[PaddedWidth(2) + 1] += product.real();
      }
    }
  }
  const auto cholesky = MakeSparseCholesky(
      context.host(), pattern.view(),
      AnalyzePattern(pattern.view(), FillOrdering::kAuto, FactorForm::kSimplicial),
      FactorPrecision::kDouble);
  constexpr double kShift = 1e-13;
  if (!cholesky->Factor(matrix.data(), 0) && !cholesky->Factor(matrix.data(), kShift)) return {};
  cholesky->Solve(reinterpret_cast<const double*>(side.data()),
                  reinterpret_cast<double*>(solution.data()));
  return solution;
}

}  // namespace

void FitHeadings(const std::vector<const PoseGraph::Edge*>& edges,
                 const std::vector<int32_t>& unknown, const std::vector<bool>& constant,
                 Context& context, Vertices& vertices) {
  constexpr double kMinWeight = 1e-9;  // As a share of the mean.
  const int32_t count = *std::max_element(unknown.begin(), unknown.end()) + 1;
  const auto is_pose = [&](int32_t v) { return vertices[v].kind == VertexKind::kPose2; };
  const auto place = [](const std::array<double, 7>& value) { return Complex(value[0], value[1]); };
  // Positions count from an anchor, since the origin may be very far away.
  Complex origin;
  double mean = 0;
  for (const PoseGraph::Edge* edge : edges) {
    if (unknown[edge->from] < 0) origin = place(vertices[edge->from].value);
    if (unknown[edge->to] < 0) origin = place(vertices[edge->to].value);
    mean += std::abs(edge->information[0]) / static_cast<double>(edges.size());
  }
  const double floor = kMinWeight * (mean > 0 ? mean : 1);

  std::vector<Term> terms;
  const auto add = [&](int part, int32_t v, bool heading, Complex factor) {
    const std::array<double, 7>& value = vertices[v].value;
    if (unknown[v] >= 0) {
      terms.back().parts[part] = {unknown[v] + (heading ? count : 0), factor};
    } else {
      terms.back().constant +=
          factor * (heading ? std::polar(1.0, value[2]) : place(value) - origin);
    }
  };
  for (const PoseGraph::Edge* edge : edges) {
    const auto& information = edge->information;
    const double variance =
        1 / std::abs(information[0]) + 1 / std::abs(information[is_pose(edge->to) ? 3 : 2]);
    terms.push_back({2 / variance + floor, 0, {}});
    add(0, edge->to, false, 1);
    add(1, edge->from, false, -1);
    add(2, edge->from, true, -place(edge->measurement));
    if (!is_pose(edge->to)) continue;
    terms.push_back({std::abs(information[5]) + floor, 0, {}});
    add(0, edge->to, true, 1);
    add(1, edge->from, true, -std::polar(1.0, edge->measurement[2]));
  }
  for (int32_t v = 0; v < static_cast<int32_t>(vertices.size()); ++v) {
    if (unknown[v] < 0 || !constant[v]) continue;
    terms.push_back({floor, is_pose(v) ? -std::polar(1.0, vertices[v].value[2]) : 0, {}});
    add(0, v, true, 1);
  }

  const std::vector<Complex> solution = Minimize(terms, 2 * count, context);
  for (int32_t v = 0; v < static_cast<int32_t>(vertices.size()) && !solution.empty(); ++v) {
    if (unknown[v] < 0 || !is_pose(v)) continue;
    const Complex heading = solution[count + unknown[v]];
    if (std::isnormal(std::abs(heading))) vertices[v].value[2] = std::arg(heading);
  }
}

}  // namespace piazzi::internal
