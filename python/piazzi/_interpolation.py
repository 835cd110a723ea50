"""Interpolation in a table or an image, on plain or traced arrays."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from . import _checks
from ._checks import Array
from ._trace.functions import look_up


def _weights(t: Array, order: int) -> list[Array]:
    if order == 1:
        return [1 - t, t]
    s = 1 - t  # Catmull and Rom's spline.
    return [
        -0.5 * t * s * s,
        s * (1 + t * (1 - 1.5 * t)),
        t * (1 + s * (1 - 1.5 * s)),
        -0.5 * s * t * t,
    ]


def interpolate(values: Array, *coordinates: Array, order: Literal[1, 3] = 3) -> Array:
    """The values of a table, an image or a volume between its samples, for use in residuals.

    There is an array of `coordinates` for each of the first axes of `values`, in units of the
    index. So an image takes rows and then columns. Any further axes, such as colours, are the
    result's last. Order 1 is linear, and order 3 is a cubic with a continuous slope. Outside, the
    value is that at the edge.
    """
    table = _checks.reals("values", values)
    if order not in (1, 3):
        raise ValueError(f"order must be 1 or 3, not {order!r}")
    if not 0 < len(coordinates) <= table.ndim or table.size == 0:
        raise ValueError(
            f"values of shape {table.shape} cannot take {len(coordinates)} coordinates"
        )
    channels = table.shape[len(coordinates) :]
    spread = (..., *len(channels) * [None])
    entries = look_up(table.ravel())
    taps = []  # For each axis, the offsets of the samples and their weights.
    for axis, coordinate in enumerate(coordinates):
        last, stride = table.shape[axis] - 1, math.prod(table.shape[axis + 1 :])
        place = np.clip(np.asarray(coordinate)[spread], 0, last)
        cell = np.floor(np.where(place < last, place, max(last - 1, 0)))
        steps = range(-(order // 2), order // 2 + 2)
        offsets = [stride * np.clip(cell + step, 0, last) for step in steps]
        taps.append(list(zip(offsets, _weights(place - cell, order), strict=True)))

    def blend(axis: int, first: Array) -> Array:
        if axis == len(taps):
            return entries(first)
        return sum(weight * blend(axis + 1, first + offset) for offset, weight in taps[axis])

    return blend(0, np.arange(math.prod(channels)).reshape(channels))
