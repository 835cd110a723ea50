"""Blurs a pattern, adds noise, and restores it."""

import numpy as np

import piazzi

y, x = np.mgrid[:160, :240]
sharp = 0.2 + 0.6 * ((x // 20 + y // 20) % 2) * (np.hypot(x - 120, y - 80) < 75)
observed = piazzi.imaging.blur(sharp, sigma=2) + np.random.default_rng(1).normal(0, 0.01, x.shape)

result = piazzi.deconvolve(observed, sigma=2)
print(result.summary)
result.save_report("deconvolution.html")

errors = [np.sqrt(np.mean((image - sharp) ** 2)) for image in (observed, result.image)]
print("RMS error: {:.4f} -> {:.4f}".format(*errors))
