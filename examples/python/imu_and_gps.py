"""Follows a car from its IMU and GPS, with an update at every fix.

    python imu_and_gps.py FOLDER [LAG]

FOLDER has the KITTI log that comes with GTSAM: `pip install gtsam`, and see its `Data` folder.
With LAG, only that many keyframes are kept, and older ones are marginalised.
"""

import sys
from pathlib import Path

import numpy as np

import piazzi
from piazzi.residuals import Position, Prior

MODEL = piazzi.ImuModel(0.01, 1.75e-4, 1.67e-3, 2.91e-5, gravity=(0, 0, -9.8))
GPS = Position(sigma=0.25)
# Of the first pose, velocity and biases.
FIRST_SIGMAS = [1, 1, 1, 0.1, 0.1, 0.5], [5] * 3, [0.1] * 3 + [5e-3] * 3


def read(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Samples (time, interval, acceleration, turn rate), and fixes (time, position)."""
    samples = np.loadtxt(folder / "KittiEquivBiasedImu.txt", skiprows=1)
    fixes = np.loadtxt(folder / "KittiGps_converted.txt", skiprows=1, delimiter=",")
    return samples, fixes[1:]  # The IMU starts after the first fix.


def first_state(fixes: np.ndarray) -> list[np.ndarray]:
    """A level car that heads for its second fix."""
    velocity = (fixes[1, 1:] - fixes[0, 1:]) / (fixes[1, 0] - fixes[0, 0])
    half = np.arctan2(velocity[1], velocity[0]) / 2
    return [np.r_[fixes[0, 1:], 0, 0, np.sin(half), np.cos(half)], velocity, np.zeros(6)]


def add_keyframe(problem: piazzi.Problem, *state: np.ndarray) -> list[piazzi.Variables]:
    pose, velocity, bias = state
    return [
        problem.add_variable(pose, manifold="se3"),
        problem.add_variable(velocity),
        problem.add_variable(bias),
    ]


def follow(samples: np.ndarray, fixes: np.ndarray, lag: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The poses at the fixes, and the covariance of the last."""
    problem = piazzi.Problem()
    keyframes = [add_keyframe(problem, *first_state(fixes))]
    for variable, sigmas in zip(keyframes[0], FIRST_SIGMAS, strict=True):
        root = np.diag(1 / np.array(sigmas))
        problem.add_residual(Prior(), variable, data=variable.values, sqrt_information=root)

    ends = np.searchsorted(samples[:, 0], fixes[:, 0], side="right")
    for fix, between in zip(fixes[1:], np.split(samples, ends)[1:], strict=False):
        pose, velocity, bias = (variable.values for variable in keyframes[-1])
        motion = piazzi.ImuPreintegration(MODEL, bias)
        motion.add(between[:, 2:5], between[:, 5:8], between[:, 1])
        keyframes.append(add_keyframe(problem, *motion.predict(pose, velocity, bias), bias))
        problem.add_residual(motion, *keyframes[-2], *keyframes[-1])
        problem.add_residual(GPS, keyframes[-1][0], data=fix[1:])
        problem.update()
        if 0 < lag < len(keyframes):
            problem.marginalize(*keyframes[-1 - lag])
    poses = np.array([pose.values for pose, _, _ in keyframes])
    return poses, problem.incremental_covariance(keyframes[-1][0])


def main(folder: str, lag: str = "0") -> None:
    samples, fixes = read(Path(folder))
    poses, covariance = follow(samples, fixes, int(lag))
    misses = np.linalg.norm(poses[:, :3] - fixes[:, 1:], axis=1)
    print(f"{len(poses)} keyframes, {np.sqrt(np.mean(misses**2)):.3f} m RMS from their fixes")
    print("The last position's standard deviations:", np.sqrt(np.diag(covariance)[:3]).round(3))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
