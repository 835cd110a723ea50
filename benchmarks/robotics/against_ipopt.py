"""Times constrained solves beside IPOPT through CasADi, in processor time on one thread.

    against_ipopt.py

Both get the same functions and starts, exact derivatives, and a violation of at most 1e-8. The
times are those of the solves alone, on problems that were built before.
"""

import os
import time
from collections.abc import Callable
from typing import Any

import casadi
import numpy as np

import piazzi

STEPS, INTERVAL, WHEELBASE = 200, 0.1, 2.5
# The Denavit-Hartenberg offsets and twists of an arm of seven joints, and the joints' range.
OFFSETS, TWISTS, REACH = [0.34, 0, 0.4, 0, 0.4, 0, 0.126], [-1, 1, 1, -1, -1, 1, 0], 2.0
Result = tuple[float, float, float]  # Seconds, cost and violation.


def drive(state: Any, control: Any, after: Any, m: Any) -> list[Any]:
    """A bicycle's step: x, y, heading and speed, under an acceleration and a steering angle."""
    _, _, heading, speed = state
    turn = speed * m.tan(control[1]) / WHEELBASE
    rates = speed * m.cos(heading), speed * m.sin(heading), turn, control[0]
    return [after[k] - state[k] - INTERVAL * rates[k] for k in range(4)]


def clearance(state: Any, obstacle: Any) -> Any:
    return (state[0] - obstacle[0]) ** 2 + (state[1] - obstacle[1]) ** 2 - obstacle[2] ** 2


def hand(angles: Any, m: Any) -> list[Any]:
    """The hand's position, and the direction in which it points."""
    x, y, z = [1, 0, 0], [0, 1, 0], [0, 0, 1]
    place: list[Any] = [0, 0, 0]
    for angle, offset, twist in zip(angles, OFFSETS, TWISTS, strict=True):
        place = [p + offset * a for p, a in zip(place, z, strict=True)]
        cosine, sine = m.cos(angle), m.sin(angle)
        pairs = list(zip(x, y, strict=True))
        x, y = [cosine * a + sine * b for a, b in pairs], [cosine * b - sine * a for a, b in pairs]
        if twist:
            y, z = [twist * a for a in z], [-twist * a for a in y]
    return place + z[:2]


def fastest(run: Callable[[], tuple[float, float]]) -> Result:
    times = []
    for _ in range(3):
        start = time.process_time()
        outcome = run()
        times.append(time.process_time() - start)
    return min(times), *outcome


def with_ipopt(x: Any, cost: Any, rows: Any, **arguments: Any) -> Result:
    settings = {"print_level": 0, "sb": "yes", "constr_viol_tol": 1e-8, "bound_relax_factor": 0}
    solver = casadi.nlpsol(
        "solver", "ipopt", {"x": x, "f": cost, "g": rows}, {"ipopt": settings, "print_time": False}
    )

    def run() -> tuple[float, float]:
        found = solver(**arguments)
        values = np.ravel(found["g"])
        return float(found["f"]), np.maximum(
            arguments["lbg"] - values, values - arguments["ubg"]
        ).max()

    return fastest(run)


def with_piazzi(build: Callable[[], piazzi.Problem]) -> Result:
    problems = [build() for _ in range(3)]

    def run() -> tuple[float, float]:
        summary = problems.pop().solve(threads=1).summary
        return summary.final_cost, summary.violation

    return fastest(run)


def car(random: np.random.Generator) -> tuple[Result, Result]:
    obstacles = np.c_[np.linspace(20, 80, 4), random.uniform(-2, 2, 4), random.uniform(2.5, 4, 4)]
    start = np.c_[np.linspace(0, 100, STEPS + 1), np.zeros((STEPS + 1, 2)), np.full(STEPS + 1, 5)]
    start[[0, -1], 3] = 0
    limits, weights = np.array([2, 0.5]), np.array([1, 5])

    def build() -> piazzi.Problem:
        problem = piazzi.Problem()
        states, controls = problem.add_variables(start), problem.add_variables(np.zeros((STEPS, 2)))
        problem.set_constant(states[[0, STEPS]])
        problem.set_bounds(controls, -limits, limits)
        problem.add_residuals(lambda u: u * weights, controls)
        problem.add_constraints(
            lambda a, u, b: np.stack(drive(a.T, u.T, b.T, np), 1), states[:-1], controls, states[1:]
        )
        problem.add_constraints(
            lambda s: np.stack([clearance(s.T, each) for each in obstacles], 1),
            states[1:-1],
            lower=0,
        )
        return problem

    s, u = casadi.SX.sym("s", 4, STEPS + 1), casadi.SX.sym("u", 2, STEPS)
    state = [casadi.vertsplit(s[:, k]) for k in range(STEPS + 1)]
    rows = [row for k in range(STEPS) for row in drive(state[k], u[:, k], state[k + 1], casadi)]
    clear = [clearance(each, obstacle) for each in state[1:-1] for obstacle in obstacles]
    room = np.full(start.shape, np.inf)
    room[[0, -1]] = 0
    theirs = with_ipopt(
        casadi.veccat(s, u),
        casadi.sumsqr(casadi.diag(weights) @ u) / 2,
        casadi.vertcat(*rows, *clear),
        x0=np.r_[start.ravel(), np.zeros(2 * STEPS)],
        lbx=np.r_[(start - room).ravel(), np.tile(-limits, STEPS)],
        ubx=np.r_[(start + room).ravel(), np.tile(limits, STEPS)],
        lbg=0,
        ubg=np.r_[np.zeros(len(rows)), np.full(len(clear), np.inf)],
    )
    return with_piazzi(build), theirs


def arm(random: np.random.Generator) -> tuple[Result, Result]:
    rest = np.array([0, 0.6, 0, -1.2, 0, 0.8, 0])
    goal = np.array(hand(rest + random.uniform(-0.7, 0.7, 7), np))

    def build() -> piazzi.Problem:
        problem = piazzi.Problem()
        joints = problem.add_variables(rest)
        problem.set_bounds(joints, -REACH, REACH)
        problem.add_residuals(piazzi.residuals.Prior(), joints, data=rest)
        problem.add_constraints(
            lambda q: np.stack(hand(q.T, np), 1), joints, lower=goal, upper=goal
        )
        return problem

    q = casadi.SX.sym("q", 7)
    rows = casadi.vertcat(*hand(casadi.vertsplit(q), casadi))
    theirs = with_ipopt(
        q, casadi.sumsqr(q - rest) / 2, rows, x0=rest, lbx=-REACH, ubx=REACH, lbg=goal, ubg=goal
    )
    return with_piazzi(build), theirs


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for task in car, arm:
        for seed in range(5):
            ours, theirs = task(np.random.default_rng(seed))
            each = "{}: {:.5f} s, cost {:.7f}, violation {:.0e}"
            print(
                task.__name__,
                each.format("Piazzi", *ours),
                each.format("IPOPT", *theirs),
                f"{theirs[0] / ours[0]:.1f} times",
                sep=" | ",
            )
