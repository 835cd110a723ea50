"""Where the rays of a scan run, and which voxels they are to be turned into."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _checks, _core
from ._checks import Array, Floats

Beam: TypeAlias = Literal["parallel", "fan", "cone"]


def _extents(name: str, shape: Sequence[int], count: int) -> Any:
    return tuple(_checks.integer(name, n, 1) for n in _checks.integers(name, shape, (count,)))


def _grid(shape: Sequence[int], voxel_size: Array, centre: Array) -> dict[str, Any]:
    sizes = _checks.repeated("voxel_size", voxel_size, 3, ())
    if (sizes <= 0).any():
        raise ValueError(f"voxel_size must be positive, not {voxel_size}")
    centre = _checks.finite("volume_centre", _checks.reals("volume_centre", centre, (3,)))
    return {
        "volume_shape": _extents("volume_shape", shape, 3),
        "voxel_size": tuple(sizes.tolist()),
        "volume_centre": tuple(centre.tolist()),
    }


@dataclass(frozen=True, eq=False)
class Geometry:
    """Volumes are arrays [z, y, x], and projections are [view, row, column].

    Each view is four points or vectors (x, y, z): the source (of a parallel beam, the direction
    towards it), the detector's centre, and the steps to its next column and to its next row.
    Lengths are in any one unit, and angles in radians.
    """

    beam: Beam
    views: Floats = field(repr=False)  # (views, 4, 3)
    detector_shape: tuple[int, int]  # rows, columns
    volume_shape: tuple[int, int, int]  # along z, y, x
    voxel_size: tuple[float, float, float] = (1.0, 1.0, 1.0)  # along z, y, x
    volume_centre: tuple[float, float, float] = (0.0, 0.0, 0.0)  # a point (x, y, z)
    curved: bool = False  # The detector is part of a cylinder about the source.

    def __post_init__(self) -> None:
        views = _checks.finite("views", _checks.reals("views", self.views, ("n", 4, 3))).copy()
        views.flags.writeable = False
        vars(self).update(
            _grid(self.volume_shape, self.voxel_size, self.volume_centre),
            views=views,
            detector_shape=_extents("detector_shape", self.detector_shape, 2),
        )
        _core.check_geometry(vars(self))

    @property
    def projection_shape(self) -> tuple[int, int, int]:
        """The shape of the projections: views, rows and columns."""
        return len(self.views), *self.detector_shape

    def with_volume(
        self, shape: Sequence[int], voxel_size: Array = None, centre: Array = None
    ) -> Geometry:
        """The same rays through another grid."""
        voxel_size = self.voxel_size if voxel_size is None else voxel_size
        centre = self.volume_centre if centre is None else centre
        return dataclasses.replace(self, **_grid(shape, voxel_size, centre))


def trusted(fields: dict[str, Any]) -> Geometry:
    """A geometry that the library has made, and that needs no checks."""
    geometry = object.__new__(Geometry)
    fields["views"].flags.writeable = False
    vars(geometry).update(fields)
    return geometry


def orbit(
    angles: Array,
    columns: int,
    rows: int = 1,
    *,
    beam: Beam = "parallel",
    pixel_width: float = 1.0,
    pixel_height: float | None = None,
    source_to_axis: float | None = None,
    source_to_detector: float | None = None,
    centre_column: float | None = None,
    centre_row: float | None = None,
    tilt: float = 0.0,
    slant: float = 0.0,
    yaw: float = 0.0,
    rise_per_turn: float = 0.0,
    axis_tilt: float = 0.0,
    curved: bool = False,
) -> Geometry:
    """A circle or a helix about the z axis, with a grid that covers the field of view.

    At angle t the source is towards (sin t, -cos t, 0), and columns run along (cos t, sin t, 0).
    The central ray meets the detector at its middle, or else at `centre_column` and `centre_row`.
    For laminography, `axis_tilt` leans the end of the axis at +z away from the source.
    A `curved` detector is part of a cylinder about the source, and `pixel_width` is along its arc.
    """
    settings = {
        "beam": beam,
        "columns": _checks.integer("columns", columns, 1),
        "rows": _checks.integer("rows", rows, 1),
        "pixel_width": pixel_width,
        "pixel_height": pixel_width if pixel_height is None else pixel_height,
        "source_to_axis": source_to_axis,
        "source_to_detector": source_to_detector,
        "centre_column": centre_column,
        "centre_row": centre_row,
        "tilt": tilt,
        "slant": slant,
        "yaw": yaw,
        "rise_per_turn": rise_per_turn,
        "axis_tilt": axis_tilt,
    }
    _checks.finite_numbers(**{name: value for name, value in settings.items() if name != "beam"})
    turns = _checks.finite("angles", _checks.reals("angles", angles, ("n",)))
    return Geometry(**_core.make_orbit(turns, settings | {"curved": curved}))


def from_astra(
    beam: Beam,
    vectors: Array,
    detector_shape: Sequence[int],
    volume_shape: Sequence[int],
    voxel_size: Array = 1.0,
) -> Geometry:
    """From the rows of ASTRA's `cone_vec`, `parallel3d_vec`, `fanflat_vec` or `parallel_vec`.

    ASTRA orders projections [row, view, column], and the rows of its 2D images along -y.
    """
    rows = _checks.finite("vectors", _checks.reals("vectors", vectors, ("n", 12), ("n", 6)))
    fields = {
        "beam": beam,
        "views": rows,
        "detector_shape": _extents("detector_shape", detector_shape, 2),
        **_grid(volume_shape, voxel_size, np.zeros(3)),
    }
    return Geometry(**_core.from_astra(fields, rows.shape[1] == 6))
