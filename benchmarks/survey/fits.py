"""Functions in NumPy: single fits, sparse and constrained problems, and batches."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
from job import Call, Job, ours, peer

import piazzi

Array = Any


class Fit(Job):
    """A call that Piazzi and SciPy both take."""

    fit: Callable[..., Call]

    @ours("Python")
    def python(self) -> Call:
        return self.fit(piazzi)

    @peer("SciPy")
    def scipy(self) -> Call:
        return self.fit(scipy.optimize)


class CurveFit(Fit):
    """`curve_fit`: two peaks on a slope, {} points"""

    sizes = 200, 500_000
    start = 2.5, 3.2, 0.6, 1.5, 6.3, 1.2, 0.0, 0.5

    def prepare(self) -> None:
        self.t = np.linspace(0, 10, self.size)
        self.y = self.model(self.t, 3, 3, 0.5, 2, 6, 1, 0.1, 1)
        self.y += np.random.default_rng(77).normal(0, 0.1, self.size)

    @staticmethod
    def model(t: Array, *p: Any) -> Array:
        narrow = p[0] * np.exp(-0.5 * ((t - p[1]) / p[2]) ** 2)
        return narrow + p[3] / (1 + ((t - p[4]) / p[5]) ** 2) + p[6] * t + p[7]

    def score(self, result: Any) -> float:
        return float(np.sum((self.model(self.t, *result[0]) - self.y) ** 2) / 2)

    def fit(self, library: Any) -> Call:
        return lambda: library.curve_fit(self.model, self.t, self.y, self.start)


class RobustFit(CurveFit):
    """`least_squares` with bounds and a loss: the same, {} points"""

    def fit(self, library: Any) -> Call:
        def misfit(p: Array) -> Array:
            return self.model(self.t, *p) - self.y

        settings = {"bounds": (0, 10), "loss": "soft_l1", "f_scale": 0.2}
        return lambda: [library.least_squares(misfit, self.start, **settings).x]


class SparseFit(Fit):
    """`least_squares` with a sparsity pattern: a nonlinear chain, {} unknowns"""

    sizes = 100, 100_000

    def fit(self, library: Any) -> Call:
        loads = np.random.default_rng(77).uniform(0.5, 1.5, self.size)
        pattern = scipy.sparse.diags([1.0, 1.0, 1.0], [-1, 0, 1], (self.size, self.size))

        def misfit(x: Array) -> Array:
            padded = np.concatenate([[0], x, [0]])
            return (3 - x) * x + loads - padded[:-2] - 2 * padded[2:]

        return lambda: library.least_squares(misfit, -np.ones(self.size), jac_sparsity=pattern)


class Batch(Job):
    """`least_squares_batch`: {} saturation curves of 16 points"""

    sizes = 100, 20_000
    doses, start = np.geomspace(0.1, 50, 16), (1.0, 3.0, 1.0)

    def prepare(self) -> None:
        random = np.random.default_rng(77)
        truth = random.uniform([0.5, 1, 0.7], [2, 8, 2], (self.size, 3))
        self.data = self.misfit(truth, 0) + random.normal(0, 0.02, (self.size, 16))

    def misfit(self, x: Array, y: Array) -> Array:
        return x[..., :1] / (1 + (x[..., 1:2] / self.doses) ** x[..., 2:]) - y

    def score(self, result: Any) -> float:
        return float(np.sum(self.misfit(np.array(result), self.data) ** 2) / 2)

    @ours("Python")
    def python(self) -> Call:
        return lambda: piazzi.least_squares_batch(self.misfit, self.start, self.data).x

    @peer("SciPy, in a loop")
    def scipy(self) -> Call:
        return lambda: [scipy.optimize.leastsq(self.misfit, self.start, (y,))[0] for y in self.data]


class Constraints(Job):
    """Constraints: a chain of {} links of fixed length, drawn towards a curve"""

    sizes = 20, 3000

    def prepare(self) -> None:
        along = 0.8 * np.arange(self.size + 1)
        self.goals = np.c_[along, 4 * np.sin(along / 4)]
        self.goals += np.random.default_rng(77).normal(0, 0.1, self.goals.shape)

    @ours("Python")
    def python(self) -> Call:
        def call() -> float:
            problem = piazzi.Problem()
            joints = problem.add_variables(self.goals)
            problem.add_residuals(piazzi.residuals.Prior(), joints, data=self.goals)
            problem.add_constraints(lambda a, b: ((a - b) ** 2).sum(1) - 1, joints[:-1], joints[1:])
            return problem.solve().summary.final_cost

        return call

    @peer("IPOPT")
    def ipopt(self) -> Call:
        casadi = importlib.import_module("casadi")
        settings = {"ipopt": {"print_level": 0, "sb": "yes"}, "print_time": False}

        def call() -> float:
            x = casadi.MX.sym("x", 2, self.size + 1)
            lengths = casadi.sum1((x[:, 1:] - x[:, :-1]) ** 2).T
            program = {"x": casadi.vec(x), "f": casadi.sumsqr(x - self.goals.T) / 2, "g": lengths}
            solver = casadi.nlpsol("solver", "ipopt", program, settings)
            return float(solver(x0=self.goals.ravel(), lbg=1, ubg=1)["f"])

        return call
