#include "piazzi/solver/batch.h"
#include "tests/solver/batch_fits.h"

PIAZZI_COMPILE_FIT(piazzi::testing::DecaySample, 2);
