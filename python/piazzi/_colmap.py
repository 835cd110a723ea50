"""Bundle adjustment of COLMAP's sparse models."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from . import _checks, _colmap_sources, _core
from ._checks import Array, PathLike
from ._colmap_sources import ColmapScene, Source
from ._results import Result, Summary, make_summary
from ._running import Loss, SolverOptions, Watcher

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass
class ControlPoint:
    """A surveyed point. It is either marked in two or more images, or a point of the model."""

    name: str
    position: Array  # In the coordinates of the position priors.
    marks: Mapping[str, Array] = field(default_factory=dict)  # Pixels, by their images' names.
    point_id: int | None = None
    covariance: Array | None = None  # (3, 3), in place of `control_sigma`.


class ColmapCovariances(NamedTuple):
    """For pixels with a standard deviation of 1. Constants have zeros, and unknowns have NaN."""

    poses: Array  # (images, 6, 6): of a shift along the frame's own axes, and a turn about them
    intrinsics: dict[int, Array]  # By the camera's id.
    points: Array  # (points, 3, 3)


class ColmapResult(Result):
    """An adjusted model. The arrays are copies, in the order of the files or of the ids.

    After a local adjustment of a Reconstruction, they have only the part that it worked on.
    """

    # An adjusted Reconstruction or ColmapScene, if one went in. With `in_place` it is that one.
    reconstruction: Any
    image_names: list[str]
    image_ids: Array
    poses: Array  # (images, 7): x, y, z, qx, qy, qz, qw, from the world to the camera
    intrinsics: dict[int, Array]  # The parameters of each camera, by its id.
    point_ids: Array
    points: Array  # (points, 3)
    # If the priors were degrees: the latitude, longitude and altitude of the model's origin.
    origin: tuple[float, float, float] | None
    rejected_priors: list[str]  # The names of their images.
    control_errors: dict[str, Array]  # By name, how far each control point is from its position.
    rejected_control_points: list[str]
    open_intrinsics: list[tuple[int, str, float]]  # Camera id, name, standard deviation.
    restored_points: int  # They went behind their cameras, and were put back in front.
    removed_observations: Array  # By `max_error`: rows like those of `observations`.
    removed_points: Array  # Their ids.
    covariances: ColmapCovariances | None  # If they were asked for.

    def __init__(
        self, source: Source, model: _core.ColmapModel, summary: Summary, findings: dict[str, Any]
    ) -> None:
        self._source, self._model, self._weaknesses = source, model, findings["weaknesses"]
        self.summary = summary
        summary.warnings[:0] = self._weaknesses
        self.image_names, self.image_ids, poses = model.images()
        self.point_ids, points, _ = model.points()
        self.poses, self.points = poses.reshape(-1, 7), points.reshape(-1, 3)
        self.intrinsics = model.intrinsics()
        self.origin, self.rejected_priors = findings["origin"], findings["rejected_priors"]
        self.control_errors = {name: offset for name, offset, _ in findings["control_errors"]}
        self.rejected_control_points = [name for name, _, bad in findings["control_errors"] if bad]
        self.open_intrinsics = findings["open_intrinsics"]
        self.restored_points = findings["restored_points"]
        self.removed_observations = findings["removed_observations"].reshape(-1, 3)
        self.removed_points = findings["removed_points"]
        self.covariances = None
        of_poses, of_cameras, of_points = findings["covariances"]
        if of_cameras:
            squares = (matrix.reshape(math.isqrt(matrix.size), -1) for matrix in of_cameras)
            self.covariances = ColmapCovariances(
                of_poses.reshape(-1, 6, 6),
                dict(zip(self.intrinsics, squares, strict=True)),
                of_points.reshape(-1, 3, 3),
            )
        self.reconstruction = source.take_back(model, findings)

    @cached_property
    def observations(self) -> Array:
        """The image's id, the keypoint's index and the point's id of each that went in.

        They are in a ColmapScene's own order, and otherwise track after track.
        """
        return self._source.in_order(self._source.model.observations().reshape(-1, 3))

    @cached_property
    def errors(self) -> Array:
        """For each of the `observations`, its error in pixels, or NaN if it was removed."""
        given = self._source.model.observations().reshape(-1, 3)
        keys = (rows[:, 0] << 32 | rows[:, 1] for rows in (given, self.removed_observations))
        errors = np.full(len(given), np.nan)
        errors[np.isin(next(keys), next(keys), invert=True)] = self._model.errors()
        return self._source.in_order(errors)

    def write(self, folder: PathLike) -> None:
        """Writes the model, in the format that it was read in, or else as binary files."""
        self._source.write(self._model, _checks.file_name("folder", folder))

    def _describe(self, page: _core.Page, summary: dict[str, Any]) -> tuple[str, str]:
        # The page finds weak geometry for itself, and gives examples.
        summary["warnings"] = [line for line in summary["warnings"] if line not in self._weaknesses]
        self._source.model.describe(page, False)
        self._model.describe(page, True)
        return self._source.title, f"{len(self.poses)} images, {len(self.points)} points"


def _known(label: str, name: object, position: Array, sigma: float, covariance: Any) -> list[Any]:
    if covariance is not None:
        covariance = _checks.reals(f"the covariance of {label}", covariance, (3, 3)).ravel()
    return [str(name), _checks.reals(label, position, (3,)), sigma, covariance, False]


def _priors(given: Mapping[str, Array] | PathLike | None, sigma: float, covariance: Any) -> Any:
    if isinstance(given, str | bytes | os.PathLike):
        path = _checks.file_name("position_priors", given, exists=True)
        priors = _core.read_position_priors(path, sigma)
    else:
        _checks.instance("position_priors", {} if given is None else given, Mapping)
        priors = [
            _known(f"position_priors[{image!r}]", image, centre, sigma, None)
            for image, centre in (given or {}).items()
        ]
    if covariance is None:
        return priors
    by_name = {prior[0]: prior for prior in priors}
    each = covariance if isinstance(covariance, Mapping) else dict.fromkeys(by_name, covariance)
    for image, matrix in each.items():
        if str(image) not in by_name:
            raise ValueError(f"prior_covariance names {image!r}, which has no position prior")
        by_name[str(image)][3] = _checks.reals("prior_covariance", matrix, (3, 3)).ravel()
    return priors


def _controls(given: Iterable[ControlPoint] | PathLike, sigma: float) -> list[list[Any]]:
    if isinstance(given, str | bytes | os.PathLike):
        path = _checks.file_name("control_points", given, exists=True)
        return _core.read_control_points(path, sigma)
    controls = []
    for point in given:
        _checks.instance("a control point", point, ControlPoint)
        label = f"the control point {point.name!r}"
        marks = [
            (str(image), *_checks.reals(f"a mark of {label}", pixel, (2,)))
            for image, pixel in point.marks.items()
        ]
        key = point.point_id
        key = key if key is None else _checks.integer("point_id", key, 0, 2**63 - 1)
        controls.append(
            [*_known(label, point.name, point.position, sigma, point.covariance), marks, key]
        )
    return controls


def _ids(
    name: str, given: Iterable[Any], bits: int, images: Callable[[], dict[str, int]] | None = None
) -> Array:
    """`images` gives the ids of names."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list, not {type(given).__name__}")
    keys: Any = given if isinstance(given, np.ndarray) and given.dtype.kind != "U" else list(given)
    if images is not None and any(isinstance(key, str) for key in keys):
        known = images()
        if missing := [key for key in keys if isinstance(key, str) and key not in known]:
            raise ValueError(f"{name} names {missing[0]!r}, which is not in the model")
        keys = [known.get(key, key) for key in keys]
    ids = _checks.integers(name, keys, ("count",))
    if ids.size > 0 and not 0 <= int(ids.min()) <= int(ids.max()) < 2**bits:
        raise ValueError(f"{name} must hold ids, from 0 and below 2^{bits}")
    return _checks.plain(ids, np.int64)


def adjust_colmap(
    folder: PathLike | ColmapScene | Any,
    *,
    in_place: bool = False,
    loss: Loss = "squared",
    loss_scale: float = 1.0,
    refine_poses: bool = True,
    refine_points: bool = True,
    refine_focal_length: bool = True,
    refine_distortion: bool = True,
    refine_principal_point: bool = False,
    refine_rigs: bool = False,
    constant_images: Iterable[int | str] = (),
    constant_cameras: Iterable[int] = (),
    constant_points: Iterable[int] = (),
    local_images: Iterable[int | str] | None = None,
    position_priors: Mapping[str, Array] | PathLike | None = None,
    prior_sigma: float = 1.0,
    prior_covariance: Mapping[str, Array] | Array | None = None,
    prior_coordinates: Literal["auto", "cartesian", "lat_lon", "lon_lat"] = "auto",
    prior_loss: Loss | None = None,
    prior_loss_scale: float = 1.0,
    control_points: Iterable[ControlPoint] | PathLike = (),
    control_sigma: float = 0.02,
    max_error: float | None = None,
    covariances: bool = False,
    **options: Unpack[SolverOptions],
) -> ColmapResult:
    """Adjusts the model in a folder, a `pycolmap.Reconstruction` or a `ColmapScene`.

    Files stay as they are; `ColmapResult.write` saves the result. A model in memory changes only if
    the call is `in_place`.

    Constant images, cameras and points keep their values. Images may be given by id or by name.
    With `local_images`, only those are refined, with the points that they see and the cameras that
    no other image uses; the other images that see those points take part as constants.

    `position_priors` gives the known centres of cameras by their images' names, or is a file of
    them. `prior_covariance` is one matrix for all, or one for each name. `control_points` may be a
    file too. Wrong positions are rejected, unless there is a `prior_loss`. With `max_error`,
    observations that end more pixels off than that are removed, and the rest is solved again.
    """
    in_place = _checks.flag("in_place", in_place)
    source: Source | None = None
    if isinstance(folder, ColmapScene):
        source = _colmap_sources.Arrays(folder, in_place)
    elif not hasattr(folder, "points3D"):
        source = _colmap_sources.read_folder(folder, in_place)

    def images() -> dict[str, int]:
        if source is None:
            return {image.name: key for key, image in folder.images.items()}  # type: ignore[union-attr]
        names, ids, _ = source.model.images()
        return dict(zip(names, ids.tolist(), strict=True))

    local = None if local_images is None else _ids("local_images", local_images, 32, images)
    if local is not None and local.size == 0:
        raise ValueError("local_images must name an image")
    controls = _controls(control_points, _checks.number("control_sigma", control_sigma))
    sigma = _checks.number("prior_sigma", prior_sigma)
    settings: dict[str, Any] = {
        **options,
        "loss": loss,
        "loss_scale": loss_scale,
        "refine_poses": refine_poses,
        "refine_points": refine_points,
        "refine_focal_length": refine_focal_length,
        "refine_distortion": refine_distortion,
        "refine_principal_point": refine_principal_point,
        "refine_rigs": refine_rigs,
        "constant_images": _ids("constant_images", constant_images, 32, images),
        "constant_cameras": _ids("constant_cameras", constant_cameras, 32),
        "constant_points": _ids("constant_points", constant_points, 63),
        "local_images": local,
        "position_priors": _priors(position_priors, sigma, prior_covariance),
        "prior_coordinates": prior_coordinates,
        "prior_loss": prior_loss and {"loss": prior_loss, "loss_scale": prior_loss_scale},
        "control_points": controls,
        "max_error": max_error,
        "covariances": covariances,
    }
    if source is None:
        named = {kind: settings[f"constant_{kind}"] for kind in ("images", "cameras", "points")}
        surveyed = np.array([row[-1] for row in controls if row[-1] is not None], np.int64)
        named["points"] = np.concatenate((named["points"], surveyed))
        source = _colmap_sources.Reconstruction(folder, in_place, local, named)
    with Watcher(settings) as watcher:
        model, summary, findings = source.model.solve(settings, watcher)
    return ColmapResult(source, model, make_summary(summary), findings)
