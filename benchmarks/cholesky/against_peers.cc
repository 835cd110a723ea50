// Times the host's Cholesky factorisations beside LAPACK's and CHOLMOD's, in milliseconds.
//
//   benchmark_cholesky            dense matrices
//   benchmark_cholesky G2O...     the patterns of those graphs, and a band
#include <cholmod.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>

#include "benchmarks/cholesky/systems.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "piazzi/base/context.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" void dpotrf_(const char*, const int*, double*, const int*, int*);
extern "C" void spotrf_(const char*, const int*, float*, const int*, int*);
// NOLINTEND(readability-identifier-naming)

namespace piazzi::benchmarks {
namespace {

using internal::FactorPrecision;
using internal::FillOrdering;
using internal::SparseAnalysis;

// From a dense copy of the matrix, at the better of its two triangles.
template <typename T, typename Potrf>
double TimeLapack(const System& system, Potrf potrf) {
  const auto order = static_cast<int>(system.pattern.order());
  std::vector<T> matrix(int64_t{order} * order), factor;
  system.ForEachEntry([&](int64_t row, int64_t column, int64_t index) {
    matrix[row + column * order] = matrix[column + row * order] =
        static_cast<T>(system.values[index]);
  });
  const auto time = [&](const char* triangle) {
    return Milliseconds([&] {
      int verdict = 0;
      factor = matrix;
      potrf(triangle, &order, factor.data(), &order, &verdict);
    });
  };
  return std::min(time("L"), time("U"));
}

void CompareDense(Context& one, Context& all) {
  std::printf(
      "| Order | LAPACK FP64 | FP64 | Threaded | Solve | LAPACK FP32 | FP32 | Threaded | Solve |\n"
      "|---|---|---|---|---|---|---|---|---|\n");
  for (const int blocks : {1, 4, 16, 49, 93, 257}) {
    const System system = BandSystem(blocks, blocks);
    std::printf("| %d |", 9 * blocks);
    for (const FactorPrecision precision : {FactorPrecision::kDouble, FactorPrecision::kFloat}) {
      const auto time = [&](Context& context) {
        const auto cholesky = internal::MakeSparseCholesky(
            context.host(), system.pattern.view(), internal::AnalyzeAsDense(system.pattern.view()),
            precision);
        return TimeFactorization(context.host(), *cholesky, precision, system);
      };
      const double lapack = precision == FactorPrecision::kDouble
                                ? TimeLapack<double>(system, dpotrf_)
                                : TimeLapack<float>(system, spotrf_);
      const Times alone = time(one);
      std::printf(" %.3g | %.3g | %.3g | %.2g |", lapack, alone.factor, time(all).factor,
                  alone.solve);
    }
    std::printf("\n");
  }
}

struct SparseTimes : Times {
  double analysis = 0;
};

// CHOLMOD gets the matrix already in our order of the blocks, and in the triangle that it prefers.
// So its analysis leaves out the ordering, and its factorisation and solve permute nothing.
SparseTimes TimeCholmod(const System& system, const SparseAnalysis& analysis, int method) {
  const int64_t order = system.pattern.order();
  std::vector<int> position(order);
  int next = 0;
  for (const int32_t block : analysis.block_at) {
    const auto& first_row = system.pattern.first_row;
    for (int64_t row = first_row[block]; row < first_row[block + 1]; ++row) position[row] = next++;
  }
  cholmod_common common;
  cholmod_start(&common);
  common.supernodal = method;
  common.nmethods = 1;
  common.method[0].ordering = CHOLMOD_NATURAL;
  common.postorder = 0;
  cholmod_triplet* entries =
      cholmod_allocate_triplet(order, order, system.values.size(),
                               method == CHOLMOD_SUPERNODAL ? -1 : 1, CHOLMOD_REAL, &common);
  system.ForEachEntry([&](int64_t row, int64_t column, int64_t index) {
    static_cast<int*>(entries->i)[entries->nnz] = position[row];
    static_cast<int*>(entries->j)[entries->nnz] = position[column];
    static_cast<double*>(entries->x)[entries->nnz++] = system.values[index];
  });
  cholmod_sparse* matrix = cholmod_triplet_to_sparse(entries, 0, &common);
  cholmod_dense *b = cholmod_zeros(order, 1, CHOLMOD_REAL, &common), *x = nullptr;
  for (int64_t i = 0; i < order; ++i) static_cast<double*>(b->x)[position[i]] = system.row_sums[i];

  SparseTimes times;
  cholmod_factor* factor = nullptr;
  times.analysis = Milliseconds([&] {
    cholmod_free_factor(&factor, &common);
    factor = cholmod_analyze(matrix, &common);
  });
  times.factor = Milliseconds([&] { cholmod_factorize(matrix, factor, &common); });
  times.solve = Milliseconds([&] {
    cholmod_free_dense(&x, &common);
    x = cholmod_solve(CHOLMOD_A, factor, b, &common);
  });
  const auto* solution = static_cast<const double*>(x->x);
  CheckSolution({solution, solution + order}, FactorPrecision::kDouble);

  cholmod_free_dense(&x, &common);
  cholmod_free_dense(&b, &common);
  cholmod_free_factor(&factor, &common);
  cholmod_free_sparse(&matrix, &common);
  cholmod_free_triplet(&entries, &common);
  cholmod_finish(&common);
  return times;
}

SparseTimes TimeCholmodAtItsBest(const System& system, const SparseAnalysis& analysis) {
  constexpr double kMaxSimplicialFlops = 2e8;
  const SparseTimes supernodal = TimeCholmod(system, analysis, CHOLMOD_SUPERNODAL);
  if (analysis.flops > kMaxSimplicialFlops) return supernodal;
  const SparseTimes simplicial = TimeCholmod(system, analysis, CHOLMOD_SIMPLICIAL);
  return simplicial.factor < supernodal.factor ? simplicial : supernodal;
}

void CompareSparse(Context& one, Context& all, const System& system) {
  const internal::BlockPatternView pattern = system.pattern.view();
  SparseAnalysis analysis;
  const double analysis_time = Milliseconds([&] {
    analysis = internal::AnalyzePattern(pattern);
    internal::MakeSparseCholesky(one.host(), pattern, analysis, FactorPrecision::kDouble);
  });
  const auto time = [&](Context& context, FactorPrecision precision) {
    const auto cholesky =
        internal::MakeSparseCholesky(context.host(), pattern, analysis, precision);
    return TimeFactorization(context.host(), *cholesky, precision, system);
  };
  const Times ours = time(one, FactorPrecision::kDouble);
  const SparseTimes peer = TimeCholmodAtItsBest(system, analysis);
  std::printf("| %s | %s | %.0f | %.3g / %.3g | %.3g / %.3g | %.2g / %.2g | %.3g | %.3g |\n",
              system.name.c_str(), analysis.ordering == FillOrdering::kAmd ? "AMD" : "METIS",
              analysis.flops / 1e6, analysis_time, peer.analysis, ours.factor, peer.factor,
              ours.solve, peer.solve, time(one, FactorPrecision::kFloat).factor,
              time(all, FactorPrecision::kDouble).factor);
}

void Run(const std::vector<std::string>& paths) {
  Context one({1}), all;
  if (paths.empty()) return CompareDense(one, all);
  std::printf(
      "| Pattern | Ordering | Mflop | Analysis | Factor | Solve | FP32 | Threaded |\n"
      "|---|---|---|---|---|---|---|---|\n");
  for (const std::string& path : paths) CompareSparse(one, all, PoseGraphSystem(path));
  CompareSparse(one, all, BandSystem(1723, 20));
}

}  // namespace
}  // namespace piazzi::benchmarks

int main(int argc, char** argv) try {
  piazzi::benchmarks::Run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
