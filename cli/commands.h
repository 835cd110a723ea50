// The subcommands of `piazzi`.
#pragma once

#include "cli/command.h"

namespace piazzi::cli {

Command SolveCommand();
Command InfoCommand();

// The kinds of `piazzi generate`.
Command GeneratePhotosCommand();
Command GenerateStreetCommand();

}  // namespace piazzi::cli
