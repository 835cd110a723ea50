#include "benchmarks/cholesky/cudss_peer.h"

#include <cudss.h>

#include <cstdlib>
#include <numeric>
#include <stdexcept>

#include "base/array.h"
#include "base/stopwatch.h"

namespace piazzi::benchmarks {
namespace {

using internal::Array;

void Check(cudssStatus_t status) {
  if (status != CUDSS_STATUS_SUCCESS)
    throw std::runtime_error("cuDSS failed with status " + std::to_string(status));
}

struct Rows {
  explicit Rows(const System& system) : start(system.pattern.order() + 2) {
    system.ForEachEntry([&](int64_t row, int64_t, int64_t) { ++start[row + 2]; });
    std::partial_sum(start.begin(), start.end(), start.begin());
    columns.resize(start.back());
    values.resize(start.back());
    system.ForEachEntry([&](int64_t row, int64_t column, int64_t value) {
      columns[start[row + 1]] = static_cast<int32_t>(column);
      values[start[row + 1]++] = system.values[value];
    });
  }

  std::vector<int32_t> start, columns;
  std::vector<double> values;
};

}  // namespace

Times TimeCudss(internal::GpuBackend& gpu, const System& system,
                const std::vector<int32_t>* block_at) {
  const Rows rows(system);
  const int64_t order = system.pattern.order();
  const Array<int32_t> start(gpu, rows.start), columns(gpu, rows.columns);
  const Array<double> values(gpu, rows.values), b(gpu, system.row_sums), x(gpu, order);
  cudssHandle_t handle = nullptr;
  cudssConfig_t config = nullptr;
  cudssData_t data = nullptr;
  cudssMatrix_t matrix = nullptr, right = nullptr, solution = nullptr;
  Check(cudssCreate(&handle));
  Check(cudssSetStream(handle, static_cast<cudaStream_t>(gpu.stream())));
  if (std::getenv("CUDSS_THREADING_LIB") != nullptr) Check(cudssSetThreadingLayer(handle, nullptr));
  Check(cudssConfigCreate(&config));
  const int yes = 1;
  Check(cudssConfigSet(config, CUDSS_CONFIG_DETERMINISTIC_MODE, &yes, sizeof(yes)));
  Check(cudssDataCreate(handle, &data));
  if (block_at != nullptr) {
    std::vector<int32_t> permutation;
    for (const int32_t block : *block_at) {
      for (int64_t row = system.pattern.first_row[block]; row < system.pattern.first_row[block + 1];
           ++row) {
        permutation.push_back(static_cast<int32_t>(row));
      }
    }
    Check(cudssDataSet(handle, data, CUDSS_DATA_USER_PERM, permutation.data(),
                       order * sizeof(int32_t)));
  }
  Check(cudssMatrixCreateCsr(&matrix, order, order, values.size(), start.data(), nullptr,
                             columns.data(), values.data(), CUDA_R_32I, CUDA_R_32I, CUDA_R_64F,
                             CUDSS_MTYPE_SPD, CUDSS_MVIEW_LOWER, CUDSS_BASE_ZERO));
  Check(cudssMatrixCreateDn(&right, order, 1, order, b.data(), CUDA_R_64F, CUDSS_LAYOUT_COL_MAJOR));
  Check(cudssMatrixCreateDn(&solution, order, 1, order, x.data(), CUDA_R_64F,
                            CUDSS_LAYOUT_COL_MAJOR));
  const auto run = [&](int phase) {
    Check(cudssExecute(handle, phase, config, data, matrix, solution, right));
    gpu.Synchronize();
  };

  Times times;
  const internal::Stopwatch stopwatch;
  run(CUDSS_PHASE_ANALYSIS);
  times.analysis = 1e3 * stopwatch.seconds();
  times.factor = Milliseconds([&] { run(CUDSS_PHASE_FACTORIZATION); });
  times.solve = Milliseconds([&] { run(CUDSS_PHASE_SOLVE); });
  CheckSolution(x.ToVector(), internal::FactorPrecision::kDouble);
  for (cudssMatrix_t each : {matrix, right, solution}) cudssMatrixDestroy(each);
  cudssDataDestroy(handle, data);
  cudssConfigDestroy(config);
  cudssDestroy(handle);
  return times;
}

}  // namespace piazzi::benchmarks
