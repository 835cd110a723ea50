"""With default options, a solve that says it has converged has reached the optimum."""

import numpy as np
import pytest
import scipy.optimize
from support import data_path

import piazzi
from piazzi.residuals import Between, Prior

TIMES = np.linspace(0, 5, 30)


def decays(p, values):
    return p[:, :1] * np.exp(-p[:, 1:2] * TIMES) + p[:, 2:] - values


def draw_decays(count):
    random = np.random.default_rng(count)
    truth = random.uniform([50, 0.2, 1], [500, 4, 10], (count, 3))
    return truth, decays(truth, 0) + random.normal(size=(count, len(TIMES)))


def fit_decays(start, values, **options):
    problem = piazzi.Problem()
    parameters = problem.add_variables(start.copy())
    problem.add_residuals(decays, parameters, data=values)
    summary = problem.solve(**options).summary
    return summary, np.square(decays(parameters.values, values)).sum(1)


pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_several_fits_in_one_problem_are_found_from_ones():
    truth, values = draw_decays(20)
    summary, squares = fit_decays(np.ones_like(truth), values)
    assert summary.termination == "converged"
    assert squares == pytest.approx(fit_decays(truth, values)[1], rel=1e-2)


def test_a_few_bad_starts_do_not_stop_the_other_fits():
    truth, values = draw_decays(3000)
    start = truth * 1.1
    start[::100] = [1, 40, 1]
    good = np.arange(len(truth)) % 100 > 0
    squares = fit_decays(start, values, max_iterations=40)[1]
    assert squares[good] == pytest.approx(fit_decays(truth, values)[1][good], rel=1e-3)


def test_a_limit_in_the_second_try_does_not_pass_off_the_first():
    values = 2 * np.exp(-1.3 * TIMES) + 0.01 * np.cos(7 * TIMES)

    def misfit(p):
        return p[0] * np.exp(-p[1] * TIMES) - values

    best = scipy.optimize.least_squares(misfit, [2, 1.3]).cost
    results = [piazzi.least_squares(misfit, [1e-6, 1e-6], max_nfev=n) for n in (6, 10, 16, 200)]
    assert results[-1].success
    assert [found.cost for found in results if found.success and found.cost > 1.001 * best] == []


@pytest.mark.parametrize("count", [2, 50])
def test_several_lines_over_timestamps(count):
    times = 1.7e9 + np.linspace(0, 10, 40)
    values = np.arange(1, count + 1)[:, None] * (times - times[0]) + 0.1 * np.cos(9 * times)
    problem = piazzi.Problem()
    lines = problem.add_variables(np.zeros((count, 2)))
    problem.add_residuals(
        lambda p, y: p[:, :1] + p[:, 1:] * times - y,
        lines,
        data=values,
        jacobian=lambda p, y: [np.broadcast_to(np.c_[np.ones(40), times], (count, 40, 2))],
    )
    problem.solve()
    slopes = np.polyfit(times - times[0], values.T, 1)[0]
    assert lines.values[:, 1] == pytest.approx(slopes, rel=1e-4)


def test_a_stiff_prior_far_from_the_origin_does_not_make_the_fit_exact():
    values = 2 * np.exp(-1.3 * TIMES)
    found = piazzi.least_squares(
        lambda p: np.r_[p[0] * np.exp(-p[1] * TIMES) - values, 1e9 * (p[2] - 5e6)], [1, 5, 5e6]
    )
    assert found.x == pytest.approx([2, 1.3, 5e6], rel=1e-6)


def test_mit_through_a_problem_ends_no_higher_than_gtsam():
    graph = piazzi.read_g2o(data_path("pose_graphs/MIT.g2o.xz"))
    problem = piazzi.Problem()
    poses = problem.add_variables(graph.poses, manifold="se2")
    roots = np.linalg.cholesky(graph.information).transpose(0, 2, 1)
    ends = poses[graph.edges[:, 0]], poses[graph.edges[:, 1]]
    problem.add_residuals(Between(), *ends, data=graph.measurements, sqrt_information=roots)
    problem.add_residuals(Prior(), poses[[0]], data=graph.poses[:1])
    summary = problem.solve().summary
    assert summary.termination == "converged"
    assert summary.final_cost <= 385.2


@pytest.mark.parametrize("loss", ["cauchy", "huber"])
def test_solving_a_real_bundle_again_gains_nothing(loss):
    scene = piazzi.read_bal(data_path("bal/problem-49-7776-pre.txt.bz2"))
    first = piazzi.bundle_adjust(*scene, loss=loss)
    assert first.summary.termination == "converged"
    again = piazzi.bundle_adjust(*first.scene, loss=loss)
    assert again.summary.final_cost > 0.999 * first.summary.final_cost


@pytest.mark.parametrize("amplitude", [1e3, 1e6, 1e10])
def test_an_amplitude_may_start_far_too_small(amplitude):
    times = np.linspace(0, 5, 40)
    rates = np.array([[0.4], [1.3], [2.9]])
    curves = amplitude * np.exp(-rates * times)
    fits = piazzi.least_squares_batch(
        lambda x, y: x[:, :1] * np.exp(-x[:, 1:] * times) - y, [1, 1], curves
    )
    assert fits.x == pytest.approx(np.c_[np.full(3, amplitude), rates], rel=1e-6)
    for curve, expected in zip(curves, fits.x, strict=True):
        fit = piazzi.least_squares(lambda x, y=curve: x[0] * np.exp(-x[1] * times) - y, [1, 1])
        assert fit.x == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("start", [1e-8, 1e-30])
def test_a_line_is_soon_found_from_a_start_near_zero(start):
    times = np.linspace(0, 5, 40)
    line = 2 + 3 * times
    fits = piazzi.least_squares_batch(
        lambda x, y: x[:, :1] + x[:, 1:] * times - y, [start, start], line[None], max_iterations=25
    )
    fit = piazzi.least_squares(lambda x: x[0] + x[1] * times - line, [start, start], max_nfev=25)
    assert fits.x[0] == pytest.approx([2, 3])
    assert fit.x == pytest.approx([2, 3])
