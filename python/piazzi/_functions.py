"""A user's vectorised residual function, as the extension calls it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _checks
from ._checks import Array, Floats
from ._variables import Selection


def is_complex(values: Any) -> bool:
    return isinstance(values, np.ndarray | list | tuple | complex) and np.iscomplexobj(values)


def definition_of(function: Any) -> str:
    """As " (defined at FILE:LINE)", where that is known."""
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return "" if code is None else f" (defined at {code.co_filename}:{code.co_firstlineno})"


def tentatively(function: Callable[..., Array], *arguments: Any) -> Array | None:
    """Calls a function at a point that finite differences chose; None if it is undefined there.

    The caller then tries a point at which it was defined, so an error of another kind still ends
    the solve.
    """
    try:
        with np.errstate(all="ignore"):
            values = function(*arguments)
    except (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError, Warning):
        return None
    return None if is_complex(values) else values  # As is Python's root of a negative number.


class Function:
    """Shapes the flat arrays that go in, and checks those that come out."""

    def __init__(
        self,
        residual: Callable[..., Array],
        jacobian: Callable[..., Any] | None,
        slots: Sequence[Selection],
        data: Floats | None,
    ) -> None:
        self._residual, self._jacobian = residual, jacobian
        self._count = len(slots[0].indices)
        self._sizes = [slot.variables.size for slot in slots]
        self._data = () if data is None else (data,)
        values = [_checks.on_host("values", slot.variables._rows)[slot.indices] for slot in slots]
        self._defined_at = [each.copy() for each in values] if jacobian is None else []
        first = self._call(residual, values)
        self._result = f"what residual{definition_of(residual)} returns"
        shape = _checks.reals(self._result, first, (self._count, "rows"), (self._count,)).shape
        self.rows = shape[1] if len(shape) == 2 else 1
        if self.rows == 0:
            raise ValueError(f"{self._result} must have at least one row for each residual")

    def _call(self, function: Callable[..., Any], arrays: list[Floats]) -> Any:
        shaped = (array.reshape(-1, size) for array, size in zip(arrays, self._sizes, strict=True))
        return function(*shaped, *self._data)

    def _checked(self, name: str, array: Array, *inner: int) -> Floats:
        without_rows = [(self._count, *inner)] if self.rows == 1 else []
        return _checks.reals(name, array, (self._count, self.rows, *inner), *without_rows)

    def evaluate(self, arrays: list[Floats], tentative: bool) -> Floats:
        if not tentative:
            values = self._call(self._residual, arrays)
        elif (values := tentatively(self._call, self._residual, arrays)) is None:
            self._call(self._residual, [each.copy() for each in self._defined_at])
            return np.full((self._count, self.rows), np.nan)
        return self._checked(self._result, values)

    def differentiate(self, arrays: list[Floats]) -> list[Floats]:
        assert self._jacobian is not None
        blocks = self._call(self._jacobian, arrays)
        if not isinstance(blocks, tuple | list):
            blocks = [blocks]
        if len(blocks) != len(self._sizes):
            raise ValueError(
                f"jacobian must return {len(self._sizes)} arrays, one for each of the variables, "
                f"not {len(blocks)}"
            )
        return [
            self._checked(f"array {slot} of what jacobian returns", block, size)
            for slot, (block, size) in enumerate(zip(blocks, self._sizes, strict=True))
        ]
