"""Times incremental smoothing beside GTSAM's iSAM2 at its defaults, in processor time.

    against_isam2.py graph FILE [POSES]    An update after each pose; with POSES, Piazzi from Python
    against_isam2.py kitti                 The IMU and GPS log in GTSAM's Data folder

Without POSES only iSAM2 runs: compare with `benchmark_incremental graph FILE`. iSAM2's time is that
of its update and of the newest pose's estimate. Beside Python, both include building the factors.
"""

import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import gtsam
import numpy as np
from with_gtsam import noise_of, pose_of

import piazzi

sys.path.append(str(Path(__file__).parents[2] / "examples/python"))
import imu_and_gps

now = time.process_time


def arrivals(graph: piazzi.PoseGraph, poses: int) -> list[list[tuple[int, int, int]]]:
    """For each pose by id, the edges (row, from, to) that come with it, odometry first."""
    steps: list[list[tuple[int, int, int]]] = [[] for _ in graph.poses]
    rank = np.argsort(np.argsort(graph.ids))
    for row, (a, b) in enumerate(rank[graph.edges].tolist()):
        step = steps[max(a, b)]
        step.insert(0 if abs(a - b) == 1 else len(step), (row, a, b))
    return steps[:poses]


def replay_with_isam2(graph: piazzi.PoseGraph, poses: int) -> None:
    planar = graph.poses.shape[1] == 3
    size, between = (3, gtsam.BetweenFactorPose2) if planar else (6, gtsam.BetweenFactorPose3)
    noises = [noise_of(each[np.triu_indices(size)], size) for each in graph.information]
    measurements = graph.measurements.tolist()
    isam, factors, values = gtsam.ISAM2(), gtsam.NonlinearFactorGraph(), gtsam.Values()
    estimate = isam.calculateEstimatePose2 if planar else isam.calculateEstimatePose3
    pose = gtsam.Pose2() if planar else gtsam.Pose3()
    prior = gtsam.PriorFactorPose2 if planar else gtsam.PriorFactorPose3
    factors.add(prior(0, pose, gtsam.noiseModel.Isotropic.Sigma(size, 1e-4)))
    values.insert(0, pose)
    updates, covariances, loop = [], [], 0.0
    for step, edges in list(enumerate(arrivals(graph, poses)))[1:]:
        begin = now()
        motions = [pose_of(measurements[row]) for row, _, _ in edges]
        values.insert(step, pose * (motions[0] if edges[0][2] == step else motions[0].inverse()))
        for motion, (row, a, b) in zip(motions, edges, strict=True):
            factors.add(between(a, b, motion, noises[row]))
        start = now()
        isam.update(factors, values)
        pose = estimate(step)
        end = now()
        updates.append(end - start)
        loop += end - begin
        factors.resize(0)
        values.clear()
        if step % 25 == 0:
            start = now()
            isam.marginalCovariance(step)
            covariances.append(now() - start)
    whole, result = isam.getFactorsUnsafe(), isam.calculateEstimate()
    optimum = whole.error(gtsam.GaussNewtonOptimizer(whole, result).optimize())
    print(
        f"iSAM2: total {sum(updates):.3f} s ({loop:.3f} with the factors), worst "
        f"{1e3 * max(updates):.2f} ms, covariance {1e3 * np.mean(covariances):.4f} ms, "
        f"cost {100 * (whole.error(result) / optimum - 1):.4f}% above the optimum"
    )


def replay_from_python(graph: piazzi.PoseGraph, count: int) -> None:
    roots = np.linalg.cholesky(graph.information).transpose(0, 2, 1).copy()
    steps, between = arrivals(graph, count), piazzi.residuals.Between()
    start = now()
    problem = piazzi.Problem()
    poses = [problem.add_variable(np.zeros(3), manifold="se2")]
    problem.set_constant(poses[0])
    for edges in steps[1:]:
        (x, y, angle), (dx, dy, turn) = (
            poses[-1].values.tolist(),
            graph.measurements[edges[0][0]].tolist(),
        )
        cosine, sine = math.cos(angle), math.sin(angle)
        guess = np.array([x + cosine * dx - sine * dy, y + sine * dx + cosine * dy, angle + turn])
        poses.append(problem.add_variable(guess, manifold="se2"))
        for row, a, b in edges:
            problem.add_residual(
                between,
                poses[a],
                poses[b],
                data=graph.measurements[row],
                sqrt_information=roots[row],
            )
        problem.update()
    seconds, cost = now() - start, problem.cost()
    optimum = problem.solve().summary.final_cost
    print(
        f"Piazzi: total {seconds:.3f} s, cost {100 * (cost / optimum - 1):.4f}% above the optimum"
    )


def kitti_with_isam2(samples: np.ndarray, fixes: np.ndarray) -> tuple[np.ndarray, float]:
    """The same model as the example's. It returns the positions, and the time of the updates."""
    model, unit = imu_and_gps.MODEL, np.eye(3)
    parameters = gtsam.PreintegrationParams.MakeSharedU(-model.gravity[2])
    parameters.setAccelerometerCovariance(model.accelerometer_noise**2 * unit)
    parameters.setGyroscopeCovariance(model.gyroscope_noise**2 * unit)
    parameters.setIntegrationCovariance(0 * unit)
    walk = np.repeat([model.accelerometer_bias_walk, model.gyroscope_bias_walk], 3)
    diagonal: Any = gtsam.noiseModel.Diagonal.Sigmas
    first, velocity, _ = imu_and_gps.first_state(fixes)
    state, bias = gtsam.NavState(pose_of(first.tolist()), velocity), gtsam.imuBias.ConstantBias()
    isam, factors, values = gtsam.ISAM2(), gtsam.NonlinearFactorGraph(), gtsam.Values()
    sigmas = [np.array(each, float) for each in imu_and_gps.FIRST_SIGMAS]
    factors.addPriorPose3(0, state.pose(), diagonal(np.roll(sigmas[0], 3)))
    factors.addPriorVector(1, velocity, diagonal(sigmas[1]))
    factors.addPriorConstantBias(2, bias, diagonal(sigmas[2]))
    gps, seconds = diagonal(np.full(3, imu_and_gps.GPS.sigma)), 0.0
    pieces = np.split(samples, np.searchsorted(samples[:, 0], fixes[:, 0], side="right"))
    for key, fix, between in zip(range(0, 3 * len(fixes), 3), fixes, pieces, strict=False):
        if key > 0:
            motion = gtsam.PreintegratedImuMeasurements(parameters, bias)
            for sample in between:
                motion.integrateMeasurement(sample[2:5], sample[5:8], sample[1])
            state = motion.predict(state, bias)
            drift = diagonal(walk * np.sqrt(motion.deltaTij()))
            factors.add(gtsam.ImuFactor(key - 3, key - 2, key, key + 1, key - 1, motion))
            factors.add(gtsam.BetweenFactorConstantBias(key - 1, key + 2, type(bias)(), drift))
            factors.add(gtsam.GPSFactor(key, fix[1:], gps))
        for place, value in enumerate([state.pose(), state.velocity(), bias]):
            values.insert(key + place, value)
        start = now()
        isam.update(factors, values)
        state = gtsam.NavState(
            isam.calculateEstimatePose3(key), isam.calculateEstimateVector(key + 1)
        )
        bias = isam.calculateEstimateConstantBias(key + 2)
        seconds += now() - start
        factors.resize(0)
        values.clear()
    result = isam.calculateEstimate()
    return np.array([result.atPose3(3 * k).translation() for k in range(len(fixes))]), seconds


def kitti() -> None:
    samples, fixes = imu_and_gps.read(Path(gtsam.__file__).parent / "Data")
    start = now()
    theirs, updates = kitti_with_isam2(samples, fixes)
    middle = now()
    ours, _ = imu_and_gps.follow(samples, fixes)
    print(f"iSAM2 {middle - start:.3f} s ({updates:.3f} in updates), Piazzi {now() - middle:.3f} s")
    print(f"The positions differ by {np.linalg.norm(ours[:, :3] - theirs, axis=1).max():.4f} m")


def main(task: str = "", path: str = "", poses: str = "") -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if task == "kitti":
        kitti()
        return
    if task != "graph":
        sys.exit(__doc__)
    graph = piazzi.read_g2o(path)
    replay_with_isam2(graph, int(poses or len(graph.poses)))
    if poses:
        replay_from_python(graph, int(poses))


if __name__ == "__main__":
    main(*sys.argv[1:])
