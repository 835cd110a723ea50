"""Reconstructs a noisy cone-beam scan of few views, and compares that with FDK."""

import numpy as np

import piazzi
from piazzi import tomography

angles = np.linspace(0, 2 * np.pi, 36, endpoint=False)
geometry = tomography.orbit(
    angles, columns=64, rows=24, beam="cone", source_to_axis=300, source_to_detector=450
)
scan, truth = tomography.simulate_scan(geometry, attenuation=0.05, photons=20000)

result = piazzi.reconstruct(scan.projections, geometry, weights=scan.weights)
print(result.summary)
result.save_report("tomography.html")

quick = piazzi.reconstruct(scan, method="fbp")
errors = [np.linalg.norm(each.volume - truth) / np.linalg.norm(truth) for each in (quick, result)]
print(f"relative error: FDK {errors[0]:.3f}, least squares {errors[1]:.3f}")
