// Some programs include this by name.
#pragma once

#include "ceres/internal/config.h"
