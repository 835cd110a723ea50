"""From line integrals to a volume, and back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checks, _core
from ._array_libraries import NUMPY, ArrayLibrary, library_for_solve, library_of, moved
from ._checks import Array
from ._geometry import Geometry, from_astra, orbit, trusted
from ._projector import Projector
from ._results import Result, Summary, make_summary
from ._running import Resources, Watcher
from ._scans import (
    Method,
    RawScan,
    ReconstructOptions,
    Scan,
    StreamedReconstruction,
    make_scan,
    read_scan,
    reconstruct_into,
    try_centres,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "Geometry",
    "Projector",
    "RawScan",
    "Reconstruction",
    "Scan",
    "StreamedReconstruction",
    "denoise_tv",
    "find_centre",
    "from_astra",
    "orbit",
    "read_scan",
    "reconstruct",
    "reconstruct_into",
    "simulate_scan",
    "try_centres",
]


def simulate_scan(
    geometry: Geometry, *, attenuation: float = 1.0, photons: float | None = None, seed: int = 1
) -> tuple[Scan, Array]:
    """The exact scan of a head made of ellipsoids, and that head's volume.

    `attenuation` is the skull's. With `photons` in each open pixel, the scan has Poisson noise.
    """
    _checks.instance("geometry", geometry, Geometry)
    _checks.finite_numbers(attenuation=attenuation)
    settings = {"attenuation": attenuation, "photons": photons, "seed": seed}
    volume, fields = _core.simulate_scan(vars(geometry), settings)
    return make_scan(fields), volume.reshape(geometry.volume_shape)


def _pixels(library: ArrayLibrary, name: str, array: Array, geometry: Geometry) -> Array:
    views, rows, columns = geometry.projection_shape
    sinogram = [(views, columns)] if rows == 1 else []
    return _checks.reals_at(
        library, name, array, (views, rows, columns), *sinogram, dtype="float32"
    )


def find_centre(projections: Array | Scan, geometry: Geometry | None = None) -> float:
    """The column at which the axis meets the detector, from line integrals of opposed rays."""
    if isinstance(projections, Scan):
        projections, geometry = projections.projections, geometry or projections.geometry
    _checks.instance("geometry", geometry, Geometry)
    assert geometry is not None
    return _core.find_centre(vars(geometry), _pixels(NUMPY, "projections", projections, geometry))


@dataclass(repr=False, eq=False)
class Reconstruction(Result):
    """`volume` is of the same library and device as the projections."""

    volume: Array  # [z, y, x]: attenuation per unit of length
    geometry: Geometry  # With what was found or calibrated.
    summary: Summary
    _measured: tuple[Array, Array]

    def _describe(self, page: _core.Page, summary: dict[str, Any]) -> tuple[str, str]:
        geometry = self.geometry
        volume = _checks.reals("volume", self.volume, geometry.volume_shape, dtype=np.float32)
        measured = (None if each is None else moved(each, NUMPY) for each in self._measured)
        _core.describe_volume(page, vars(geometry), (*measured, volume), summary["plan"])
        return "Reconstruction", "{} views of {} x {} pixels, {} beam".format(
            *geometry.projection_shape, geometry.beam
        )


def reconstruct(
    projections: Array | Scan,
    geometry: Geometry | None = None,
    *,
    weights: Array = None,
    method: Method = "least_squares",
    regularization: float = 1.0,
    **options: Unpack[ReconstructOptions],
) -> Reconstruction:
    """Turns line integrals and their geometry, or a `Scan`, into a volume.

    The default method is weighted least squares with total variation and a lower bound of 0,
    started from filtered back-projection. `regularization` is relative to the measured noise.
    Arrays on a GPU are read where they are, on their library's current stream.
    """
    scan = projections if isinstance(projections, Scan) else None
    settings = {"method": method, "regularization": regularization, **options}
    if scan is not None:
        projections, geometry = scan.projections, geometry or scan.geometry
        weights = scan.weights if weights is None else weights
        settings.setdefault("find_centre", not scan.centre_known)
    _checks.instance("geometry", geometry, Geometry)
    assert geometry is not None
    library = library_for_solve(projections)
    measured = (
        _pixels(library, "projections", projections, geometry),
        None if weights is None else _pixels(library, "weights", weights, geometry),
    )
    volume = None if library is NUMPY else library.empty(geometry.volume_shape, "float32")
    with Watcher(settings) as watcher, library.queue() as queue:
        arrays = tuple(None if each is None else library.lend(each) for each in (*measured, volume))
        flat, fields, found = _core.reconstruct(vars(geometry), arrays, settings | queue, watcher)
    summary = make_summary(found)
    summary.warnings[:0] = [] if scan is None else scan.warnings
    if volume is None:
        volume = library_of(projections).from_host(flat.reshape(geometry.volume_shape))
    return Reconstruction(volume, trusted(fields), summary, measured)


def denoise_tv(
    volume: Array, weight: float, *, iterations: int = 50, **options: Unpack[Resources]
) -> Array:
    """The u that minimises |u - volume|^2 / 2 + weight * sum |grad u|, for an image or a volume."""
    library = NUMPY if options.get("device") == "cpu" else library_for_solve(volume)
    noisy = _checks.reals_at(
        library, "volume", volume, ("z", "y", "x"), ("y", "x"), dtype="float32"
    )
    result = noisy.copy() if library is NUMPY else library.empty(tuple(noisy.shape), "float32")
    settings = {**options, "weight": weight, "iterations": iterations}
    with library.queue() as queue:
        planes = result if result.ndim == 3 else result[None]
        _core.denoise_tv(library.lend(noisy), library.lend(planes), settings | queue)
    return moved(result, library_of(volume))
