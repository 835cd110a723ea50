"""Hands a projector to one of SciPy's solvers."""

import numpy as np
import scipy.sparse.linalg

import piazzi

geometry = piazzi.tomography.orbit(np.linspace(0, np.pi, 90, endpoint=False), columns=64)
_, truth = piazzi.tomography.simulate_scan(geometry)

projector = piazzi.Projector(geometry)
sinogram = projector(truth)
solution = scipy.sparse.linalg.lsqr(projector.as_linear_operator(), sinogram.ravel(), iter_lim=50)
volume = solution[0].reshape(geometry.volume_shape)

print(f"relative error {np.linalg.norm(volume - truth) / np.linalg.norm(truth):.3f}")
