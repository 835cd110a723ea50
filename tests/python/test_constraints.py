"""Constraints, against Hock and Schittkowski's published optima and against closed forms."""

import runpy

import numpy as np
import pytest
from numpy import inf, sin, sqrt
from support import ROOT

import piazzi


def rosenbrock(a, b):
    return [10 * (b - a * a), 1 - a]


def quintic(a, b, c, d, e):
    return [a - b, c - 1, (d - 1) ** 2, (e - 1) ** 3]


def linear(a, b, c, d, e, first=1):
    return [first * a - b, b + c - 2, d - 1, e - 1]


def chain(a, b, c, d, e, total=0):
    return [a + 3 * b - total, c + d - 2 * e, b - e]


def case(residuals, start, optimum, zero=None, positive=None, box=(-inf, inf)):
    return residuals, start, optimum, zero, positive, box


R2 = sqrt(2)
# By their numbers in "Test Examples for Nonlinear Programming Codes" (1981). The optimum is the
# sum of the squares, which for problem 21 lacks its constant.
PROBLEMS = {
    1: case(rosenbrock, [-2, 1], 0, box=([-inf, -1.5], inf)),
    6: case(lambda a, b: [1 - a], [-1.2, 1], 0, lambda a, b: [10 * (b - a * a)]),
    14: case(
        lambda a, b: [a - 2, b - 1],
        [2, 2],
        9 - 2.875 * sqrt(7),
        lambda a, b: [a - 2 * b + 1],
        lambda a, b: [1 - a * a / 4 - b * b],
    ),
    15: case(
        rosenbrock, [-2, 1], 306.5, None, lambda a, b: [a * b - 1, a + b * b], (-inf, [0.5, inf])
    ),
    16: case(
        rosenbrock,
        [-2, 1],
        0.25,
        None,
        lambda a, b: [a + b * b, a * a + b],
        ([-0.5, -inf], [0.5, 1]),
    ),
    17: case(
        rosenbrock, [-2, 1], 1, None, lambda a, b: [b * b - a, a * a - b], ([-0.5, -inf], [0.5, 1])
    ),
    18: case(
        lambda a, b: [0.1 * a, b],
        [2, 2],
        5,
        None,
        lambda a, b: [a * b - 25, a * a + b * b - 25],
        ([2, 0], 50),
    ),
    21: case(
        lambda a, b: [0.1 * a, b],
        [-1, -1],
        0.04,
        None,
        lambda a, b: [10 * a - b - 10],
        ([2, -50], 50),
    ),
    22: case(lambda a, b: [a - 2, b - 1], [2, 2], 1, None, lambda a, b: [2 - a - b, b - a * a]),
    23: case(
        lambda a, b: [a, b],
        [3, 1],
        2,
        None,
        lambda a, b: [a + b - 1, a * a + b * b - 1, 9 * a * a + b * b - 9, a * a - b, b * b - a],
        (-50, 50),
    ),
    26: case(
        lambda a, b, c: [a - b, (b - c) ** 2],
        [-2.6, 2, 2],
        0,
        lambda a, b, c: [(1 + b * b) * a + c**4 - 3],
    ),
    27: case(
        lambda a, b, c: [0.1 * (a - 1), b - a * a], [2, 2, 2], 0.04, lambda a, b, c: [a + c * c + 1]
    ),
    28: case(
        lambda a, b, c: [a + b, b + c], [-4, 1, 1], 0, lambda a, b, c: [a + 2 * b + 3 * c - 1]
    ),
    30: case(
        lambda a, b, c: [a, b, c],
        [1, 1, 1],
        1,
        None,
        lambda a, b, c: [a * a + b * b - 1],
        ([1, -10, -10], 10),
    ),
    31: case(
        lambda a, b, c: [3 * a, b, 3 * c],
        [1, 1, 1],
        6,
        None,
        lambda a, b, c: [a * b - 1],
        ([-10, 1, -10], [10, 10, 1]),
    ),
    32: case(
        lambda a, b, c: [a + 3 * b + c, 2 * (a - b)],
        [0.1, 0.7, 0.2],
        1,
        lambda a, b, c: [1 - a - b - c],
        lambda a, b, c: [6 * b + 4 * c - a**3 - 3],
        (0, inf),
    ),
    42: case(
        lambda a, b, c, d: [a - 1, b - 2, c - 3, d - 4],
        [1] * 4,
        28 - 10 * R2,
        lambda a, b, c, d: [a - 2, c * c + d * d - 2],
    ),
    46: case(
        quintic,
        [R2 / 2, 1.75, 0.5, 2, 2],
        0,
        lambda a, b, c, d, e: [a * a * d + sin(d - e) - 1, b + c**4 * d * d - 2],
    ),
    48: case(
        lambda a, b, c, d, e: [a - 1, b - c, d - e],
        [3, 5, -3, 2, -2],
        0,
        lambda a, b, c, d, e: [a + b + c + d + e - 5, c - 2 * (d + e) + 3],
    ),
    49: case(
        quintic,
        [10, 7, 2, -3, 0.8],
        0,
        lambda a, b, c, d, e: [a + b + c + 4 * d - 7, c + 5 * e - 6],
    ),
    50: case(
        lambda a, b, c, d, e: [a - b, b - c, (c - d) ** 2, d - e],
        [35, -31, 11, 5, -5],
        0,
        lambda *x: [x[k] + 2 * x[k + 1] + 3 * x[k + 2] - 6 for k in range(3)],
    ),
    51: case(linear, [2.5, 0.5, 2, -1, 0.5], 0, lambda *x: chain(*x, total=4)),
    52: case(lambda *x: linear(*x, first=4), [2] * 5, 1859 / 349, chain),
    53: case(linear, [2] * 5, 176 / 43, chain, box=(-10, 10)),
    60: case(
        lambda a, b, c: [a - 1, a - b, (b - c) ** 2],
        [2] * 3,
        0.03256820025,
        lambda a, b, c: [a * (1 + b * b) + c**4 - 4 - 3 * R2],
        box=(-10, 10),
    ),
    65: case(
        lambda a, b, c: [a - b, (a + b - 10) / 3, c - 5],
        [-5, 5, 0],
        0.9535288567,
        None,
        lambda a, b, c: [48 - a * a - b * b - c * c],
        ([-4.5, -4.5, -5], [4.5, 4.5, 5]),
    ),
    77: case(
        lambda *x: [x[0] - 1, *quintic(*x)],
        [2] * 5,
        0.24150513,
        lambda a, b, c, d, e: [a * a * d + sin(d - e) - 2 * R2, b + c**4 * d * d - 8 - R2],
    ),
    79: case(
        lambda a, b, c, d, e: [a - 1, a - b, b - c, (c - d) ** 2, (d - e) ** 2],
        [2] * 5,
        0.0787768209,
        lambda a, b, c, d, e: [
            a + b * b + c**3 - 2 - 3 * R2,
            b - c * c + d + 2 - 2 * R2,
            a * e - 2,
        ],
    ),
}


def rows_of(function):
    return lambda x: np.stack(function(*x.T), axis=1)


@pytest.mark.parametrize("number", PROBLEMS)
def test_hock_and_schittkowski(number):
    residuals, start, optimum, zero, positive, box = PROBLEMS[number]
    problem = piazzi.Problem()
    x = problem.add_variables(np.array(start, float))
    if box != (-inf, inf):
        problem.set_bounds(x, *box)
    problem.add_residuals(rows_of(residuals), x)
    if zero:
        problem.add_constraints(rows_of(zero), x)
    if positive:
        problem.add_constraints(rows_of(positive), x, lower=0)
    summary = problem.solve().summary
    assert summary.termination == "converged", summary.message
    assert np.sum(np.square(residuals(*x.values))) == pytest.approx(optimum, rel=2e-6, abs=1e-9)
    assert 2 * summary.final_cost == pytest.approx(optimum, rel=2e-6, abs=1e-9)
    assert np.abs(zero(*x.values) if zero else 0).max() < 1e-8
    assert np.min(positive(*x.values) if positive else 0) > -1e-8
    assert summary.violation < 1e-8


def test_points_are_projected_onto_balls_with_the_right_multipliers():
    targets = np.array([[3.0, 4], [0.3, 0.4], [0, 2]])
    problem = piazzi.Problem()
    points = problem.add_variables(np.ones((3, 2)))
    problem.add_residuals(piazzi.residuals.Prior(), points, data=targets)
    ball = problem.add_constraints(lambda p: np.sqrt((p * p).sum(1)), points, upper=1, name="ball")
    summary = problem.solve().summary
    np.testing.assert_allclose(points.values, [[0.6, 0.8], [0.3, 0.4], [0, 1]], atol=1e-4)
    np.testing.assert_allclose(summary.multipliers["ball"], [[4], [0], [1]], atol=1e-3)
    problem.set_limits(ball, lower=[1, 2, 3], upper=[1, 2, 3])
    summary = problem.solve().summary
    np.testing.assert_allclose(summary.multipliers["ball"], [[4], [-1.5], [-1]], atol=1e-3)


def test_an_infeasible_problem_says_so_and_names_the_constraint():
    problem = piazzi.Problem()
    x = problem.add_variables([0.3, 0.2])
    problem.add_residuals(lambda x: x - 1, x)
    problem.add_constraints(lambda x: (x * x).sum(1), x, upper=1, name="disc")
    line = problem.add_constraints(lambda x: x[:, 0], x, lower=2, name="line")
    result = problem.solve()
    assert result.summary.termination == "infeasible"
    assert result.summary.violation > 0.1
    assert "disc[0]" in result.summary.message or "line[0]" in result.summary.message
    assert "infeasible" in result.to_html().lower()
    problem.remove(line)
    assert problem.solve().summary.termination == "converged"
    np.testing.assert_allclose(x.values, sqrt(0.5), atol=1e-4)


def test_bounds_hold_the_translation_of_a_pose():
    problem = piazzi.Problem()
    pose = problem.add_variables([0, 0, 0, 0, 0, 0, 1.0], manifold="se3")
    problem.add_residuals(piazzi.residuals.Position(), pose, data=[3, -2, 0.5])
    problem.set_bounds(pose, [-1, -1, -1] + 4 * [-inf], [1, 1, 1] + 4 * [inf])
    assert problem.solve().summary.termination == "converged"
    assert np.abs(pose.values[:3]).max() <= 1
    np.testing.assert_allclose(pose.values[:3], [1, -1, 0.5], atol=1e-6)


def test_bad_limits_leave_no_constraint_behind():
    problem = piazzi.Problem()
    x = problem.add_variables([0.0, 0.0])
    problem.add_residuals(lambda x: x - 1, x)
    for limits in {"lower": 1, "upper": 0}, {"lower": np.nan}, {"upper": [1, 2, 3]}:
        with pytest.raises(ValueError, match=r"limits|upper"):
            problem.add_constraints(lambda x: x, x, **limits)
    assert problem.solve().summary.multipliers == {}
    np.testing.assert_allclose(x.values, 1)


def test_the_example_keeps_clear_of_its_disc():
    path = runpy.run_path(str(ROOT / "examples/python/constraints.py"))["path"].values
    assert np.hypot(*(path - [5, 4]).T).min() == pytest.approx(2, abs=1e-8)


def test_a_callback_that_stops_at_once_leaves_the_start():
    problem = piazzi.Problem()
    point = problem.add_variables([3.0, 4.0])
    problem.add_residuals(lambda p: p - 2, point)
    problem.add_constraints(lambda p: (p**2).sum(1) - 1, point)
    calls = []
    summary = problem.solve(callback=lambda step: calls.append(step) or True).summary
    assert (summary.termination, len(calls)) == ("interrupted", 1)
    assert point.values.ravel().tolist() == [3, 4]
