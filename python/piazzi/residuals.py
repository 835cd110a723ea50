"""The built-in residuals of a `Problem`. They run in compiled code, with exact derivatives.

A pose maps its own frame to the world. Its variables must have been added with their manifold.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import _checks, _core, lie
from ._checks import Array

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

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        """One residual, in NumPy. Gradients through a solve trace it for its second derivatives."""
        raise NotImplementedError(f"{type(self).__name__} has no gradients through a solve")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not math.isfinite(_checks.number(name, value)) or (name == "sigma" and value <= 0):
                raise ValueError(f"{name} cannot be {value}")


_GROUPS = ("se2", 3, 3), ("so3", 4, 3), ("se3", 7, 6), ("sim3", 8, 7)
_KNOWN_FORMS: dict[tuple[object, ...], _Form] = {}
_BY_SIZE: dict[int, Any] = {3: lie.SE2, 4: lie.SO3, 7: lie.SE3}


def _group(size: int) -> Any:
    if size not in _BY_SIZE:
        raise NotImplementedError("sim3 residuals have no gradients through a solve")
    return _BY_SIZE[size]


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

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        if form.name in ("prior", f"prior_{form.data_size}"):
            return variables[0] - data
        group = _group(form.data_size)
        return group.log(group.between(data, *variables))


@dataclass(frozen=True)
class Between(BuiltIn):
    """Of A and B in SE2, SO3, SE3 or Sim3, with Z for A^-1 B as data: Log(Z^-1 A^-1 B)."""

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {(kind, kind): _Form(f"between_{kind}", size, rows) for kind, size, rows in _GROUPS}

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        group = _group(form.data_size)
        return group.log(group.between(data, group.between(*variables)))


@dataclass(frozen=True)
class Landmark(BuiltIn):
    """Of a pose X and a point p, with its place z in the pose's frame as data: X^-1 p - z."""

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se2", 2): _Form("landmark_se2", 2, 2), ("se3", 3): _Form("landmark_se3", 3, 3)}

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        return _group(len(variables[0])).local(*variables) - data


@dataclass(frozen=True)
class Position(BuiltIn):
    """Of a pose X, with a fix z of an antenna at `lever` in its frame as data: X lever - z."""

    sigma: float = 1.0
    lever_x: float = 0.0
    lever_y: float = 0.0
    lever_z: float = 0.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se2",): _Form("position_se2", 2, 2), ("se3",): _Form("position_se3", 3, 3)}

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        lever = [self.lever_x, self.lever_y, self.lever_z][: form.rows]
        return (_group(len(variables[0])).apply(variables[0], lever) - data) / self.sigma


@dataclass(frozen=True)
class Distance(BuiltIn):
    """Of a pose or a point and another, with the measured range z as data: |b - a| - z."""

    sigma: float = 1.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        pairs = (2, 2), ("se2", 2), ("se2", "se2"), (3, 3), ("se3", 3), ("se3", "se3")
        return {(a, b): _Form(f"distance_{a}_{b}", 1, 1) for a, b in pairs}

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        space = 2 if form.name.endswith("2") else 3
        return (np.linalg.norm(variables[1][:space] - variables[0][:space]) - data) / self.sigma


@dataclass(frozen=True)
class Bearing(BuiltIn):
    """Of a pose and a point, with its angle from the pose as data, or in space a direction."""

    sigma: float = 1.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se2", 2): _Form("bearing_se2", 1, 1), ("se3", 3): _Form("bearing_se3", 3, 3)}

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        local = _group(len(variables[0])).local(*variables)
        if form.rows == 1:
            turn = np.arctan2(local[1], local[0]) - data
            return ((turn + np.pi) % (2 * np.pi) - np.pi) / self.sigma
        return (local / np.linalg.norm(local) - data / np.linalg.norm(data)) / self.sigma


@dataclass(frozen=True)
class BalReprojection(BuiltIn):
    """Of a camera as in `BalScene` and a point, with the observed pixel as data."""

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {(9, 3): _Form("bal", 2, 2)}

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        camera, point = variables
        local = lie.rotate(camera[:3], point) + camera[3:6]
        flat = -local[:2] / local[2]
        square = flat @ flat
        return camera[6] * (1 + square * (camera[7] + square * camera[8])) * flat - data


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

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        local = lie.SE3.local(*variables)
        return (local[:2] / local[2] * [self.fx, self.fy] + [self.cx, self.cy] - data) / self.sigma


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

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        x, y, z = lie.SE3.local(*variables)
        flat = np.stack([self.fx * x, self.fx * (x - self.baseline), self.fy * y]) / z
        return (flat + np.array([self.cx, self.cx, self.cy]) - data) / self.sigma


@dataclass(frozen=True)
class PointToPlane(BuiltIn):
    """Of an SE3 pose X: n . (X p - q). The data are p, a point q of the plane, and its normal n."""

    sigma: float = 1.0

    def _forms(self) -> dict[tuple[str | int, ...], _Form]:
        return {("se3",): _Form("point_to_plane", 9, 1)}

    def _formula(self, form: _Form, variables: list[Array], data: Array) -> Array:
        return data[6:] @ (lie.SE3.apply(variables[0], data[:3]) - data[3:6]) / self.sigma
