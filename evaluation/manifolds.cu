// The manifolds that the library holds, for the GPU.
#include "piazzi/evaluation/compile.h"
#include "piazzi/evaluation/manifolds.h"

PIAZZI_COMPILE_MANIFOLD(piazzi::SO2Manifold);
PIAZZI_COMPILE_MANIFOLD(piazzi::SE2Manifold);
PIAZZI_COMPILE_MANIFOLD(piazzi::SO3Manifold);
PIAZZI_COMPILE_MANIFOLD(piazzi::SE3Manifold);
PIAZZI_COMPILE_MANIFOLD(piazzi::Sim3Manifold);
