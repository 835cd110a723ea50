"""A robot drives round a circle with drifting odometry, and then sees its start again."""

import numpy as np

import piazzi

count = 100
turn = 2 * np.pi / count
step = [10 * np.sin(turn), 10 * (1 - np.cos(turn)), turn]
measurements = step + np.random.default_rng(1).normal(0, 0.01, (count, 3))

graph = piazzi.PoseGraph(
    poses=np.full((count, 3), np.nan),  # Unknown, so they are placed from the edges.
    edges=[(i, (i + 1) % count) for i in range(count)],
    measurements=measurements,
    information=np.eye(3) / 0.01**2,
)
result = piazzi.solve_pose_graph(graph)
print(result.summary)
result.save_report("pose_graph.html")

covariances, _ = result.covariances()
deviation = np.sqrt(covariances[50, 0, 0] + covariances[50, 1, 1])
print(f"half way round, {np.hypot(*result.poses[50, :2]):.2f} +- {deviation:.2f} from the start")
