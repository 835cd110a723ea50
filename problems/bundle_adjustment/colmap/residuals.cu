#include "piazzi/evaluation/compile.h"
#include "problems/bundle_adjustment/colmap/residuals.h"

namespace colmap = piazzi::internal::colmap;

PIAZZI_COMPILE_RESIDUAL(colmap::NarrowCamera, 7, 2, 3);
PIAZZI_COMPILE_RESIDUAL(colmap::MediumCamera, 7, 6, 3);
PIAZZI_COMPILE_RESIDUAL(colmap::WideCamera, 7, 12, 3);
PIAZZI_COMPILE_RESIDUAL(colmap::MediumMountedCamera, 7, 7, 6, 3);
PIAZZI_COMPILE_RESIDUAL(colmap::AnyCamera, 7, 7, colmap::kMaxTerms, 3);
PIAZZI_COMPILE_RESIDUAL(colmap::CentreError, 7, 7);
PIAZZI_COMPILE_RESIDUAL(colmap::PointError, 3);
