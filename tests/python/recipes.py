"""Problems and array layouts that several tests use, in plain NumPy."""

import numpy as np

import piazzi


def read_only(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b" " + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class OnlyDlpack:
    """An array of some other library."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


LAYOUTS = {
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "read_only": read_only,
    "unaligned": unaligned,
    "big_endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "dlpack": OnlyDlpack,
}


def small_scene():
    return piazzi.generate_scene(cameras=8, points=300, observations=1200)


def project(cameras, points):
    """The BAL camera, row by row. It takes complex numbers too."""
    angle = np.sqrt(np.sum(cameras[:, :3] ** 2, axis=1, keepdims=True))
    axis = cameras[:, :3] / angle
    along = np.sum(axis * points, axis=1, keepdims=True) * axis
    local = along + np.cos(angle) * (points - along) + np.sin(angle) * np.cross(axis, points)
    local = local + cameras[:, 3:6]
    ray = -local[:, :2] / local[:, 2:]
    square = np.sum(ray**2, axis=1, keepdims=True)
    return cameras[:, 6:7] * (1 + square * (cameras[:, 7:8] + square * cameras[:, 8:9])) * ray


def reprojection_errors(cameras, points, camera_indices, point_indices, pixels):
    return project(cameras[camera_indices], points[point_indices]) - pixels


def planar_between(a, b):
    """The planar poses b as seen from a."""
    cos, sin, (x, y, angle) = np.cos(a[:, 2]), np.sin(a[:, 2]), (b - a).T
    return np.column_stack(
        [cos * x + sin * y, cos * y - sin * x, (angle + np.pi) % (2 * np.pi) - np.pi]
    )


def ring_graph(count=30, noise=0.01):
    """Two laps of a circle, with the second tied to the first. Also returns the true poses."""
    random = np.random.default_rng(2)
    angles = np.arange(2 * count) * 2 * np.pi / count
    truth = np.column_stack([5 * np.sin(angles), 5 - 5 * np.cos(angles), angles])
    edges = np.array(
        [(i, i + 1) for i in range(2 * count - 1)] + [(i, i + count) for i in range(count)]
    )
    measured = planar_between(truth[edges[:, 0]], truth[edges[:, 1]]) + random.normal(
        0, noise, (len(edges), 3)
    )
    start = truth + random.normal(0, 0.05, truth.shape) * (angles > 0)[:, None]
    return piazzi.PoseGraph(start, edges, measured, np.diag([1.0, 2.0, 3.0]) / 3e-4), truth


def small_geometry():
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    return piazzi.tomography.orbit(
        angles, 18, 7, beam="cone", source_to_axis=80, source_to_detector=120
    )
