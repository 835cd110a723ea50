"""Random inputs from fixed seeds, for which two routes through the library must agree."""

import os

import numpy as np
import pytest
from scipy import special

import piazzi
from piazzi import lie, tomography

seeds = pytest.mark.parametrize("seed", range(int(os.environ.get("PIAZZI_SEEDS", "8"))))

STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - 2 * b,
    lambda a, b: a * b,
    lambda a, b: a / (1 + b**2),
    lambda a, b: np.sin(a) - np.cos(b) * 0,
    lambda a, b: np.exp(-a * a) * np.tanh(b),
    lambda a, b: np.log1p(a * a) + special.erf(b),
    lambda a, b: np.hypot(a, 1) ** np.cos(b),
    lambda a, b: np.arctan2(a, 1 + b * b),
    lambda a, b: np.where(a > b + 0.123, -a, np.sqrt(1 + b * b)),
    lambda a, b: np.maximum(a, 0.321 + b[:, ::-1]),
    lambda a, b: np.cross(a, b),
    lambda a, b: np.roll(a, 1, 1) * b.mean(1, keepdims=True),
    lambda a, b: np.einsum("ni,nj,nj->ni", a, b, np.sin(a)),
    lambda a, b: lie.rotate(a, b),
]


def random_function(random):
    """Steps that each read two earlier results, so that many are shared and some unused."""
    program = [
        (STEPS[random.integers(len(STEPS))], *random.integers(k, size=2)) for k in range(3, 14)
    ]

    def function(x, data):
        values = [x[:, :3], x[:, 3:], data]
        for step, a, b in program:
            values.append(step(values[a], values[b]))
        return values[-1] + values[-2] * values[-3]

    return function


@seeds
def test_a_traced_function_agrees_with_its_calls(seed):
    random = np.random.default_rng(seed)
    function, count = random_function(random), random.integers(1, 70)
    x, data = random.uniform(-1, 1, (count, 6)), random.uniform(-1, 1, (count, 3))
    found = []
    for trace in True, False:
        problem = piazzi.Problem()
        variables = problem.add_variables(x)
        problem.add_residuals(function, variables, data=data, trace=trace)
        problem.add_residuals(lambda rows: rows, variables)
        found.append((problem.cost(), problem.covariance().marginals(variables)))
        assert not problem.solve(max_iterations=0).summary.warnings
    assert found[0][0] == pytest.approx(found[1][0], rel=1e-12)
    assert found[0][1] == pytest.approx(found[1][1], abs=1e-6)


@seeds
def test_updates_end_where_a_solve_does(seed):
    random = np.random.default_rng(seed)
    name, group, size = ("se2", lie.SE2, 3) if seed % 2 else ("se3", lie.SE3, 6)
    problem, truth = piazzi.Problem(), [group.exp(np.zeros(size))]
    poses, closures = [problem.add_variable(truth[0], manifold=name)], []
    problem.set_constant(poses[0])

    def measure(a):
        noise = group.exp(random.normal(0, 0.02, size))
        return group.compose(group.between(truth[a], truth[-1]), noise)

    def link(a, data):
        loss = random.choice(["squared", "huber"])
        return problem.add_residual(
            piazzi.residuals.Between(), poses[a], poses[-1], data=data, loss=loss, loss_scale=0.05
        )

    for step in range(60):
        truth.append(group.compose(truth[-1], group.exp(random.normal(0.2, 0.3, size))))
        odometry = measure(step)
        poses.append(problem.add_variable(group.compose(poses[-1].values, odometry), manifold=name))
        link(step, odometry)
        closures += [
            link(a, measure(a)) for a in random.integers(step + 1, size=random.poisson(0.6))
        ]
        if len(closures) > 3 and random.random() < 0.1:
            problem.remove(closures.pop(random.integers(len(closures))))
        if len(closures) > 3 and random.random() < 0.1:
            problem.change(closures[random.integers(len(closures))], weight=random.uniform(0, 2))
        problem.update()
    updated = problem.cost()
    assert updated <= 1.002 * problem.solve(function_tolerance=1e-10).summary.final_cost


@seeds
def test_a_streamed_reconstruction_is_the_whole_one(seed):
    random = np.random.default_rng(seed)
    columns, rows, views = (int(each) for each in random.integers([20, 3, 20], [60, 24, 70]))
    shape = {"centre_column": (columns - 1) / 2 + random.uniform(-2, 2)}
    if seed % 2:
        shape |= {"beam": "cone", "source_to_axis": 150, "source_to_detector": 250}
    if seed % 3 == 0:
        shape |= {"tilt": random.uniform(-0.03, 0.03), "slant": random.uniform(-0.1, 0.1)}
    angles = np.linspace(0, 2 * np.pi, views, endpoint=False) + random.uniform(0, 0.02, views)
    geometry = tomography.orbit(angles, columns, rows, **shape)
    scan, _ = tomography.simulate_scan(geometry, attenuation=0.05, photons=1e4, seed=seed)
    whole = piazzi.reconstruct(scan, method="fbp").volume
    streamed = np.full_like(whole, np.nan)
    tomography.reconstruct_into(streamed, scan, method="fbp", slab_slices=random.integers(1, 9))
    assert np.abs(streamed - whole).max() <= 1e-4 * np.abs(whole).max()


@seeds
@pytest.mark.parametrize("solver", ["auto", "sparse_cholesky", "iterative_schur", "cgnr"])
def test_a_problem_has_the_same_solution_in_other_units(seed, solver):
    """Sensors in a plane, each with a bias, measure their ranges to targets."""
    random = np.random.default_rng(seed)
    sensors, targets = random.uniform(-1, 1, (8, 3)) * [1, 1, 0.1], random.uniform(-1, 1, (40, 2))
    seen = np.nonzero(random.random((8, 40)) < 0.8)
    ranges = np.linalg.norm(sensors[seen[0], :2] - targets[seen[1]], axis=1) + sensors[seen[0], 2]
    ranges += random.normal(0, 0.005, len(ranges))
    start = [each + random.normal(0, 0.02, each.shape) for each in (sensors, targets)]

    def solve(units, scale):
        def misfit(sensor, target, measured):
            sensor, target = sensor / units[0], target / units[1]
            distance = np.linalg.norm(sensor[:, :2] - target, axis=1)
            return scale * (distance + sensor[:, 2] - measured)

        problem = piazzi.Problem()
        first, second = (problem.add_variables(start[k] * units[k]) for k in range(2))
        problem.add_residuals(misfit, first[seen[0]], second[seen[1]], data=ranges)
        problem.add_residuals(lambda x, y: scale * 0.3 * (x / units[0] - y), first, data=start[0])
        summary = problem.solve(linear_solver=solver).summary
        return summary.final_cost / scale**2, second.values / units[1]

    plain = solve([1, 1], 1)
    other = solve([10 ** random.uniform(-8, 8, k) for k in (3, 2)], 10 ** random.uniform(-8, 8))
    assert other[0] == pytest.approx(plain[0], rel=1e-5)
    assert other[1] == pytest.approx(plain[1], abs=1e-3)
