// The subcommands of `piazzi`.
#pragma once

#include "cli/command.h"

namespace piazzi::cli {

Command SolveCommand();
Command InfoCommand();
Command ReconstructCommand();

// The kinds of `piazzi generate`.
Command GeneratePhotosCommand();
Command GenerateStreetCommand();
Command GenerateScanCommand();

}  // namespace piazzi::cli
