#include <initializer_list>

#include "piazzi/solver/options.h"
#include "piazzi/solver/summary.h"

namespace piazzi {
namespace {

template <typename Enum>
const char* Pick(Enum value, std::initializer_list<const char*> names) {
  const auto index = static_cast<size_t>(value);
  return index < names.size() ? names.begin()[index] : "unknown";
}

}  // namespace

const char* Name(Device device) { return Pick(device, {"auto", "cpu", "gpu"}); }
const char* Name(Evaluation evaluation) { return Pick(evaluation, {"auto", "host", "device"}); }
const char* Name(Precision precision) { return Pick(precision, {"auto", "mixed", "double"}); }

const char* Name(LinearSolver solver) {
  return Pick(solver, {"auto", "cgnr", "iterative_schur", "dense_schur", "sparse_schur",
                       "dense_cholesky", "sparse_cholesky", "dense_qr"});
}

const char* Name(Termination termination) {
  return Pick(termination, {"converged", "max_iterations", "time_limit", "interrupted", "stalled"});
}

}  // namespace piazzi
