"""Writes a synthetic g2o pose graph of any size, without vertex lines, to standard output.

    scripts/python benchmarks/bundle_adjustment/wandering_graphs.py 2|3 POSES SEED

A robot wanders a grid of streets, in a plane or in a building of six floors, and passes each place
about three times. Each return closes a loop with the visit before.
"""

import sys
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

Array = np.ndarray[Any, Any]

SIGMA_POSITION, SIGMA_ANGLE = 0.05, 0.01


def wander(dimensions: int, poses: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Grid positions, and the (from, to) rows of the odometry and the loop closures."""
    floors = 6 if dimensions == 3 else 1
    side = round((poses / 3 / floors) ** 0.5)
    axis = random.choice(3, poses // 4 + 1, p=[0.45, 0.45, 0.1] if floors > 1 else [0.5, 0.5, 0])
    moves = np.eye(3, dtype=int)[axis] * random.choice([-1, 1], (len(axis), 1))
    free = np.cumsum(np.repeat(moves, random.integers(1, 10, len(axis)), axis=0), axis=0)[:poses]
    ends = np.maximum([side, side, floors - 1], 1)
    cells = ends - np.abs(free % (2 * ends) - ends)  # Reflected at the walls.
    order = np.lexsort(cells.T)
    again = (np.diff(cells[order], axis=0) == 0).all(1)
    steps = np.arange(len(cells) - 1)
    return cells, np.r_[np.c_[steps, steps + 1], np.c_[order[:-1][again], order[1:][again]]]


def make(dimensions: int, poses: int, seed: int) -> tuple[Array, Array, Array]:
    """Edges, their measurements, and the information that all of them have."""
    random = np.random.default_rng(seed)
    cells, edges = wander(dimensions, poses, random)
    spin = np.array([1, 1, 1] if dimensions == 3 else [0, 0, 1])
    rotations = Rotation.from_rotvec(random.normal(0, 1, cells.shape) * spin)
    a, b = edges.T
    shift = rotations[a].inv().apply(cells[b] - cells[a])
    shift += random.normal(0, SIGMA_POSITION, shift.shape)
    noise = Rotation.from_rotvec(random.normal(0, SIGMA_ANGLE, shift.shape) * spin)
    turn = rotations[a].inv() * rotations[b] * noise
    if dimensions == 2:
        sigmas = [SIGMA_POSITION] * 2 + [SIGMA_ANGLE]
        return edges, np.c_[shift[:, :2], turn.as_rotvec()[:, 2]], np.diag(np.power(sigmas, -2))
    sigmas = [SIGMA_POSITION] * 3 + [SIGMA_ANGLE / 2] * 3  # g2o's error is half the angle.
    return edges, np.c_[shift, turn.as_quat()], np.diag(np.power(sigmas, -2))


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in ("2", "3"):
        sys.exit(__doc__)
    edges, measurements, information = make(*map(int, sys.argv[1:]))
    tag = "EDGE_SE2" if len(information) == 3 else "EDGE_SE3:QUAT"
    triangle = " ".join(f"{x:g}" for x in information[np.triu_indices(len(information))])
    line = f"{tag} %d %d{' %.9f' * measurements.shape[1]} {triangle}"
    np.savetxt(sys.stdout, np.c_[edges, measurements], fmt=line)
