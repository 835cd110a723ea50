#include "cli/commands.h"

int main(int argc, char** argv) {
  namespace cli = piazzi::cli;
  cli::Command generate;
  generate.name = "generate";
  generate.help = "Write a synthetic problem";
  generate.subcommands = {
      cli::GeneratePhotosCommand(),
      cli::GenerateStreetCommand(),
  };

  cli::Command program;
  program.name = "piazzi";
  program.help = "Sparse nonlinear least squares on the CPU and the GPU";
  program.subcommands = {
      cli::SolveCommand(),
      generate,
      cli::InfoCommand(),
  };
  return cli::RunCommandLine(program, argc, argv);
}
