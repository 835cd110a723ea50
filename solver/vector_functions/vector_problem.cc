#include "solver/vector_functions/vector_problem.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/guard.h"
#include "solver/problem/vectorized_batches.h"
#include "solver/sparse_solve.h"

namespace piazzi::internal {
namespace {

// Longer runs of like rows are cut, which keeps a chunk of their Jacobians in cache.
constexpr int32_t kMaxBlockRows = 16;

// What the batches of one problem share.
struct SharedPoint {
  VectorEvaluator& evaluator;
  std::vector<double> x;
  bool computed = false;  // Since the latest load.
};

// The row blocks that have one height and the same sizes of variables.
struct BlockShape {
  std::vector<int32_t> first_rows;
  std::vector<std::vector<int32_t>> indices, first_columns;  // By slot.
};

class VectorRows final : public VectorizedBatch {
 public:
  VectorRows(SharedPoint& point, int rows, std::vector<int> sizes, const BlockShape& blocks)
      : VectorizedBatch(typeid(VectorFunction), rows, static_cast<int>(sizes.size()),
                        point.evaluator.robust()),
        point_(point),
        sizes_(std::move(sizes)),
        blocks_(blocks) {}

  void Load(int slot, const int32_t* index, const double* values) const override {
    const int64_t size = sizes_[slot];
    for (const int32_t column : blocks_.first_columns[slot]) {
      std::copy_n(values + *index++ * size, size, &point_.x[column]);
    }
    point_.computed = false;
  }

  void Compute(bool derivatives) const override {
    if (!std::exchange(point_.computed, true)) point_.evaluator.Compute(point_.x, derivatives);
  }

  void SetMinCurvature(double min_curvature) const override { min_curvature_ = min_curvature; }
  void Forget() const override {}  // The problem lives for one solve.

  // The loss is on single rows and not on blocks, so the rows come weighted by it.
  void Evaluate(const ResidualChunk& chunk) const override {
    const VectorEvaluator& evaluator = point_.evaluator;
    const VectorEvaluator::Values& values = evaluator.values();
    const std::vector<int64_t>& starts = evaluator.pattern().starts;
    for (int lane = 0; lane < chunk.count; ++lane) {
      const int32_t first = blocks_.first_rows[chunk.positions[lane]];
      for (int32_t row = first; row < first + traits().rows; ++row) {
        const double weight = traits().has_loss ? values.root_of_slope[row] : 1;
        const double radial = min_curvature_ < 1 && chunk.jacobian != nullptr
                                  ? evaluator.RadialFactorOf(row, min_curvature_)
                                  : 1;
        chunk.residuals[(row - first) * kChunk + lane] = weight / radial * values.residuals[row];
        if (chunk.jacobian == nullptr) continue;
        for (int64_t entry = starts[row]; entry < starts[row + 1]; ++entry) {
          chunk.jacobian[(entry - starts[first]) * kChunk + lane] =
              weight * radial * evaluator.jacobian()[entry];
        }
      }
    }
  }

  void EvaluateLoss(const ResidualChunk& chunk, const double* /*squared_norm*/, double* rho,
                    double* slope) const override {
    for (int lane = 0; lane < chunk.count; ++lane) {
      const double* own = &point_.evaluator.values().rho[blocks_.first_rows[chunk.positions[lane]]];
      rho[lane] = 0;
      for (int row = 0; row < traits().rows; ++row) rho[lane] += own[row];
      slope[lane] = 1;
    }
  }

 private:
  SharedPoint& point_;
  std::vector<int> sizes_;
  const BlockShape& blocks_;
  mutable double min_curvature_ = 1;
};

// The Problem of an evaluator's present pattern. Each run of like columns is a variable, and those
// of one size share an array.
class VectorProblem {
 public:
  VectorProblem(const VectorFunction& function, VectorEvaluator& evaluator, Span<const double> x,
                const std::vector<int32_t>& runs)
      : point_{evaluator, {x.begin(), x.end()}} {
    AddVariables(function, x, runs);
    AddResiduals();
  }

  Problem& problem() { return problem_; }

  void Read(Span<double> x) const {
    for (const auto& [size, array] : arrays_) {
      for (size_t k = 0; k < array.first_columns.size(); ++k) {
        std::copy_n(&array.values[k * size], size, &x[array.first_columns[k]]);
      }
    }
  }

  // A number for each parameter, in the order of the program's columns.
  std::vector<double> ByColumn(const Program& program, const std::vector<double>& numbers) const {
    std::vector<double> ordered;
    for (const VariableGroup& group : program.groups) {
      const std::vector<int32_t>& first_columns = arrays_.at(group.size).first_columns;
      for (int32_t i = 0; i < group.count; ++i) {
        const double* first = &numbers[first_columns[group.members.empty() ? i : group.members[i]]];
        ordered.insert(ordered.end(), first, first + group.size);
      }
    }
    return ordered;
  }

  // How many blocks of J'J the rows add to.
  double pairs() const { return pairs_; }

 private:
  struct SizedArray {
    std::vector<double> values;
    std::vector<int32_t> first_columns;
    VariableArray variables;
  };
  struct Place {
    int size = 0;
    int32_t index = 0;
  };

  void AddVariables(const VectorFunction& function, Span<const double> x,
                    const std::vector<int32_t>& runs) {
    place_of_.resize(x.size());
    for (size_t run = 0; run + 1 < runs.size(); ++run) {
      const int size = runs[run + 1] - runs[run];
      SizedArray& array = arrays_[size];
      place_of_[runs[run]] = {size, static_cast<int32_t>(array.first_columns.size())};
      array.first_columns.push_back(runs[run]);
      array.values.insert(array.values.end(), &x[runs[run]], &x[runs[run]] + size);
    }
    for (auto& [size, array] : arrays_) {
      array.variables = problem_.AddVariables(array.values, size);
      for (size_t k = 0; k < array.values.size(); ++k) {
        const auto index = static_cast<int32_t>(k / size), within = static_cast<int32_t>(k % size);
        const int32_t column = array.first_columns[index] + within;
        const double lower = function.lower[column], upper = function.upper[column];
        if (std::isinf(lower) && std::isinf(upper)) continue;
        ThrowIfError(problem_.SetBounds(array.variables[index], within, lower, upper));
      }
    }
  }

  void AddResiduals() {
    const RowPattern& pattern = point_.evaluator.pattern();
    const std::vector<int32_t> runs = FindRuns(pattern, kMaxBlockRows);
    std::vector<int> key;  // The height, and then the sizes.
    for (size_t run = 0; run + 1 < runs.size(); ++run) {
      const Span<const int32_t> columns = pattern.Row(runs[run]);
      key = {runs[run + 1] - runs[run]};
      for (int64_t k = 0; k < columns.size(); k += key.back()) {
        key.push_back(place_of_[columns[k]].size);
      }
      const size_t slots = key.size() - 1;
      pairs_ += static_cast<double>(slots * slots) / 2;
      BlockShape& shape = shapes_[key];
      shape.first_rows.push_back(runs[run]);
      shape.indices.resize(slots);
      shape.first_columns.resize(slots);
      for (size_t slot = 0, k = 0; slot < slots; k += key[++slot]) {
        shape.indices[slot].push_back(place_of_[columns[k]].index);
        shape.first_columns[slot].push_back(columns[k]);
      }
    }
    for (const auto& [numbers, shape] : shapes_) {
      std::vector<int> sizes(numbers.begin() + 1, numbers.end());
      std::vector<ArraySlot> slots;
      for (const int size : sizes) {
        slots.push_back({arrays_[size].variables, shape.indices[slots.size()]});
      }
      auto batch = std::make_unique<VectorRows>(point_, numbers[0], std::move(sizes), shape);
      ThrowIfError(AddVectorizedBatch(problem_.data(), std::move(batch), slots).status());
    }
  }

  SharedPoint point_;
  std::map<int, SizedArray> arrays_;
  std::vector<Place> place_of_;  // By the first column of a run.
  std::map<std::vector<int>, BlockShape> shapes_;
  double pairs_ = 0;
  Problem problem_;
};

RowPattern PatternOf(int32_t rows, int32_t columns, const MatrixView& matrix) {
  if (matrix.starts.empty()) return DensePattern(rows, columns);
  CheckRows(rows, columns, matrix.starts, matrix.indices);
  RowPattern pattern;
  pattern.columns = columns;
  AddEntries(matrix.starts, matrix.indices, pattern);
  return pattern;
}

Requests RequestsFor(const VectorProblem& blocks, const RowPattern& pattern, bool dense,
                     const Options& options) {
  constexpr double kMaxPairsPerEntry = 200;
  Requests requests = dense ? DenseRequests(options) : Requests(options);
  if (requests.linear_solver == LinearSolver::kAuto &&
      blocks.pairs() > kMaxPairsPerEntry * static_cast<double>(pattern.entries())) {
    requests.linear_solver = LinearSolver::kCgnr;
    requests.why_solver = "some rows are so full that J'J would be dense";
  }
  return requests;
}

// Solves, and begins again from the latest point whenever the Jacobian's pattern grows.
Summary Minimize(const VectorFunction& function, VectorEvaluator& evaluator, bool dense,
                 Span<double> x, const Options& options, Context& context) {
  SolveClock clock(context);
  Summary summary;
  for (IterationControl control(options, clock, summary);; control.Continue(true)) {
    VectorProblem blocks(function, evaluator, x, evaluator.column_runs());
    const Observer follow(control, [&](const Iteration& /*latest*/) { blocks.Read(x); });
    try {
      SparseSolve solve(blocks.problem(), options, context, control);
      SparseModel& model =
          solve.Preprocess(RequestsFor(blocks, evaluator.pattern(), dense, options));
      if (!function.scales.empty()) {
        const std::vector<double> sizes =
            blocks.ByColumn(model.evaluator().program(), function.scales);
        model.ScaleBy(sizes);
      }
      solve.Minimize();
      solve.Finish();
      return summary;
    } catch (const VectorEvaluator::PatternGrew&) {
      continue;
    }
  }
}

// Fills in the residuals and the derivatives at the solution.
void Describe(const VectorFunction& function, VectorEvaluator& evaluator, Span<const double> x,
              VectorSolution& solution) {
  try {
    evaluator.Compute({x.begin(), x.end()}, true);
  } catch (const VectorEvaluator::PatternGrew&) {
    // The Jacobian is complete even so.
  }
  const VectorEvaluator::Values& values = evaluator.values();
  const RowPattern& pattern = solution.pattern = evaluator.pattern();
  solution.residuals = values.residuals;
  solution.jacobian = evaluator.jacobian();
  solution.gradient.resize(x.size());
  for (int32_t row = 0; row < pattern.rows(); ++row) {
    const double weight = evaluator.robust() ? values.root_of_slope[row] : 1;
    for (int64_t entry = pattern.starts[row]; entry < pattern.starts[row + 1]; ++entry) {
      solution.gradient[pattern.indices[entry]] +=
          solution.jacobian[entry] * weight * weight * values.residuals[row];
    }
  }
  solution.optimality = Optimality(function, x, solution.gradient);
  solution.evaluations = evaluator.evaluations();
  solution.linearizations = evaluator.linearizations();
}

}  // namespace

Requests DenseRequests(const Options& options) {
  Requests requests = options;
  if (options.linear_solver == LinearSolver::kAuto && options.device != Device::kGpu &&
      options.precision != Precision::kMixed) {
    requests.linear_solver = LinearSolver::kDenseQr;
    requests.why_solver = "the Jacobian is dense";
  }
  return requests;
}

double Optimality(const VectorFunction& function, Span<const double> x,
                  Span<const double> gradient) {
  double largest = 0;
  for (int64_t column = 0; column < x.size(); ++column) {
    const double slope = gradient[column];
    const bool active = x[column] == (slope > 0 ? function.lower : function.upper)[column];
    if (!active) largest = std::max(largest, std::abs(slope));
  }
  return largest;
}

Result<VectorSolution> SolveVectorFunction(const VectorFunction& function,
                                           const MatrixView& sparsity, Span<double> x,
                                           Options options, Context& context) {
  const auto size = static_cast<size_t>(x.size());
  if (x.empty() || function.rows < 1 || function.lower.size() != size ||
      function.upper.size() != size ||
      (!function.scales.empty() && function.scales.size() != size) ||
      (!function.relative_steps.empty() && function.relative_steps.size() != size)) {
    return InvalidInput("the function needs rows, and parameters that each have their bounds");
  }
  // Each inner iteration would cost a whole Jacobian.
  if (options.polish == Polish::kAuto) options.polish = Polish::kNever;
  options.update_values_for_callback = true;
  return Guard([&]() -> Result<VectorSolution> {
    VectorEvaluator evaluator(function,
                              PatternOf(function.rows, static_cast<int32_t>(size), sparsity));
    VectorSolution solution;
    solution.summary = Minimize(function, evaluator, sparsity.starts.empty(), x, options, context);
    Describe(function, evaluator, x, solution);
    return solution;
  });
}

void WithLinearProblem(int32_t rows, int32_t columns, const MatrixView& matrix,
                       FunctionRef<void(const Problem&)> use) {
  VectorFunction function;
  function.rows = rows;
  function.evaluate = [](auto, Span<double> zeros) { std::fill(zeros.begin(), zeros.end(), 0.0); };
  function.jacobian = [&](auto) { return matrix; };
  function.lower.assign(columns, -HUGE_VAL);
  function.upper.assign(columns, HUGE_VAL);
  VectorEvaluator evaluator(function, PatternOf(rows, columns, matrix));
  const std::vector<double> x(columns);
  std::vector<int32_t> runs(columns + size_t{1});
  std::iota(runs.begin(), runs.end(), 0);
  use(VectorProblem(function, evaluator, x, runs).problem());
}

}  // namespace piazzi::internal
