#include <malloc.h>

#include <cstdio>
#include <cstdlib>

#include "cli/commands.h"
#include "cli/ranks.h"

int main(int argc, char** argv) {
  namespace cli = piazzi::cli;
  // Heaps that grow by the page would make the threads that read a model queue for the kernel.
  constexpr int kHeapStep = 16 << 20;
  mallopt(M_TOP_PAD, kHeapStep);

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
  const int code = cli::RunCommandLine(program, argc, argv);
  if (cli::HasCompany()) return code;  // MPI must end in good order.
  // All files are closed. Destructors, and CUDA's above all, would only free memory.
  std::fflush(nullptr);
  std::_Exit(code);
}
