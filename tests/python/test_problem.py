import gc
import weakref

import numpy as np
import pytest
from recipes import LAYOUTS, planar_between, project, ring_graph, small_scene
from scipy.spatial.transform import Rotation

import piazzi
from piazzi import residuals


def scene_problem(residual, arrange=np.asarray, **options):
    cameras, points, camera_indices, point_indices, pixels = map(arrange, small_scene())
    problem = piazzi.Problem()
    cameras, points = problem.add_variables(cameras), problem.add_variables(points)
    problem.add_residuals(
        residual, cameras[camera_indices], points[point_indices], data=pixels, **options
    )
    return problem, points


def chain(count=5, **options):
    """A unit prior on x[0], and unit edges that each measure 1."""
    problem = piazzi.Problem()
    x = problem.add_variables(np.zeros((count, 1)), name="x")
    edges = problem.add_residuals(lambda a, b: b - a - 1, x[:-1], x[1:], name="edges", **options)
    return problem, x, edges, problem.add_residuals(residuals.Prior(), x[0], data=[0])


def test_built_in_and_python_residuals_agree_with_bundle_adjust():
    expected = piazzi.bundle_adjust(*small_scene(), loss="huber")
    problem, points = scene_problem(residuals.BalReprojection(), loss="huber")
    assert problem.solve().summary.final_cost == expected.summary.final_cost
    assert np.array_equal(points.values, expected.points)
    problem, _ = scene_problem(
        lambda cameras, points, pixels: project(cameras, points) - pixels, loss="huber"
    )
    assert problem.solve().summary.final_cost == pytest.approx(
        expected.summary.final_cost, rel=1e-3
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_matter(layout):
    plain, other = (
        scene_problem(residuals.BalReprojection(), each)[0]
        for each in (np.asarray, LAYOUTS[layout])
    )
    assert plain.solve().summary.final_cost == other.solve().summary.final_cost


def test_a_python_residual_on_a_manifold_matches_the_pose_graph():
    graph, _ = ring_graph()
    problem = piazzi.Problem()
    poses = problem.add_variables(graph.poses, manifold="se2")
    problem.set_constant(poses[0])
    problem.add_residuals(
        lambda a, b, z: planar_between(z, planar_between(a, b)),
        poses[graph.edges[:, 0]],
        poses[graph.edges[:, 1]],
        data=graph.measurements,
        sqrt_information=np.sqrt(graph.information),
    )
    expected = piazzi.solve_pose_graph(graph, function_tolerance=1e-12)
    assert problem.solve(function_tolerance=1e-12).summary.final_cost == pytest.approx(
        expected.summary.final_cost
    )
    assert problem.covariance().marginals(poses) == pytest.approx(
        expected.covariances()[0], abs=1e-6
    )


def test_a_jacobian_is_used_and_each_point_is_evaluated_once():
    seen = []
    times = np.linspace(0, 1, 40)

    def residual(x, t):
        seen.append(tuple(x[0]))
        return x[:, 0] * np.exp(x[:, 1] * t) - 2 * np.exp(-t)

    def jacobian(x, t):
        return np.exp(x[:, 1] * t)[:, None] * np.column_stack([np.ones_like(t), x[:, 0] * t])

    problem = piazzi.Problem()
    x = problem.add_variables([1, 0])
    problem.add_residuals(residual, x, data=times, jacobian=jacobian, trace=False)
    seen.clear()
    summary = problem.solve().summary
    assert x.values == pytest.approx([2, -1])
    assert len(seen) == len(set(seen)) == len(summary.iterations)


def sightings():
    """Residuals of an SE3 pose and a point, with exact data for points in the pose's frame."""
    lens = {"fx": 500, "fy": 480, "cx": 320, "cy": 240}

    def pixel(p):
        return p[:, :2] / p[:, 2:] * [500, 480] + [320, 240]

    yield residuals.Landmark(), lambda p: p
    yield residuals.PinholeReprojection(**lens), pixel
    yield (
        residuals.StereoReprojection(**lens, baseline=0.3),
        lambda p: np.column_stack([pixel(p)[:, 0], pixel(p - [0.3, 0, 0])]),
    )


@pytest.mark.parametrize(("residual", "measure"), list(sightings()))
def test_sightings_find_a_pose(residual, measure):
    rotation, position = Rotation.from_rotvec([0.1, -0.2, 0.15]), np.array([0.3, 0.1, -0.2])
    local = np.random.default_rng(1).uniform([-2, -2, 4], [2, 2, 8], (20, 3))
    problem = piazzi.Problem()
    pose = problem.add_variables([0, 0, 0, 0, 0, 0, 1], manifold="se3")
    points = problem.add_variables(rotation.apply(local) + position)
    problem.set_constant(points)
    problem.add_residuals(residual, pose, points, data=measure(local))
    problem.solve()
    assert pose.values == pytest.approx([*position, *rotation.as_quat()], abs=1e-7)


def test_point_to_plane_finds_a_pose():
    random = np.random.default_rng(1)
    rotation, points = Rotation.from_rotvec([0.2, 0, 0.1]), random.normal(size=(30, 3))
    normals = Rotation.random(30, random).apply([0, 0, 1])
    problem = piazzi.Problem()
    pose = problem.add_variables([0, 0, 0, 0, 0, 0, 1], manifold="se3")
    problem.add_residuals(
        residuals.PointToPlane(),
        pose,
        data=np.hstack([points, rotation.apply(points) + 1, normals]),
    )
    problem.solve()
    assert pose.values == pytest.approx([1, 1, 1, *rotation.as_quat()], abs=1e-7)


@pytest.mark.parametrize(
    ("manifold", "identity", "step", "twice"),
    [
        ("se2", [0, 0, 0], [1, 0, np.pi / 4], [1 + 0.5**0.5, 0.5**0.5, np.pi / 2]),
        ("so3", [0, 0, 0, 1], [0.5, 0, 0, 0.75**0.5], [0.75**0.5, 0, 0, 0.5]),
        (
            "se3",
            [0, 0, 0, 0, 0, 0, 1],
            [0, 1, 0, 0.5, 0, 0, 0.75**0.5],
            [0, 1.5, 0.75**0.5, 0.75**0.5, 0, 0, 0.5],
        ),
    ],
)
def test_prior_and_between_compose(manifold, identity, step, twice):
    problem = piazzi.Problem()
    poses = problem.add_variables([identity] * 2, manifold=manifold)
    problem.add_residuals(residuals.Prior(), poses[0], data=step)
    problem.add_residuals(residuals.Between(), poses[0], poses[-1], data=step)
    problem.solve()
    assert poses.values[1] == pytest.approx(twice, abs=1e-7)


def test_covariance_of_a_chain():
    problem, x, _, prior = chain()
    problem.solve()
    assert problem.covariance().marginals(x).ravel() == pytest.approx([1, 2, 3, 4, 5])
    assert problem.covariance().joint(x[1], x[[4]]) == pytest.approx(np.array([[2, 2], [2, 5]]))

    problem.remove_residuals(prior)
    free = problem.covariance()
    assert (free.nullity, free.free_variables[0].indices.tolist()) == (1, [0, 1, 2, 3, 4])
    with pytest.raises(ValueError, match=r"x\[2\]"):
        free.marginals(x[2])
    assert np.isnan(free.marginals(x, free="nan")).all()
    assert problem.covariance(gauge=x[0]).marginals(x[3]) == pytest.approx(3)
    jacobian = np.diff(np.eye(5), axis=0)
    assert problem.covariance(pseudo_inverse=True).joint(x) == pytest.approx(
        np.linalg.pinv(jacobian.T @ jacobian), abs=1e-9
    )


def test_bounds_weights_and_fixed_columns():
    problem = piazzi.Problem()
    x, y = problem.add_variables([0, 0.5]), problem.add_variables([7, 7, 7], fixed_columns=[1])
    problem.add_residuals(
        lambda v: np.column_stack([10 * (v[:, 0] - v[:, 1]), v.sum(axis=1) - 2]), x
    )
    problem.set_bounds(x, upper=[0, np.inf])
    priors = problem.add_residuals(
        residuals.Prior(), y, data=[[0, 0, 0], [4, 4, 4]], weights=[1, 3]
    )
    problem.solve(function_tolerance=1e-14)
    assert [*x.values, *y.values] == pytest.approx([0, 2 / 101, 3, 7, 3])
    problem.set_weights(priors, [1, 0])
    priors.data[0] = 1
    problem.solve(function_tolerance=1e-14, threads=1)
    assert y.values == pytest.approx([1, 7, 1])
    assert problem.norms(priors) == pytest.approx([6, 27**0.5])


def test_a_function_that_changes_between_solves_is_evaluated_again():
    target = [1.0]
    problem = piazzi.Problem()
    x = problem.add_variables([1.0])
    problem.add_residuals(lambda x: x - target[0], x)
    problem.solve()
    target[0] = 3
    assert problem.cost() == 2
    target[0] = 5
    problem.solve()
    assert x.values == pytest.approx([5])


def test_a_fault_is_named_in_the_users_terms():
    problem, x, _, _ = chain()
    with np.errstate(all="ignore"):
        problem.add_residuals(
            lambda v, d: np.log(v + d), x, data=[[1], [1], [-1], [1], [1]], name="logs"
        )
        with pytest.raises(
            piazzi.NumericalError, match=r"logs\[2\] is not finite; it reads x\[2\]"
        ):
            problem.solve()
    assert not x.values.any()


def test_a_problem_cannot_change_while_it_is_solved():
    problem, x, edges, _ = chain()
    with pytest.raises(RuntimeError, match="being solved"):
        problem.solve(callback=lambda step: step.number > 0 and problem.remove_residuals(edges))
    assert not x.values.any()
    seen = []
    problem.solve(callback=lambda step: seen.append(x.values[4, 0]))
    assert [seen[0], seen[-1]] == pytest.approx([0, 4])


def test_a_function_that_refers_to_its_problem_is_collected():
    def make():
        problem = piazzi.Problem()
        problem.add_residuals(lambda x: x - 1 + 0 * id(problem), problem.add_variables([0.0]))
        problem.solve()
        return weakref.ref(problem)

    reference = make()
    gc.collect()
    assert reference() is None


def test_a_report_is_of_its_own_solve():
    problem, x, _, prior = chain()
    result = problem.solve()
    page = result.to_html()
    assert "edges[3] of x[3], x[4]" in page
    x.values[:] = 9
    assert result.to_html() == page
    assert (x.values == 9).all()
    problem.remove_residuals(prior)
    assert "has changed" in result.to_html()


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("values", lambda p, x: p.add_variables(np.zeros((2, 2, 2)))),
        ("values", lambda p, x: p.add_variables([np.nan])),
        ("values", lambda p, x: p.add_variables([])),
        ("values", lambda p, x: p.add_variables(np.zeros(6), manifold="se3")),
        ("manifold", lambda p, x: p.add_variables([0], manifold="sphere")),
        ("fixed_columns", lambda p, x: p.add_variables([0, 0], fixed_columns=[2])),
        ("index of x", lambda p, x: x[5]),
        ("index of x", lambda p, x: x[[0, -1]]),
        ("index of x", lambda p, x: x[0.5]),
        ("variables", lambda p, x: p.add_residuals(np.sin)),
        ("variables", lambda p, x: p.add_residuals(np.sin, np.zeros(3))),
        ("variables", lambda p, x: p.add_residuals(np.add, x[:2], x[:3])),
        ("variables", lambda p, x: p.add_residuals(residuals.Between(), x, x, data=[0])),
        ("variables", lambda p, x: p.set_constant(chain()[1])),
        ("residual", lambda p, x: p.add_residuals("prior", x)),
        ("residual", lambda p, x: p.add_residuals(residuals.Prior, x, data=[0])),
        ("residual", lambda p, x: p.add_residuals(lambda v: v[:2], x)),
        ("data", lambda p, x: p.add_residuals(residuals.Prior(), x)),
        ("data", lambda p, x: p.add_residuals(residuals.Prior(), x, data=np.zeros((4, 1)))),
        ("loss", lambda p, x: p.add_residuals(np.cos, x, loss="l1")),
        ("weights", lambda p, x: p.add_residuals(np.cos, x, weights=-1)),
        ("sqrt_information", lambda p, x: p.add_residuals(np.cos, x, sqrt_information=np.eye(2))),
        ("lower", lambda p, x: p.set_bounds(x, 1, 0)),
        ("upper", lambda p, x: p.set_bounds(x, 0, [1, 2])),
        ("residuals", lambda p, x: p.norms(chain()[2])),
        ("gauge", lambda p, x: p.covariance(gauge=[0])),
        ("sigma", lambda p, x: residuals.PointToPlane(sigma=0)),
        ("jacobian", lambda p, x: chain(jacobian=lambda a, b: [a])[0].solve()),
        ("jacobian", lambda p, x: chain(jacobian=lambda a, b: [a, b[:1]])[0].solve()),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(name, call):
    problem, x, _, _ = chain()
    with pytest.raises((TypeError, ValueError), match=name):
        call(problem, x)
    assert problem.solve().summary.final_cost < 1e-12


def test_a_problem_in_place_works_in_the_given_arrays():
    values, data = np.zeros((4, 2)), np.ones((4, 2))
    problem = piazzi.Problem(in_place=True)
    variables = problem.add_variables(values)
    problem.add_residuals(piazzi.residuals.Prior(), variables, data=data)
    for expected in 1, 3:
        data[:] = expected
        problem.solve()
        assert values == pytest.approx(np.full((4, 2), expected))
    assert np.shares_memory(variables.values, values)
    assert "Worst residuals" in problem.solve().to_html()
    data[:] = 7
    with pytest.raises(ZeroDivisionError):
        problem.solve(callback=lambda step: 1 / (step.number - 1))
    data[2, 1] = np.nan
    with pytest.raises(piazzi.NumericalError, match=r"Prior\[2\]"):
        problem.solve()
    assert values == pytest.approx(np.full((4, 2), 3))
    for other in [0.0], np.zeros(2, np.float32), np.zeros((2, 3)).T:
        with pytest.raises(ValueError, match="in_place needs values"):
            problem.add_variables(other)
    with pytest.raises(ValueError, match="overlaps"):
        problem.add_variables(values[1:])
    with pytest.raises(TypeError, match="in_place"):
        piazzi.Problem(in_place="no")


def test_a_batch_keeps_the_indices_that_it_was_given():
    problem, indices = piazzi.Problem(), np.arange(3, dtype=np.int32)
    variables = problem.add_variables(np.zeros((3, 1)))
    selection = variables[indices]
    problem.add_residuals(piazzi.residuals.Prior(), selection, data=[[1], [2], [3]])
    indices[:] = 10**9
    with pytest.raises(ValueError, match="read-only"):
        selection.indices[:] = 10**9
    problem.solve()
    assert variables.values.ravel() == pytest.approx([1, 2, 3])
