"""A traced function gives the answer of the function itself, or says why it is not traced."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from recipes import project, small_scene
from scipy.spatial.transform import Rotation

import piazzi
from piazzi import lie, residuals

RANDOM = np.random.default_rng(3)
TIMES = np.linspace(0, 2, 100)
TIGHT = {"function_tolerance": 1e-14}


def on(device):
    return {"device": device, "evaluate": "device" if device == "gpu" else "host", **TIGHT}


def single(function, start, **options):
    problem = piazzi.Problem()
    x = problem.add_variables(start)
    return problem, x, problem.add_residuals(function, x, **options)


def test_a_camera_takes_the_steps_of_the_built_in_one(device):
    scene, calls, costs = small_scene(), [], []

    def camera(cameras, points, pixels):
        calls.append(len(cameras))
        return project(cameras, points) - pixels

    for residual in camera, residuals.BalReprojection():
        problem = piazzi.Problem()
        cameras, points = problem.add_variables(scene.cameras), problem.add_variables(scene.points)
        slots = cameras[scene.camera_indices], points[scene.point_indices]
        problem.add_residuals(residual, *slots, data=scene.pixels, loss="huber")
        summary = problem.solve(
            **on(device), polish="never", precision="double", max_iterations=5
        ).summary
        assert summary.warnings == []
        assert summary.plan.evaluate == on(device)["evaluate"]
        costs.append([step.cost for step in summary.iterations])
    assert costs[0] == pytest.approx(costs[1], rel=1e-8)
    assert len(calls) == 3  # A trace, its check, and a trace at the solve.


def test_captured_values_take_effect(device):
    captured = {"rate": 0.7, "rows": 2 * np.exp(-TIMES), "square": False, "table": np.arange(9.0)}

    def function(x, t):
        level = x[:, 0] ** 2 if captured["square"] else x[:, 0]
        shift = piazzi.interpolate(captured["table"], 4 * t, order=1) - 4 * t
        return level * np.exp(-captured["rate"] * x[:, 1] * t) + shift - captured["rows"]

    problem, x, batch = single(function, [1.0, 1.0], data=TIMES)

    def solved():
        assert problem.solve(**on(device)).summary.warnings == []
        return x.values

    assert solved() == pytest.approx([2, 1 / 0.7])
    captured["rate"] = 0.4
    assert problem.cost() > 1
    assert solved() == pytest.approx([2, 2.5])
    captured["rows"] *= 2
    assert solved() == pytest.approx([4, 2.5])
    captured["square"] = True
    assert solved() == pytest.approx([2, 2.5])
    captured["table"] += 1
    captured["rows"] = 10  # It no longer has a row for each residual.
    assert solved() == pytest.approx([3, 0], abs=1e-7)
    batch.data[:] = 0
    assert problem.cost() == pytest.approx(0, abs=1e-12)


def test_a_callback_may_change_a_captured_value(device):
    target = [1.0]
    problem, x, _ = single(lambda x: np.hstack([x**3 - target[0] ** 3, 0 * x + 1e-3]), [9.0])
    problem.solve(callback=lambda step: target.__setitem__(0, 1.1), **on(device))
    assert x.values == pytest.approx([1.1])


def branches(x, t):
    if (x[:, 0] > 0).all():
        return x[:, 0] - 3 * t / t
    return x[:, 0]


def uses_math(x, t):
    return np.array([math.log(row[0] / 3) for row in x.tolist()])


def uses_scipy(x, t):
    return Rotation.from_rotvec(x * [0.1, 0, 0]).magnitude() - 0.3


def hides_the_error(x, t):
    try:
        return x[:, 0] - (3 if x.min() > 0 else 0)
    except Exception:
        return x[:, 0]


def asks_for_the_type(x, t):
    return x[:, 0] - (3 if isinstance(x, np.ndarray) else 4)


@pytest.mark.parametrize(
    ("function", "offset"),
    [(branches, 1), (uses_math, 1), (uses_scipy, 1), (hides_the_error, 2), (asks_for_the_type, 0)],
)
def test_what_cannot_be_traced_runs_in_python_and_the_line_is_named(function, offset):
    problem, x, _ = single(function, [1.0], data=1 + TIMES)
    (warning,) = problem.solve().summary.warnings
    assert x.values == pytest.approx([3])
    assert f"{__file__}:{function.__code__.co_firstlineno + offset}" in warning


def test_a_function_that_stops_being_traceable_keeps_its_settings():
    branch = []

    def function(x, t):
        return x[:, 0] - t - (1 if branch and x.max() > -9 else 0)

    problem, x, _ = single(function, [0.0], data=[1.0, 5.0], weights=[3, 1])
    assert (problem.solve().summary.warnings, x.values) == ([], pytest.approx([2]))
    branch.append(True)
    assert "runs in Python" in problem.solve().summary.warnings[0]
    assert x.values == pytest.approx([3])


@pytest.mark.parametrize("count", [3, 60])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(axis=0),
        lambda x: x - x[0],
        lambda x: x[::-1] - 1,
        lambda x: np.roll(x, 1, axis=0) - x,
        lambda x: x / np.linalg.norm(x),
        lambda x: np.cumsum(x, axis=0),
        lambda x: x.T.reshape(-1, 3),
    ],
)
def test_a_mix_of_rows_is_an_error_with_its_line(function, count):
    with pytest.raises(ValueError, match=f"only on row i.*:{function.__code__.co_firstlineno}"):
        single(function, RANDOM.normal(size=(count, 3)))


def test_the_first_row_of_a_shared_variable_is_no_mix():
    def function(x, t):
        level, slope = x[0]
        return level + slope * TIMES - 3 * t

    problem, x, _ = single(function, [1.0, 1.0], data=1 + TIMES)
    assert (problem.solve().summary.warnings, x.values) == ([], pytest.approx([3, 3]))


def test_a_wrong_shape_names_the_function():
    with pytest.raises(ValueError, match=r"test_traced_residuals.py:\d+\) returns must have shape"):
        single(lambda x: x.T, np.ones((5, 2)))


def test_data_without_a_row_for_each_residual():
    problem = piazzi.Problem()
    x = problem.add_variables(np.zeros((5, 2)))
    batch = problem.add_residuals(lambda x, target: x - target, x, data=[1, 2])
    batch.data[0] = 7
    assert problem.solve().summary.warnings == []
    assert x.values == pytest.approx(np.tile([7, 2], (5, 1)))


def test_a_given_jacobian_is_traced_and_used(device):
    problem, x, _ = single(lambda x: x - 3, [[0.0]], jacobian=lambda x: 2 * np.ones((1, 1, 1)))
    assert problem.solve(**on(device), max_iterations=1, polish="never").summary.warnings == []
    assert x.values[0] == pytest.approx([1.5], rel=1e-3)


def cookbook(w, p):
    angle = np.linalg.norm(w, axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        axis = np.nan_to_num(w / angle)
    along = np.sum(p * axis, axis=1, keepdims=True) * axis
    return along + np.cos(angle) * (p - along) + np.sin(angle) * np.cross(axis, p)


def guarded(w, p):
    return np.where(np.linalg.norm(w, axis=1, keepdims=True) < 1e-8, p, cookbook(w, p))


@pytest.mark.parametrize("rotate", [cookbook, guarded, lie.rotate])
def test_a_start_at_the_zero_rotation(rotate, device):
    points, truth = RANDOM.normal(size=(40, 3)), [0.1, -0.2, 0.3]
    data = np.hstack([points, Rotation.from_rotvec(truth).apply(points)])
    problem, w, _ = single(lambda w, d: rotate(w, d[:, :3]) - d[:, 3:], np.zeros(3), data=data)
    assert problem.solve(**on(device)).summary.warnings == []
    assert w.values == pytest.approx(truth)


@pytest.mark.parametrize(
    ("curve", "start", "truth"),
    [
        (lambda x, t: np.exp(-((t / x[:, 0]) ** x[:, 1])), [1, 1], [0.7, 0.6]),  # At t = 0.
        (lambda x, t: 1 / (1 + np.exp(x[:, 0] * (500 * t - x[:, 1]))), [0.9, 11], [1, 12]),
        (lambda x, t: np.exp(-np.exp(x[:, 0] * (500 * t - x[:, 1]) - 9)), [0.9, 1], [0.2, 2]),
        (lambda x, t: np.hypot(x[:, 0] - t, x[:, 1]), [0, 0], [0.5, 0.3]),
        (lambda x, t: np.sqrt(1 - x[:, 0]) + x[:, 1] * t, [1, 0], [0.75, 1]),
    ],
)
def test_slopes_where_the_chain_rule_meets_zero_times_infinity(curve, start, truth, device):
    with np.errstate(all="ignore"):
        data = np.column_stack([TIMES, curve(np.array([truth]), TIMES)])
        problem, _, _ = single(lambda x, d: curve(x, d[:, 0]) - d[:, 1], start, data=data)
    summary = problem.solve(**on(device)).summary
    assert (summary.warnings, summary.termination) == ([], "converged")
    assert summary.final_cost < 1e-12


def test_derivatives_that_are_not_finite_give_way_to_differences():
    problem, x, _ = single(lambda x: np.exp(-1 / x**2) + x - 0.1, [0.0])
    with np.errstate(divide="ignore"):
        (warning,) = problem.solve().summary.warnings
    assert "exact derivatives are not finite" in warning
    assert x.values == pytest.approx([0.1])


def test_the_bits_do_not_depend_on_the_threads():
    scene, found = piazzi.generate_scene(cameras=8, points=1500, observations=6000), []
    for threads in 1, 3:
        problem = piazzi.Problem()
        cameras, points = problem.add_variables(scene.cameras), problem.add_variables(scene.points)
        slots = cameras[scene.camera_indices], points[scene.point_indices]
        problem.add_residuals(lambda c, p: project(c, p) - scene.pixels, *slots)
        problem.solve(threads=threads, device="cpu", max_iterations=4)
        found.append(points.values)
    assert np.array_equal(*found)


def test_arrays_on_a_gpu_are_used_in_place(on_gpu):
    scene = small_scene()
    expected = piazzi.bundle_adjust(*scene).summary.final_cost
    cameras, points, camera_indices, point_indices, pixels = map(on_gpu.put, scene)
    problem = piazzi.Problem(in_place=True)
    slots = (
        problem.add_variables(cameras)[camera_indices],
        problem.add_variables(points)[point_indices],
    )
    problem.add_residuals(lambda c, p, z: project(c, p) - z, *slots, data=pixels)
    summary = problem.solve(device="gpu").summary
    assert (summary.plan.evaluate, summary.warnings) == ("device", [])
    assert summary.final_cost == pytest.approx(expected, rel=1e-5) == problem.cost()


@pytest.mark.parametrize("group", ["se2", "so3", "se3"])
def test_ready_residuals_run_on_the_gpu(group):
    if piazzi.gpu_name() is None:
        pytest.skip("no GPU")
    space, tangent = {"se2": (2, 3), "so3": (3, 3), "se3": (3, 6)}[group]
    exp = getattr(lie, group.upper()).exp
    start, steps = exp(0.2 * RANDOM.normal(size=(2, 40, tangent)))
    sightings, costs = RANDOM.normal(size=(40, space)), []
    for device in "cpu", "gpu":
        problem = piazzi.Problem()
        poses, points = (
            problem.add_variables(start, manifold=group),
            problem.add_variables(sightings),
        )
        problem.add_residuals(residuals.Prior(), poses, data=steps)
        problem.add_residuals(residuals.Prior(), points, data=-sightings)
        wide = problem.add_variables(np.zeros((40, 6)))
        problem.add_residuals(residuals.Prior(), wide, data=np.arange(240).reshape(40, 6))
        problem.add_residuals(residuals.Between(), poses[:-1], poses[1:], data=steps[1:])
        if group != "so3":
            problem.add_residuals(residuals.Landmark(), poses, points, data=sightings[::-1])
        summary = problem.solve(**on(device)).summary
        assert summary.plan.evaluate == on(device)["evaluate"]
        assert "host" not in summary.plan.reason
        costs.append(summary.final_cost)
    assert costs[0] == pytest.approx(costs[1], rel=1e-9)


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path):
    if piazzi.gpu_name() is None:
        pytest.skip("no GPU")
    program = """if True:
        import piazzi
        def secret_name(x): return x * x - 4
        fits = piazzi.least_squares_batch(secret_name, [[1.0]], device="gpu")
        assert abs(fits.x[0, 0] - 2) < 1e-8"""

    def run(cache):
        environment = {
            **os.environ,
            "PIAZZI_CACHE": str(cache),
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        subprocess.run([sys.executable, "-c", program], env=environment, check=True)

    run(tmp_path)
    (path,) = (tmp_path / "kernels").iterdir()
    whole = path.read_bytes()
    assert b"secret_name" not in whole
    path.write_bytes(whole[:-99] + bytes(99))
    run(tmp_path)
    assert path.read_bytes()[-16:] != bytes(16)
    run(path)  # No folder can be made in a file.
