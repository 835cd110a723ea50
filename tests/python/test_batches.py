"""least_squares_batch, against SciPy on each row."""

import numpy as np
import pytest
import scipy.optimize

import piazzi

V, U = np.mgrid[:5, :5].astype(float)
TIMES = np.linspace(0, 4, 30)
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


def spot(x, pixels):
    height, u, v, width, ground = (x[:, k, None, None] for k in range(5))
    return height * np.exp(-((U - u) ** 2 + (V - v) ** 2) / (2 * width**2)) + ground - pixels


def spots(count, seed=0):
    random = np.random.default_rng(seed)
    truth = random.uniform([300, 1.5, 1.5, 0.8, 5], [600, 2.5, 2.5, 1.3, 15], (count, 5))
    pixels = random.poisson(spot(truth, 0)).astype(float)
    return truth * random.uniform(0.85, 1.15, truth.shape), pixels


def decay(x, y):
    return x[..., :1] * np.exp(-TIMES / x[..., 1:2]) + x[..., 2:] - y


def decays(count):
    random = np.random.default_rng(1)
    return decay(random.uniform([1, 0.3, -0.2], [3, 2, 0.2], (count, 3)), 0) + 0.02 * random.normal(
        size=(count, 30)
    )


def by_scipy(function, starts, data, **options):
    def solve(start, rows):
        return scipy.optimize.least_squares(
            lambda x: function(x[None], rows[None]).ravel(), start, "3-point", **TIGHT, **options
        )

    return [solve(start, rows) for start, rows in zip(starts, data, strict=True)]


def test_spots(device):
    start, pixels = spots(1003)
    fits = piazzi.least_squares_batch(spot, start, pixels, covariance=True, device=device)
    assert fits.success.all()
    assert (fits.device, fits.warnings) == (device, [])
    assert fits.iterations.mean() < 7
    for k, expected in zip(
        range(0, 1003, 167), by_scipy(spot, start[::167], pixels[::167]), strict=True
    ):
        assert fits.x[k] == pytest.approx(expected.x, rel=1e-5)
        assert fits.cost[k] == pytest.approx(expected.cost, rel=1e-9)
        assert fits.covariance[k] == pytest.approx(
            np.linalg.inv(expected.jac.T @ expected.jac), rel=1e-3, abs=1e-9
        )


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": ([0, 0.5, 0], [2, 1.5, np.inf])},
        {"loss": "soft_l1", "f_scale": 0.02},
        {"loss": "cauchy", "f_scale": 0.05, "bounds": (0, [2.5, 9, 9])},
    ],
)
def test_bounds_and_losses(options, device):
    y, start = decays(12), np.array([1.5, 1, 0.1])
    fits = piazzi.least_squares_batch(decay, start, y, device=device, **TIGHT, **options)
    expected = by_scipy(decay, np.tile(start, (12, 1)), y, **options)
    assert fits.success.all()
    assert fits.cost == pytest.approx([each.cost for each in expected], rel=1e-8)
    assert fits.x == pytest.approx(np.array([each.x for each in expected]), abs=1e-5)


def test_weights_and_bounds_for_each_fit(device):
    y, random = decays(6), np.random.default_rng(2)
    weights, upper = random.uniform(0.1, 2, y.shape), random.uniform(1, 2, (6, 3))
    weights[:, 3] = 0
    clean, y[:, 3] = y.copy(), np.nan
    fits = piazzi.least_squares_batch(
        decay, [5, 1, 0], y, weights=weights, bounds=(-1, upper), device=device, **TIGHT
    )
    for k in range(6):
        (expected,) = by_scipy(
            lambda x, d, k=k: np.sqrt(weights[k]) * decay(x, d),
            [[1, 1, 0]],
            clean[k : k + 1],
            bounds=(-1, upper[k]),
        )
        assert fits.x[k] == pytest.approx(expected.x, abs=1e-5)


def test_a_bad_fit_harms_no_other(device):
    start, pixels = spots(300)
    clean = piazzi.least_squares_batch(spot, start, pixels, covariance=True, device=device)
    pixels[3, 2, 2], pixels[40], pixels[77] = np.nan, np.inf, 7
    start[9, 3], start[100], start[200, 1] = 0, np.nan, 1e6
    fits = piazzi.least_squares_batch(
        spot, start, pixels, covariance=True, device=device, threads=3
    )
    others = np.delete(np.arange(300), [3, 9, 40, 77, 100, 200])
    for name in "x", "cost", "iterations", "covariance":
        assert np.array_equal(getattr(fits, name)[others], getattr(clean, name)[others])
    assert (fits.status[[3, 9, 40, 100]] == 3).all()
    assert np.array_equal(fits.x[3], start[3])
    assert np.isnan(fits.covariance[[3, 200]]).all()


def test_limits_and_exact_fits():
    start, pixels = spots(20)
    fits = piazzi.least_squares_batch(spot, start, pixels, max_iterations=2)
    assert ((fits.status == 1) & (fits.iterations == 2)).all()
    for first in start, start * 1.1:
        fits = piazzi.least_squares_batch(spot, first, spot(start, 0), ftol=0, xtol=0, gtol=0)
        assert fits.success.all()
        assert fits.x == pytest.approx(start, rel=1e-11)
    assert piazzi.least_squares_batch(spot, start[:0], pixels[:0]).x.shape == (0, 5)


def test_the_units_do_not_matter():
    y, unit = decays(30), np.array([1e9, 1e-7, 1e4])
    plain = piazzi.least_squares_batch(decay, [1, 1, 0], y)
    scaled = piazzi.least_squares_batch(
        lambda x, y: 1e-12 * decay(x / unit, y), unit * [1, 1, 0], y
    )
    assert scaled.x / unit == pytest.approx(plain.x, abs=1e-6)


def one_at_a_time(x, y):
    height, time, ground = x
    return height * np.exp(-TIMES / time) + ground - y


def branching(x, y):
    return decay(x, y) if (x[..., 1] != 0).all() else y


@pytest.mark.parametrize("count", [1, 3, 30])
def test_other_forms_of_the_function(count, device):
    y = decays(count)
    expected = piazzi.least_squares_batch(decay, [1, 1, 0], y).x
    times = np.tile(TIMES, (count, 1))
    forms = [
        (one_at_a_time, np.tile([1, 1, 0], (count, 1)), y),
        (lambda x: decay(x, y), np.tile([1, 1, 0], (count, 1)), None),
        (lambda x, t, y: x[:, :1] * np.exp(-t / x[:, 1:2]) + x[:, 2:] - y, [1, 1, 0], (times, y)),
        (lambda x, y: np.hstack([decay(x, y)[:, ::-1], 0 * x[:, :1]]), [1, 1, 0], y),
    ]
    for function, start, data in forms:
        fits = piazzi.least_squares_batch(function, start, data, device=device)
        assert fits.x == pytest.approx(expected, abs=1e-7)


def test_a_centre_that_starts_on_a_pixel(device):
    def cone(x, pixels):
        return x[:, :1] * np.exp(-np.hypot(U.ravel() - x[:, 1:2], V.ravel() - x[:, 2:])) - pixels

    truth = np.array([[3, 2.2, 1.9], [2, 1.7, 2.3]])
    assert piazzi.least_squares_batch(
        cone, [1, 2, 2], cone(truth, 0), device=device
    ).x == pytest.approx(truth)


def test_what_cannot_be_traced_is_solved_in_turn():
    y = decays(4)
    y[2] = np.nan
    options = {
        "weights": np.linspace(1, 2, 30),
        "bounds": (0, 9),
        "loss": "huber",
        "covariance": True,
    }
    expected = piazzi.least_squares_batch(decay, [1, 1, 0], y, **options)
    with pytest.warns(
        UserWarning, match=f"test_batches.py:{branching.__code__.co_firstlineno + 1}"
    ):
        fits = piazzi.least_squares_batch(branching, [1, 1, 0], y, **options)
    assert fits.x == pytest.approx(expected.x, abs=1e-5)
    assert fits.covariance == pytest.approx(expected.covariance, rel=1e-3, nan_ok=True)
    assert np.array_equal(fits.status, expected.status)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        (
            "only on row i",
            {
                "fun": lambda x, y: decay(x - x.mean(axis=0), y) + 1 / 9,
                "x0": np.arange(15).reshape(5, 3) ** 2,
            },
        ),
        ("data must have shape", {"x0": np.ones((4, 3))}),
        ("x0 must have", {"x0": np.ones(33)}),
        ("weights must have shape", {"weights": np.ones(7)}),
        ("weights must not be negative", {"weights": -np.ones(30)}),
        ("bounds", {"bounds": (1, 0)}),
        ("loss", {"loss": "l1"}),
        ("scale", {"f_scale": 0}),
        ("tolerance", {"ftol": -1}),
        ("broadcast", {"data": np.ones((5, 29))}),
    ],
)
def test_bad_input(message, changes):
    with pytest.raises(ValueError, match=message):
        piazzi.least_squares_batch(**{"fun": decay, "x0": [1, 1, 0], "data": decays(5), **changes})


def test_arrays_stay_in_their_library(arrays):
    start, pixels = spots(100)
    weights = 1 / (1 + pixels)
    expected = piazzi.least_squares_batch(spot, start, pixels, weights=weights, bounds=(0, 1e3))
    given = arrays.put(start), arrays.put(pixels.astype(np.float32))
    fits = piazzi.least_squares_batch(spot, *given, weights=arrays.put(weights), bounds=(0, 1e3))
    assert arrays.get(fits.x) == pytest.approx(expected.x, rel=1e-7)
    assert arrays.get(fits.success).all()


def test_a_memory_limit_cuts_the_batch_into_slices(device):
    start, pixels = spots(3000)
    whole = piazzi.least_squares_batch(spot, start, pixels, device=device)
    sliced = piazzi.least_squares_batch(
        spot, start, pixels, device=device, memory_limit=200_000, threads=16
    )
    assert np.array_equal(whole.x, sliced.x)
