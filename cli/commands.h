// The subcommands of `piazzi`.
#pragma once

#include "cli/command.h"

namespace piazzi::cli {

Command SolveCommand();
Command InfoCommand();
Command ReconstructCommand();
Command DeconvolveCommand();
Command TuneCommand();

// The kinds of `piazzi generate`.
Command GeneratePhotosCommand();
Command GenerateStreetCommand();
Command GenerateScanCommand();

}  // namespace piazzi::cli
