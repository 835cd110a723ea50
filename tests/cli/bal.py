"""BAL scenes in NumPy, as a check on the product that shares no code with it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def rotate(angle_axis: Floats, points: Floats) -> Floats:
    angle = np.linalg.norm(angle_axis, axis=1, keepdims=True)
    axis = angle_axis / np.maximum(angle, 1e-300)
    along = axis * np.sum(axis * points, axis=1, keepdims=True)
    result: Floats = (
        along + (points - along) * np.cos(angle) + np.cross(axis, points) * np.sin(angle)
    )
    return result


@dataclass
class Scene:
    indices: NDArray[np.int64]  # The camera and the point of each observation.
    pixels: Floats
    cameras: Floats
    points: Floats

    @classmethod
    def read(cls, path: str) -> "Scene":
        numbers = np.array(Path(path).read_text().split(), dtype=float)
        cameras, _, observations = numbers[:3].astype(int)
        rows, values = np.split(numbers[3:], [4 * observations])
        rows = rows.reshape(-1, 4)
        camera_values, point_values = np.split(values, [9 * cameras])
        return cls(
            rows[:, :2].astype(np.int64),
            rows[:, 2:],
            camera_values.reshape(-1, 9),
            point_values.reshape(-1, 3),
        )

    def write(self, path: str) -> None:
        lines = [f"{len(self.cameras)} {len(self.points)} {len(self.pixels)}"]
        for index, pixel in zip(self.indices.tolist(), self.pixels.tolist(), strict=True):
            lines.append(" ".join(map(str, index + pixel)))
        lines += map(str, self.cameras.ravel().tolist() + self.points.ravel().tolist())
        Path(path).write_text("\n".join(lines) + "\n")

    def residuals(self) -> Floats:
        cameras, points = self.cameras[self.indices[:, 0]], self.points[self.indices[:, 1]]
        local = rotate(cameras[:, :3], points) + cameras[:, 3:6]
        plane = -local[:, :2] / local[:, 2:]
        square = np.sum(plane**2, axis=1)
        scale = cameras[:, 6] * (1 + cameras[:, 7] * square + cameras[:, 8] * square**2)
        result: Floats = scale[:, None] * plane - self.pixels
        return result

    def cost(self) -> float:
        return float(np.sum(self.residuals() ** 2) / 2)

    def observe(self, indices: list[tuple[int, int]], pixels: Floats) -> None:
        self.indices = np.vstack([self.indices, np.array(indices)])
        self.pixels = np.vstack([self.pixels, pixels])

    def shift(self, offset: Floats) -> None:
        self.points += offset
        self.cameras[:, 3:6] -= rotate(self.cameras[:, :3], np.tile(offset, (len(self.cameras), 1)))
