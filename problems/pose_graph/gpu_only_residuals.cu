// The ready residuals whose evaluation is a small part of a solve on the CPU, for the GPU alone.
#ifdef __CUDACC__
#include "piazzi/evaluation/compile.h"
#include "piazzi/problems/pose_graph/positioning.h"
#include "piazzi/problems/pose_graph/residuals.h"

PIAZZI_COMPILE_RESIDUAL(piazzi::VectorPrior<1>, 1);
PIAZZI_COMPILE_RESIDUAL(piazzi::VectorPrior<2>, 2);
PIAZZI_COMPILE_RESIDUAL(piazzi::VectorPrior<3>, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::Prior<piazzi::SE2>, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::Prior<piazzi::SO3>, 4);
PIAZZI_COMPILE_RESIDUAL(piazzi::Prior<piazzi::SE3>, 7);
PIAZZI_COMPILE_RESIDUAL(piazzi::Between<piazzi::SE2>, 3, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::Between<piazzi::SO3>, 4, 4);
PIAZZI_COMPILE_RESIDUAL(piazzi::Between<piazzi::SE3>, 7, 7);
PIAZZI_COMPILE_RESIDUAL(piazzi::Landmark<piazzi::SE2>, 3, 2);
PIAZZI_COMPILE_RESIDUAL(piazzi::Landmark<piazzi::SE3>, 7, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::Prior<piazzi::Sim3>, 8);
PIAZZI_COMPILE_RESIDUAL(piazzi::Between<piazzi::Sim3>, 8, 8);
PIAZZI_COMPILE_RESIDUAL(piazzi::Position<piazzi::SE2>, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::Position<piazzi::SE3>, 7);
PIAZZI_COMPILE_RESIDUAL(piazzi::Bearing<piazzi::SE2>, 3, 2);
PIAZZI_COMPILE_RESIDUAL(piazzi::Bearing<piazzi::SE3>, 7, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::Distance<2>, 2, 2);
PIAZZI_COMPILE_RESIDUAL(piazzi::Distance<2>, 3, 2);
PIAZZI_COMPILE_RESIDUAL(piazzi::Distance<2>, 3, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::Distance<3>, 3, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::Distance<3>, 7, 3);
PIAZZI_COMPILE_RESIDUAL(piazzi::Distance<3>, 7, 7);
#endif
