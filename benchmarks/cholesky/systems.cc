#include "benchmarks/cholesky/systems.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <random>
#include <set>
#include <stdexcept>

#include "base/array.h"
#include "base/files/text.h"
#include "base/stopwatch.h"

namespace piazzi::benchmarks {
namespace {

void Fill(System& system) {
  const int64_t order = system.pattern.order();
  system.values.assign(system.pattern.value_count() + internal::Backend::kSlack, 0);
  system.row_sums.assign(order, 0);
  std::vector<double> diagonal(order, 1e-2);
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(-1, 0.01);
  system.ForEachEntry([&](int64_t row, int64_t column, int64_t index) {
    if (row == column) return;
    const double value = system.values[index] = uniform(random);
    for (const int64_t end : {row, column}) {
      diagonal[end] += 1.001 * std::abs(value);
      system.row_sums[end] += value;
    }
  });
  system.ForEachEntry([&](int64_t row, int64_t column, int64_t index) {
    if (row == column) system.row_sums[row] += system.values[index] = diagonal[row];
  });
}

}  // namespace

void System::ForEachEntry(internal::FunctionRef<void(int64_t, int64_t, int64_t)> visit) const {
  const internal::BlockPatternView view = pattern.view();
  for (int32_t block = 0; block < view.blocks; ++block) {
    for (int64_t k = view.row_start[block]; k < view.row_start[block + 1]; ++k) {
      const int32_t other = view.column[k];
      for (int64_t r = 0; r < view.size(block); ++r) {
        for (int64_t c = 0; c < (other == block ? r + 1 : view.size(other)); ++c) {
          visit(view.first_row[block] + r, view.first_row[other] + c,
                view.value_start[k] + r * internal::PaddedWidth(view.size(other)) + c);
        }
      }
    }
  }
}

System PoseGraphSystem(const std::string& path) {
  struct Vertex {
    int size = 0;
    int32_t block = 0;
    std::set<int64_t> earlier;
  };
  std::map<int64_t, Vertex> vertices;
  for (internal::TextScanner text(path); text.NextLine();) {
    const std::string_view tag = text.Word("the tag");
    if (tag.substr(0, 4) != "EDGE") continue;
    const int64_t from = text.Integer("a vertex id"), to = text.Integer("a vertex id");
    vertices[from].size = tag == "EDGE_SE3:QUAT" ? 6 : 3;
    vertices[to].size = tag == "EDGE_SE2_XY" ? 2 : vertices[from].size;
    if (from != to) vertices[std::max(from, to)].earlier.insert(std::min(from, to));
  }
  System system;
  system.name = std::filesystem::path(internal::WithoutCompressionSuffix(path)).stem();
  for (auto& [id, vertex] : vertices) {
    vertex.block = system.pattern.blocks();
    std::vector<int32_t> before;
    before.reserve(vertex.earlier.size());
    for (const int64_t other : vertex.earlier) before.push_back(vertices[other].block);
    system.pattern.AddRow(vertex.size, before);
  }
  Fill(system);
  return system;
}

System BandSystem(int blocks, int band, int size) {
  System system;
  system.name = "band-" + std::to_string(blocks) + "-" + std::to_string(band);
  for (int row = 0; row < blocks; ++row) {
    std::vector<int32_t> before;
    for (int column = std::max(0, row - band); column < row; ++column) before.push_back(column);
    system.pattern.AddRow(size, before);
  }
  Fill(system);
  return system;
}

System SurveySystem(int side, int reach) {
  System system;
  system.name = "survey-" + std::to_string(side);
  for (int row = 0; row < side * side; ++row) {
    std::vector<int32_t> before;
    for (int column = std::max(0, row - reach * (side + 1)); column < row; ++column) {
      if (std::abs(column % side - row % side) <= reach && row / side - column / side <= reach)
        before.push_back(column);
    }
    system.pattern.AddRow(6, before);
  }
  Fill(system);
  return system;
}

System GridSystem(int side) {
  System system;
  system.name = "grid-" + std::to_string(side);
  for (int row = 0; row < side * side * side; ++row) {
    std::vector<int32_t> before;
    for (const int step : {side * side, side, 1}) {
      if (row / step % side > 0) before.push_back(row - step);
    }
    system.pattern.AddRow(6, before);
  }
  Fill(system);
  return system;
}

System TangleSystem(int blocks, int links) {
  System system;
  system.name = "tangle-" + std::to_string(blocks) + "-" + std::to_string(links);
  std::vector<std::set<int32_t>> before(blocks);
  for (int row = 1; row < blocks; ++row) before[row].insert(row - 1);
  std::mt19937 random(1);
  for (int link = 0; link < links; ++link) {
    const auto [column, row] = std::minmax({random() % blocks, random() % blocks});
    if (column != row) before[row].insert(static_cast<int32_t>(column));
  }
  for (const auto& row : before) system.pattern.AddRow(6, {row.begin(), row.end()});
  Fill(system);
  return system;
}

double Milliseconds(internal::FunctionRef<void()> run, double enough_seconds) {
  const internal::Stopwatch total;
  double least = HUGE_VAL;
  for (int runs = 0; runs < 2 || total.seconds() < enough_seconds; ++runs) {
    const internal::Stopwatch stopwatch;
    run();
    least = std::min(least, stopwatch.seconds());
  }
  return 1e3 * least;
}

void CheckSolution(const std::vector<double>& x, internal::FactorPrecision precision) {
  const double tolerance = precision == internal::FactorPrecision::kFloat ? 1e-2 : 1e-10;
  for (const double value : x) {
    if (!(std::abs(value - 1) < tolerance)) throw std::runtime_error("a solution is wrong");
  }
}

Times TimeFactorization(internal::Backend& backend, internal::Factorization& factorization,
                        internal::FactorPrecision precision, const System& system) {
  const internal::Array<double> values(backend, system.values), b(backend, system.row_sums);
  internal::Array<double> x(backend, b.size());
  Times times;
  times.factor = Milliseconds([&] {
    if (!factorization.Factor(values.data(), 0)) throw std::runtime_error("a factorisation failed");
  });
  times.solve = Milliseconds([&] {
    factorization.Solve(b.data(), x.data());
    backend.Synchronize();
  });
  CheckSolution(x.ToVector(), precision);
  return times;
}

}  // namespace piazzi::benchmarks
