#include "own_cameras.h"
#include "piazzi/evaluation/compile.h"

PIAZZI_COMPILE_RESIDUAL(benchmarks::WideCamera, 10, 3);
PIAZZI_COMPILE_RESIDUAL(benchmarks::SplitCamera, 6, 3, 3);
