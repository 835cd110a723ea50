// Adjusts a COLMAP model robustly, and drops its outliers: example_colmap MODEL OUTPUT
#include <cstdio>

#include "piazzi/problems/bundle_adjustment/colmap_model.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw piazzi::Failure(piazzi::InvalidInput("usage: example_colmap MODEL OUTPUT"));

  piazzi::ColmapModel model = *piazzi::ReadColmap(argv[1]);
  piazzi::ColmapOptions colmap;
  colmap.loss = {piazzi::LossKind::kCauchy, 1};
  colmap.max_error = 4;
  const piazzi::Options options = piazzi::ColmapSolverDefaults();
  const piazzi::Summary summary = *piazzi::Solve(model, options, piazzi::Context(), colmap);
  const piazzi::Status written = piazzi::WriteColmap(model, argv[2]);

  if (!written.ok()) throw piazzi::Failure(written);
  std::printf("%s\nRMS error: %.3f pixels\n", summary.message.c_str(),
              piazzi::Inspect(model)->rms_error);
} catch (const piazzi::Failure& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
