#include "piazzi/evaluation/compile.h"
#include "stereo.h"

PIAZZI_COMPILE_RESIDUAL(Stereo, 6, 3);  // The functor, and the sizes of its variables.
