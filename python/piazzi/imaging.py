"""Blur, deconvolution and the discrete cosine transform.

Arrays of CuPy and PyTorch are used where they are, on the library's current stream. Results are of
the same library and device.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from . import _checks, _core
from ._array_libraries import library_of
from ._checks import Array, PathLike
from ._results import Result, Summary, make_summary
from ._running import Resources, Watcher, Watching

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Deconvolution", "blur", "dct", "deconvolve", "estimate_sigma", "read_image"]


class _Spread(TypedDict, total=False):
    edge: Literal["replicate", "reflect"]
    gaussian: Literal["auto", "direct", "recursive"]


class _BlurOptions(_Spread, Resources, total=False):
    pass


class _DeconvolveOptions(_Spread, Watching, total=False):
    penalty: Literal["tv", "tikhonov"]
    noise: float
    damping: float
    allow_negative: bool
    keep_psf_background: bool


class _Planes:
    """An image as float32 [plane, row, column], which is a copy if its colours come last."""

    def __init__(self, image: Array, channel_axis: int | None) -> None:
        self.library = library_of(image)
        array = self.library.adopt("image", image)
        _checks.check_shape("image", array.shape, ("rows", "columns"), ("a", "b", "c"))
        if 0 in array.shape:
            raise ValueError(f"image must not be empty, but has shape {tuple(array.shape)}")
        self.axis = None
        if array.ndim == 3:
            guess = -1 if array.shape[-1] <= 4 else 0
            self.axis = _checks.integer(
                "channel_axis", guess if channel_axis is None else channel_axis, -3, 2
            )
        planes = (
            array[None] if self.axis is None else self.library.module.moveaxis(array, self.axis, 0)
        )
        self.array = self.library.contiguous(planes, "float32")

    def empty(self) -> Array:
        return self.library.empty(tuple(self.array.shape), "float32")

    def like_image(self, planes: Array) -> Array:
        return (
            planes[0] if self.axis is None else self.library.module.moveaxis(planes, 0, self.axis)
        )


def _spread(sigma: float | None, psf: Array) -> dict[str, Any]:
    if (sigma is None) == (psf is None):
        raise ValueError("give either sigma or psf")
    if psf is None:
        return {"sigma": sigma}
    values = _checks.reals("psf", psf, ("rows", "columns"), dtype=np.float32)
    if values.size == 0:
        raise ValueError(f"psf must not be empty, but has shape {values.shape}")
    return {"psf": _checks.finite("psf", values)}


def blur(
    image: Array,
    sigma: float | None = None,
    *,
    psf: Array = None,
    transposed: bool = False,
    channel_axis: int | None = None,
    **options: Unpack[_BlurOptions],
) -> Array:
    """Blurs by a Gaussian of `sigma` pixels, or by `psf`, the image of a point.

    An image of three axes has its colours last if that axis is at most 4 long, and else first,
    unless `channel_axis` says otherwise.
    """
    planes = _Planes(image, channel_axis)
    library, result = planes.library, planes.empty()
    settings = {**options, **_spread(sigma, psf), "transposed": transposed}
    with library.queue() as queue:
        _core.blur(library.lend(planes.array), library.lend(result), settings | queue)
    return planes.like_image(result)


def estimate_sigma(
    image: Array, *, channel_axis: int | None = None, **options: Unpack[Resources]
) -> float:
    """The sigma of the Gaussian that has blurred a photograph."""
    planes = _Planes(image, channel_axis)
    with planes.library.queue() as queue:
        return _core.estimate_sigma(planes.library.lend(planes.array), {**options, **queue})


@dataclass(repr=False, eq=False)
class Deconvolution(Result):
    """`image` has the shape of the one that went in."""

    image: Array
    noise: float  # The standard deviation that least squares used, at the image's mean value.
    gain: float  # The rise of the noise's variance per unit of signal: 1 for photon counts.
    unusable_pixels: int  # Not finite or, for Richardson-Lucy, not positive.
    summary: Summary
    _planes: tuple[Array, Array]
    _spread: dict[str, Any]

    def _describe(self, page: _core.Page, summary: dict[str, Any]) -> tuple[str, str]:
        before, after = (_checks.reals("image", each, dtype=np.float32) for each in self._planes)
        _core.describe_image(page, before, after, self._spread)
        return "Deconvolution", f"{before.shape[2]} x {before.shape[1]} pixels"


def deconvolve(
    image: Array,
    sigma: float | None = None,
    *,
    psf: Array = None,
    method: Literal["least_squares", "richardson_lucy"] = "least_squares",
    regularization: float = 1.0,
    channel_axis: int | None = None,
    **options: Unpack[_DeconvolveOptions],
) -> Deconvolution:
    """Undoes a `blur`.

    The default method is least squares with total variation. `regularization` is relative to the
    noise that it measures, and pixels that are NaN are filled in. The result is never negative,
    unless the image is so by more than its noise, or `allow_negative` is set. A flat background
    under `psf` is taken off it, unless `keep_psf_background` is set.
    """
    planes = _Planes(image, channel_axis)
    library, result = planes.library, planes.empty()
    settings = {
        **options,
        **_spread(sigma, psf),
        "method": method,
        "regularization": regularization,
    }
    with Watcher(settings) as watcher, library.queue() as queue:
        arrays = library.lend(planes.array), library.lend(result)
        summary, noise, gain, unusable, used = _core.deconvolve(*arrays, settings | queue, watcher)
    if psf is not None:
        settings["psf"] = used.reshape(settings["psf"].shape)
    return Deconvolution(
        planes.like_image(result),
        noise,
        gain,
        unusable,
        make_summary(summary),
        (planes.array, result),
        settings,
    )


def dct(
    x: Array,
    type: Literal[1, 2, 3, 4] = 2,
    *,
    axis: int = -1,
    outputs: int | None = None,
    normalize: bool = False,
    lifter: float = 0.0,
    **options: Unpack[Resources],
) -> Array:
    """The discrete cosine transform along one axis.

    It is half of `scipy.fft.dct`, or with `normalize` the same as its `norm="ortho"`. `outputs` is
    how many coefficients to keep. Floats of up to 32 bits give float32, and all else float64.
    """
    library = library_of(x)
    array = library.adopt("x", x)
    shape = tuple(array.shape)
    if not shape:
        raise ValueError("x must have at least one axis")
    axis = _checks.integer("axis", axis, -len(shape), len(shape) - 1) % len(shape)
    if shape[axis] == 0:
        raise ValueError(f"x must not be empty along axis {axis}")
    kept = shape[axis] if outputs is None else _checks.integer("outputs", outputs, 1)
    narrow = "float" in str(array.dtype) or str(array.dtype).endswith(("f2", "f4"))
    dtype = "float32" if narrow and array.itemsize <= 4 else "float64"
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    source = library.contiguous(array, dtype).reshape(outer, shape[axis], inner)
    target = library.empty((outer, kept, inner), dtype)
    transform = _core.dct_float32 if dtype == "float32" else _core.dct_float64
    settings = {
        **options,
        "type": _checks.integer("type", type, 1, 4),
        "normalize": normalize,
        "lifter": lifter,
    }
    if outer * inner > 0:
        with library.queue() as queue:
            transform(library.lend(source), library.lend(target), settings | queue)
    return target.reshape(*shape[:axis], kept, *shape[axis + 1 :])


def read_image(path: PathLike) -> Array:
    """Reads an image or a volume that the command can, as float32 with its stored values."""
    return _core.read_image(_checks.file_name("path", path))
