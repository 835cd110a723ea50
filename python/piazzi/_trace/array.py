"""An array that records what is done to it.

It holds a node of the tape for each of its values, but only for one row of the batch. So its nodes
have the extent 1 on the batch's axis, where its shape has the number of rows.

A function may keep what it is given, as one that logs its arguments does. Once the trace is over,
such an array stands for its numbers at the start.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._checks import Indices
from .tape import Tape

# These are filled in by functions.py. Ufuncs go by name, since some are SciPy's.
UFUNCS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

MIXES_ROWS = "it mixes the rows of the batch"
_METHODS = [
    "all",
    "any",
    "clip",
    "cumprod",
    "cumsum",
    "diagonal",
    "dot",
    "max",
    "mean",
    "min",
    "prod",
    "ravel",
    "repeat",
    "round",
    "squeeze",
    "std",
    "sum",
    "swapaxes",
    "take",
    "trace",
    "var",
]


class Traced(NDArrayOperatorsMixin):
    __slots__ = ("axis", "boolean", "mask", "nodes", "tape")

    def __init__(
        self,
        tape: Tape,
        nodes: Indices,
        axis: int | None = None,
        boolean: bool = False,
        mask: int | None = None,
    ) -> None:
        self.tape, self.nodes, self.axis, self.boolean = tape, nodes, axis, boolean
        self.mask = mask  # The node that says which rows a boolean index has kept.

    def like(self, nodes: Any, axis: int | None) -> Traced:
        return Traced(self.tape, nodes, axis, self.boolean, self.mask)

    @property
    def shape(self) -> tuple[int, ...]:
        if self.mask is not None:
            raise self.tape.stop("it asks how many values a traced condition holds for")
        shape: tuple[Any, ...] = self.nodes.shape
        return shape if self.axis is None else replaced(shape, self.axis, self.tape.count)

    @property
    def ndim(self) -> int:
        return self.nodes.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> Any:
        return np.dtype(bool if self.boolean else float)

    @property
    def T(self) -> Traced:  # noqa: N802
        return self.transpose()

    @property
    def mT(self) -> Any:  # noqa: N802
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Traced:
        return self

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[index] for index in range(len(self)))

    @property
    def over(self) -> bool:
        return self.tape.start is not None

    def numbers(self, cause: str = "it needs the numbers of a traced value") -> Any:
        if not self.over:
            raise self.tape.stop(cause)
        rows = self.tape.values_of(self.nodes).astype(self.dtype)
        return (
            rows[0] if self.axis is None else np.moveaxis(rows.squeeze(1 + self.axis), 0, self.axis)
        )

    def __repr__(self) -> str:
        return repr(self.numbers()) if self.over else "<traced array>"

    def __format__(self, form: str) -> str:
        return format(self.numbers(), form) if form or self.over else repr(self)

    def __bool__(self) -> bool:
        return bool(self.numbers("it branches on a traced value"))

    def __float__(self) -> float:
        return float(self.numbers())

    def __int__(self) -> int:
        return int(self.numbers())

    def __index__(self) -> int:
        return int(self.numbers("it indexes with a traced value").__index__())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.numbers(), dtype)

    def __reduce__(self) -> Any:
        return self.numbers().__reduce__()

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *arguments, **keywords: getattr(np, name)(self, *arguments, **keywords)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            return getattr(self.numbers(f"it uses an array's `{name}`"), name)
        raise AttributeError(name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if self.over:
            return getattr(ufunc, method)(
                *_settled(inputs), **{key: _settled(each) for key, each in keywords.items()}
            )
        name, function = ufunc.__name__, UFUNCS.get(ufunc.__name__)
        if function is not None and method == "__call__" and not keywords:
            return function(*inputs)
        if function is None or method not in ("__call__", "reduce", "outer"):
            raise self.tape.stop(f"it calls `{name}`")
        (out,), where = keywords.pop("out", (None,)), keywords.pop("where", True)
        if not isinstance(out, Traced | None):
            raise self.tape.stop("it writes a traced value to a plain array")
        if method == "reduce":
            result = FUNCTIONS["reduce"](ufunc, *inputs, **{"axis": 0, **keywords})
        elif method == "outer":
            result = function(np.asarray(inputs[0])[(..., *np.ndim(inputs[1]) * [None])], inputs[1])
        else:
            result = function(*inputs, **keywords)
        if out is None:
            return result
        out[...] = result if where is True else np.where(where, result, out)
        return out

    def __array_function__(self, function: Any, _types: Any, arguments: Any, keywords: Any) -> Any:
        if self.over:
            return function(
                *_settled(arguments), **{key: _settled(each) for key, each in keywords.items()}
            )
        if function not in FUNCTIONS:
            raise self.tape.stop(f"it calls `{function.__name__}`")
        return FUNCTIONS[function](*arguments, **keywords)

    def _update(self, ufunc: Any, other: Any) -> Any:
        """A traced array without axes stands for a NumPy scalar, which is not changed in place."""
        return ufunc(self, other, out=self if self.ndim else None)

    def __iadd__(self, other: Any) -> Any:
        return self._update(np.add, other)

    def __isub__(self, other: Any) -> Any:
        return self._update(np.subtract, other)

    def __imul__(self, other: Any) -> Any:
        return self._update(np.multiply, other)

    def __itruediv__(self, other: Any) -> Any:
        return self._update(np.divide, other)

    def __ipow__(self, other: Any) -> Any:
        return self._update(np.power, other)

    def __copy__(self, *_: object) -> Traced:
        return self.copy()

    __deepcopy__ = __copy__

    def copy(self, order: str = "C") -> Traced:
        return self.like(self.nodes.copy(), self.axis)

    def flatten(self) -> Traced:
        return self.reshape(-1).copy()

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        kind = np.dtype(dtype)
        if kind == np.bool_:
            return self != 0
        if kind != np.float64 and kind.kind != "i" and not self.boolean:
            raise self.tape.stop(f"it converts to {kind}")
        numbers = self.copy() if copy or self.boolean else self
        numbers.boolean = False
        return np.trunc(numbers) if kind.kind == "i" else numbers

    def transpose(self, *axes: Any) -> Traced:
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes
        order = [axis % self.ndim for axis in order or range(self.ndim)[::-1]]
        return self.like(
            self.nodes.transpose(order), None if self.axis is None else order.index(self.axis)
        )

    def reshape(self, *shape: Any) -> Traced:
        given = shape[0] if len(shape) == 1 else shape
        if self.axis is None:
            return self.like(self.nodes.reshape(given), None)
        wanted = np.broadcast_to(0, self.size).reshape(given).shape
        before = math.prod(self.nodes.shape[: self.axis])
        for axis, extent in enumerate(wanted):
            if extent == self.tape.count and math.prod(wanted[:axis]) == before:
                return self.like(self.nodes.reshape(replaced(wanted, axis, 1)), axis)
        raise self.tape.stop(MIXES_ROWS)

    def _locate(self, index: tuple[Any, ...]) -> tuple[tuple[Any, ...], int | None]:
        """The index as it applies to the nodes, and where it puts the batch's axis."""
        if not any(entry is ... for entry in index):
            index = (*index, ...)  # So that even one node comes as a view.
        if self.axis is None:
            return index, None
        basic = all(entry is None or entry is ... or type(entry) in (int, slice) for entry in index)
        widths = [
            0 if entry is None or entry is ... else 1 if basic else _width(entry) for entry in index
        ]
        first, axis = 0, 0
        for place, (entry, width) in enumerate(zip(index, widths, strict=True)):
            spanned = self.ndim - sum(widths) if entry is ... else width
            if first + spanned > self.axis:
                count = self.tape.count or 1
                if (
                    type(entry) is int
                    and -count <= entry < count
                    and self.tape.is_shared(self.nodes)
                ):
                    return replaced(index, place, 0), None
                if entry is not ... and not (
                    isinstance(entry, slice) and entry.indices(count) == (0, count, 1)
                ):
                    raise self.tape.stop(MIXES_ROWS)
                break
            first += spanned
            axis += spanned if entry is ... else type(entry) is not int
        if basic:
            return index, axis + self.axis - first
        taller = np.broadcast_to(0, replaced(self.nodes.shape, self.axis, 2))[index].shape
        return index, int(np.not_equal(taller, self.nodes[index].shape).argmax())

    def _masked(self, index: tuple[Any, ...]) -> tuple[Traced, Traced]:
        """For an index that starts with a traced condition: what it chooses from, and that."""
        condition = index[0]
        whole = condition.nodes.shape == self.nodes.shape and len(index) == 1
        if not condition.boolean or condition.axis != self.axis or self.mask is not None:
            raise self.tape.stop("it indexes with a traced value")
        if whole:
            return self, condition
        if condition.ndim > 1 or self.axis != 0:
            raise self.tape.stop("it indexes with a traced value")
        part = self[(slice(None), *index[1:])]
        return part, condition[(..., *(part.ndim - 1) * [None])]

    def __getitem__(self, index: Any) -> Traced:
        index = index if isinstance(index, tuple) else (index,)
        if index and isinstance(index[0], Traced):
            part, condition = self._masked(index)
            if self.axis is None or condition.nodes.size > 1 or index[0].ndim > 1:
                raise self.tape.stop("it indexes with a traced value")
            return Traced(self.tape, part.nodes.copy(), 0, part.boolean, condition.nodes.item())
        index, axis = self._locate(index)
        nodes = self.nodes[index]
        return self.like(nodes if nodes.ndim else nodes.copy(), axis)

    def __setitem__(self, index: Any, value: Any) -> None:
        index = index if isinstance(index, tuple) else (index,)
        value = gathered(value)
        if index and isinstance(index[0], Traced):
            part, condition = self._masked(index)
            if (
                isinstance(value, Traced)
                and condition.nodes.size == 1
                and value.mask == condition.nodes.item()
            ):
                value = Traced(self.tape, value.nodes, value.axis, value.boolean)
            elif np.ndim(value) >= part.ndim or (index[0].ndim > 1 and np.ndim(value) > 0):
                raise self.tape.stop("it indexes with a traced value")
            self[(slice(None), *index[1:])] = np.where(condition, value, part)
            return
        index, axis = self._locate(index)
        if axis is None and self.axis is not None:
            raise self.tape.stop(MIXES_ROWS)
        result, (_, nodes) = align([self.like(self.nodes[index], axis), value])
        if result.axis is not None and axis is None:
            raise self.tape.stop(MIXES_ROWS)
        self.nodes[index] = nodes


def _settled(value: Any) -> Any:
    """With numbers in place of the arrays of traces that are over."""
    if isinstance(value, list | tuple):
        return type(value)(map(_settled, value))
    return value.numbers() if isinstance(value, Traced) and value.over else value


def replaced(items: tuple[Any, ...], place: int, item: Any) -> tuple[Any, ...]:
    return (*items[:place], item, *items[place + 1 :])


def _width(entry: Any) -> int:
    """How many axes an entry of an index takes."""
    if isinstance(entry, slice):
        return 1
    array = np.asanyarray(entry)
    return array.ndim if array.dtype == np.bool_ else 1


def holds_traced(value: Any) -> bool:
    return isinstance(value, Traced) or (
        isinstance(value, list | tuple) and any(map(holds_traced, value))
    )


def gathered(value: Any) -> Any:
    """Nested lists as one array, if there is anything traced in them."""
    if isinstance(value, list | tuple) and holds_traced(value):
        return np.stack([gathered(each) for each in value])
    return value


def plain(tape: Tape, value: Any) -> Any:
    array = value if type(value) is np.ndarray else np.asanyarray(value)
    if type(array) is not np.ndarray or array.dtype.kind not in "biuf":
        raise tape.stop(f"it computes with {type(value).__name__} of {array.dtype}")
    return array


def common_form(operands: Sequence[Any]) -> Traced:
    """What a result of these operands is like, but for its nodes and its axis."""
    traced = [each for each in operands if isinstance(each, Traced)]
    tape = traced[0].tape
    masks = {each.mask for each in traced if each.axis is not None}
    if len(masks) > 1:
        raise tape.stop(MIXES_ROWS)
    if any(each.tape is not tape for each in traced):
        raise tape.stop("it keeps values from an earlier call")
    return Traced(tape, traced[0].nodes, None, False, masks.pop() if masks else None)


def nodes_of(result: Traced, array: Any, axis: int | None) -> Indices:
    """Of a plain array, whose `axis` may run over the batch."""
    tape = result.tape
    if axis is None or array.shape[axis] == 1:
        return tape.constant(array) if array.ndim else tape.number(float(array))
    if array.shape[axis] != tape.count or result.mask is not None:
        raise tape.stop(f"an array of shape {array.shape} does not fit a batch of {tape.count}")
    return tape.capture(array, axis)


def align(operands: Sequence[Any]) -> tuple[Traced, list[Indices]]:
    """Broadcasts: gives what the result is like, and the nodes of each operand."""
    operands = [gathered(each) for each in operands]
    result = common_form(operands)
    tape = result.tape
    arrays = [
        each if isinstance(each, Traced | int | float) else plain(tape, each) for each in operands
    ]
    # The batch's axis is counted from the last, as broadcasting does.
    backs = {
        each.axis - each.ndim
        for each in arrays
        if isinstance(each, Traced) and each.axis is not None
    }
    if not backs:
        backs = {
            -each.ndim
            for each in arrays
            if type(each) is np.ndarray and each.shape[:1] == (tape.count,)
        }
    if len(backs) > 1:
        raise tape.stop(MIXES_ROWS)
    back = backs.pop() if backs else None
    nodes = []
    for each in arrays:
        if isinstance(each, int | float):
            nodes.append(tape.number(each))
            continue
        reaches = back is not None and each.ndim >= -back
        if not isinstance(each, Traced):
            nodes.append(nodes_of(result, each, back if reaches else None))
        elif reaches and each.nodes.shape[back] > 1:  # type: ignore[index]
            raise tape.stop(MIXES_ROWS)
        else:
            nodes.append(each.nodes)
    result.axis = None if back is None else max(each.ndim for each in nodes) + back
    return result, nodes


def apply(operation: str, *operands: Any, boolean: bool = False) -> Traced:
    # Most operations are of arrays that lie alike, or of numbers, and need no aligning.
    first = operands[0] if type(operands[0]) is Traced else operands[-1]
    if type(first) is Traced:
        tape, axis, mask, ndim = first.tape, first.axis, first.mask, first.nodes.ndim
        nodes = []
        for each in operands:
            if isinstance(each, (int, float)):
                nodes.append(tape.number(each))
            elif type(each) is Traced and (each.tape, each.axis, each.mask, each.nodes.ndim) == (
                tape,
                axis,
                mask,
                ndim,
            ):
                nodes.append(each.nodes)
            else:
                break
        else:
            return Traced(tape, tape.apply(operation, *nodes), axis, boolean, mask)
    result, nodes = align(operands)
    result.nodes, result.boolean = result.tape.apply(operation, *nodes), boolean
    return result


def is_boolean(value: Any) -> bool:
    return isinstance(value, bool) or getattr(value, "dtype", None) == np.bool_
