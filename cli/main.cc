#include "cli/commands.h"

int main(int argc, char** argv) {
  namespace cli = piazzi::cli;
  cli::Command generate;
  generate.name = "generate";
  generate.help = "Write a synthetic problem";
  generate.subcommands = {
      cli::GeneratePhotosCommand(),
      cli::GenerateStreetCommand(),
#ifdef PIAZZI_IMAGING
      cli::GenerateScanCommand(),
#endif
  };

  cli::Command program;
  program.name = "piazzi";
  program.help = "Sparse nonlinear least squares on the CPU and the GPU";
  program.subcommands = {
      cli::SolveCommand(),
#ifdef PIAZZI_IMAGING
      cli::ReconstructCommand(),
      cli::DeconvolveCommand(),
#endif
      generate,
      cli::InfoCommand(),
      cli::TuneCommand(),
  };
  return cli::RunCommandLine(program, argc, argv);
}
