"""curve_fit against SciPy's, and the exact derivatives of least_squares."""

import math

import numpy as np
import pytest
import scipy.optimize

import piazzi

X = np.linspace(0, 4, 50)
Y = 2.5 * np.exp(-1.3 * X) + 0.5 + 0.05 * np.random.default_rng(0).normal(size=50)


def curve(x, a, b, c):
    return a * np.exp(-b * x) + c


def slopes(x, a, b, c):
    return np.column_stack([np.exp(-b * x), -a * x * np.exp(-b * x), np.ones_like(x)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p0": [2, 1, 0], "sigma": 0.05 + X / 50, "absolute_sigma": True},
        {"sigma": 0.01 * 0.5 ** np.abs(np.subtract.outer(range(50), range(50)))},
        {"sigma": 0.1, "maxfev": 500},
        {"bounds": (0, [3, 1, 0.5])},
        {"method": "trf", "loss": "soft_l1", "f_scale": 0.05},
        {"method": "dogbox", "jac": slopes, "sigma": 1 + X},
        {"nan_policy": "omit", "ydata": np.where(X[7] == X, np.nan, Y), "sigma": 1 + X},
        {"f": lambda xy, a, b, c: curve(xy[0] * xy[1], a, b, c), "xdata": (X, 1 + 0 * X)},
    ],
)
def test_it_agrees_with_scipy(options):
    arguments = {"f": curve, "xdata": X, "ydata": Y, "ftol": 1e-13, **options}
    expected = scipy.optimize.curve_fit(**arguments)
    x, covariance, details, _, status = piazzi.curve_fit(**arguments, full_output=True)
    assert x == pytest.approx(expected[0], rel=1e-5)
    assert covariance == pytest.approx(expected[1], rel=1e-3)
    assert (details["summary"].warnings, status > 0) == ([], True)


def test_failures():
    with pytest.warns(scipy.optimize.OptimizeWarning):
        assert np.isinf(piazzi.curve_fit(lambda x, a, b: (a + b) * x, X, Y)[1]).all()
    with pytest.raises(RuntimeError, match="Optimal parameters not found"):
        piazzi.curve_fit(curve, X, Y, maxfev=2)
    with pytest.raises(ValueError, match=r"ydata\[0\] is nan"):
        piazzi.curve_fit(curve, X, Y * np.nan)
    with pytest.raises(ValueError, match="number of fit parameters"):
        piazzi.curve_fit(lambda x, *p: x, X, Y)


def test_the_jacobian_is_exact():
    result = piazzi.least_squares(lambda p: curve(X, *p) - Y, [1, 1, 1])
    assert result.jac == pytest.approx(slopes(X, *result.x), rel=1e-14)


def test_rows_of_several_kinds_that_gather_their_parameters():
    first, second = np.random.default_rng(1).integers(0, 12, (2, 80))

    def function(x):
        rest = np.zeros(2)
        rest[0], rest[1] = x[0] - 1, np.sum(x**2) / 99
        return np.concatenate([x[first] * x[second] - 2, np.sin(x[::2]) / x.sum(), rest])

    result = piazzi.least_squares(function, np.linspace(1, 2, 12))
    steps = 1e-6 * np.eye(12)
    expected = np.transpose([function(result.x + h) - function(result.x - h) for h in steps]) / 2e-6
    assert result.summary.warnings == []
    assert result.jac == pytest.approx(expected, abs=1e-8)


def test_what_cannot_be_traced_has_differences():
    result = piazzi.least_squares(lambda x: [math.exp(x[0]) - 2], [0])
    assert result.x == pytest.approx([math.log(2)])
    assert "test_curve_fit.py" in result.summary.warnings[0]


def test_a_trace_that_goes_wrong_on_the_way_is_dropped():
    def function(x):
        return x**2 - 4 + (isinstance(x, np.ndarray) and x[0] > 1.5) * (x - 1.5)

    result = piazzi.least_squares(function, [1.0])
    assert result.fun == pytest.approx([0], abs=1e-9)
    assert result.jac[0] == pytest.approx(2 * result.x + 1)
    assert "disagrees" in result.summary.warnings[0]


def test_a_function_may_log_its_arguments():
    points, costs = [], []

    def function(p):
        values = curve(X, *p) - Y
        points.append(p.copy())
        costs.append(values @ values / 2)
        return values

    result = piazzi.least_squares(function, [1, 2, 3])
    assert result.summary.warnings == []
    assert np.array(points)[:2].tolist() == [[1, 2, 3]] * 2 == [points[1].tolist()] * 2
    assert np.log(costs)[:2] == pytest.approx(np.log(result.summary.initial_cost))
    assert (min(costs), f"{costs[1]:.3f}") == (pytest.approx(result.cost), f"{costs[0]:.3f}")


def long_curve(count=9001):
    t = np.linspace(0, 4, count)
    y = 2 * np.exp(-1.3 * t) + 0.4 + np.random.default_rng(3).normal(0, 0.05, count)
    y[::50] += 1
    return t, y


@pytest.mark.parametrize(
    "settings", [{}, {"loss": "cauchy", "f_scale": 0.1}, {"bounds": (0, [1.8, 9, 9])}]
)
def test_a_long_curve_is_solved_from_its_trace_as_scipy_solves_it(settings):
    (t, y), calls = long_curve(), []

    def misfit(p):
        calls.append(None)
        return p[0] * np.exp(-p[1] * t) + p[2] - y

    tight = {"ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-14, **settings}
    ours = piazzi.least_squares(misfit, [1, 1, 1], **tight)
    assert len(calls) == 3 < ours.nfev  # The start, the trace and the check.
    theirs = scipy.optimize.least_squares(misfit, [1, 1, 1], "cs", **tight)
    assert ours.cost == pytest.approx(theirs.cost, rel=1e-10)
    for field in "x", "fun", "jac", "grad":
        assert ours[field] == pytest.approx(theirs[field], abs=2e-4), field
    assert ours.optimality < 1e-4


def test_a_long_curve_whose_trace_is_wrong_is_solved_by_calls():
    t, y = long_curve()

    def model(t, a, b, c):
        return a * np.exp(-b * t) + (c if isinstance(c, float) else 2 * c)

    assert piazzi.curve_fit(model, t, y)[0] == pytest.approx(
        scipy.optimize.curve_fit(model, t, y)[0], rel=1e-5
    )


def test_a_long_and_ill_conditioned_fit_keeps_its_digits():
    t = np.linspace(0, 1, 12345)
    truth = np.cos(np.arange(12))
    powers = np.vander(t, 12)
    found = piazzi.least_squares(
        lambda p: powers @ p - powers @ truth, np.zeros(12), gtol=None, xtol=1e-15
    )
    assert found.x == pytest.approx(truth, abs=1e-6)
