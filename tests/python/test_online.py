"""Problems that grow piece by piece: updates, removal, marginalisation, and robots' residuals."""

import runpy

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import ROOT

import piazzi
from piazzi.residuals import Bearing, Between, Distance, Position, Prior

IDENTITY = np.array([0, 0, 0, 0, 0, 0, 1.0])


def kalman_filter(steps, fixes):
    """Of a random walk with unit noise in its steps and its fixes."""
    mean, variance = fixes[0], 1.0
    for step, fix in zip(steps, fixes[1:], strict=True):
        gain = (variance + 1) / (variance + 2)
        mean, variance = mean + step + gain * (fix - mean - step), gain
        yield mean, variance


@pytest.mark.parametrize("single", [True, False])
def test_a_fixed_lag_smoother_is_a_kalman_filter(single):
    random = np.random.default_rng(0)
    steps, fixes = random.normal(size=(20, 5)), random.normal(size=(21, 5))
    problem = piazzi.Problem()
    add = problem.add_variable if single else problem.add_variables
    window = [add(np.zeros(5))]
    problem.add_residual(Prior(), window[0], data=fixes[0])
    for step, fix, (mean, variance) in zip(
        steps, fixes[1:], kalman_filter(steps, fixes), strict=True
    ):
        window.append(add(np.zeros(5)))
        problem.add_residuals(lambda a, b, z: b - a - z, *window[-2:], data=step[None])
        problem.add_residual(Prior(), window[-1], data=fix)
        assert problem.update(tolerance=1e-12).undetermined == []
        np.testing.assert_allclose(window[-1].values, mean, atol=1e-7)
        np.testing.assert_allclose(
            problem.incremental_covariance(window[-1]), variance * np.eye(5), atol=1e-7
        )
        if len(window) > 3:
            gone = window.pop(0)
            problem.marginalize(gone)
    summary = problem.solve().summary
    assert (summary.variables, summary.residuals) == (3, 6)
    np.testing.assert_allclose(
        problem.covariance().marginals(window[-1]), variance * np.eye(5), atol=1e-7
    )
    with pytest.raises(ValueError, match="removed"):
        problem.add_residual(Prior(), gone, data=fix)


def test_updates_follow_changes_and_removals():
    problem = piazzi.Problem()
    x = problem.add_variables(np.zeros((2, 1)))
    batch = problem.add_residuals(Prior(), x, data=[[1], [2]])
    single = problem.add_residual(Prior(), x[1], data=4)
    edits = [
        (lambda: None, [1, 3]),
        (lambda: problem.change(single, data=[6]), [1, 4]),
        (lambda: problem.change(single, weight=3), [1, 5]),
        (lambda: (batch.data.fill(0), problem.mark_changed(batch)), [0, 4.5]),
        (lambda: problem.remove(single), [0, 0]),
    ]
    for edit, expected in edits:
        edit()
        problem.update()
        np.testing.assert_allclose(x.values.ravel(), expected, atol=1e-12)
    with pytest.raises(ValueError, match="removed"):
        problem.evaluate(single)
    problem.remove(x)
    assert problem.cost() == 0


def test_failures_name_their_cause_and_do_not_end_the_run():
    problem = piazzi.Problem()
    pose = problem.add_variable([0, 0, 0], manifold="se2")
    tree = problem.add_variable([1.0, 2.0], name="tree")
    problem.set_constant(pose)
    problem.add_residual(Distance(), pose, tree, data=5)
    assert problem.update().undetermined == [tree]
    assert [each.variables for each in problem.covariance().free_variables] == [tree]
    assert "tree" in problem.solve().to_html()
    with pytest.raises(piazzi.NumericalError, match="tree"):
        problem.incremental_covariance(tree)
    before = tree.values.copy()
    broken = problem.add_residuals(lambda p: p * np.nan, tree, name="broken")
    with pytest.raises(piazzi.NumericalError, match=r"broken\[0\]"):
        problem.update()
    np.testing.assert_array_equal(tree.values, before)
    problem.remove(broken)
    problem.add_residual(Bearing(sigma=0.1), pose, tree, data=np.arctan2(4, 3))
    assert problem.update().undetermined == []
    np.testing.assert_allclose(tree.values, [3, 4], atol=1e-6)
    for bad in (
        {"data": [1, 2]},
        {"data": np.array([np.nan])},
        {"data": 1, "sqrt_information": np.eye(2)},
    ):
        with pytest.raises(ValueError, match=r"data|sqrt_information"):
            problem.add_residual(Distance(), pose, tree, **bad)


def test_positions_ranges_and_bearings_in_space():
    turn, place, point = (
        Rotation.from_rotvec([0.3, -0.2, 1]),
        np.array([1.0, 2, 3]),
        np.array([4.0, 0, 5]),
    )
    problem = piazzi.Problem()
    pose = problem.add_variable(np.r_[place, turn.as_quat()], manifold="se3")
    target = problem.add_variable(point)
    local = turn.inv().apply(point - place)
    cases = [
        (Position(0.5, lever_z=2), [pose], [1, 1, 1], 2 * (place + turn.apply([0, 0, 2]) - 1)),
        (Distance(0.1), [pose, target], 2, 10 * (np.linalg.norm(local) - 2)),
        (Bearing(), [pose, target], [0, 3, 0], local / np.linalg.norm(local) - [0, 1, 0]),
    ]
    for residual, variables, data, expected in cases:
        np.testing.assert_allclose(
            problem.evaluate(problem.add_residual(residual, *variables, data=data)), expected
        )


def test_similarities_compose():
    problem = piazzi.Problem()
    poses = problem.add_variables(np.tile([*IDENTITY, 1], (2, 1)), manifold="sim3")
    problem.add_residuals(Prior(), poses[0], data=[1, 0, 0, 0, 0, 0, 1, 2])
    problem.add_residuals(Between(), poses[0], poses[1], data=[0, 3, 0, 0, 0, 0, 1, 1.5])
    problem.update()
    np.testing.assert_allclose(poses.values[1], [1, 6, 0, 0, 0, 0, 1, 3], atol=1e-6)


def test_an_imu_on_a_circle_shows_its_bias():
    rate, speed, bias = 0.5, 2.0, np.array([0, 0, 0.05, 0, 0, 0.004])
    model = piazzi.ImuModel(1e-3, 1e-4, 1e-5, 1e-6)

    def state(time):
        sine, cosine = np.sin(rate * time), np.cos(rate * time)
        turn = Rotation.from_rotvec([0, 0, rate * time]).as_quat()
        return np.r_[speed / rate * np.array([sine, 1 - cosine, 0]), turn], [
            speed * cosine,
            speed * sine,
            0,
        ]

    problem, frames = piazzi.Problem(), []
    for time in range(6):
        pose, velocity = state(time)
        frames.append(
            [
                problem.add_variable(pose, manifold="se3"),
                problem.add_variable(np.zeros(3)),
                problem.add_variable(np.zeros(6)),
            ]
        )
        problem.set_constant(frames[-1][0])
        if time > 0:
            motion = piazzi.ImuPreintegration(model)
            samples = np.tile(np.add([0, speed * rate, 9.80665, 0, 0, rate], bias), (500, 1))
            motion.add(samples[:, :3], samples[:, 3:], 0.002)
            problem.add_residual(motion, *frames[-2], *frames[-1])
            problem.update()
    np.testing.assert_allclose(frames[-1][1].values, velocity, atol=2e-3)
    np.testing.assert_allclose(frames[-1][2].values, bias, atol=1e-3)
    np.testing.assert_allclose(motion.predict(*state(4), bias)[0], pose, atol=2e-3)
    with pytest.raises(ValueError, match="lasts"):
        motion.add([0, 0, 0], [0, 0, 0], -1)


def test_the_example_follows_a_simulated_car(tmp_path, capsys):
    """It speeds up along x, in a log that is laid out like KITTI's."""
    times = np.arange(3001) / 100
    samples = np.c_[times, np.tile([0.01, 0.4, 0, 9.8, 0, 0, 0], (len(times), 1))]
    seconds = times[::100]
    fixes = np.c_[seconds, 5 * seconds + 0.2 * seconds**2, 0 * seconds, 0 * seconds]
    np.savetxt(tmp_path / "KittiEquivBiasedImu.txt", samples, header="samples")
    np.savetxt(tmp_path / "KittiGps_converted.txt", fixes, header="fixes", delimiter=",")
    runpy.run_path(str(ROOT / "examples/python/imu_and_gps.py"))["main"](str(tmp_path), "5")
    assert capsys.readouterr().out.startswith("30 keyframes, 0.00")
