"""Learns how far to trust each of a robot's range sensors, by gradients through its solve.

No noise level is given. The training sees only how far the solved positions are from the true ones.
"""

from typing import Any

import numpy as np
import torch

import piazzi

random = np.random.default_rng(1)
beacons = random.uniform(-10, 10, (8, 2))
noise = np.array([0.02, 0.02, 0.02, 0.02, 0.02, 0.5, 0.5, 0.5])
truth = random.uniform(-3, 3, (200, 2))
place, sensor = np.indices((200, 8)).reshape(2, -1)
ranges = np.linalg.norm(truth[place] - beacons[sensor], axis=1) + random.normal(0, noise[sensor])


def range_error(positions: Any, ranges: Any) -> Any:
    return np.linalg.norm(positions - beacons[sensor], axis=1) - ranges


problem = piazzi.Problem()
positions = problem.add_variables(np.zeros((200, 2)))
sightings = problem.add_residuals(range_error, positions[place], data=ranges)

log_weights = torch.zeros(8, dtype=torch.float64, requires_grad=True)
optimizer = torch.optim.Adam([log_weights], lr=0.2)
errors = []
for _ in range(40):
    values, result = problem.solve_with_gradients(weights={sightings: log_weights.exp()[sensor]})
    loss = (values[positions] - torch.from_numpy(truth)).square().mean().sqrt()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    errors.append(loss.item())

print("Weights:", log_weights.exp().detach().numpy().round(2))
print(f"The error has fallen from {errors[0]:.3f} to {errors[-1]:.3f}.")
