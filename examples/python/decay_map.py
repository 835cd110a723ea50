"""Fits a decay time to each pixel of a stack of images, as fluorescence lifetime imaging does."""

from typing import Any

import numpy as np

import piazzi

times = np.linspace(0, 10, 32)
rows, columns = np.mgrid[-1:1:128j, -1:1:128j]
true_map = np.where(np.hypot(rows, columns) < 0.5, 3, 1.5 + 0.5 * columns)
stack = np.random.default_rng(1).poisson(900 * np.exp(-times[:, None, None] / true_map) + 10)


def misfit(x: Any, counts: Any) -> Any:
    height, decay_time, background = x[:, :1], x[:, 1:2], x[:, 2:]
    return height * np.exp(-times / decay_time) + background - counts


counts = stack.reshape(len(times), -1).T
fits = piazzi.least_squares_batch(
    misfit, [500, 1, 0], counts, weights=1 / (counts + 1), bounds=(0, np.inf), covariance=True
)
decay_map = np.where(fits.success, fits.x[:, 1], np.nan).reshape(128, 128)
deviations = np.sqrt(fits.covariance[:, 1, 1])

print(fits)
error, expected = np.std(decay_map - true_map), np.sqrt(np.mean(deviations**2))
print(f"The decay times scatter by {error:.3f}, and their covariances predict {expected:.3f}.")
