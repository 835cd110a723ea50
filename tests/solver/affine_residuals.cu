// Opts in the functors of RandomProblem. Affine<1, 3> and the subset manifold are left out, so that
// some problems mix host and device code.
#include "piazzi/evaluation/compile.h"
#include "piazzi/evaluation/manifolds.h"
#include "tests/solver/affine_residuals.h"

PIAZZI_COMPILE_RESIDUAL(piazzi::testing::Affine<2, 9, 3>, 9, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::testing::Affine<3, 7, 5, 3>, 7, 5, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::testing::Affine<1, 7, 7>, 7, 7);
PIAZZI_COMPILE_MANIFOLD(piazzi::SphereManifold<3>);
