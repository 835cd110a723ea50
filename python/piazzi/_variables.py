"""The variables of a Problem, and selections of them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _checks
from ._array_libraries import NUMPY, ArrayLibrary, library_for_solve, library_of
from ._checks import Array, Indices

# The stored values and the tangents of each.
MANIFOLDS = {"so2": (1, 1), "se2": (3, 3), "so3": (4, 3), "se3": (7, 6), "sim3": (8, 7)}


def _is_list_on_gpu(index: Array) -> bool:
    library = library_of(index)
    return library.gpu is not None and index.ndim == 1 and library.is_integer(index)


@dataclass(eq=False, frozen=True, repr=False)
class Variables:
    """What `Problem.add_variables` returns. Index it as you would the rows of an array."""

    name: str
    manifold: str | None
    tangent_size: int
    _number: int
    _rows: Array  # The memory that the solver reads and writes: NumPy's, or on a GPU.
    _shown: Array  # The same memory, in the shape that it was given in.
    _library: ArrayLibrary
    _fixed_columns: Indices
    _notes: dict[str, Array] = field(default_factory=dict)  # What is constant, and the bounds.

    @property
    def values(self) -> Array:
        """A view of the present values. Write to it to change them.

        It is NumPy's, unless the problem is `in_place`: then it is of the array that was added.
        """
        return self._shown[...]

    @property
    def _single(self) -> bool:
        return bool(self._shown.ndim == 1)

    @property
    def size(self) -> int:
        """The number of values in each variable."""
        return int(self._rows.shape[1])

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Selection]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int | slice | Array) -> Selection:
        label = f"the index of {self.name}"
        if isinstance(index, slice):
            return self._select(np.arange(*index.indices(len(self)), dtype=np.int32), False)
        if isinstance(index, int) and -len(self) <= index < 0:
            index += len(self)
        if (library := library_for_solve(self._rows)) is not NUMPY and _is_list_on_gpu(index):
            rows = _checks.narrowed_at(library, label, index, ("n",))
            if ((rows < 0) | (rows >= len(self))).any():
                _checks.indices(label, index, len(self), ("n",))  # This says which.
            return Selection(self, rows, False)
        array = _checks.on_host(label, index)
        if array.dtype == np.bool_:
            _checks.check_shape(label, array.shape, (len(self),))
            array = np.flatnonzero(array)
        rows = _checks.indices(label, array, len(self), ("n",), ())
        return self._select(rows.flatten(), rows.ndim == 0)

    def __repr__(self) -> str:
        return f"<Variables {self.name}: {len(self)} of size {self.size}>"

    def _select(self, rows: Indices, single: bool) -> Selection:
        rows.flags.writeable = False  # So that a batch can borrow them.
        return Selection(self, rows, single)

    def _note(self, name: str, indices: Indices, values: Array, default: object) -> None:
        if name not in self._notes:
            self._notes[name] = np.full((len(self), *np.shape(values)[1:]), default)
        self._notes[name][indices] = values

    def _label(self, index: int) -> str:
        return self.name if self._single else f"{self.name}[{index}]"


@dataclass(eq=False, frozen=True)
class Selection:
    """Some variables of one array, in order and maybe repeated."""

    variables: Variables
    indices: Array  # int32, of NumPy unless both they and the variables are on a GPU
    single: bool  # It was made with one integer, and so stands for as many as are needed.

    def _lasting(self, count: int) -> Selection:
        """With `count` indices. The solver trusts those on the host not to change."""
        rows = self.indices
        if type(rows) is np.ndarray and (rows.flags.writeable or len(rows) != count):
            return Selection(
                self.variables, self.variables[np.broadcast_to(rows, count)].indices, self.single
            )
        return self

    def _on_host(self) -> Selection:
        return Selection(self.variables, _checks.on_host("indices", self.indices), self.single)


def select(name: str, given: object, known: Mapping[int, Variables]) -> Selection:
    """Some of the known variables, with their indices on the host."""
    return select_anywhere(name, given, known)._on_host()


def select_anywhere(name: str, given: object, known: Mapping[int, Variables]) -> Selection:
    if isinstance(given, Variables):
        given = given[0] if given._single else given[:]
    if not isinstance(given, Selection):
        raise TypeError(f"{name} must be variables from add_variables, not {type(given).__name__}")
    if known.get(given.variables._number) is not given.variables:
        raise ValueError(
            f"{name} has {given.variables.name}, which were removed or belong to another problem"
        )
    return given


def numbered(*selections: Selection) -> list[tuple[int, Array]]:
    """The selections as the extension takes them."""
    return [
        (each.variables._number, library_of(each.indices).lend(each.indices)) for each in selections
    ]


def rename(message: str, known: Mapping[int, Variables]) -> str:
    """Puts the user's names in place of the library's numbers."""

    def label(match: re.Match[Any]) -> str:
        array = known.get(int(match[2]))  # Single variables carry their names.
        return str(match[0]) if array is None else array._label(int(match[1]))

    return re.sub(r"variable (\d+) of set (\d+)", label, message)
