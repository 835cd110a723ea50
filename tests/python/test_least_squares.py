import inspect
import pickle
import re

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from recipes import LAYOUTS, reprojection_errors, small_scene
from support import data_path

import piazzi

TIMES = np.linspace(0, 8, 50)
MEASURED = (
    5 * np.exp(-0.7 * TIMES)
    + 2
    + np.random.default_rng(1).normal(0, 0.05, 50)
    + 3 * (np.arange(50) % 9 == 4)
)
START = [3.0, 0.5, 1.0]
TIGHT = {"ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-12}


def decay(x, times=TIMES, measured=MEASURED):
    return x[0] * np.exp(-x[1] * times) + x[2] - measured


def decay_jacobian(x, times=TIMES, measured=None):
    fall = np.exp(-x[1] * times)
    return np.column_stack([fall, -x[0] * times * fall, np.ones_like(times)])


def broyden(x):
    padded = np.pad(x, 1)
    return (3 - x) * x + 1 - padded[:-2] - 2 * padded[2:]


def broyden_jacobian(x):
    return scipy.sparse.diags([-1.0, 3 - 2 * x, -2.0], [-1, 0, 1], (x.size, x.size))


def fair(z):
    root = np.sqrt(1 + z)
    return np.array([4 * (np.sqrt(root) - 1), root**-1.5, -0.75 * root**-3.5])


def test_the_signature_is_scipys():
    theirs = list(inspect.signature(scipy.optimize.least_squares).parameters)
    assert list(inspect.signature(piazzi.least_squares).parameters)[: len(theirs)] == theirs


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"jac": "3-point"},
        {"jac": "cs"},
        {"jac": decay_jacobian},
        {"jac": lambda x: scipy.sparse.coo_matrix(decay_jacobian(x))},
        {"jac": lambda x: scipy.sparse.linalg.aslinearoperator(decay_jacobian(x))},
        {"jac_sparsity": np.ones((50, 3))},
        {"method": "dogbox"},
        {"method": "lm"},
        {"diff_step": 1e-7},
        {"x_scale": "jac", "tr_solver": "exact"},
        {"x_scale": 1.0},
        {"x_scale": [10, 0.1, 1], "method": "dogbox"},
        {"x_scale": [1e3, 1e-3, 1], "bounds": (0, 4)},
        {"tr_solver": "lsmr", "tr_options": {"atol": 1e-9, "maxiter": 20}},
        {"workers": map, "jac": "3-point"},
        {"bounds": ([0, 0, 0], [4, np.inf, np.inf])},
        {"bounds": scipy.optimize.Bounds(0.5, [9, 0.6, 9]), "jac": "3-point"},
        {"bounds": (0, 4), "method": "dogbox"},
        *(
            {"loss": loss, "f_scale": 0.3}
            for loss in ("huber", "soft_l1", "cauchy", "arctan", fair)
        ),
        {"args": (TIMES[::2],), "kwargs": {"measured": MEASURED[::2]}, "jac": decay_jacobian},
    ],
)
def test_results_are_scipys(arguments):
    theirs = scipy.optimize.least_squares(decay, START, **arguments, **TIGHT, max_nfev=5000)
    ours = piazzi.least_squares(decay, START, **arguments, **TIGHT)
    assert set(ours) == set(theirs)
    assert ours.success
    assert ours["x"] is ours.x
    assert ours.cost == pytest.approx(theirs.cost, rel=1e-9)
    assert ours.x == pytest.approx(theirs.x, rel=1e-5)
    assert ours.fun == pytest.approx(theirs.fun, abs=1e-5)
    assert ours.grad == pytest.approx(theirs.grad, abs=1e-4)
    assert ours.optimality < 1e-4
    assert ours.active_mask.tolist() == theirs.active_mask.tolist()
    assert scipy.sparse.issparse(ours.jac) == scipy.sparse.issparse(theirs.jac)
    assert ours.jac @ np.eye(3) == pytest.approx(theirs.jac @ np.eye(3), abs=1e-3)


@pytest.mark.parametrize(
    ("loss", "rho"),
    [("tukey", lambda z: (1 - max(1 - z, 0) ** 3) / 3), ("geman_mcclure", lambda z: z / (1 + z))],
)
def test_the_jacobian_of_a_further_loss_gives_its_curvature(loss, rho):
    for x in 0.1, 0.6, 1.5, 3:
        jac = piazzi.least_squares(lambda x: x, x, loss=loss, f_scale=2, max_nfev=1).jac
        costs = [2 * rho(((x + step) / 2) ** 2) for step in (-1e-4, 0, 1e-4)]
        assert jac[0, 0] ** 2 == pytest.approx(max(np.diff(costs, 2)[0] / 1e-8, 0), abs=1e-6)


@pytest.mark.parametrize("sparse", [False, True])
def test_x_scale_says_which_of_many_solutions_is_nearest(sparse):
    matrix = np.array([[1.0, 2, 0, 0, 0], [0, 1, 1, 3, 0], [0, 0, 2, 1, 1]])
    target, scale = np.array([1.0, 2, 3]), np.array([1, 10, 0.5, 3, 2])
    jacobian = scipy.sparse.csr_matrix(matrix) if sparse else matrix
    found = piazzi.least_squares(
        lambda x: matrix @ x - target, np.zeros(5), lambda x: jacobian, x_scale=scale
    )
    assert found.x == pytest.approx(scale * (np.linalg.pinv(matrix * scale) @ target), abs=1e-6)


def test_tr_solver_and_its_options_reach_the_linear_solver():
    def solve(**arguments):
        return piazzi.least_squares(broyden, -np.ones(300), broyden_jacobian, **arguments)

    exact, iterative = solve(tr_solver="exact"), solve(tr_solver="lsmr")
    assert iterative.x == pytest.approx(exact.x, abs=1e-7)
    assert exact.summary.plan.linear_solver == "sparse_schur"
    assert iterative.summary.iterations[1].linear_iterations > 2
    with pytest.warns(UserWarning, match="regularize"):
        capped = solve(tr_solver="lsmr", tr_options={"maxiter": 2, "regularize": False})
    assert max(step.linear_iterations for step in capped.summary.iterations) == 2


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_workers_get_all_the_points_of_a_jacobian_at_once():
    sizes = []

    def counting(function, points):
        sizes.append(len(points))
        return map(function, points)

    expected = piazzi.least_squares(decay, START, "3-point", trace=False)
    for workers in counting, 2:
        found = piazzi.least_squares(decay, START, "3-point", workers=workers, trace=False)
        assert np.array_equal(found.x, expected.x)
    assert sizes.count(6) >= expected.njev


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("Misra1a", lambda b, x: b[0] * (1 - np.exp(-b[1] * x))),
        ("Thurber", lambda b, x: np.polyval(b[3::-1], x) / np.polyval([*b[:3:-1], 1], x)),
        ("MGH09", lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3])),
        ("Rat43", lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3])),
        ("Bennett5", lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2])),
    ],
)
def test_certified_values(name, model):
    text = data_path(f"nist/{name}.dat").read_text()
    table = np.array(
        [line.split() for line in re.findall(r"^ +b\d+ =(.*)", text, re.MULTILINE)], float
    )
    y, x = np.loadtxt(text.splitlines()[60:]).T
    result = piazzi.least_squares(
        lambda b: model(b, x) - y, table[:, 1], "cs", **TIGHT, max_nfev=5000
    )
    assert result.x == pytest.approx(table[:, 2], rel=1e-6)


@pytest.mark.parametrize("given", ["jac", "jac_sparsity"])
def test_a_banded_system_takes_few_evaluations(given):
    calls = []
    start = -np.ones(5000)
    arguments = {given: broyden_jacobian if given == "jac" else broyden_jacobian(start)}
    result = piazzi.least_squares(lambda x: calls.append(1) or broyden(x), start, **arguments)
    assert result.cost < 1e-16
    assert len(calls) <= result.nfev + (0 if given == "jac" else 3 * (3 * result.njev + 2))
    assert abs(result.jac - broyden_jacobian(result.x)).max() < 1e-6


def test_a_flat_bundle_adjustment_has_its_points_eliminated():
    scene = small_scene()
    split, count = scene.cameras.size, len(scene.pixels)
    columns = np.hstack(
        [
            9 * scene.camera_indices[:, None] + np.arange(9),
            split + 3 * scene.point_indices[:, None] + np.arange(3),
        ]
    )
    sparsity = scipy.sparse.csr_array(
        (np.ones(24 * count), columns.repeat(2, axis=0).ravel(), 12 * np.arange(2 * count + 1))
    )

    def errors(x):
        return reprojection_errors(
            x[:split].reshape(-1, 9), x[split:].reshape(-1, 3), *scene[2:]
        ).ravel()

    start = np.concatenate([scene.cameras.ravel(), scene.points.ravel()])
    result = piazzi.least_squares(errors, start, jac_sparsity=sparsity, ftol=1e-6)
    assert result.summary.plan.linear_solver.endswith("schur")
    assert result.cost == pytest.approx(piazzi.bundle_adjust(*scene).summary.final_cost, rel=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_any_pattern_gives_the_linear_solution(seed):
    """With runs of like rows and columns, and with empty ones."""
    random = np.random.default_rng(seed)
    blocks = random.random((60, 25)) < random.uniform(0.03, 0.3)
    pattern = blocks.repeat(random.integers(1, 20 if seed % 3 == 0 else 4, 60), axis=0)
    pattern = pattern.repeat(random.integers(1, 4, 25), axis=1)
    matrix, target = pattern * random.normal(size=pattern.shape), random.normal(size=len(pattern))
    start = np.ones(matrix.shape[1])
    result = piazzi.least_squares(
        lambda x: matrix @ x - target, start, "3-point", jac_sparsity=pattern, **TIGHT
    )
    assert result.jac.toarray() == pytest.approx(matrix, abs=1e-6)
    assert result.fun == pytest.approx(
        matrix @ np.linalg.lstsq(matrix, target, rcond=None)[0] - target, abs=1e-5
    )
    assert (result.x[~pattern.any(axis=0)] == 1).all()


def test_a_full_row_does_not_make_the_problem_dense():
    size = 3000
    matrix = scipy.sparse.vstack([scipy.sparse.eye(size), np.ones((1, size))], format="csr")
    target = np.arange(size + 1) / size
    result = piazzi.least_squares(lambda x: matrix @ x - target, np.zeros(size), lambda x: matrix)
    assert result.summary.plan.linear_solver == "cgnr"
    assert result.x == pytest.approx(target[:-1] - (target[:-1].sum() - 1) / (size + 1), abs=1e-5)


def test_a_sparse_jacobian_may_gain_entries():
    def jacobian(x):
        return scipy.sparse.csr_matrix([[-20 * x[0], 10], [-1, 0], [x[1], x[0]]])

    result = piazzi.least_squares(
        lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0], x[0] * x[1] - 1], [0, 0], jacobian
    )
    assert result.x == pytest.approx([1, 1])
    numbers = [step.number for step in result.summary.iterations]
    assert numbers == list(range(len(numbers)))
    assert result.summary.initial_cost == 1


@pytest.mark.parametrize("jac", ["2-point", "3-point"])
@pytest.mark.parametrize("upper", [1e-9, 2.0])
def test_the_function_is_never_called_outside_the_bounds(jac, upper):
    def fun(x):
        seen.append(x[0])
        return x - 3

    seen = []
    result = piazzi.least_squares(fun, 0, jac, (0, upper))
    assert 0 <= min(seen) <= max(seen) <= upper
    assert (result.x[0], result.active_mask[0], result.optimality) == (upper, 1, 0)
    assert result.jac[0, 0] == pytest.approx(1, rel=1e-5)


def test_a_step_to_where_the_function_is_undefined_is_rejected():
    with np.errstate(invalid="ignore"):
        assert piazzi.least_squares(np.log, 10).x == pytest.approx([1])


def test_a_function_may_reuse_its_output_and_spoil_its_input():
    output = np.empty(50)

    def fun(x):
        output[:] = decay(x)
        x[:] = np.nan
        return output

    assert np.array_equal(
        piazzi.least_squares(fun, START).x, piazzi.least_squares(decay, START, trace=False).x
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_matter(layout):
    arrange = LAYOUTS[layout]
    result = piazzi.least_squares(
        lambda x: arrange(decay(x)), arrange(np.array(START)), lambda x: arrange(decay_jacobian(x))
    )
    assert np.array_equal(result.x, piazzi.least_squares(decay, START, decay_jacobian).x)


def test_statuses(capsys):
    def status(**arguments):
        return piazzi.least_squares(
            decay, START, **{"ftol": None, "xtol": None, "gtol": None} | arguments
        ).status

    assert [status(gtol=1e-3), status(ftol=1e-3), status(xtol=1e-3)] == [1, 2, 3]
    for limit in 1, 3:
        result = piazzi.least_squares(decay, START, max_nfev=limit, verbose=2)
        assert (result.status, result.success, result.nfev) == (0, False, limit)
    assert capsys.readouterr().out.count("iteration  ") == 4


def test_callbacks():
    seen = []

    def watch(intermediate_result):
        seen.append(intermediate_result)
        if len(seen) == 2:
            raise StopIteration

    result = piazzi.least_squares(decay, START, callback=watch)
    assert result.status == -2
    assert np.array_equal(seen[1].x, result.x)
    assert np.array_equal(seen[0].fun, decay(seen[0].x))
    result = piazzi.least_squares(decay, START, callback=seen.append)
    assert np.array_equal(seen[-1], result.x)


def test_a_result_prints_and_pickles():
    result = pickle.loads(pickle.dumps(piazzi.least_squares(decay, START)))
    assert "success: True" in repr(result)
    assert "fun[4]" in result.to_html()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("fun", None), ("fun", lambda x: np.ones((2, 2))), ("fun", lambda x: [np.nan]),
        ("fun", lambda x: None), ("fun", lambda x: []), ("fun", lambda x: x * 1j),
        ("fun", lambda x: np.ones(2 + (x[0] != 3))),
        ("fun", lambda x: [0 if x[0] == 3 else np.inf]),
        ("x0", []), ("x0", [[1, 2, 3]]), ("x0", [1, np.nan, 1]), ("x0", "abc"),
        ("jac", "4-point"), ("jac", lambda x: np.ones((3, 50))),
        ("jac", lambda x: scipy.sparse.eye(3)),
        ("bounds", (1, 0)), ("bounds", (0, 1)), ("bounds", [0]), ("bounds", ([0, 0], 9)),
        ("method", "newton"), ("ftol", -1), ("xtol", "small"), ("x_scale", -1), ("loss", "l2"),
        ("loss", lambda z: z), ("f_scale", 0), ("diff_step", [1, 2]), ("tr_solver", "qr"),
        ("tr_options", 3), ("tr_options", {"maxiter": 0}), ("workers", 0), ("workers", "all"),
        ("workers", lambda function, points: []),
        ("jac_sparsity", np.ones((3, 3))), ("max_nfev", 0), ("verbose", 3), ("args", 3),
        ("callback", 3), ("maxfev", 3),
    ],
)  # fmt: skip
def test_a_bad_argument_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        piazzi.least_squares(**{"fun": decay, "x0": START, "trace": False, name: value})


def test_a_notebook_shows_the_fields_and_the_report():
    seen = []
    result = piazzi.least_squares(
        decay, START, callback=lambda intermediate_result: seen.append(intermediate_result)
    )
    assert result.summary.plan.reason == "the Jacobian is dense"
    assert re.fullmatch(r"<pre>.* x: array.*</pre><iframe .*", result._repr_html_(), re.DOTALL)
    assert seen[0]._repr_html_().endswith("</pre>")
