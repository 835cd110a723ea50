"""Scans in memory, in files and in sliceable arrays, and volumes that stream from them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np

from . import _checks, _core
from ._checks import Array, PathLike
from ._geometry import Geometry, trusted
from ._projector import ProjectorKind
from ._results import Summary, make_summary
from ._running import Loss, Resources, Watcher, Watching

if TYPE_CHECKING:
    from typing_extensions import Unpack

Method: TypeAlias = Literal[
    "least_squares", "fbp", "cgls", "sirt", "sart", "mlem", "sart_tv", "fdk"
]


@dataclass(eq=False)
class Scan:
    """Line integrals with their geometry."""

    projections: Array = field(repr=False)  # [view, row, column]
    geometry: Geometry
    weights: Array = field(default=None, repr=False)  # In proportion to the inverse variances.
    centre_known: bool = True  # If not, `reconstruct` finds where the axis meets the detector.
    warnings: list[str] = field(default_factory=list)


class ReconstructOptions(Watching, total=False):
    penalty: Literal["tv", "tikhonov"]
    loss: Loss
    loss_scale: float
    calibrate_centre: bool
    calibrate_tilt: bool
    calibrate_shifts: bool
    function_tolerance: float
    lower_bound: float
    upper_bound: float
    subsets: int
    relaxation: float
    filter: Literal["ramp", "shepp_logan", "hann"]
    pad: bool
    support_radius: float
    find_centre: bool
    projector: ProjectorKind
    slab_slices: int


def make_scan(fields: dict[str, Any]) -> Scan:
    geometry = fields["geometry"] = Geometry(**fields["geometry"])
    for name in "projections", "weights":
        fields[name] = (
            fields[name].reshape(geometry.projection_shape) if fields[name].size else None
        )
    return Scan(**fields)


class _Reading(TypedDict, total=False):
    bin: int
    centre_column: float | None
    voxel_size: float | None
    middle_slice: bool
    ring_width: int | None
    find_air: bool


class _StreamOptions(_Reading, ReconstructOptions, total=False):
    pass


class _TrialOptions(_Reading, Resources, total=False):
    filter: Literal["ramp", "shepp_logan", "hann"]


@dataclass(eq=False)
class RawScan:
    """A scan before its corrections, in arrays [image, row, column] that are read in parts.

    Any object with a `shape`, a `dtype` and NumPy's slices will do, such as those of h5py and Zarr.
    Flats and darks may also be one image. The corrections are those of a scan's description.
    `paganin` is the wavelength, times the distance to the detector, times delta / beta.
    """

    projections: Array = field(repr=False)
    geometry: Geometry
    _: KW_ONLY
    flats: Array = field(default=None, repr=False)
    darks: Array = field(default=None, repr=False)
    weights: Array = field(default=None, repr=False)
    intensities: bool | None = None  # By default, only floats without flats or darks are not.
    white_level: float | None = None  # The open beam, if there are no flats.
    outliers: float = 0.0
    beam_hardening: Sequence[float] = ()
    paganin: float = 0.0


def _stack(name: str, array: Array, geometry: Geometry, each_view: bool) -> tuple[Any, ...] | None:
    if array is None:
        return None
    if not (hasattr(array, "shape") and hasattr(array, "dtype")):
        array = np.asarray(array)
    views, rows, columns = geometry.projection_shape
    if len(array.shape) == 2:
        array = (
            np.asarray(array[:, :]).reshape(-1, rows, columns)
            if array.shape[1] == columns and (rows == 1 or array.shape[0] == rows)
            else array
        )
    _checks.check_shape(name, tuple(array.shape), (views if each_view else "n", rows, columns))
    dtype = np.dtype(array.dtype)
    if dtype.kind not in "uifb":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")

    def read(first: int, end: int, top: int, bottom: int) -> Array:
        return np.ascontiguousarray(array[first:end, top:bottom, :], dtype=np.float32)

    return int(array.shape[0]), float(np.iinfo(dtype).max) if dtype.kind in "ui" else np.inf, read


def _source(scan: PathLike | RawScan | Scan, settings: dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(scan, Scan):  # It has been corrected.
        for name, value in (
            ("ring_width", 0),
            ("find_air", False),
            ("find_centre", not scan.centre_known),
        ):
            settings.setdefault(name, value)
        scan = RawScan(scan.projections, scan.geometry, weights=scan.weights, intensities=False)
    if not isinstance(scan, RawScan):
        return _checks.file_name("path", scan)
    _checks.instance("geometry", scan.geometry, Geometry)
    fields = vars(scan) | {"geometry": vars(scan.geometry)}
    for name in "projections", "weights", "flats", "darks":
        fields[name] = _stack(name, fields[name], scan.geometry, name in ("projections", "weights"))
    terms = _checks.reals("beam_hardening", scan.beam_hardening, ("n",))
    return fields | {"beam_hardening": _checks.finite("beam_hardening", terms)}


def read_scan(
    path: PathLike | RawScan,
    *,
    bin: int = 1,
    centre_column: float | None = None,
    find_centre: bool = False,
    voxel_size: float | None = None,
    middle_slice: bool = False,
    ring_width: int | None = None,
    find_air: bool = True,
) -> Scan:
    """Reads and corrects a scanner's files, or a `RawScan`, as `piazzi reconstruct` does."""
    settings = {
        "bin": bin,
        "centre_column": centre_column,
        "find_centre": find_centre,
        "voxel_size": voxel_size,
        "middle_slice": middle_slice,
        "ring_width": ring_width,
        "find_air": find_air,
    }
    return make_scan(_core.read_scan(_source(path, settings), settings))


def try_centres(
    scan: PathLike | RawScan | Scan, columns: Array, **options: Unpack[_TrialOptions]
) -> Array:
    """The middle slice by FBP, [trial, y, x], with the axis at each of these columns in turn."""
    settings: dict[str, Any] = {"middle_slice": True, "find_centre": False, **options}
    trials = _checks.finite("columns", _checks.reals("columns", columns, ("n",)))
    binned = (trials + 0.5) / _checks.integer("bin", settings.get("bin", 1), 1) - 0.5
    slices, geometry = _core.try_centres(_source(scan, settings), binned, settings)
    return slices.reshape(len(trials), *geometry["volume_shape"][1:])


@dataclass(eq=False)
class StreamedReconstruction:
    """A reconstruction whose volume has gone elsewhere."""

    geometry: Geometry  # With what was found or calibrated.
    summary: Summary
    value_range: tuple[float, float] | None  # What 0 and the largest integer stand for.


def _writer(out: Array) -> Callable[[tuple[int, int, int]], Callable[[int, Array], None]]:
    if not hasattr(out, "shape") or np.dtype(out.dtype).kind != "f":
        raise TypeError("out must be the name of a file, or an array of floats")

    def start(shape: tuple[int, int, int]) -> Callable[[int, Array], None]:
        _checks.check_shape("out", tuple(out.shape), shape)

        def write(first: int, values: Array) -> None:
            slices = values.reshape(-1, *shape[1:])
            out[first : first + len(slices)] = slices

        return write

    return start


def reconstruct_into(
    out: PathLike | Array,
    scan: PathLike | RawScan | Scan,
    *,
    method: Method = "least_squares",
    regularization: float = 1.0,
    dtype: Literal["float32", "uint16", "uint8"] = "float32",
    value_range: tuple[float, float] | None = None,
    **options: Unpack[_StreamOptions],
) -> StreamedReconstruction:
    """Reads, corrects, solves and writes slab by slab, so that a scan may be of any size.

    `out` is a file, a folder whose name ends in a slash, or any array [z, y, x] of floats that
    takes slices. A file may have an integer `dtype`, whose `value_range` is by default measured.
    The other options are those of `read_scan` and `reconstruct`.
    """
    settings: dict[str, Any] = {"method": method, "regularization": regularization, **options}
    to_file = isinstance(out, str | bytes | os.PathLike)
    if not to_file and dtype != "float32":
        raise ValueError("dtype is for files; an array gets floats")
    if value_range is not None:
        if dtype == "float32":
            raise ValueError("value_range needs an integer dtype")
        settings["value_range"] = _checks.reals("value_range", value_range, (2,))
    target = _checks.file_name("out", out) if to_file else _writer(out)
    source = _source(scan, settings)
    with Watcher(settings) as watcher:
        fields, found, ends = _core.reconstruct_into(
            target, source, settings | {"dtype": dtype}, watcher
        )
    return StreamedReconstruction(trusted(fields), make_summary(found), ends)
