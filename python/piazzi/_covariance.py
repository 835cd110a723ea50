"""How well a problem determines its variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from . import _checks, _core
from ._checks import Array, Floats
from ._variables import Selection, Variables, numbered, rename, select


class Covariance:
    """The inverse of J'J, by the variables' tangent vectors; see `Problem.covariance`.

    Matrices are of the same library and device as the values that the variables were made from.
    """

    nullity: int  # The number of directions that change no residual.
    free_variables: list[Selection]  # Those that any such direction moves.

    def __init__(self, core: _core.Covariance, variables: dict[int, Variables]) -> None:
        self._core, self._variables = core, variables
        self.nullity, flat = core.null_space()
        arrays, indices = flat[0::2], flat[1::2]
        self.free_variables = [
            variables[number][indices[arrays == number]] for number in sorted(set(arrays))
        ]

    def marginals(
        self, variables: Variables | Selection, *, free: Literal["raise", "nan"] = "raise"
    ) -> Array:
        """The covariance of each variable: (n, k, k), or (k, k) for a single one.

        It is zero for a constant variable. `free` says what to do about an undetermined one.
        """
        _checks.choice("free", free, "raise", "nan")
        selection = select("variables", variables, self._variables)
        size = selection.variables.tangent_size
        flat = self._named(lambda: self._core.marginals(numbered(selection), size, free == "raise"))
        shape = (size, size) if selection.single else (-1, size, size)
        return selection.variables._library.from_host(flat.reshape(shape))

    def joint(self, *variables: Variables | Selection) -> Array:
        """The covariance of all these variables' tangent vectors, one after another."""
        selections = [select("variables", given, self._variables) for given in variables]
        if not selections:
            raise ValueError("variables must name at least one")
        size = sum(len(each.indices) * each.variables.tangent_size for each in selections)
        flat = self._named(lambda: self._core.joint(numbered(*selections)))
        return selections[0].variables._library.from_host(flat.reshape(size, size))

    def _named(self, compute: Callable[[], Floats]) -> Floats:
        try:
            return compute()
        except ValueError as error:
            raise type(error)(rename(str(error), self._variables)) from None
