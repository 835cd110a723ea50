#include "problems/pose_graph/outliers/influence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "piazzi/math/internal/small_cholesky.h"
#include "solver/linearization/normal_equations.h"
#include "solver/linearization/subset_jacobian.h"
#include "solver/problem/vectorized_batches.h"

namespace piazzi::internal {
namespace {

// Each unknown is damped by this share of its diagonal, so that a free one has a variance too.
constexpr double kMinDamping = 1e-14;
// A prediction with more than this times a suspect's own variance comes from that damping.
constexpr double kMaxVariance = 1e10;
// The simulations cannot tell the shape of a covariance with more rows, but only its size.
constexpr int kMaxRows = 12;

// One number in each simulation, and then in the fit of the real residuals.
using Samples = std::array<double, kSimulations + 1>;

void AddScaled(double factor, const Samples& x, Samples& sum) {
  for (size_t k = 0; k < sum.size(); ++k) sum[k] += factor * x[k];
}

double MeanProduct(const Samples& a, const Samples& b) {
  double sums[4] = {};
  for (int k = 0; k < kSimulations; k += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += a[k + lane] * b[k + lane];
  }
  return (sums[0] + sums[1] + sums[2] + sums[3]) / kSimulations;
}

// Noise of 1 or -1 by each bit, followed by `real`.
Samples Noise(uint32_t bits, double real) {
  Samples noise;
  for (int k = 0; k < kSimulations; ++k) noise[k] = (bits >> k & 1) != 0 ? 1 : -1;
  noise.back() = real;
  return noise;
}

// Walsh's functions, which keep the noise in the rows of a residual exactly orthogonal.
uint32_t Walsh(int row) {
  constexpr uint32_t kWaves[] = {0xaaaaaaaa, 0xcccccccc, 0xf0f0f0f0, 0xff00ff00, 0xffff0000};
  uint32_t bits = 0;
  for (int k = 0; k < 5; ++k) bits ^= (row >> k & 1) != 0 ? kWaves[k] : 0;
  return bits;
}

// Replaces a packed matrix by its inverse factor, and returns the logarithm of its determinant.
double InvertAndMeasure(int size, double* triangle) {
  InvertPackedFactor(size, triangle);
  double product = 1;
  for (int row = 0; row < size; ++row) product *= triangle[InTriangle(row, row)];
  return -2 * std::log(product);
}

// `errors` has the real error after the simulated ones. If `fitted`, they are what a fit to them
// leaves. Otherwise they are predicted, and the simulated ones lack the suspect's own noise.
Prediction Judge(const Samples* errors, int rows, bool fitted) {
  const double own = fitted ? 0.01 / kMaxVariance : 1;
  Prediction prediction;
  prediction.rows = rows;
  if (rows > kMaxRows) {
    double variance = own;
    for (int a = 0; a < rows; ++a) {
      variance += MeanProduct(errors[a], errors[a]) / rows;
      prediction.square += errors[a].back() * errors[a].back();
    }
    prediction.square /= variance;
    prediction.volume = rows * std::abs(std::log(variance));
    prediction.checked = std::max(variance, 1 / variance) < kMaxVariance;
    return prediction;
  }
  double factor[TriangleSize(kMaxRows)], direction[kMaxRows], spread = 0;
  for (int a = 0; a < rows; ++a) {
    for (int b = 0; b <= a; ++b) factor[InTriangle(a, b)] = MeanProduct(errors[a], errors[b]);
    spread += factor[InTriangle(a, a)] += own;
    direction[a] = errors[a].back();
  }
  prediction.volume = (fitted ? -1 : 1) * InvertAndMeasure(rows, factor);
  if (fitted) spread = std::inner_product(factor, factor + TriangleSize(rows), factor, 0.0);
  prediction.checked = spread < kMaxVariance;
  SolveSmall(rows, factor, direction);
  Samples along{};
  for (int a = 0; a < rows; ++a) AddScaled(direction[a], errors[a], along);
  prediction.square = std::isfinite(along.back()) ? std::max(along.back(), 0.0) : HUGE_VAL;
  const double length = std::sqrt(kSimulations * MeanProduct(along, along));
  for (int k = 0; k < kSimulations && length > 0; ++k) {
    prediction.signature[k] = static_cast<float>(along[k] / length);
  }
  return prediction;
}

// The row-major derivatives of a residual by one variable's tangent vector.
struct Cell {
  const double* values;
  int64_t column;  // Negative for a constant variable.
  int width;
};

struct Residual {
  const double* values = nullptr;
  Span<const Cell> cells;
  int rows = 0;
  bool finite = true;
};

// Of the information that a cell gives on its variable, or on as much of it as it has rows for.
double LogInformation(const Cell& cell, int rows) {
  constexpr double kMinShare = 1e-8;  // Of the trace, for directions that it does not measure.
  if (rows > kMaxRows) return 0;
  double square[TriangleSize(kMaxRows)], trace = 0;
  for (int a = 0; a < rows; ++a) {
    const double* row = cell.values + a * cell.width;
    for (int b = 0; b <= a; ++b) {
      square[InTriangle(a, b)] =
          std::inner_product(row, row + cell.width, cell.values + b * cell.width, 0.0);
    }
    trace += square[InTriangle(a, a)];
  }
  if (!(trace > 0)) return 0;
  for (int a = 0; a < rows; ++a) square[InTriangle(a, a)] += kMinShare * trace;
  return InvertAndMeasure(rows, square);
}

}  // namespace

class Influence::State {
 public:
  State(Backend& host, const ProblemData& data, Span<const ResidualId> suspects)
      : host_(host),
        data_(data),
        blocks_(NumberVariables(data, true)),
        lists_(SelectResiduals(data, [](const ResidualSet&, int32_t) { return true; })),
        jacobian_(host, data),
        first_residual_(data.residual_sets.size()) {
    for (const ResidualList& list : lists_) {
      first_residual_[list.set] = residual_count();
      residuals_.resize(residuals_.size() + list.positions.size());
    }
    for (const ResidualId id : suspects) {
      suspects_.push_back(first_residual_[id.set] + data.Find(id)->Position(id.index));
    }
    for (const VariableId id : blocks_.variables())
      first_column_.push_back(order() + data.Find(id)->tangent);
    std::mt19937 random;
    seeds_.resize(residual_count() + order());
    for (uint32_t& seed : seeds_) seed = random();
  }

  int64_t suspect_count() const { return static_cast<int64_t>(suspects_.size()); }

  void Update(const std::vector<bool>& accepted) {
    Linearize();
    used_ = Used(accepted);
    const BlockPattern pattern = Pattern(used_);
    const std::vector<double> matrix = NormalMatrix(pattern);
    const auto cholesky =
        MakeSparseCholesky(host_, pattern.view(), Analyze(pattern), FactorPrecision::kDouble);
    const std::vector<double> diagonal = Diagonal();
    std::vector<double> damped = matrix;
    double damping = kMinDamping;
    for (;; damping *= 100) {
      if (damping > 1) throw Failure(NumericalFailure("the squares of the derivatives overflow"));
      for (int32_t block = 0; block < pattern.blocks(); ++block) {
        const int size = pattern.view().size(block);
        for (int i = 0; i < size; ++i) {
          const int64_t at = pattern.view().Find(block, block) + i * (PaddedWidth(size) + 1);
          damped[at] = matrix[at] + damping * diagonal[pattern.first_row[block] + i];
        }
      }
      if (cholesky->Factor(damped.data(), 0)) break;
    }
    steps_.assign(order(), {});
    for (int64_t i = 0; i < order(); ++i) {
      AddScaled(std::sqrt(damping * diagonal[i]), Noise(seeds_[residual_count() + i], 0),
                steps_[i]);
    }
    AddGradients();
    SolveAll(*cholesky);
  }

  double FactorFlops(const std::vector<bool>& accepted) const {
    return AnalyzePattern(Pattern(Used(accepted)).view(), FillOrdering::kAmd).flops;
  }

  Prediction Predict(int64_t suspect) const {
    const int64_t index = suspects_[suspect];
    const Residual& residual = residuals_[index];
    if (!residual.finite) return {residual.rows, HUGE_VAL};
    Samples few[kMaxRows];
    std::vector<Samples> many(residual.rows > kMaxRows ? residual.rows : 0);
    Samples* errors = many.empty() ? few : many.data();
    for (int row = 0; row < residual.rows; ++row) errors[row] = Error(index, row);
    Prediction prediction = Judge(errors, residual.rows, used_[index]);
    prediction.gain = prediction.volume;
    prediction.volume -= LogInformation(residual.cells[residual.cells.size() - 1], residual.rows);
    return prediction;
  }

  // The members' errors, projected on those that the shared error would cause, count as one.
  Prediction Predict(const std::vector<SharedError>& group) const {
    const int size = residuals_[suspects_[group[0].suspect]].cells[group[0].slot].width;
    Samples sums[kMaxRows] = {}, errors[kMaxRows] = {};
    double information[TriangleSize(kMaxRows)] = {}, effect[kMaxRows];
    for (const SharedError& member : group) {
      const Residual& residual = residuals_[suspects_[member.suspect]];
      for (int row = 0; row < residual.rows; ++row) {
        const Samples error = Error(suspects_[member.suspect], row);
        const double* derivatives = residual.cells[member.slot].values + row * size;
        for (int a = 0; a < size; ++a) {
          effect[a] = 0;
          for (int k = 0; k < size; ++k) effect[a] += derivatives[k] * member.motion[k * size + a];
          AddScaled(effect[a], error, sums[a]);
          for (int b = 0; b <= a; ++b) information[InTriangle(a, b)] += effect[a] * effect[b];
        }
      }
    }
    for (int a = 0; a < size; ++a) information[InTriangle(a, a)] += 1e-100;
    const double weight = InvertAndMeasure(size, information);
    for (int a = 0; a < size; ++a) {
      for (int b = 0; b <= a; ++b) AddScaled(information[InTriangle(a, b)], sums[b], errors[a]);
    }
    Prediction prediction = Judge(errors, size, true);
    prediction.gain = prediction.volume;
    prediction.volume -= weight;
    return prediction;
  }

 private:
  static SparseAnalysis Analyze(const BlockPattern& pattern) {
    return AnalyzePattern(pattern.view(), FillOrdering::kAuto, FactorForm::kSimplicial);
  }

  int64_t order() const { return first_column_.back(); }
  int64_t residual_count() const { return static_cast<int64_t>(residuals_.size()); }

  void Linearize() {
    size_t count = 0;
    for (const ResidualList& list : lists_) {
      ComputeVectorizedBatch(data_, list.set, true);
      count += list.positions.size() * data_.residual_sets[list.set]->variable_sets.size();
    }
    jacobian_.Linearize(lists_, blocks_, /*losses=*/false);
    cells_.resize(count);
    Cell* cell = cells_.data();
    Residual* residual = residuals_.data();
    for (const BatchView& batch : jacobian_.view().batches) {
      for (int32_t i = 0; i < batch.count; ++i) {
        *residual++ = {jacobian_.Residual(batch, i),
                       {cell, batch.slot_count},
                       batch.rows,
                       jacobian_.IsFinite(batch, i)};
        for (const CellView& slot : jacobian_.view().ReducedSlots(batch)) {
          const int32_t block = slot.index[i];
          *cell++ = {jacobian_.Cell(slot, i), block < 0 ? -1 : first_column_[block], slot.width};
        }
      }
    }
  }

  BlockPattern Pattern(const std::vector<bool>& used) const {
    std::vector<ResidualList> lists;
    for (const auto& [set, positions] : lists_) {
      lists.push_back({set, {}});
      for (const int32_t position : positions) {
        if (used[first_residual_[set] + position]) lists.back().positions.push_back(position);
      }
    }
    return SubsetPattern(host_.threads(), data_, lists, blocks_);
  }

  std::vector<double> NormalMatrix(const BlockPattern& pattern) {
    auto used = used_.cbegin();
    for (const BatchView& batch : jacobian_.view().batches) {
      for (int32_t i = 0; i < batch.count; ++i) {
        if (!*used++) jacobian_.Omit(batch, i);
      }
    }
    std::vector<double> matrix(pattern.value_count());
    jacobian_.AddSquare({pattern.view(), order(), pattern.value_count(), matrix.data()});
    return matrix;
  }

  // Of J'J for all finite residuals, with 1 in place of 0.
  std::vector<double> Diagonal() const {
    std::vector<double> diagonal(order());
    for (const Residual& residual : residuals_) {
      for (const Cell& cell : residual.cells) {
        const double* value = cell.values;
        for (int row = 0; row < residual.rows && residual.finite && cell.column >= 0; ++row) {
          for (int j = 0; j < cell.width; ++j, ++value)
            diagonal[cell.column + j] += *value * *value;
        }
      }
    }
    std::replace(diagonal.begin(), diagonal.end(), 0.0, 1.0);
    return diagonal;
  }

  std::vector<bool> Used(const std::vector<bool>& accepted) const {
    std::vector<bool> used(residual_count());
    for (int64_t i = 0; i < residual_count(); ++i) used[i] = residuals_[i].finite;
    for (size_t i = 0; i < suspects_.size(); ++i) {
      if (!accepted[i]) used[suspects_[i]] = false;
    }
    return used;
  }

  Samples Measured(int64_t index, int row) const {
    return Noise(seeds_[index] ^ Walsh(row), residuals_[index].values[row]);
  }

  void AddGradients() {
    for (int64_t index = 0; index < residual_count(); ++index) {
      const Residual& residual = residuals_[index];
      for (int row = 0; row < residual.rows && used_[index]; ++row) {
        const Samples measured = Measured(index, row);
        for (const Cell& cell : residual.cells) {
          for (int j = 0; j < cell.width && cell.column >= 0; ++j) {
            AddScaled(cell.values[row * cell.width + j], measured, steps_[cell.column + j]);
          }
        }
      }
    }
  }

  // Some sides at a time, so that each pass over the steps uses what it brings to the cache.
  void SolveAll(Factorization& cholesky) {
    constexpr size_t kSides = 11;
    static_assert(Samples().size() % kSides == 0);
    const size_t order = steps_.size();
    std::vector<double> sides((kSides + 1) * order);
    for (size_t first = 0; first < Samples().size() && order > 0; first += kSides) {
      for (size_t i = 0; i < order; ++i) {
        for (size_t k = 0; k < kSides; ++k) sides[(k + 1) * order + i] = steps_[i][first + k];
      }
      for (size_t k = 0; k < kSides; ++k)
        cholesky.Solve(&sides[(k + 1) * order], &sides[k * order]);
      for (size_t i = 0; i < order; ++i) {
        for (size_t k = 0; k < kSides; ++k) steps_[i][first + k] = sides[k * order + i];
      }
    }
  }

  // One row of a residual after each fit.
  Samples Error(int64_t index, int row) const {
    const Residual& residual = residuals_[index];
    Samples error = used_[index] ? Measured(index, row) : Samples{};
    error.back() = residual.values[row];
    for (const Cell& cell : residual.cells) {
      for (int j = 0; j < cell.width && cell.column >= 0; ++j) {
        AddScaled(-cell.values[row * cell.width + j], steps_[cell.column + j], error);
      }
    }
    return error;
  }

  Backend& host_;
  const ProblemData& data_;
  VariableNumbers blocks_;
  std::vector<ResidualList> lists_;
  SubsetJacobian jacobian_;
  std::vector<int64_t> first_residual_, first_column_{0};  // Of each set, and of each block.
  std::vector<Residual> residuals_;
  std::vector<Cell> cells_;
  std::vector<int64_t> suspects_;  // Among the residuals.
  std::vector<uint32_t> seeds_;    // For each residual, and then for each unknown.
  std::vector<bool> used_;
  std::vector<Samples> steps_;  // For each unknown, the negated step of each fit.
};

Influence::Influence(Backend& host, const ProblemData& data, Span<const ResidualId> suspects)
    : state_(std::make_unique<State>(host, data, suspects)) {}
Influence::~Influence() = default;

int64_t Influence::suspect_count() const { return state_->suspect_count(); }
void Influence::Update(const std::vector<bool>& accepted) { state_->Update(accepted); }
double Influence::FactorFlops(const std::vector<bool>& accepted) const {
  return state_->FactorFlops(accepted);
}
Prediction Influence::Predict(int64_t suspect) const { return state_->Predict(suspect); }
Prediction Influence::Predict(const std::vector<SharedError>& group) const {
  return state_->Predict(group);
}

}  // namespace piazzi::internal
