"""The record of the scalar operations that a function makes, which the extension turns to code."""

from __future__ import annotations

import linecache
import math
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from types import FrameType
from typing import Any

import numpy as np
from numpy import zeros  # While a trace runs, `np.zeros` is a slower stand-in.

from .. import _core
from .._checks import Floats, Indices

_OPERATIONS = {name: code for code, name in enumerate(_core.operations)}
_OPERAND_COUNTS = np.array(_core.operand_counts)
# Beyond these, tracing would cost more time or memory than it saves.
_MAX_NODES, _MAX_RECORDS = 1 << 24, 1 << 16


def is_library(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("piazzi", "numpy", "scipy", "contextlib")


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first of the frames that is the user's, as " at FILE:LINE (`code`)"."""
    for frame, number in frames:
        if frame.f_code.co_name == "record" and is_library(frame):
            break
        if not is_library(frame):
            code = linecache.getline(frame.f_code.co_filename, number).strip()
            return f" at {frame.f_code.co_filename}:{number}" + (f" (`{code}`)" if code else "")
    return ""


class UntraceableError(TypeError):
    """Its message is a clause about the function, which ends with the user's line."""

    def __str__(self) -> str:
        return "".join(self.args)


@dataclass(frozen=True, eq=False)
class Recording:
    """A function of some variables and then some data, for one row of a batch."""

    nodes: Indices  # An operation and its three operands in each row.
    constants: Floats
    table: Floats
    variables: int
    inputs: int
    values: Indices
    jacobian: Indices  # Empty unless the user gave one.
    captured: Floats | None  # The last inputs: what the function read of arrays with a row each.

    @cached_property
    def core(self) -> _core.Tape:
        arrays = self.nodes, self.constants, self.table, self.values, self.jacobian
        return _core.Tape(*arrays, self.variables, self.inputs)

    def same_function(self, other: Recording) -> bool:
        return self.inputs == other.inputs and all(
            getattr(self, name).tobytes() == getattr(other, name).tobytes()
            for name in ("nodes", "constants", "values", "jacobian", "table")
        )


class Tape:
    """Nodes are known by their numbers. Each method adds a whole array of them."""

    def __init__(self, count: int | None, max_nodes: int = _MAX_NODES) -> None:
        self._max_nodes = max_nodes
        self.count = count  # Of the rows of the batch, if arrays have an axis for them.
        self.stopped: UntraceableError | None = None  # The function may catch it.
        self.inputs = 0
        # Once the trace is over, this gives the inputs of every row.
        self.start: Callable[[], Floats] | None = None
        self._own_inputs: list[Indices] = []
        self._blocks: list[Indices] = []
        self._size = 0
        self._constants: list[Floats] = []
        self._constant_count = 0
        self._numbers: dict[float, Indices] = {}
        self._captured: list[Floats] = []
        self._tables: list[Floats] = []

    def stop(self, cause: str) -> UntraceableError:
        error = UntraceableError(cause, users_line(traceback.walk_stack(sys._getframe())))
        self.stopped = self.stopped or error
        return error

    def _block(self, shape: tuple[int, ...]) -> tuple[Indices, Indices]:
        """Room for new nodes, and their numbers."""
        first, size = self._size, math.prod(shape)
        if first + size > self._max_nodes or len(self._blocks) == _MAX_RECORDS:
            raise self.stop("it has too many operations")
        block = zeros((size, 4), np.int32)
        self._blocks.append(block)
        self._size += size
        return block, np.arange(first, first + size, dtype=np.int32).reshape(shape)

    def apply(self, operation: str, *operands: Indices) -> Indices:
        block, numbers = self._block(np.broadcast(*operands).shape)
        block = block.reshape(*numbers.shape, 4)
        block[..., 0] = _OPERATIONS[operation]
        for place, operand in enumerate(operands, 1):
            block[..., place] = operand
        return numbers

    def _leaves(self, operation: str, first: int, shape: tuple[int, ...]) -> Indices:
        places = np.arange(first, first + math.prod(shape), dtype=np.int32)
        return self.apply(operation, places.reshape(shape))

    def input(self, shape: tuple[int, ...], shared: bool = False) -> Indices:
        numbers = self._leaves("input", self.inputs, shape)
        self.inputs += numbers.size
        self._own_inputs += [] if shared else [numbers]
        return numbers

    def is_shared(self, nodes: Indices) -> bool:
        """Whether they depend only on inputs that are the same for all rows of the batch."""
        read, end = np.zeros(self._size, bool), self._size
        read[nodes] = True
        for block in reversed(self._blocks):
            rows, end = block[read[end - len(block) : end]], end - len(block)
            read[rows[:, 1:][np.arange(3) < _OPERAND_COUNTS[rows[:, :1]]]] = True
        return not any(read[numbers].any() for numbers in self._own_inputs)

    def constant(self, values: Any) -> Indices:
        numbers = self._leaves("constant", self._constant_count, values.shape)
        self._constants.append(np.array(values, np.float64).ravel())
        self._constant_count += numbers.size
        return numbers

    def number(self, value: float) -> Indices:
        if value not in self._numbers:
            self._numbers[value] = self.constant(np.float64(value))
        return self._numbers[value]

    def capture(self, values: Any, axis: int) -> Indices:
        """An array whose `axis` runs over the batch becomes data, unless all its rows are alike."""
        first = values.take([0], axis)
        if (values.take([-1], axis) == first).all() and (values == first).all():
            return self.constant(first)
        rows = np.moveaxis(values, axis, 0)
        self._captured.append(np.array(rows, np.float64).reshape(len(rows), -1))
        return self.input(first.shape)

    def table(self, values: Floats) -> int:
        """Where the flat array starts in the table that "look_up" reads."""
        self._tables.append(values.copy())
        return sum(map(len, self._tables[:-1]))

    def replay(self, recording: Recording, inputs: Indices) -> Indices:
        """The values of a recording at other inputs. The tape has no table of its own."""
        zero = self.number(0)
        block, numbers = self._block((len(recording.nodes),))
        block[:] = recording.nodes
        operations, first = recording.nodes[:, 0], recording.nodes[:, 1]
        block[:, 1:] += numbers[0] * (np.arange(3) < _OPERAND_COUNTS[operations, None])
        block[operations == _OPERATIONS["constant"], 1] += self._constant_count
        read = operations == _OPERATIONS["input"]
        block[read] = _OPERATIONS["add"], 0, zero, 0
        block[read, 1] = inputs[first[read]]
        self._constants.append(recording.constants)
        self._constant_count += len(recording.constants)
        self._tables.append(recording.table)
        return numbers[recording.values]

    def values_of(self, nodes: Indices) -> Floats:
        """For each row of the batch."""
        assert self.start is not None
        recording, inputs = self.finish(0, nodes), self.start()
        inputs = inputs if recording.captured is None else np.hstack([inputs, recording.captured])
        return recording.core.evaluate(inputs).reshape(len(inputs), *nodes.shape)

    def finish(self, variables: int, values: Indices, jacobian: Any = ()) -> Recording:
        return Recording(
            np.concatenate(self._blocks),
            np.concatenate([np.empty(0), *self._constants]),
            np.concatenate([np.empty(0), *self._tables]),
            variables,
            self.inputs,
            np.array(values, np.int32).ravel(),
            np.array(jacobian, np.int32).ravel(),
            np.concatenate(self._captured, axis=1) if self._captured else None,
        )
