"""The smoothest path from one corner to another that keeps clear of a disc."""

import numpy as np

import piazzi

problem = piazzi.Problem()
path = problem.add_variables(np.linspace([0, 0], [10, 10], 50))
problem.set_constant(path[[0, 49]])
problem.add_residuals(lambda a, b: b - a, path[:-1], path[1:])
problem.add_constraints(lambda p: np.hypot(p[:, 0] - 5, p[:, 1] - 4), path, lower=2, name="disc")
summary = problem.solve().summary
touching = np.flatnonzero(summary.multipliers["disc"])

print(f"{summary.termination}, with a violation of {summary.violation:.0e}")
print(f"{len(touching)} points touch the disc")
