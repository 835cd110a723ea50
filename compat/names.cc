#include <absl/strings/match.h>

#include <iterator>

#include "ceres/types.h"

namespace ceres {
namespace {

template <typename Enum>
struct Named {
  Enum value;
  const char* name;
};

template <typename Enum, size_t kCount>
const char* NameIn(const Named<Enum> (&names)[kCount], Enum value) {
  for (const auto& entry : names) {
    if (entry.value == value) return entry.name;
  }
  return "UNKNOWN";
}

template <typename Enum, size_t kCount>
bool FindIn(const Named<Enum> (&names)[kCount], const std::string& name, Enum* value) {
  for (const auto& entry : names) {
    if (absl::EqualsIgnoreCase(entry.name, name)) {
      *value = entry.value;
      return true;
    }
  }
  return false;
}

}  // namespace

#define PIAZZI_NAME(value) \
  { value, #value }
#define PIAZZI_NAMES_OF(Enum, ...)                        \
  static constexpr Named<Enum> k##Enum[] = {__VA_ARGS__}; \
  const char* Enum##ToString(Enum type) { return NameIn(k##Enum, type); }
#define PIAZZI_NAMES(Enum, parse, ...) \
  PIAZZI_NAMES_OF(Enum, __VA_ARGS__)   \
  bool parse##Enum(std::string name, Enum* type) { return FindIn(k##Enum, name, type); }

PIAZZI_NAMES(LinearSolverType, StringTo, PIAZZI_NAME(DENSE_NORMAL_CHOLESKY), PIAZZI_NAME(DENSE_QR),
             PIAZZI_NAME(SPARSE_NORMAL_CHOLESKY), PIAZZI_NAME(DENSE_SCHUR),
             PIAZZI_NAME(SPARSE_SCHUR), PIAZZI_NAME(ITERATIVE_SCHUR), PIAZZI_NAME(CGNR))
PIAZZI_NAMES(PreconditionerType, StringTo, PIAZZI_NAME(IDENTITY), PIAZZI_NAME(JACOBI),
             PIAZZI_NAME(SCHUR_JACOBI), PIAZZI_NAME(SCHUR_POWER_SERIES_EXPANSION),
             PIAZZI_NAME(CLUSTER_JACOBI), PIAZZI_NAME(CLUSTER_TRIDIAGONAL), PIAZZI_NAME(SUBSET))
PIAZZI_NAMES(VisibilityClusteringType, StringTo, PIAZZI_NAME(CANONICAL_VIEWS),
             PIAZZI_NAME(SINGLE_LINKAGE))
PIAZZI_NAMES(SparseLinearAlgebraLibraryType, StringTo, PIAZZI_NAME(SUITE_SPARSE),
             PIAZZI_NAME(CX_SPARSE), PIAZZI_NAME(EIGEN_SPARSE), PIAZZI_NAME(ACCELERATE_SPARSE),
             PIAZZI_NAME(CUDA_SPARSE), PIAZZI_NAME(NO_SPARSE))
PIAZZI_NAMES(DenseLinearAlgebraLibraryType, StringTo, PIAZZI_NAME(EIGEN), PIAZZI_NAME(LAPACK),
             PIAZZI_NAME(CUDA))
PIAZZI_NAMES(LinearSolverOrderingType, StringTo, PIAZZI_NAME(AMD), PIAZZI_NAME(NESDIS))
PIAZZI_NAMES(LoggingType, Stringto, PIAZZI_NAME(SILENT), PIAZZI_NAME(PER_MINIMIZER_ITERATION))
PIAZZI_NAMES(MinimizerType, StringTo, PIAZZI_NAME(LINE_SEARCH), PIAZZI_NAME(TRUST_REGION))
PIAZZI_NAMES(LineSearchDirectionType, StringTo, PIAZZI_NAME(STEEPEST_DESCENT),
             PIAZZI_NAME(NONLINEAR_CONJUGATE_GRADIENT), PIAZZI_NAME(LBFGS), PIAZZI_NAME(BFGS))
PIAZZI_NAMES(NonlinearConjugateGradientType, StringTo, PIAZZI_NAME(FLETCHER_REEVES),
             PIAZZI_NAME(POLAK_RIBIERE), PIAZZI_NAME(HESTENES_STIEFEL))
PIAZZI_NAMES(LineSearchType, StringTo, PIAZZI_NAME(ARMIJO), PIAZZI_NAME(WOLFE))
PIAZZI_NAMES(LineSearchInterpolationType, StringTo, PIAZZI_NAME(BISECTION), PIAZZI_NAME(QUADRATIC),
             PIAZZI_NAME(CUBIC))
PIAZZI_NAMES(TrustRegionStrategyType, StringTo, PIAZZI_NAME(LEVENBERG_MARQUARDT),
             PIAZZI_NAME(DOGLEG))
PIAZZI_NAMES(DoglegType, StringTo, PIAZZI_NAME(TRADITIONAL_DOGLEG), PIAZZI_NAME(SUBSPACE_DOGLEG))
PIAZZI_NAMES_OF(TerminationType, PIAZZI_NAME(CONVERGENCE), PIAZZI_NAME(NO_CONVERGENCE),
                PIAZZI_NAME(FAILURE), PIAZZI_NAME(USER_SUCCESS), PIAZZI_NAME(USER_FAILURE))
PIAZZI_NAMES(DumpFormatType, Stringto, PIAZZI_NAME(CONSOLE), PIAZZI_NAME(TEXTFILE))
PIAZZI_NAMES(NumericDiffMethodType, StringTo, PIAZZI_NAME(CENTRAL), PIAZZI_NAME(FORWARD),
             PIAZZI_NAME(RIDDERS))
PIAZZI_NAMES(CovarianceAlgorithmType, StringTo, PIAZZI_NAME(DENSE_SVD), PIAZZI_NAME(SPARSE_QR))

bool IsSchurType(LinearSolverType type) {
  return type == DENSE_SCHUR || type == SPARSE_SCHUR || type == ITERATIVE_SCHUR;
}

bool IsSparseLinearAlgebraLibraryTypeAvailable(SparseLinearAlgebraLibraryType /*type*/) {
  return true;
}

bool IsDenseLinearAlgebraLibraryTypeAvailable(DenseLinearAlgebraLibraryType /*type*/) {
  return true;
}

}  // namespace ceres
