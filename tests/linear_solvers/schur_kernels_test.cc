// The passes over a Jacobian with eliminated columns, against plain loops over its residuals. Whole
// solves would hide a wrong preconditioner.
#include "kernels/sparse/schur_kernels.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>
#include <vector>

#include "evaluation/evaluator.h"
#include "linear_solvers/iterative/block_jacobi.h"
#include "piazzi/solver/problem.h"
#include "solver/problem/problem_data.h"
#include "tests/support/environment.h"

namespace piazzi::internal {
namespace {

using Vector = std::vector<double>;

struct Sizes {
  int rows, reduced, eliminated;
  int cameras, points, usual_track, longest_track;
};

// A residual of ones, with cells of rows x reduced and rows x eliminated that FP32 holds exactly.
struct Observation final : ResidualFunction {
  int residual_size() const override { return rows; }
  bool Evaluate(const double* const* /*variables*/, double* residuals,
                double** jacobians) const override {
    std::fill_n(residuals, rows, 1.0);
    if (jacobians == nullptr) return true;
    std::copy(f.begin(), f.end(), jacobians[0]);
    std::copy(e.begin(), e.end(), jacobians[1]);
    return true;
  }

  int rows = 0, camera = 0;
  Vector f, e;
};

// y += A x, or with `transposed` y += A'x, for a row-major A.
void AddProduct(const Vector& a, int rows, bool transposed, const double* x, double* y) {
  const int columns = static_cast<int>(a.size()) / rows;
  for (int k = 0; k < rows * columns; ++k) {
    const int r = k / columns, c = k % columns;
    y[transposed ? c : r] += a[k] * x[transposed ? r : c];
  }
}

// By Gaussian elimination.
Vector Solved(Vector matrix, Vector b) {
  const size_t n = b.size();
  for (size_t pivot = 0; pivot < n; ++pivot) {
    for (size_t row = 0; row < n; ++row) {
      const double factor = row == pivot ? 0 : matrix[row * n + pivot] / matrix[pivot * (n + 1)];
      for (size_t k = 0; k < n; ++k) matrix[row * n + k] -= factor * matrix[pivot * n + k];
      b[row] -= factor * b[pivot];
    }
  }
  for (size_t k = 0; k < n; ++k) b[k] /= matrix[k * (n + 1)];
  return b;
}

class Scene {
 public:
  static constexpr double kDamping = 0.01;

  explicit Scene(const Sizes& sizes)
      : sizes_(sizes), reduced_(sizes.cameras * sizes.reduced), tracks_(sizes.points) {
    values_.resize(reduced_ + sizes.points * sizes.eliminated);
    std::vector<VariableId> cameras(sizes.cameras);
    for (int i = 0; i < sizes.cameras; ++i) {
      cameras[i] = problem.AddVariable(&values_[int64_t{i} * sizes.reduced], sizes.reduced);
    }
    std::mt19937 random(1);
    const auto draw = [&](int count) {
      Vector entries(count);
      for (double& entry : entries) entry = static_cast<double>(random() % 65) / 16 - 2;
      return entries;
    };
    for (int point = 0; point < sizes.points; ++point) {
      const VariableId id = problem.AddVariable(&values_[ColumnOf(point)], sizes.eliminated);
      const int length = point == 7 ? sizes.longest_track
                                    : 1 + static_cast<int>(random() % (2 * sizes.usual_track - 1));
      for (int view = 0; view < length; ++view) {
        auto observation = std::make_shared<Observation>();
        observation->rows = sizes.rows;
        observation->camera =
            view == 0 ? point % sizes.cameras : static_cast<int>(random() % sizes.cameras);
        observation->f = draw(sizes.rows * sizes.reduced);
        observation->e = draw(sizes.rows * sizes.eliminated);
        const VariableId both[] = {cameras[observation->camera], id};
        problem.AddResidual(observation, both);
        tracks_[point].push_back(observation);
      }
    }
  }

  // For each point, u = C^-1 (start + E'F x). Adds F'(F x - E u) to y.
  Vector Project(const Vector& scale, const Vector& start, const Vector& x, Vector& y) const {
    Vector all;
    for (int point = 0; point < sizes_.points; ++point) {
      Vector u(&start[ColumnOf(point)], &start[ColumnOf(point)] + sizes_.eliminated);
      for (const auto& view : tracks_[point]) {
        AddProduct(view->e, view->rows, true, Reduced(*view, x).data(), u.data());
      }
      u = Solved(Normal(point, scale), u);
      for (double& entry : u) all.push_back(entry = -entry);
      for (const auto& view : tracks_[point]) {
        Vector t = Reduced(*view, x);
        AddProduct(view->e, view->rows, false, u.data(), t.data());
        AddProduct(view->f, view->rows, true, t.data(), &y[FirstOf(*view)]);
      }
    }
    return all;  // Negated.
  }

  // The lower triangles of the sums of F'(I - E C^-1 E')F over each camera's residuals.
  Vector Blocks(const Vector& scale) const {
    const int width = sizes_.reduced;
    Vector blocks(int64_t{reduced_} * width);
    for (int point = 0; point < sizes_.points; ++point) {
      const Vector normal = Normal(point, scale);
      for (const auto& view : tracks_[point]) {
        for (int c = 0; c < width; ++c) {
          Vector t(view->rows), u(sizes_.eliminated);
          for (int r = 0; r < view->rows; ++r) t[r] = view->f[r * width + c];
          AddProduct(view->e, view->rows, true, t.data(), u.data());
          u = Solved(normal, u);
          for (double& entry : u) entry = -entry;
          AddProduct(view->e, view->rows, false, u.data(), t.data());
          AddProduct(view->f, view->rows, true, t.data(), &blocks[(FirstOf(*view) + c) * width]);
        }
      }
    }
    return Lower(blocks);
  }

  Vector Lower(Vector blocks) const {
    const size_t width = sizes_.reduced;
    for (size_t k = 0; k < blocks.size(); ++k) {
      if (k % width > k / width % width) blocks[k] = 0;
    }
    return blocks;
  }

  Problem problem;

 private:
  int64_t ColumnOf(int point) const { return reduced_ + int64_t{point} * sizes_.eliminated; }
  int64_t FirstOf(const Observation& view) const { return int64_t{view.camera} * sizes_.reduced; }

  Vector Reduced(const Observation& view, const Vector& x) const {
    Vector t(view.rows);
    AddProduct(view.f, view.rows, false, &x[FirstOf(view)], t.data());
    return t;
  }

  Vector Normal(int point, const Vector& scale) const {
    const int n = sizes_.eliminated;
    Vector normal(int64_t{n} * n);
    for (int k = 0; k < n; ++k) normal[k * n + k] = kDamping * scale[ColumnOf(point) + k];
    for (const auto& view : tracks_[point]) {
      for (int k = 0; k < view->rows * n * n; ++k) {
        const double* row = &view->e[int64_t{k / (n * n)} * n];
        normal[k % (n * n)] += row[k / n % n] * row[k % n];
      }
    }
    return normal;
  }

  Sizes sizes_;
  int reduced_;
  Vector values_;
  std::vector<std::vector<std::shared_ptr<const Observation>>> tracks_;
};

void ExpectClose(const Vector& actual, const Vector& expected, double share) {
  double largest = 0;
  for (const double entry : expected) largest = std::max(largest, std::abs(entry));
  ASSERT_GT(largest, 0);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t k = 0; k < actual.size(); ++k) {
    ASSERT_NEAR(actual[k], expected[k], share * largest) << "at " << k;
  }
}

// Each block of `inverses` times the damped, symmetric block of `lower` is the identity.
void ExpectInverses(const Vector& lower, const Vector& scale, int64_t size,
                    const Vector& inverses) {
  for (int64_t entry = 0; entry < static_cast<int64_t>(lower.size()); ++entry) {
    const int64_t row = entry / size, r = row % size, c = entry % size, first = (row - r) * size;
    double sum = Scene::kDamping * scale[row] * inverses[entry];
    for (int64_t k = 0; k < size; ++k) {
      sum += lower[first + std::max(r, k) * size + std::min(r, k)] * inverses[first + k * size + c];
    }
    ASSERT_NEAR(sum, r == c ? 1 : 0, 1e-10) << "at " << entry;
  }
}

void CheckPasses(Backend& backend, const Scene& scene, bool single_precision) {
  const Program program = *CompileProgram(scene.problem.data());
  Evaluator evaluator(testing::SharedContext().host(), backend, program,
                      {JacobianForm::kEliminated, single_precision}, false);
  const int64_t columns = program.column_count, reduced = program.reduced_columns();
  const int width = program.eliminated_width();
  Array<double> gradient(backend, columns), scale(backend, columns), y(backend, reduced),
      factors(backend, int64_t{program.eliminated_count()} * width * (width + 1) / 2);
  evaluator.Linearize({gradient.data(), scale.data()});
  Vector squares = scale.ToVector();
  for (double& square : squares) square += 1;
  scale.Upload(squares.data());

  // Whatever is lent comes back.
  const int64_t lent = evaluator.jacobian().bytes() / 8;
  backend.Zero(evaluator.Borrow(lent), lent * 8);
  evaluator.ForEachPage([](const JacobianView&) {});

  const JacobianView& jacobian = evaluator.jacobian().page(0);
  const SystemView system{Scene::kDamping, scale.data(), gradient.data(), factors.data()};
  auto& kernels = backend.kernels<SchurKernels>();
  const double share = single_precision ? 2e-5 : 1e-12;
  const Vector zeros(columns);

  Vector expected(reduced);
  scene.Project(squares, gradient.ToVector(), zeros, expected);
  for (double& entry : expected) entry = -entry;
  BlockJacobi preconditioner(evaluator);
  Array<double>& blocks = preconditioner.values();
  blocks.Zero();
  for (const bool with_blocks : {false, true}) {
    y.Zero();
    kernels.Eliminate(jacobian, system, y.data(), with_blocks ? blocks.data() : nullptr,
                      with_blocks ? blocks.size() : 0, evaluator.scratch());
    ExpectClose(y.ToVector(), expected, share);
  }
  const Vector lower = scene.Lower(blocks.ToVector());
  ExpectClose(lower, scene.Blocks(squares), share);
  preconditioner.Invert(Scene::kDamping, scale.data());
  ExpectInverses(lower, squares, program.groups[0].tangent, blocks.ToVector());

  Vector x(columns);
  for (int64_t j = 0; j < reduced; ++j) {
    x[j] = std::sin(static_cast<double>(1 + j));
    expected[j] = Scene::kDamping * squares[j] * x[j];
  }
  Array<double> step(backend, x);
  scene.Project(squares, zeros, x, expected);
  kernels.Multiply(jacobian, system, true, step.data(), y.data(), nullptr, evaluator.scratch());
  ExpectClose(y.ToVector(), expected, share);

  kernels.BackSubstitute(jacobian, system, step.data(), evaluator.scratch());
  const Vector solved = step.ToVector();
  ExpectClose({solved.begin() + reduced, solved.end()},
              scene.Project(squares, gradient.ToVector(), x, expected), share);
}

using SchurKernelsTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(SchurKernelsTest);

TEST_P(SchurKernelsTest, AgreeWithPlainLoopsAtAnySize) {
  std::vector<Sizes> all = {
      {2, 9, 3, 11, 3000, 3, 900},  // Several windows of records, and a track of several stages.
      {3, 6, 3, 5, 2500, 3, 700},   // The same, with stages that end inside a residual.
      {2, 6, 1, 4, 90, 9, 20},     {1, 2, 2, 60, 100, 2, 2},  {4, 7, 6, 3, 40, 4, 150},
      {2, 5, 16, 3, 50, 12, 30},   {150, 30, 3, 2, 22, 1, 3},
  };
  for (const int reduced : {1, 3, 4, 5, 8, 10, 11, 12, 13, 16, 17, 32, 33}) {
    all.push_back({2, reduced, 3, 4, 70, 6, 40});
  }
  for (const Sizes& sizes : all) {
    const Scene scene(sizes);
    for (const bool single_precision : {true, false}) {
      SCOPED_TRACE(::testing::Message()
                   << sizes.rows << " rows, " << sizes.reduced << " and " << sizes.eliminated
                   << " columns, FP32 " << single_precision);
      CheckPasses(backend(), scene, single_precision);
    }
  }
}

}  // namespace
}  // namespace piazzi::internal
