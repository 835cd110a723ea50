"""The methods of a Problem for robots: growing it piece by piece, updates, and constraints."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import numpy as np

from . import _checks, _core
from ._array_libraries import NUMPY
from ._checks import Array, Floats
from ._imu import ImuPreintegration
from ._results import Summary
from ._running import Loss
from ._variables import MANIFOLDS, Selection, Variables, numbered, rename, select
from .residuals import BuiltIn

if TYPE_CHECKING:
    from ._problem import Problem, Residuals

_KEYFRAME = ("se3", 3, 6)
_NO_COLUMNS = np.empty(0, np.int32)


class UpdateSummary(NamedTuple):
    """What one `Problem.update` did."""

    iterations: int  # Gauss-Newton steps.
    converged: bool  # False if the limit on them came first.
    full_solve: bool  # Whether it had to solve the whole problem.
    linearized: int  # Residuals, summed over the steps.
    factored: int  # Variables that were eliminated again, summed over the steps.
    moved: int  # Variables whose values were written.
    undetermined: list[Variables | Selection]  # They stay put in the directions that are free.


def _small(name: str, given: Array, shape: tuple[int, ...]) -> Floats:
    """A finite array of this shape. The usual ones are spared the general checks."""
    plain = type(given) is np.ndarray and given.dtype == np.float64 and given.flags.c_contiguous
    if plain and given.shape == shape and math.isfinite(sum(given.ravel().tolist())):
        return cast(Floats, given)
    return _checks.finite(name, _checks.reals(name, given, shape))


class OnlineMethods:
    """A base of `Problem`, whose parts these methods use."""

    def _start_online(self) -> None:
        problem = cast("Problem", self)
        self._online = problem._core.online()
        self._single_numbers = itertools.count(-1, -1)
        self._has_single_residuals = False  # Which are in no batch, as a marginal prior is.
        self._constraints: dict[str, Residuals] = {}

    def add_variable(
        self,
        value: Array,
        *,
        manifold: Literal["so2", "se2", "so3", "se3", "sim3"] | None = None,
        name: str | None = None,
    ) -> Variables:
        """Adds one variable, with a copy of the flat array `value`.

        For a problem that grows by a few variables at a time, this is much faster than
        `add_variables`, both to call and to solve.
        """
        problem = cast("Problem", self)
        if manifold in MANIFOLDS:
            size, tangent = MANIFOLDS[manifold]
        else:
            _checks.choice("manifold", manifold, None, *MANIFOLDS)
            size = tangent = len(_checks.reals("value", value, ("size",)))
        values = _small("value", value, (size,)).copy()
        number = next(self._single_numbers)
        label = f"variable{-1 - number}" if name is None else str(name)
        self._call(self._online.add_variable, number, values, manifold or "", label)
        added = Variables(
            label, manifold, tangent, number, values[None], values, NUMPY, _NO_COLUMNS
        )
        problem._variables[number] = added
        return added

    def add_residual(
        self,
        residual: BuiltIn | ImuPreintegration | Callable[..., Array],
        *variables: Variables | Selection,
        data: Array = None,
        sqrt_information: Array = None,
        loss: Loss = "squared",
        loss_scale: float = 1.0,
    ) -> _core.Residual | Residuals:
        """Adds one residual of single variables, such as those of `add_variable` or `array[i]`.

        A built-in residual or an `ImuPreintegration` takes microseconds to add. A function becomes
        a batch of one, as by `add_residuals`.
        """
        members, kinds = self._members(variables)
        robust = None if loss == "squared" else {"loss": loss, "loss_scale": loss_scale}
        add: Callable[..., _core.Residual]
        if isinstance(residual, BuiltIn):
            form = residual._form_for(kinds)
            row = _small("data", [data] if np.isscalar(data) else data, (form.data_size,))
            add, rows, first = self._online.add_ready, form.rows, (form.name, vars(residual), row)
        elif isinstance(residual, ImuPreintegration):
            if kinds != 2 * _KEYFRAME or data is not None:
                raise ValueError(
                    "an IMU's residual takes no data, and variables of the manifolds or sizes "
                    f"{2 * _KEYFRAME}, not {kinds}"
                )
            add, rows, first = self._online.add_imu, 15, (residual._core,)  # type: ignore[assignment]
        else:
            return cast("Problem", self).add_residuals(
                residual,
                *variables,
                data=None if data is None else _checks.reals("data", data)[None],
                sqrt_information=sqrt_information,
                loss=loss,
                loss_scale=loss_scale,
            )
        if sqrt_information is not None:
            sqrt_information = _small("sqrt_information", sqrt_information, (rows, rows))
        self._has_single_residuals = True
        return cast(_core.Residual, self._call(add, *first, members, sqrt_information, robust))

    def add_constraints(
        self,
        function: BuiltIn | Callable[..., Array],
        *variables: Variables | Selection,
        lower: Array = None,
        upper: Array = None,
        name: str | None = None,
        **more: Any,
    ) -> Residuals:
        """Adds n constraints, lower <= function(...) <= upper, which `solve` then meets.

        The function, the variables, `data` and `jacobian` are as for `add_residuals`. A limit is a
        number, one for each row, or (n, rows). A missing one is no limit, and without either the
        function must be 0. The summary's `multipliers` has them under their `name`.
        """
        problem = cast("Problem", self)
        if unknown := more.keys() - {"data", "jacobian", "trace"}:
            raise TypeError(f"add_constraints takes no {', '.join(sorted(unknown))}")
        stem = label = str(
            getattr(function, "__name__", type(function).__name__) if name is None else name
        )
        for suffix in itertools.count(2):
            if label not in self._present_constraints():
                break
            label = f"{stem}{suffix}"
        added = problem.add_residuals(function, *variables, name=label, **more)
        try:
            self.set_limits(added, lower=lower, upper=upper)
        except BaseException:
            problem.remove_residuals(added)
            raise
        return added

    def set_limits(
        self, constraints: Residuals, *, lower: Array = None, upper: Array = None
    ) -> None:
        """Gives constraints other limits, as in `add_constraints`."""
        number = cast("Problem", self)._number_of(constraints)
        if lower is None and upper is None:
            lower = upper = 0.0
        count, rows = len(constraints), constraints.rows
        shapes = [(count, rows), (rows,), (), *([(count,)] if rows == 1 else [])]
        low = _checks.reals("lower", -np.inf if lower is None else lower, *shapes)
        high = _checks.reals("upper", np.inf if upper is None else upper, *shapes)
        self._call(self._online.set_limits, number, low.ravel(), high.ravel())
        self._constraints[constraints.name] = constraints

    def update(self, *, tolerance: float = 1e-3, max_iterations: int = 8) -> UpdateSummary:
        """Moves the variables to the optimum, at a cost that follows what has changed.

        The cost ends within about the share `tolerance` of the optimum's. After an error the
        values are as they were, and the problem can be mended and updated again.
        """
        self._require_host("update")
        *counts, places = self._call(self._online.update, tolerance, max_iterations)
        return UpdateSummary._make([*counts, [self._variable_at(*at) for at in places]])

    def incremental_covariance(self, *variables: Variables | Selection) -> Floats:
        """The joint covariance of these variables, from the factor that `update` keeps."""
        self._require_host("incremental_covariance")
        flat: Floats = self._call(self._online.covariance, numbered(*self._select(variables)))
        return flat.reshape((math.isqrt(flat.size),) * 2)

    def marginalize(self, *variables: Variables | Selection) -> _core.Residual | None:
        """Replaces these variables, and the residuals that read them, by a prior on the others.

        It returns that prior, if there is one. Single variables and whole arrays are removed. A
        part of an array becomes constant, and its residuals are switched off.
        """
        self._require_host("marginalize")
        selections = self._select(variables)
        self._call(cast("Problem", self)._refresh)
        self._has_single_residuals = True
        prior = self._call(self._online.marginalize, numbered(*selections))
        whole = [
            s.variables for s in selections if len(set(s.indices.tolist())) == len(s.variables)
        ]
        self._remove_variables(whole)
        return cast("_core.Residual | None", prior)

    def remove(self, *parts: Variables | Residuals | _core.Residual) -> None:
        """Removes what `add_` methods returned. Variables take their residuals along."""
        for part in parts:
            if isinstance(part, _core.Residual):
                self._call(self._online.remove, part)
            elif isinstance(part, Variables):
                self._remove_variables([self._select([part])[0].variables])
            else:
                cast("Problem", self).remove_residuals(part)

    def mark_changed(self, *parts: Variables | Selection | Residuals) -> None:
        """Tells `update` of new `values` or `data`, or of a change in what a function captures."""
        problem = cast("Problem", self)
        for part in parts:
            if isinstance(part, Variables | Selection):
                self._call(self._online.mark_variables, numbered(*self._select([part])))
                continue
            number = problem._number_of(part)
            if not isinstance(part._function, BuiltIn):
                self._call(part._function.refresh, problem._core, number, False)
            self._call(self._online.mark_batch, number)

    def change(
        self, residual: _core.Residual, *, data: Array = None, weight: float | None = None
    ) -> None:
        """Changes the data or the weight of a single residual. A weight of 0 switches it off."""
        _checks.instance("residual", residual, _core.Residual)
        if data is not None:
            row = _checks.finite("data", _checks.reals("data", data))
            self._call(self._online.set_data, residual, row.ravel())
        if weight is not None:
            self._call(self._online.set_weight, residual, _checks.number("weight", weight))

    def evaluate(self, residual: _core.Residual) -> Floats:
        """W r of a single residual at the variables' present values."""
        _checks.instance("residual", residual, _core.Residual)
        self._require_host("evaluate")
        return cast(Floats, self._call(self._online.evaluate, residual))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """As within `Problem._use`, whose generator costs as much as adding a residual does."""
        problem = cast("Problem", self)
        if not problem._lock.acquire(False):
            raise RuntimeError("the problem is being solved, and cannot be used until that ends")
        try:
            problem._edition += 1
            return function(*arguments)
        except _core.NumericalError as error:
            error.args = (self._with_names(str(error)),)
            raise
        finally:
            problem._lock.release()

    def _with_names(self, message: str) -> str:
        problem = cast("Problem", self)

        def label(match: re.Match[str]) -> str:
            batch = problem._residuals.get(int(match[2]))
            return f"the residual of {match[3]}" if batch is None else f"{batch.name}[{match[1]}]"

        return rename(
            re.sub(r"residual (\d+) of batch (\d+) \(([^()]*)\)", label, message),
            problem._variables,
        )

    def _require_host(self, call: str) -> None:
        if cast("Problem", self)._library is not NUMPY:
            raise ValueError(f"{call} needs the problem's arrays in host memory")

    def _select(self, variables: Sequence[object]) -> list[Selection]:
        return [select("variables", each, cast("Problem", self)._variables) for each in variables]

    def _members(self, variables: Sequence[object]) -> tuple[list[int], tuple[str | int, ...]]:
        """Each one's array and index, one after another, and its manifold or else its size."""
        known = cast("Problem", self)._variables
        members: list[int] = []
        kinds: list[str | int] = []
        for given in variables:
            if type(given) is Variables and given._number < 0 and known.get(given._number) is given:
                array, index = given, 0
            else:
                selection = select("variables", given, known)
                if len(selection.indices) != 1:
                    raise ValueError("variables must be single ones; use add_residuals for many")
                array, index = selection.variables, int(selection.indices[0])
            members += array._number, index
            kinds.append(array.manifold or array.size)
        return members, tuple(kinds)

    def _variable_at(self, number: int, index: int) -> Variables | Selection:
        array = cast("Problem", self)._variables[number]
        return array if array._single else array[index]

    def _label_at(self, place: int, index: int) -> str:
        """Of a variable, by the library's own numbers."""
        [(number, index)] = self._online.locate(place, index)
        return cast("Problem", self)._variables[number]._label(index)

    def _remove_variables(self, arrays: list[Variables]) -> None:
        problem = cast("Problem", self)
        numbers = list(dict.fromkeys(each._number for each in arrays))
        for batch in self._call(self._online.remove_variables, numbers):
            del problem._residuals[batch]
        for number in numbers:
            del problem._variables[number]

    def _present_constraints(self) -> dict[str, Residuals]:
        known = cast("Problem", self)._residuals
        self._constraints = {
            n: c for n, c in self._constraints.items() if known.get(c._number) is c
        }
        return self._constraints

    def _describe_constraints(self, summary: Summary) -> None:
        if not self._constraints:
            return
        found = self._online.multipliers()
        summary.message = self._with_names(summary.message)
        summary.multipliers = {
            name: found.get(each._number, np.empty(0)).reshape(-1, each.rows)
            for name, each in self._present_constraints().items()
        }
