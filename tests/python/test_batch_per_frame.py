"""One add_residuals call for each frame gives what one call for all does."""

import numpy as np
import pytest

import piazzi

FRAMES, EACH = 80, 12
FRAME = np.repeat(np.arange(FRAMES), EACH)
MARK = (4 * FRAME + np.tile(np.arange(EACH), FRAMES)) % (4 * FRAMES)
DATA = np.random.default_rng(0).normal(size=(FRAMES * EACH, 2))


def offset(place, mark, data):
    return mark - place - data


def solve(calls, data=DATA, **settings):
    problem = piazzi.Problem()
    places = problem.add_variables(np.zeros((FRAMES, 2)))
    marks = problem.add_variables(np.zeros((4 * FRAMES, 2)))
    problem.set_constant(places[0])
    for call, rows in enumerate(np.split(np.arange(len(data)), calls)):
        selections = places[FRAME[rows]], marks[MARK[rows]]
        problem.add_residuals(offset, *selections, data=data[rows], name=f"f{call}", **settings)
    problem.solve(function_tolerance=1e-12)
    return marks.values


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("loss", ["squared", "soft_l1"])
def test_functions_in_many_batches(loss, trace):
    np.testing.assert_allclose(
        solve(FRAMES, loss=loss, trace=trace), solve(1, loss=loss), atol=1e-3
    )


def test_an_error_names_its_own_batch():
    def broken(place, mark, data):
        return np.sqrt(mark - place + data)

    problem = piazzi.Problem()
    places = problem.add_variables(np.zeros((FRAMES, 2)))
    marks = problem.add_variables(np.zeros((4 * FRAMES, 2)))
    for call, rows in enumerate(np.split(np.arange(len(DATA)), FRAMES)):
        data = np.ones((EACH, 2))
        data[5] = -1 if call == 31 else 1
        with np.errstate(invalid="ignore"):
            problem.add_residuals(
                broken, places[FRAME[rows]], marks[MARK[rows]], data=data, name=f"f{call}"
            )
    with pytest.raises(piazzi.NumericalError, match=r"f31\[5\]"), np.errstate(invalid="ignore"):
        problem.solve()
