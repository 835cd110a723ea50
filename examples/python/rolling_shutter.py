"""Adjusts moving cameras whose rows are exposed one after another, and finds how fast they turn."""

from typing import Any

import numpy as np

import piazzi
from piazzi import lie

FOCAL, HEIGHT, READOUT = 800, 1000, 0.03  # Pixels, pixels, and seconds for the whole image.


def project(poses: Any, velocities: Any, points: Any, rows: Any) -> Any:
    delay = READOUT * rows / HEIGHT
    moved = lie.SE3.compose(poses, lie.SE3.exp(delay * velocities))
    local = lie.SE3.local(moved, points)
    return FOCAL * local[:, :2] / local[:, 2:]


def pixel_error(poses: Any, velocities: Any, points: Any, pixels: Any) -> Any:
    return project(poses, velocities, points, pixels[:, 1:]) - pixels


random = np.random.default_rng(1)
true_poses = lie.SE3.exp(random.normal(0, [2, 2, 0.5, 0.1, 0.1, 1], (12, 6)))
true_velocities = random.normal(0, 1, (12, 6))
true_points = random.uniform([-4, -4, 6], [4, 4, 14], (400, 3))
camera, point = np.indices((12, 400)).reshape(2, -1)
pixels = np.zeros((len(camera), 2))
for _ in range(20):  # The row that sees a point depends on where the camera is by then.
    pixels = project(true_poses[camera], true_velocities[camera], true_points[point], pixels[:, 1:])
pixels += random.normal(0, 0.3, pixels.shape)

problem = piazzi.Problem()
poses = problem.add_variables(true_poses, manifold="se3")
velocities = problem.add_variables(np.zeros((12, 6)))
points = problem.add_variables(true_points + random.normal(0, 0.2, (400, 3)))
problem.set_constant(poses[:2])
problem.add_residuals(pixel_error, poses[camera], velocities[camera], points[point], data=pixels)
result = problem.solve()
print(result.summary, *result.summary.warnings)

error = np.sqrt(np.mean((velocities.values - true_velocities)[:, 3:] ** 2))
print(f"The rates of turn are within {error:.3f} radians a second.")
