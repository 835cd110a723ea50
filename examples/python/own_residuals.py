"""Finds a radio beacon from a robot's odometry and its ranges to it."""

import numpy as np
from numpy.typing import NDArray

import piazzi

Floats = NDArray[np.float64]
random = np.random.default_rng(1)
headings = np.linspace(0, np.pi, 40)
path = np.column_stack([5 * np.sin(headings), 5 - 5 * np.cos(headings), headings])
odometry = path[1] + random.normal(0, 0.002, (39, 3))
ranges = np.hypot(*(path[:, :2] - [2, 7]).T) + random.normal(0, 0.02, 40)
guess = path + random.normal(0, 0.2, path.shape) * (headings > 0)[:, None]


def range_error(poses: Floats, beacons: Floats, measured: Floats) -> Floats:
    return np.asarray((np.linalg.norm(poses[:, :2] - beacons, axis=1) - measured) / 0.02)


problem = piazzi.Problem()
poses = problem.add_variables(guess, manifold="se2", name="poses")
beacon = problem.add_variables([0.0, 5.0], name="beacon")
problem.set_constant(poses[0])
problem.add_residuals(
    piazzi.residuals.Between(),
    poses[:-1],
    poses[1:],
    data=odometry,
    sqrt_information=np.eye(3) / 0.002,
)
problem.add_residuals(range_error, poses, beacon, data=ranges, loss="huber", loss_scale=2)
result = problem.solve()
covariance = problem.covariance().marginals(beacon)

print(result.summary)
result.save_report("own_residuals.html")
print("beacon at {:.2f}, {:.2f} +- {:.2f}".format(*beacon.values, np.sqrt(np.trace(covariance))))
