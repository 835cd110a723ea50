"""Makes, rearranges and reduces traced arrays, and keeps track of the batch's axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .array import MIXES_ROWS, Traced, common_form, gathered, is_boolean, nodes_of, plain, replaced
from .tape import Tape


def filled(tape: Tape, shape: Any, value: Any) -> Traced:
    """A new array. The first axis that is as long as the batch is taken to be the batch's."""
    shape = np.broadcast_to(0, shape).shape
    axis = shape.index(tape.count) if tape.count in shape else None
    nodes = np.zeros(shape if axis is None else replaced(shape, axis, 1), np.int32)
    result = Traced(tape, nodes, axis, is_boolean(value))
    result[...] = value
    return result


def rearrange(function: Callable[..., Any], arrays: Sequence[Any]) -> Any:
    """Applies a function that only moves values about, and gives one array or a sequence of them.

    It is also run on a few rows whose nodes are marked, to see where it puts the batch's axis.
    """
    arrays = [gathered(each) for each in arrays]
    common = common_form(arrays)
    common.boolean = all(map(is_boolean, arrays))
    tape, rows, mark = common.tape, 7, 1 << 32
    model = next(
        (each for each in arrays if isinstance(each, Traced) and each.axis is not None), None
    )
    parts = []
    for each in arrays:
        if isinstance(each, Traced):
            parts.append((each.nodes, each.axis))
            continue
        array = plain(tape, each)
        axes = [axis for axis, extent in enumerate(array.shape) if extent == tape.count]
        axis = None if model is None or not axes else model.axis if model.axis in axes else axes[0]
        parts.append((nodes_of(common, array, axis), axis))
    if model is None:
        found = function([nodes for nodes, _ in parts])
        if isinstance(found, list | tuple):
            return type(found)(common.like(each, None) for each in found)
        return common.like(np.array(found) if np.ndim(found) == 0 else found, None)

    def marks(ndim: int, axis: int) -> Any:
        return np.arange(0, rows * mark, mark).reshape(-1, *(ndim - axis - 1) * [1])

    def unmarked(found: Any) -> Traced:
        for axis, extent in enumerate(found.shape):
            if extent == rows:
                first = found[(*axis * [slice(None)], slice(1))]
                if (first < mark).all() and (found - first == marks(found.ndim, axis)).all():
                    return common.like(first.astype(np.int32), axis)
        raise tape.stop(MIXES_ROWS)

    try:
        found = function(
            [nodes if axis is None else nodes + marks(nodes.ndim, axis) for nodes, axis in parts]
        )
    except (ValueError, IndexError):
        raise tape.stop(f"{MIXES_ROWS}, or has arrays that do not fit") from None
    return type(found)(map(unmarked, found)) if isinstance(found, list | tuple) else unmarked(found)


def along(array: Traced, axis: int) -> Traced:
    """With that axis first. It must not be the batch's."""
    order = list(range(array.ndim))
    if order[axis] == array.axis:
        raise array.tape.stop(MIXES_ROWS)
    return array.transpose([order.pop(axis), *order])


def reduce(
    ufunc: Any, array: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False
) -> Traced:
    array = gathered(array)
    axes = range(array.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
    result: Traced = array.astype(float) if array.boolean and ufunc is np.add else array
    for each in sorted((range(array.ndim)[each] for each in axes), reverse=True):
        terms, rest = along(result, each), []
        while (count := terms.nodes.shape[0]) > 8:  # In pairs, which makes few records.
            rest += [terms[-1]] * (count % 2)
            terms = ufunc(terms[: count // 2], terms[count // 2 : count // 2 * 2])
        result, *others = [*(terms[k] for k in range(count)), *rest]
        for term in others:
            result = ufunc(result, term)
        result = result[(*each * [slice(None)], None)] if keepdims else result
    return result.copy()
