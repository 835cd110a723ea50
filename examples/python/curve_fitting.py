"""Fits a decay to data with outliers, with the arguments of scipy.optimize.least_squares."""

import numpy as np
from numpy.typing import NDArray

import piazzi

times = np.linspace(0, 8, 200)
measured = 5 * np.exp(-0.7 * times) + 2 + np.random.default_rng(1).normal(0, 0.02, times.size)
measured[::17] += 3


def misfit(x: NDArray[np.float64]) -> NDArray[np.float64]:
    amplitude, rate, floor = x
    return np.asarray(amplitude * np.exp(-rate * times) + floor - measured)


result = piazzi.least_squares(misfit, [1, 1, 0], bounds=(0, np.inf), loss="cauchy", f_scale=0.05)
print(result.message)
result.save_report("curve_fitting.html")
print("amplitude {:.3f}, rate {:.3f}, floor {:.3f}".format(*result.x))
