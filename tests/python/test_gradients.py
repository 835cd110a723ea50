"""Gradients through a solve against finite differences, where the residuals are far from zero."""

import numpy as np
import pytest
from recipes import project

import piazzi
from piazzi import lie, residuals

torch = pytest.importorskip("torch")

TIMES = np.linspace(0, 3, 12)
EXACT = {"function_tolerance": 0, "parameter_tolerance": 0, "gradient_tolerance": 1e-12}


def check(function, tensors, *arrays, size=2e-3, rel=1e-3):
    """Along a random direction for each input, of a random sum of the function's values."""
    random = np.random.default_rng(0)
    inputs = [tensors.put(each).requires_grad_() for each in arrays]
    values = function(*inputs)
    factors = tensors.put(random.normal(size=tuple(values.shape)))
    (values * factors).sum().backward()
    for place, array in enumerate(arrays):
        step = size * random.normal(size=array.shape)
        ends = [
            function(
                *(
                    tensors.put(each + sign * step if k == place else each)
                    for k, each in enumerate(arrays)
                )
            )
            for sign in (1, -1)
        ]
        expected = float(((ends[0] - ends[1]) * factors).sum()) / 2
        assert float((tensors.get(inputs[place].grad) * step).sum()) == pytest.approx(
            expected, rel=rel
        )


def decay(x, y):
    return x[:, :1] * np.exp(-x[:, 1:] * TIMES) - y


def decays():
    random = np.random.default_rng(1)
    return 2 * np.exp(-TIMES) + 0.3 * random.normal(size=(6, 12)), random.uniform(0.5, 2, (6, 12))


@pytest.mark.parametrize(
    "options", [{}, {"loss": "cauchy", "f_scale": 0.8}, {"bounds": (0, [2, 9])}]
)
def test_a_batch(options, tensors):
    def solve(y, weights):
        tight = {"ftol": 0, "xtol": 0, "gtol": 1e-12}
        return piazzi.least_squares_batch(decay, [1, 1], y, weights=weights, **tight, **options).x

    y, weights = decays()
    check(solve, tensors, y, weights)
    check(solve, tensors, y, weights[0])


def test_a_fit_that_fails_has_no_gradient(tensors):
    y, weights = decays()
    y[2] = np.nan
    y, weights = tensors.put(y).requires_grad_(), tensors.put(weights[0]).requires_grad_()
    piazzi.least_squares_batch(decay, [1, 1], y, weights=weights).x.sum().backward()
    assert torch.isfinite(y.grad).all() & torch.isfinite(weights.grad).all()
    assert (y.grad != 0).all(1).tolist() == [True, True, False, True, True, True]


def on(tensors):
    return {"device": "cpu" if tensors.device == "cpu" else "gpu", **EXACT}


@pytest.mark.parametrize(
    "loss", ["squared", "huber", "soft_l1", "cauchy", "arctan", "tukey", "geman_mcclure"]
)
def test_a_curve_with_each_loss(loss, tensors):
    y, weights = (each[0] for each in decays())

    def solve(y, weights, ground):
        problem = piazzi.Problem()
        x, level = problem.add_variables([2, 1, 5], fixed_columns=[2]), problem.add_variables([0.0])
        problem.set_constant(level)
        batch = problem.add_residuals(
            lambda x, level, y: x[:, 0] * np.exp(-x[:, 1] * TIMES) + level[:, 0] * x[:, 2] - y,
            x, level, data=np.zeros(12), loss=loss, loss_scale=0.3 if loss == "huber" else 1.5,
        )  # fmt: skip
        values, _ = problem.solve_with_gradients(
            data={batch: y}, weights={batch: weights}, constants={level: ground}, **on(tensors)
        )
        return values[x]

    check(solve, tensors, y, weights, np.array([0.02]))


def ring_of_cameras():
    """They all see every point, from far apart, with errors of a fiftieth of the focal length."""
    random = np.random.default_rng(2)
    cameras = np.hstack([random.normal(0, 0.6, (5, 3)), np.tile([0, 0, -4, 1, 0, 0], (5, 1))])
    points, (seeing, seen) = random.uniform(-1.5, 1.5, (30, 3)), np.indices((5, 30)).reshape(2, -1)
    pixels = project(cameras[seeing], points[seen]) + 0.02 * random.normal(size=(150, 2))
    return piazzi.BalScene(cameras, points, seeing, seen, pixels)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("camera", [residuals.BalReprojection(), lambda c, p, z: project(c, p) - z])
def test_a_bundle_adjustment(camera, in_place, tensors):
    scene = ring_of_cameras()
    noisy = scene.pixels

    def solve(pixels, weights, known):
        problem = piazzi.Problem(in_place=in_place)
        cameras, points = (problem.add_variables(tensors.put(each)) for each in scene[:2])
        problem.set_constant(cameras[:3])
        slots = cameras[scene.camera_indices], points[scene.point_indices]
        batch = problem.add_residuals(camera, *slots, data=tensors.put(noisy))
        inputs = {
            "data": {batch: pixels},
            "weights": {batch: weights},
            "constants": {cameras: known},
        }
        return problem.solve_with_gradients(**inputs, **on(tensors))[0][points]

    check(solve, tensors, noisy, np.linspace(0.5, 2, len(noisy)), scene.cameras, size=1e-4)


def test_a_free_gauge_does_not_matter_to_a_loss_that_ignores_it(tensors):
    scene = ring_of_cameras()

    def solve(pixels):
        problem = piazzi.Problem()
        cameras, points = problem.add_variables(scene.cameras), problem.add_variables(scene.points)
        slots = cameras[scene.camera_indices], points[scene.point_indices]
        batch = problem.add_residuals(residuals.BalReprojection(), *slots, data=scene.pixels)
        return problem.solve_with_gradients(data={batch: pixels}, **on(tensors))[0][cameras][:, 6]

    check(solve, tensors, scene.pixels, size=1e-4)


@pytest.mark.parametrize("group", ["se2", "so3", "se3"])
def test_a_loop_of_poses(group, tensors):
    random, tangent = np.random.default_rng(3), 6 if group == "se3" else 3
    start, steps = getattr(lie, group.upper()).exp(0.3 * random.normal(size=(2, 6, tangent)))
    information = np.eye(tangent) + 0.2 * random.normal(size=(6, tangent, tangent))

    def solve(measured, known):
        problem = piazzi.Problem()
        poses = problem.add_variables(start, manifold=group)
        problem.set_constant(poses[0])
        ends = poses, poses[np.roll(np.arange(6), -1)]
        edges = problem.add_residuals(
            residuals.Between(), *ends, data=steps, sqrt_information=information
        )
        problem.add_residuals(residuals.Prior(), poses[3], data=start[1])
        return problem.solve_with_gradients(
            data={edges: measured}, constants={poses: known}, **on(tensors)
        )[0][poses]

    check(solve, tensors, steps, start)


@pytest.mark.parametrize(
    ("residual", "size"),
    [
        (residuals.Landmark(), 3),
        (residuals.PinholeReprojection(3, 4, 0.1, 0.2, sigma=2), 2),
        (residuals.StereoReprojection(3, 4, 0.1, 0.2, 0.5, sigma=2), 3),
        (residuals.PointToPlane(2), 9),
        (residuals.Position(2, 0.1, 0.2, 0.3), 3),
        (residuals.Distance(2), 1),
        (residuals.Bearing(0.7), 3),
    ],
)
def test_the_other_ready_residuals(residual, size, tensors):
    random = np.random.default_rng(4)
    places = random.normal(size=(20, 3)) + np.array([0, 0, 6])

    def solve(measured):
        problem = piazzi.Problem()
        pose, points = (
            problem.add_variables([0, 0, 0, 0, 0, 0, 1], manifold="se3"),
            problem.add_variables(places),
        )
        problem.add_residuals(residuals.Prior(), points, data=places, weights=9)
        problem.add_residuals(residuals.Prior(), pose, data=pose.values, weights=30)
        batch = problem.add_residuals(
            residual,
            *[pose, points][: len(next(iter(residual._forms())))],
            data=np.zeros((20, size)),
        )
        return problem.solve_with_gradients(data={batch: measured}, **on(tensors))[0][pose]

    check(solve, tensors, 0.5 * random.normal(size=(20, size)) + (size == 3), size=3e-3, rel=3e-3)


def test_several_solves_before_one_backward_pass():
    problem = piazzi.Problem()
    x = problem.add_variables([1.0])
    batch = problem.add_residuals(lambda x, y: x[:, 0] ** 2 - y, x, data=np.zeros(2))
    problem.set_bounds(x, 0, 3)
    inputs = [
        torch.tensor(each, dtype=torch.float32, requires_grad=True)
        for each in ([2, 6], [1, 1], [20, 20])
    ]
    sum(problem.solve_with_gradients(data={batch: y})[0][x] for y in inputs).backward()
    assert torch.cat([y.grad for y in inputs]).tolist() == pytest.approx(
        [1 / 8, 1 / 8, 1 / 4, 1 / 4, 0, 0]
    )
    assert x.values == [3]

    value = problem.solve_with_gradients(data={batch: inputs[0]})[0][x]
    problem.set_constant(x)
    with pytest.raises(RuntimeError, match="other residuals, constants or bounds"):
        value.backward()


def test_a_function_that_cannot_be_traced_has_no_gradients():
    problem = piazzi.Problem()
    x = problem.add_variables([1.0])
    batch = problem.add_residuals(lambda x, y: x[:, 0] - y if x.max() < 9 else y, x, data=[2.0])
    with pytest.raises(ValueError, match=r"need a trace.*test_gradients.py"):
        problem.solve_with_gradients(data={batch: torch.ones(1, requires_grad=True)})
