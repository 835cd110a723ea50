// Scans a phantom with few photons and few views, and reconstructs it in two ways.
#include <cmath>
#include <cstdio>

#include "piazzi/problems/tomography/phantom.h"
#include "piazzi/problems/tomography/reconstruct.h"

namespace ct = piazzi::tomography;

int main() {
  ct::Orbit orbit;
  orbit.beam = ct::Beam::kFan;
  orbit.angles = ct::EvenAngles(45, 2 * M_PI);
  orbit.columns = 128;
  orbit.pixel_width = 2.4;
  orbit.source_to_axis = 1000;
  orbit.source_to_detector = 1500;

  ct::Scan scan;
  scan.geometry = *ct::MakeGeometry(orbit);
  const ct::Phantom head = ct::HeadPhantom(scan.geometry.grid, 0.05);
  scan.projections = *ct::ProjectPhantom(head, scan.geometry);
  if (!ct::AddPhotonNoise(scan, 1e4, 1).ok()) return 1;
  const std::vector<float> truth = *ct::SamplePhantom(head, scan.geometry.grid, 3);

  for (const ct::Method method : {ct::Method::kFbp, ct::Method::kLeastSquares}) {
    ct::ReconstructOptions options;
    options.method = method;
    const piazzi::Result<ct::Reconstruction> result = ct::Reconstruct(scan, options);
    if (!result.ok()) {
      std::fprintf(stderr, "%s\n", result.status().message().c_str());
      return 1;
    }
    double error = 0, size = 0;
    for (size_t i = 0; i < truth.size(); ++i) {
      error += std::pow(result->volume[i] - truth[i], 2);
      size += std::pow(truth[i], 2);
    }
    std::printf("%s: relative error %.3f\n", ct::Name(method), std::sqrt(error / size));
  }
}
