"""Places cameras and points from bearings alone, from a random start, as GLOMAP does.

A bearing is the direction from a camera to a point, in the world's axes. Each has a scale of its
own, which shrinks to zero for an outlier, and so bounds its error.
"""

from typing import Any

import numpy as np

import piazzi

random = np.random.default_rng(1)
true_centres = random.uniform(-10, 10, (30, 3))
true_points = random.uniform(-20, 20, (300, 3))
camera, point = np.nonzero(random.random((30, 300)) < 0.3)
bearings = true_points[point] - true_centres[camera] + random.normal(0, 0.02, (len(point), 3))
bearings[::50] = random.normal(size=bearings[::50].shape)  # Outliers.
bearings /= np.linalg.norm(bearings, axis=1, keepdims=True)


def bearing_error(centres: Any, points: Any, scales: Any, bearings: Any) -> Any:
    return bearings - scales * (points - centres)


problem = piazzi.Problem()
centres = problem.add_variables(random.uniform(-1, 1, (30, 3)))
points = problem.add_variables(random.uniform(-1, 1, (300, 3)))
scales = problem.add_variables(np.ones((len(bearings), 1)))
problem.set_bounds(scales, lower=1e-5)
problem.add_residuals(
    bearing_error,
    centres[camera],
    points[point],
    scales,
    data=bearings,
    loss="huber",
    loss_scale=0.01,
)
result = problem.solve()
print(result.summary, *result.summary.warnings)

# Bearings leave the origin and the unit of length free.
found, truth = (each - each.mean(axis=0) for each in (centres.values, true_centres))
found *= np.linalg.norm(truth) / np.linalg.norm(found)
print(f"The cameras are within {np.linalg.norm(found - truth, axis=1).max():.3f} metres.")
