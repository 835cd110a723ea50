"""What people write is traced to the same values, and to the derivatives that differences give."""

import numpy as np
import pytest
import scipy.ndimage
from numpy import array, zeros
from scipy import special
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

import piazzi
from piazzi import lie
from piazzi._trace.tracing import Argument, BatchFunction

RANDOM = np.random.default_rng(1)
COUNT = 50
MATRIX, ROWS = RANDOM.normal(size=(3, 3)), RANDOM.normal(size=(COUNT, 3, 3))
IMAGE, KNOTS = RANDOM.normal(size=(7, 9, 2)), np.sort(RANDOM.uniform(0, 1, 11))


def filled_in(a, b):
    out = np.empty((len(a), 2, 2))
    out[:, 0] = a[:, :2] * b[:, 1:]
    row = out[:, 1]
    row[:, 0], row[:, 1] = 3, a[:, 2]
    out[:, 1, 1] **= 2
    return out.reshape(len(a), -1)


def in_place(a, b):
    first = a[:, :2]
    first *= b[:, 2:]
    a += 1
    np.exp(a, out=b)
    return np.divide(a, b, out=np.ones_like(a), where=b > 4)


def masked(a, b):
    large = a[:, 0] > 0.5
    out = zeros(a.shape[0])
    out[large] = np.log(a[large, 0]) * b[large][:, 1]
    out[~large] = -1
    a[b < 0.3] = 0.25
    return a * out[:, None]


def unpacked(a, b):
    x, y, z = np.asarray(a, dtype=float).T
    return array([x * y, z - b[:, 0], np.ones(len(x))]).T


UNARY = [
    np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh,
    np.arctanh, np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt,
    np.square, np.reciprocal, np.negative, np.deg2rad, np.rad2deg, np.sinc, special.erf,
    special.erfc, special.erfcx, special.ndtr, special.expit, special.logit, special.log_expit,
    special.exp10,
]  # fmt: skip
BINARY = [np.arctan2, np.hypot, np.power, np.maximum, np.minimum, np.fmax, np.logaddexp, np.mod]
FUNCTIONS = {
    **{each.__name__: lambda a, b, f=each: f(a * b) for each in UNARY},
    **{each.__name__: each for each in [*BINARY, np.fmod, special.xlogy, np.cross]},
    "arccosh": lambda a, b: np.arccosh(1 + a) + special.erfcx(40 * b) + special.erfcx(-b),
    "steps": lambda a, b: a * (np.floor(5 * b) + np.ceil(3 * a) + np.round(b, 1) + (7 * a) // b),
    "signs": lambda a, b: np.abs(a - b) + np.sign(a - b) * np.copysign(a, b - 0.5),
    "powers": lambda a, b: a**3 + b**-2 + a**1.5 + 2**b + a**0.3 + a**0,
    "where": lambda a, b: np.where((a > b) & ~(a > 0.8), np.sqrt(a - b), np.log(b)),
    "where_scalar": lambda a, b: np.where(a[:, 0] > 0.5, np.sqrt(a[:, 0] - 0.5), 0) * b.sum(1),
    "select": lambda a, b: np.select([a < 0.3, b < 0.5], [a * a, np.clip(a, 0.4, 0.6)], b),
    "nan_to_num": lambda a, b: np.nan_to_num(np.sqrt(a - b)) + np.isfinite(a) * (a > b),
    "slices": lambda a, b: a[:, ::-1][..., [0, 2]] * b[:, None, 1] + a[:, [True, False, True]],
    "joins": lambda a, b: np.hstack(
        [np.stack([a[:, 0], b[:, 1]], -1), np.column_stack([a, np.ones(len(a))]), np.c_[a, b]]
    ),
    "transposes": lambda a, b: np.vstack([a.T, np.concatenate([b.T, a.T[:1] ** 2])]).T,
    "moves": lambda a, b: (
        np.roll(a, 1, 1) * np.flip(np.tile(b, 2), -1)[:, 1:4] + np.split(a, 3, 1)[1]
    ),
    "sums": lambda a, b: a.sum(1) * np.mean(b, -1) + a.prod(1) + b.max(1) - np.std(a, axis=1),
    "running": lambda a, b: np.diff(np.cumsum(a, axis=1) * b) / a.sum(axis=1, keepdims=True),
    "long_sum": lambda a, b: np.exp(a[:, :1] * np.linspace(0, 1, 21) * b[:, :1]).sum(axis=-1),
    "norms": lambda a, b: np.linalg.norm(a - b, axis=1) + np.linalg.norm(a, 1, axis=-1),
    "products": lambda a, b: a @ MATRIX + (MATRIX @ b.T).T + np.dot(a, MATRIX[0])[:, None],
    "captured_rows": lambda a, b: (ROWS @ a[..., None])[..., 0] - ROWS[:, 0] * b,
    "einsum": lambda a, b: np.einsum("nij,nj->ni", ROWS, a) * np.einsum("...i,...i", a, b)[:, None],
    "outer": lambda a, b: np.einsum("nii->n", np.einsum("ni,nj,jk->nik", a, b, MATRIX)),
    "inverse": lambda a, b: np.linalg.solve(a[:, None] * MATRIX + 3 * np.eye(3), b[..., None])[
        ..., 0
    ],
    "determinant": lambda a, b: np.linalg.det(a[:, :2, None] * b[:, None, :2] + np.eye(2)),
    "polynomial": lambda a, b: np.polyval([1, -2, 3], a) + np.polyval(b.T, a[:, 0])[:, None],
    "interp": lambda a, b: np.interp(a * 1.2 - 0.1, KNOTS, KNOTS**2) * b,
    "batch_size": lambda a, b: a * b / np.sqrt(len(a)),
    "image": lambda a, b: piazzi.interpolate(IMAGE, 8 * a[:, 0] - 1, 8 * b[:, 0]),
    "table": lambda a, b: piazzi.interpolate(KNOTS, 10 * a * b, order=1),
    "rotate": lie.rotate,
    "se2": lambda a, b: lie.SE2.log(lie.SE2.between(lie.SE2.exp(a), b)),
    "se3": lambda a, b: lie.SE3.log(lie.SE3.inverse(lie.SE3.exp(np.hstack([a, b])))),
    "matrix": lambda a, b: lie.SO3.matrix(lie.SO3.exp(a - b)).reshape(-1, 9),
    **{each.__name__: each for each in (filled_in, in_place, masked, unpacked)},
}


def differences(function, x, step=1e-6):
    """[row][value][column], where `x` has a row for each."""
    columns = [function(x + move) - function(x - move) for move in step * np.eye(x.shape[1])]
    return np.stack(columns, -1).reshape(len(x), -1, x.shape[1]) / (2 * step)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_derivatives(name):
    x = np.random.default_rng(2).uniform(0.1, 0.9, (COUNT, 6))

    def function(rows):
        with np.errstate(invalid="ignore"):
            return FUNCTIONS[name](rows[:, :3].copy(), rows[:, 3:].copy())

    recording = BatchFunction(function, None, [Argument(x)], 1, COUNT).trace()
    inputs = x if recording.captured is None else np.hstack([x, recording.captured])
    assert recording.core.evaluate(inputs) == pytest.approx(
        function(x).ravel(), rel=1e-12, abs=1e-14
    )

    # With the residuals x - start beside them, the covariance is the inverse of I + J'J.
    problem = piazzi.Problem()
    variables = problem.add_variables(x)
    problem.add_residuals(function, variables)
    problem.add_residuals(lambda rows: rows, variables)
    jacobian = differences(function, x)
    expected = np.linalg.inv(np.eye(6) + jacobian.transpose(0, 2, 1) @ jacobian)
    assert problem.covariance().marginals(variables) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("function", [np.exp, np.log])
def test_own_functions_are_right_to_the_last_digit_over_their_range(function):
    edges = [0, -1, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 709.7, 710, -745, -746, 1]
    x = np.concatenate([edges, np.linspace(-750, 750, 5001), np.geomspace(1e-307, 1e308, 5001)])
    x = np.concatenate([x, 1 + np.linspace(-0.4, 0.5, 1001)])[:, None]
    recording = BatchFunction(function, None, [Argument(np.ones((1, 1)))], 1, 1).trace()
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(recording.core.evaluate(x), function(x).ravel(), 4.5e-16, 1e-323)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 9])
def test_a_batch_as_long_as_another_axis(count):
    def function(a, b):
        matrix = np.zeros((len(a), 3, 3)) + np.ones(3)
        matrix[:, 0] = a @ MATRIX * [1, 2, 3]
        return np.einsum("nij,nj->ni", matrix, b)

    a, b = RANDOM.normal(size=(2, count, 3))
    recording = BatchFunction(function, None, [Argument(a), Argument(b)], 2, count).trace()
    assert recording.core.evaluate(np.hstack([a, b])) == pytest.approx(function(a, b).ravel())


def test_steps_fall_where_numpy_has_them():
    x = np.arange(2000.0)[:, None] / 10

    def function(t):
        return np.hstack([np.floor(t / 4.9), t * 10 - 3 < 0, t % 0.7, (t * 490) // 49])

    recording = BatchFunction(function, None, [Argument(x)], 1, len(x)).trace()
    assert np.array_equal(recording.core.evaluate(x), function(x).ravel())


def test_numpy_is_left_as_it_was():
    originals = np.asarray, np.zeros, array
    problem = piazzi.Problem()
    with pytest.raises(ZeroDivisionError):
        problem.add_residuals(lambda x: 1 // 0, problem.add_variables([1.0]))
    assert originals == (np.asarray, np.zeros, globals()["array"])
    assert not hasattr(np.asarray, "__wrapped__")


@pytest.mark.parametrize("size", [0, 1e-9, 0.009, 0.09, 0.11, 1])
def test_groups_against_the_matrix_exponential(size):
    tangent, other, point = (
        size * RANDOM.normal(size=6),
        RANDOM.normal(size=6),
        RANDOM.normal(size=3),
    )

    def matrix(t):
        return expm(np.block([[np.cross(np.eye(3), t[3:]), t[:3, None]], [np.zeros((1, 4))]]))

    a, b = lie.SE3.exp(tangent), lie.SE3.exp(other)
    close = {"rel": 0, "abs": 1e-14}
    assert lie.SE3.log(a) == pytest.approx(tangent, **close)
    assert lie.SO3.matrix(a[3:]) == pytest.approx(matrix(tangent)[:3, :3], **close)
    assert lie.rotate(tangent[3:], point) == pytest.approx(
        Rotation.from_rotvec(tangent[3:]).apply(point), **close
    )
    expected = np.linalg.solve(matrix(tangent), matrix(other)) @ [*point, 1]
    assert lie.SE3.apply(lie.SE3.between(a, b), point) == pytest.approx(expected[:3], **close)
    assert lie.SE3.apply(lie.SE3.compose(lie.SE3.inverse(a), b), point) == pytest.approx(
        expected[:3], **close
    )
    planar = matrix(tangent * [1, 1, 0, 0, 0, 1]) @ [*point, 1]
    pose = lie.SE2.exp(tangent[[0, 1, 5]])
    assert lie.SE2.apply(pose, point[:2]) == pytest.approx(planar[:2], **close)
    assert lie.SE2.log(pose) == pytest.approx(tangent[[0, 1, 5]], **close)
    similarity = np.append(b, 2.5)
    assert lie.Sim3.apply(similarity, point) == pytest.approx(lie.SE3.apply(b, 2.5 * point))
    assert lie.Sim3.apply(lie.Sim3.between(similarity, similarity), point) == pytest.approx(point)


def test_interpolation():
    rows, columns = RANDOM.uniform(-1, 10, (2, 100))
    expected = scipy.ndimage.map_coordinates(
        IMAGE[..., 1], [rows, columns], order=1, mode="nearest"
    )
    assert piazzi.interpolate(IMAGE, rows, columns, order=1)[:, 1] == pytest.approx(expected)
    places = RANDOM.uniform(1, 8, 100)  # The cubic is exact for a parabola.
    assert piazzi.interpolate(np.arange(10) ** 2, places) == pytest.approx(places**2)
    assert np.isnan(piazzi.interpolate(KNOTS, np.nan))
