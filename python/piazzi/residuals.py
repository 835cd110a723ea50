"""The built-in residuals of a `Problem`. They run in compiled code, with exact derivatives.

A pose maps its own frame to the world. Its variables must have been added with their manifold.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from . import _checks, _core

__all__ = [
    "BalReprojection",
    "Bearing",
    "Between",
    "BuiltIn",
    "ColmapReprojection",
    "Distance",
    "Landmark",
    "PinholeReprojection",
    "PointToPlane",
    "Position",
    "Prior",
    "StereoReprojection",
]


class _Form(NamedTuple):
    name: str
    data_size: int
    rows: int


class BuiltIn:
    """The base of all built-in residuals."""

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        """By the variables that it takes: their manifolds, or their sizes if they have none."""
        raise NotImplementedError

    def _form_for(self, kinds: tuple[str | int, ...]) -> _Form:
        key = type(self), getattr(self, "model", None), kinds
        if (form := _KNOWN_FORMS.get(key)) is not None:
            return form
        forms = self._forms()
        if kinds not in forms:
            raise ValueError(
                f"the variables of {type(self).__name__} must have these manifolds or sizes: "
                f"{' or '.join(map(str, forms))}, not {kinds}"
            )
        return _KNOWN_FORMS.setdefault(key, forms[kinds])

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not math.isfinite(_checks.number(name, value)) or (name == "sigma" and value <= 0):
                raise ValueError(f"{name} cannot be {value}")


_GROUPS = ("se2", 3, 3), ("so3", 4, 3), ("se3", 7, 6), ("sim3", 8, 7)
_KNOWN_FORMS: dict[tuple[object, ...], _Form] = {}


@dataclass(frozen=True)
class Prior(BuiltIn):
    """Of X, with its expected value Z as data: Log(Z^-1 X), or X - Z for plain numbers."""

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        kinds = (*_GROUPS, *((size, size, size) for size in (1, 2, 3)))
        return {(kind,): _Form(f"prior_{kind}", size, rows) for kind, size, rows in kinds}

    def _form_for(self, kinds: tuple[str | int, ...]) -> _Form:
        if len(kinds) == 1 and isinstance(size := kinds[0], int) and size > 3:
            return _Form("prior", size, size)
        return super()._form_for(kinds)


@dataclass(frozen=True)
class Between(BuiltIn):
    """Of A and B in SE2, SO3, SE3 or Sim3, with Z for A^-1 B as data: Log(Z^-1 A^-1 B)."""

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {(kind, kind): _Form(f"between_{kind}", size, rows) for kind, size, rows in _GROUPS}


@dataclass(frozen=True)
class Landmark(BuiltIn):
    """Of a pose X and a point p, with its place z in the pose's frame as data: X^-1 p - z."""

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se2", 2): _Form("landmark_se2", 2, 2), ("se3", 3): _Form("landmark_se3", 3, 3)}


@dataclass(frozen=True)
class Position(BuiltIn):
    """Of a pose X, with a fix z of an antenna at `lever` in its frame as data: X lever - z."""

    sigma: float = 1.0
    lever_x: float = 0.0
    lever_y: float = 0.0
    lever_z: float = 0.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se2",): _Form("position_se2", 2, 2), ("se3",): _Form("position_se3", 3, 3)}


@dataclass(frozen=True)
class Distance(BuiltIn):
    """Of a pose or a point and another, with the measured range z as data: |b - a| - z."""

    sigma: float = 1.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        pairs = (2, 2), ("se2", 2), ("se2", "se2"), (3, 3), ("se3", 3), ("se3", "se3")
        return {(a, b): _Form(f"distance_{a}_{b}", 1, 1) for a, b in pairs}


@dataclass(frozen=True)
class Bearing(BuiltIn):
    """Of a pose and a point, with its angle from the pose as data, or in space a direction."""

    sigma: float = 1.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se2", 2): _Form("bearing_se2", 1, 1), ("se3", 3): _Form("bearing_se3", 3, 3)}


@dataclass(frozen=True)
class BalReprojection(BuiltIn):
    """Of a camera as in `BalScene` and a point, with the observed pixel as data."""

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {(9, 3): _Form("bal", 2, 2)}


@dataclass(frozen=True)
class ColmapReprojection(BuiltIn):
    """Of a camera's SE3 pose, its parameters and a point, with the observed pixel as data.

    `model` is one of COLMAP's, such as "OPENCV". The pose is the inverse of COLMAP's. A solve
    leaves the parameters that are not refined as they are.
    """

    model: str
    refine_focal_length: bool = True
    refine_distortion: bool = True
    refine_principal_point: bool = False

    def __post_init__(self) -> None:
        _checks.choice("model", self.model, *_core.colmap_camera_models())

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        size = len(_core.colmap_camera_models()[self.model])
        return {("se3", size, 3): _Form(self.model, 2, 2)}


@dataclass(frozen=True)
class PinholeReprojection(BuiltIn):
    """Of a camera's SE3 pose and a point, with the pixel (u, v) as data. It looks along +z."""

    fx: float
    fy: float
    cx: float
    cy: float
    sigma: float = 1.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se3", 3): _Form("pinhole", 2, 2)}


@dataclass(frozen=True)
class StereoReprojection(BuiltIn):
    """Of the left camera's SE3 pose and a point, with (left u, right u, v) as data."""

    fx: float
    fy: float
    cx: float
    cy: float
    baseline: float
    sigma: float = 1.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se3", 3): _Form("stereo", 3, 3)}


@dataclass(frozen=True)
class PointToPlane(BuiltIn):
    """Of an SE3 pose X: n . (X p - q). The data are p, a point q of the plane, and its normal n."""

    sigma: float = 1.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se3",): _Form("point_to_plane", 9, 1)}
