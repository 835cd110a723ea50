"""Bundle adjustment with the camera of "Bundle Adjustment in the Large"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from . import _checks, _core
from ._array_libraries import NUMPY, ArrayLibrary, library_for_solve, library_of, moved
from ._checks import Array, PathLike
from ._results import Result, Summary, make_summary
from ._running import Loss, SolverOptions, Watcher

if TYPE_CHECKING:
    from typing_extensions import Unpack


class BalScene(NamedTuple):
    """The arguments of `bundle_adjust`, in its order."""

    # (cameras, 9): angle-axis rotation and translation from the world to the camera, focal length,
    # and two radial distortion terms. It looks along its -z axis.
    cameras: Array
    points: Array  # (points, 3)
    camera_indices: Array  # (observations,)
    point_indices: Array  # (observations,)
    pixels: Array  # (observations, 2), from the centre of the image


def _shaped(arrays: tuple[Any, ...]) -> BalScene:
    cameras, points, camera_indices, point_indices, pixels = arrays
    return BalScene(
        cameras.reshape(-1, 9),
        points.reshape(-1, 3),
        camera_indices,
        point_indices,
        pixels.reshape(-1, 2),
    )


def _plain(scene: BalScene, library: ArrayLibrary = NUMPY) -> BalScene:
    """Plain arrays of the right shapes. It makes no pass over those that already are."""
    plain = BalScene(
        _checks.reals_at(library, "cameras", scene.cameras, ("n", 9)),
        _checks.reals_at(library, "points", scene.points, ("n", 3)),
        _checks.narrowed_at(library, "camera_indices", scene.camera_indices, ("n",)),
        _checks.narrowed_at(library, "point_indices", scene.point_indices, ("n",)),
        _checks.reals_at(library, "pixels", scene.pixels, ("n", 2)),
    )
    lengths = len(plain.camera_indices), len(plain.point_indices), len(plain.pixels)
    if min(lengths) != max(lengths):
        raise ValueError(
            f"camera_indices, point_indices and pixels must be equally long, not {lengths}"
        )
    return plain


def _checked(scene: BalScene) -> BalScene:
    """Plain arrays with sound contents. The extension wants the first two writable."""
    cameras, points, camera_indices, point_indices, pixels = _plain(scene)
    return BalScene(
        np.require(_checks.finite("cameras", cameras), None, "W"),
        np.require(_checks.finite("points", points), None, "W"),
        _checks.indices("camera_indices", camera_indices, len(cameras), ("n",)),
        _checks.indices("point_indices", point_indices, len(points), ("n",)),
        _checks.finite("pixels", pixels),
    )


def read_bal(path: PathLike) -> BalScene:
    """Reads a BAL file, plain or compressed."""
    return _shaped(_core.read_bal(_checks.file_name("path", path, exists=True)))


def write_bal(scene: BalScene, path: PathLike) -> None:
    """Writes every digit, and compresses if the name ends in .gz, .bz2, .xz or .zst."""
    _checks.instance("scene", scene, BalScene)
    _core.write_bal(_checked(scene), _checks.file_name("path", path))


def generate_scene(
    kind: Literal["photos", "street"] = "photos",
    *,
    cameras: int = 40,
    points: int = 4000,
    observations: int | None = None,
    seed: int = 1,
    roughness: float = 1.0,
) -> BalScene:
    """A synthetic scene, as `piazzi generate` makes. `roughness` scales the error of its start.

    By default there are four observations for each point.
    """
    if observations is None:
        observations = 4 * _checks.integer("points", points, 1)
    sizes = {"cameras": cameras, "points": points, "observations": observations}
    return _shaped(
        _core.generate_scene({"kind": kind, "seed": seed, "roughness": roughness, **sizes})
    )


@dataclass(repr=False, eq=False)
class BundleResult(Result):
    """`cameras` and `points` are of the same library and device as those that went in."""

    cameras: Array
    points: Array
    summary: Summary
    _start: BalScene
    _loss: dict[str, Any]
    _in_place: bool

    @property
    def scene(self) -> BalScene:
        """The adjusted scene, with its observations."""
        return self._start._replace(cameras=self.cameras, points=self.points)

    def covariances(self) -> tuple[Array, Array]:
        """The marginals of the cameras, (n, 9, 9), and the points, (n, 3, 3), for 1-pixel noise.

        They are in the gauge that makes the cameras' total variance least. Cameras and points that
        the observations do not determine, such as a point that is seen once, get NaN. A scene
        whose parts can move against each other raises `NumericalError`.
        """
        cameras, points = _core.bal_marginals(_checked(self.scene), self._loss)
        return (
            library_of(self.cameras).from_host(cameras.reshape(-1, 9, 9)),
            library_of(self.points).from_host(points.reshape(-1, 3, 3)),
        )

    def _describe(self, page: _core.Page, summary: dict[str, Any]) -> tuple[str, str]:
        if not self._in_place:
            _core.describe_bal(page, False, _checked(self._start))
        _core.describe_bal(page, True, _checked(self.scene))
        counts = len(self.cameras), len(self.points), len(self._start.pixels)
        return "Bundle adjustment", "{} cameras, {} points, {} observations".format(*counts)


def bundle_adjust(
    cameras: Array,
    points: Array,
    camera_indices: Array,
    point_indices: Array,
    pixels: Array,
    *,
    loss: Loss = "squared",
    loss_scale: float = 1.0,
    in_place: bool = False,
    **options: Unpack[SolverOptions],
) -> BundleResult:
    """Adjusts cameras and points so that they project onto the observed pixels; see `BalScene`.

    Arrays on a GPU are read where they are, on their library's current stream. With `in_place`, the
    result is written to `cameras` and `points`, which must be plain float64 arrays on one device.
    That saves a copy, and the report then lacks the start.
    """
    given = BalScene(cameras, points, camera_indices, point_indices, pixels)
    if _checks.flag("in_place", in_place):
        _checks.writable("cameras", cameras)
        _checks.writable("points", points)
        if library_of(cameras).gpu != library_of(points).gpu:
            raise ValueError("in_place needs cameras and points to be on one device")
    library = library_for_solve(points) if in_place else library_for_solve(pixels, *given)
    start = _plain(given, library)
    solved = start[:2]
    if not in_place:
        solved = (
            library.empty(solved[0].shape, "float64"),
            library.empty(solved[1].shape, "float64"),
        )

    robust = {"loss": loss, "loss_scale": loss_scale}
    settings = {**options, **robust}
    explained = _checks.Explained(_checked, given)
    with Watcher(settings) as watcher, explained, library.queue() as queue:
        arrays = tuple(map(library.lend, solved + start[2:]))
        sources = (None, None) if in_place else (library.lend(start[0]), library.lend(start[1]))
        summary = make_summary(_core.solve_bal(arrays, sources, settings | queue, watcher))
    if not in_place:
        cameras, points = (
            moved(solved[0], library_of(cameras)),
            moved(solved[1], library_of(points)),
        )
    return BundleResult(cameras, points, summary, start, robust, in_place)
