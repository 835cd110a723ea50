"""Traces a user's function, and checks the trace against a real call."""

from __future__ import annotations

import functools
import inspect
import math
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks
from .._array_libraries import NUMPY, library_of
from .._checks import Array, Floats, Indices
from .._functions import definition_of, tentatively
from . import functions  # noqa: F401
from .array import MIXES_ROWS, Traced, align, gathered, holds_traced
from .shapes import filled
from .tape import Recording, Tape, UntraceableError, is_library, users_line

_tracing = threading.local()  # Its `tape` is the one that this thread records on.
_replacing = threading.RLock()


def _converter(name: str) -> Callable[..., Any]:
    original = getattr(np, name)

    @functools.wraps(original)
    def convert(*arguments: Any, **keywords: Any) -> Any:
        if getattr(_tracing, "tape", None) is None or not holds_traced(arguments[:1]):
            return original(*arguments, **keywords)
        array = gathered(arguments[0])
        dtype = arguments[1] if len(arguments) > 1 else keywords.get("dtype")
        copy = name == "array" and bool(keywords.get("copy", True))
        array = array.astype(dtype, copy) if dtype is not None else array.copy() if copy else array
        return (
            array[(*max(0, keywords.get("ndmin", 0) - array.ndim) * [None], ...)]
            if "ndmin" in keywords
            else array
        )

    return convert


def _maker(name: str, fill: float | None) -> Callable[..., Any]:
    original = getattr(np, name)

    @functools.wraps(original)
    def make(shape: Any, *arguments: Any, **keywords: Any) -> Any:
        tape = getattr(_tracing, "tape", None)
        if tape is None or is_library(sys._getframe(1)):
            return original(shape, *arguments, **keywords)
        if fill is None and holds_traced(arguments[:1]):
            return filled(tape, shape, arguments[0])
        array = original(shape, *arguments, **keywords)
        if array.dtype != np.float64 or (tape.count is not None and tape.count not in array.shape):
            return array
        return filled(tape, shape, array if fill is None else fill)

    return make


_REPLACEMENTS: dict[str, Any] = {
    name: _converter(name) for name in ("array", "asarray", "asanyarray", "ascontiguousarray")
}
_REPLACEMENTS |= {
    name: _maker(name, fill)
    for name, fill in (("empty", 0), ("zeros", 0), ("ones", 1), ("full", None))
}


class _Joiner:
    """For `np.c_` and `np.r_`."""

    def __init__(self, original: Any, join: Callable[[Any], Any]) -> None:
        self.__wrapped__, self._join = original, join

    def __getitem__(self, parts: Any) -> Any:
        if getattr(_tracing, "tape", None) is None or not holds_traced(parts):
            return self.__wrapped__[parts]
        return self._join(parts if isinstance(parts, tuple) else [parts])


_REPLACEMENTS |= {
    "c_": _Joiner(
        np.c_,
        lambda parts: np.concatenate(
            [each if np.ndim(each) > 1 else np.reshape(each, (-1, 1)) for each in parts], -1
        ),
    ),
    "r_": _Joiner(
        np.r_, lambda parts: np.concatenate([np.atleast_1d(gathered(each)) for each in parts])
    ),
}


@contextmanager
def recording_on(tape: Tape, function: Any = None) -> Iterator[None]:
    """NumPy lets no other type of array through its constructors, so those are replaced meanwhile.

    On other threads, and wherever nothing traced is involved, the replacements do as NumPy's do.
    """
    spaces = vars(np), getattr(inspect.unwrap(function), "__globals__", {})
    with _replacing:
        outer, _tracing.tape = getattr(_tracing, "tape", None), tape
        replaced = [
            (space, name, replacement)
            for space in spaces
            for name, replacement in _REPLACEMENTS.items()
            if space.get(name) is replacement.__wrapped__
        ]
        try:
            for space, name, replacement in replaced:
                space[name] = replacement
            yield
        finally:
            _tracing.tape = outer
            for space, name, replacement in replaced:
                space[name] = replacement.__wrapped__


def record(
    tape: Tape,
    function: Any,
    run: Callable[[], Recording],
    start: Callable[[], Floats] | None = None,
) -> Recording:
    """Any error becomes an UntraceableError. A real call shows whether it is the user's fault."""
    try:
        with recording_on(tape, function), np.errstate(all="ignore"):
            recording = run()
    except Exception as error:
        line = users_line(reversed(list(traceback.walk_tb(error.__traceback__))))
        tape.stopped = tape.stopped or UntraceableError(f"tracing it raised {error!r}", line)
    tape.start = start
    if tape.stopped is not None:
        cause, line = tape.stopped.args
        raise UntraceableError(cause, line or definition_of(function))
    return recording


def returned(tape: Tape, value: Any, *shapes: _checks.Shape) -> Indices:
    """The nodes of what a function has returned, whose first axis runs over the batch."""
    value = gathered(value)
    _checks.check_shape("what it returns", np.shape(value), *shapes)
    frame = Traced(
        tape, tape.number(0).reshape(np.ndim(value) * [1]), None if tape.count is None else 0
    )
    result, (_, nodes) = align([frame, value])
    if result.axis != frame.axis:
        raise tape.stop(MIXES_ROWS)
    return nodes


def agree(found: Floats, real: Floats, *inputs: Floats) -> bool:
    """Whether they differ by no more than rounding can, in a difference of such inputs."""

    def size(values: Floats) -> float:
        return float(np.abs(values).max(initial=0, where=np.isfinite(values)))

    with np.errstate(all="ignore"):
        gap = np.abs(found - real)
        if (gap <= 1e-9 * np.abs(real)).all():
            return True
        tolerance = 1e-9 * size(real) + 1e-13 * max(map(size, inputs))
        return bool(((gap <= tolerance) | ~(np.isfinite(found) | np.isfinite(real))).all())


@dataclass
class Argument:
    """An argument of a function of a batch, whose row i is `array[indices[i]]`, or `array[i]`."""

    array: Array
    indices: Array = None
    per_row: bool = True  # If not, it is passed as it is.
    shared: bool = False  # All its rows are the same.

    def rows(self, chosen: Any) -> Floats:
        """A copy on the host."""
        if not self.per_row:
            return _checks.reals("data", self.array)
        if self.indices is None:
            return _checks.reals("data", self.array[chosen]).copy()
        indices = self.indices[chosen]
        indices = (
            indices if type(self.array) is not np.ndarray else _checks.on_host("indices", indices)
        )
        return _checks.reals("values", self.array[indices])


@dataclass
class BatchFunction:
    """A function that takes arrays with a row for each of `count` items, and returns (count, rows).

    Its first `slots` arguments are the variables. With `single`, it takes one item at a time.
    """

    function: Callable[..., Array]
    jacobian: Callable[..., Any] | None
    arguments: Sequence[Argument]
    slots: int
    count: int
    single: bool = False
    any_shape: bool = False  # An item's values may have several axes.

    SAMPLE = 37  # Rows. No inner axis is likely to be that long.

    def trace(self, known: Recording | None = None) -> Recording:
        """A recording that has been checked, unless it is of the same function as `known`."""
        try:
            return self._checked(self._record(self.count), known)
        except UntraceableError as error:
            # A short batch may be as long as some other axis, and be mistaken for it.
            if self.single or not 1 < self.count < self.SAMPLE:
                raise
            try:
                recording = self._record(1009)
                if recording.captured is None:
                    return self._checked(recording, known)
            except UntraceableError:
                pass
            raise error

    def _record(self, count: int) -> Recording:
        tape = Tape(None if count == 1 or self.single else count)
        lead: tuple[int, ...] = () if self.single else (count,)
        arrays = [
            Traced(
                tape,
                tape.input((*len(lead) * [1], *each.array.shape[1:]), each.shared),
                tape.count and 0,
            )
            if each.per_row
            else each.rows(None)
            for each in self.arguments
        ]
        sizes = [each.shape[-1] for each in arrays[: self.slots]]

        def call(function: Any) -> Any:
            return gathered(function(*(each.copy() for each in arrays)))

        def run() -> Recording:
            values = call(self.function)
            inner = np.shape(values)[len(lead) :] if self.any_shape else ("rows",)
            values = returned(tape, values, (*lead, *inner), lead)
            if values.size == 0:
                raise tape.stop("it returns nothing")
            if self.jacobian is None:
                return tape.finish(sum(sizes), values)
            blocks = self.jacobian(*(each.copy() for each in arrays))
            blocks = blocks if isinstance(blocks, tuple | list) else [blocks]
            rows = values.size
            cells = [
                returned(tape, block, (count, rows, size), *[(count, size)] * (rows == 1)).reshape(
                    rows, size
                )
                for block, size in zip(blocks, sizes, strict=True)
            ]
            return tape.finish(sum(sizes), values, np.hstack(cells))

        def start() -> Floats:
            rows = np.arange(1 if self.single else self.count)
            return np.hstack(
                [each.rows(rows).reshape(len(rows), -1) for each in self.arguments if each.per_row]
            )

        return record(tape, self.function, run, start)

    def sample(self) -> Any:
        return np.linspace(0, self.count - 1, min(self.count, self.SAMPLE)).astype(int)

    def call(self, arrays: Sequence[Floats], function: Any = None) -> Any:
        """The function itself, on copies of the arrays."""
        function = function or self.function
        if not self.single:
            return function(*(each.copy() for each in arrays))
        pairs = list(zip(arrays, self.arguments, strict=True))
        return np.array(
            [
                function(
                    *(
                        (array[row] if argument.per_row else array).copy()
                        for array, argument in pairs
                    )
                )
                for row in range(len(arrays[0]))
            ]
        )

    def _results(self, arrays: Sequence[Floats]) -> Floats:
        """The values of each row, and then any Jacobian."""
        count = len(arrays[0])
        values = _checks.reals("residual", self.call(arrays)).reshape(count, -1)
        if self.jacobian is None:
            return values
        blocks = self.call(arrays, self.jacobian)
        blocks = blocks if isinstance(blocks, tuple | list) else [blocks]
        cells = [_checks.reals("jacobian", block).reshape(*values.shape, -1) for block in blocks]
        return np.hstack([values, np.concatenate(cells, axis=2).reshape(count, -1)])

    def _checked(self, recording: Recording, known: Recording | None) -> Recording:
        if known is not None and known.same_function(recording):
            return recording
        sample = self.sample()
        # A start is often all zeros, which would hide a fault, so the first check is near it. A
        # function that knows the batch's size needs the whole batch.
        for whole, moved in (False, True), (True, True), (True, False):
            if not whole and (recording.captured is not None or len(sample) == self.count):
                continue
            arrays = [
                each.rows(np.arange(self.count) if whole else sample) for each in self.arguments
            ]
            for array, argument in zip(arrays[: self.slots * moved], self.arguments, strict=False):
                noise = np.cos(np.arange(array[:1].size if argument.shared else array.size) * 2.4)
                array += 0.01 * noise.reshape(-1, array.shape[1]) * np.where(array == 0, 1, array)
            real = tentatively(self._results, arrays) if moved else self._results(arrays)
            if real is None:
                continue
            kept = sample if whole else slice(None)
            parts = [
                array[kept]
                for array, each in zip(arrays, self.arguments, strict=True)
                if each.per_row
            ]
            parts += [] if recording.captured is None else [recording.captured[sample]]
            inputs = np.hstack([part.reshape(len(sample), -1) for part in parts])
            found = recording.core.evaluate(inputs).reshape(len(sample), -1)
            if found.shape == real[kept].shape and agree(
                found, real[kept], inputs, recording.constants
            ):
                if moved and not np.isfinite(found).any():
                    continue
                return recording
            if whole:
                break
        raise UntraceableError(
            f"its trace disagrees with a real call{definition_of(self.function)}"
        )

    def require_separate_rows(self, name: str, cause: UntraceableError) -> None:
        """Raises an error if moving some variables changes the values of rows that read others."""
        everything = np.arange(self.count)
        arrays = [each.rows(everything) for each in self.arguments]

        def values() -> Floats | None:
            found = tentatively(self.call, arrays)
            return None if found is None else _checks.reals(name, found).reshape(self.count, -1)

        before = values()
        for array, argument in zip(arrays[: self.slots], self.arguments, strict=False):
            read = (
                everything
                if argument.indices is None
                else _checks.on_host("indices", argument.indices)
            )
            ranks = np.unique(read, return_inverse=True)[1]
            for chosen in (
                (ranks % 2 == 0, ranks % 2 == 1, ranks <= (ranks.max() - 1) // 2)
                if ranks.any()
                else ()
            ):
                original = array.copy()
                array[chosen] += 1e-3 * np.where(array == 0, 1, array)[chosen]
                after = values()
                array[:] = original
                if (
                    before is None
                    or after is None
                    or agree(after[~chosen], before[~chosen], *arrays)
                ):
                    continue
                # A function with noise of its own changes anyway.
                if (again := values()) is not None and agree(again, before, *arrays):
                    line = (
                        cause
                        if str(cause).startswith(MIXES_ROWS)
                        else f"it mixes rows{definition_of(self.function)}"
                    )
                    raise ValueError(
                        f"row i of what {name} returns may depend only on row i of its arguments, "
                        f"but {line}"
                    )


def data_table(arrays: Sequence[Array], recording: Recording, count: int) -> Array:
    """The data of a recording, from float64 arrays of one library. One alone is not copied."""
    library = library_of(arrays[0]) if arrays else NUMPY
    parts = [array.reshape(count, math.prod(array.shape[1:])) for array in arrays]
    parts += [] if recording.captured is None else [library.from_host(recording.captured)]
    return parts[0] if len(parts) == 1 else library.module.hstack(parts or [np.empty((count, 0))])
