"""Finite differences, through both interfaces, against Jacobians that are written out."""

import math
from functools import partial

import numpy as np
import pytest
import scipy.optimize

import piazzi

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")
least_squares = partial(piazzi.least_squares, trace=False)

TIMES = np.linspace(0, 6, 80)
MEASURED = 3.2 * np.exp(-0.8 * TIMES) + 0.4 + np.random.default_rng(0).normal(0, 0.02, 80)


def decay(p):
    return p[0] * np.exp(-p[1] * TIMES) + p[2] - MEASURED


def decay_jacobian(p):
    fall = np.exp(-p[1] * TIMES)
    return np.column_stack([fall, -p[0] * TIMES * fall, np.ones(80)])


def in_float32(p):
    a, k, c = np.float32(p)
    return a * np.exp(-k * np.float32(TIMES)) + c - np.float32(MEASURED)


def hidden_float32(p):
    return np.float64(in_float32(p)) / 0.0213 * 0.0213


def jacobian_at(fun, x, jac):
    return least_squares(fun, x, jac, max_nfev=1).jac


def problem_of(fun, x):
    problem = piazzi.Problem()
    variable = problem.add_variables(np.array(x, float))
    problem.add_residuals(lambda rows: fun(rows[0])[None], variable, trace=False)
    return problem, variable


def column_errors(found, exact):
    return np.linalg.norm(found - exact, axis=0) / np.linalg.norm(exact, axis=0)


UNITS = [(1e-12, 1e-6, 2e11), (2e11, 1e-12, 1e-6), (1e-20, 1e15, 1e-12)]
PLACES = [
    ([2, 1, 0.5], [0, 0, 0]),
    ([2, 0, 0.5], [0, 0, 0]),
    ([2, 1, 0], [0, 0, 0]),
    ([2, 1e-9, -1e-14], [0, 0, 0]),
    ([2, 1, 0.5], [6.4e6, 1.7e9, -1e4]),
]


@pytest.mark.parametrize("jac", ["2-point", "3-point"])
@pytest.mark.parametrize(
    ("model", "tolerance"), [(decay, 1e-5), (in_float32, 3e-3), (hidden_float32, 3e-3)]
)
@pytest.mark.parametrize(("point", "origin"), PLACES)
def test_columns_are_right_in_any_unit(jac, model, tolerance, point, origin):
    for weight, unit in zip([1, 1e-13, 7e9], np.array(UNITS), strict=True):
        x = (np.array(point) + origin) * unit
        offset = origin * unit
        found = jacobian_at(lambda x: weight * model((x - offset) / unit), x, jac)  # noqa: B023
        exact = weight * decay_jacobian((x - offset) / unit) / unit
        assert column_errors(found, exact).max() < tolerance


@pytest.mark.parametrize(("point", "origin"), PLACES)
@pytest.mark.parametrize("unit", np.array(UNITS))
def test_a_problems_covariance_is_right_in_any_unit(point, origin, unit):
    point = np.add(point, [0, 0.3, 0])
    problem, variable = problem_of(lambda x: decay(x / unit - origin), (point + origin) * unit)
    exact = np.linalg.inv(decay_jacobian(point).T @ decay_jacobian(point))
    found = problem.covariance().marginals(variable)
    assert found / np.outer(unit, unit) == pytest.approx(exact, rel=3e-3)


@pytest.mark.parametrize("model", [in_float32, hidden_float32, lambda p: np.float32(decay(p))])
@pytest.mark.parametrize("start", [[2, 1, 0], np.float32([2, 1, 1]), [0, 1, 0]])
def test_a_float32_model_reaches_the_optimum(model, start):
    best = scipy.optimize.least_squares(decay, [3, 1, 0], decay_jacobian).x
    assert least_squares(model, start).x == pytest.approx(best, rel=1e-3)
    problem, variable = problem_of(model, start)
    problem.solve()
    assert variable.values == pytest.approx(best, rel=1e-3)


def test_each_variable_of_a_batch_has_its_own_steps():
    units = 10.0 ** np.arange(-15, 12)
    problem = piazzi.Problem()
    values = problem.add_variables(0.5 * units[:, None])
    problem.add_residuals(
        lambda x, unit: np.exp(x / unit) - 2, values, data=units[:, None], trace=False
    )
    deviations = np.sqrt(problem.covariance().marginals(values).ravel())
    assert deviations / units == pytest.approx(np.exp(-0.5), rel=1e-6)


def test_a_lone_parameter_far_from_its_scale_has_a_slope():
    found = jacobian_at(lambda x: np.tanh(x / 1e22 * TIMES) - MEASURED, [0.0], "2-point")
    assert found[:, 0] * 1e22 == pytest.approx(TIMES, abs=1e-4)


@pytest.mark.parametrize(("jac", "each"), [("2-point", 3), ("3-point", 6)])
def test_steps_are_searched_for_once(jac, each):
    calls = []
    result = least_squares(lambda p: calls.append(1) or decay(p), [2, 1, 1], jac)
    assert len(calls) <= result.nfev + each * result.njev + 8


def test_a_probe_may_leave_the_functions_domain():
    def fun(x):
        return [math.sqrt(x[0]) ** 2 + math.sqrt(1 - x[1]) ** 2, math.exp(1e3 * x[2]) * 0 + 3]

    assert jacobian_at(fun, [0, 1, 0.5], "2-point")[0] == pytest.approx([1, -1, 0])


def test_an_error_that_is_not_about_the_domain_ends_the_solve():
    def fun(p):
        calls.append(1)
        if len(calls) > 2:
            raise RuntimeError("the budget is spent")
        return decay(p)

    calls = []
    with pytest.raises(RuntimeError, match="budget"):
        least_squares(fun, [2, 1, 1])


def test_a_factor_of_zero_at_the_start_causes_no_wild_probes():
    rates = []
    least_squares(lambda p: rates.append(p[1]) or decay(p), [0, 1, 0])
    assert max(np.abs(rates)) < 100


def test_a_given_step_is_used_unless_it_changes_nothing():
    found = least_squares(np.exp, [1.0], diff_step=0.1, max_nfev=1).jac
    assert found[0, 0] == pytest.approx((np.exp(1.1) - np.e) / 0.1)
    found = least_squares(np.exp, [1e-20], diff_step=0.1, max_nfev=1).jac
    assert found[0, 0] == pytest.approx(1)
