"""A general problem, of arrays of variables and batches of residuals."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _checks, _core
from ._array_libraries import NUMPY, ArrayLibrary, library_for_solve, library_of
from ._checks import Array, Floats
from ._covariance import Covariance
from ._function_residuals import FunctionResiduals
from ._online import OnlineMethods
from ._problem_result import ProblemResult
from ._results import Iteration, Summary, make_summary
from ._running import Loss, SolverOptions, Watcher
from ._variables import MANIFOLDS, Selection, Variables, numbered, select, select_anywhere
from .residuals import BuiltIn

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(eq=False, frozen=True, repr=False)
class Residuals:
    """What `Problem.add_residuals` returns."""

    name: str
    rows: int  # Of each residual.
    _number: int
    _data: Array
    _slots: list[Selection]
    _function: BuiltIn | FunctionResiduals
    _settings: dict[str, Any]  # Its loss, weights and square-root information.

    @property
    def data(self) -> Array:
        """A view of the measurements. Write to it to change them for the next solve."""
        return None if self._data is None else self._data[...]

    def __len__(self) -> int:
        return len(self._slots[0].indices)

    def __repr__(self) -> str:
        return f"<Residuals {self.name}: {len(self)} of size {self.rows}>"

    def _label(self, index: int) -> str:
        read = ", ".join(slot.variables._label(int(slot.indices[index])) for slot in self._slots)
        return f"{self.name}[{index}] of {read}"


def _weights(weights: Array, count: int) -> Floats:
    array = _checks.repeated("weights", weights, count, ())
    if (array < 0).any():
        raise ValueError(f"weights must not be negative, but holds {array.min()}")
    return array


class Problem(OnlineMethods):
    """Minimises half the sum of weight * loss(|W r|^2) over its residuals r.

    It may be changed and solved again. It keeps its own copies of all arrays on the host, unless it
    is `in_place`. Then a solve writes to the very arrays that were added as variables, and reads
    data where they are, on a GPU too, as it does indices that are on their variables' GPU. Its
    report then lacks the start.
    """

    def __init__(self, *, in_place: bool = False) -> None:
        self._in_place = _checks.flag("in_place", in_place)
        self._library = NUMPY  # Or that of its arrays on a GPU.
        self._core = _core.Problem()
        self._variables: dict[int, Variables] = {}
        self._residuals: dict[int, Residuals] = {}
        self._lock = threading.Lock()
        self._edition = 0
        self._start_online()

    def add_variables(
        self,
        values: Array,
        *,
        manifold: Literal["so2", "se2", "so3", "se3", "sim3"] | None = None,
        fixed_columns: Sequence[int] = (),
        name: str | None = None,
    ) -> Variables:
        """Adds a variable for each row of `values`, or a single one for a flat array.

        On a manifold they are (angle), (x, y, angle), (qx, qy, qz, qw), (x, y, z, qx, qy, qz, qw),
        or that and a scale. Without one, `fixed_columns` are the values that are not to change.
        """
        _checks.choice("manifold", manifold, None, *MANIFOLDS)
        size: int | str = "size" if manifold is None else MANIFOLDS[manifold][0]
        if self._in_place:
            _checks.writable("values", values)
        library = self._library_for("values", values)
        given = _checks.reals_at(library, "values", values, ("n", size), (size,))
        if not self._in_place:  # Borrowed values may change, so it is a solve that checks them.
            given = _checks.finite("values", given.copy())
        rows = given if given.ndim == 2 else given[None]
        fixed = _checks.indices("fixed_columns", fixed_columns, rows.shape[1], ("k",))
        fixed = np.unique(fixed) if fixed.size > 1 else fixed
        if fixed.size > 0 and manifold is not None:
            raise ValueError("fixed_columns are for variables without a manifold")
        tangent = rows.shape[1] - fixed.size if manifold is None else MANIFOLDS[manifold][1]
        if tangent == 0:
            raise ValueError("values must have a column that is not among fixed_columns")
        with self._use(changes=True):
            number = self._core.add_variables(library.lend(rows), manifold or "", fixed)
            self._library = self._library if library is NUMPY else library
            label = f"variables{number}" if name is None else str(name)
            shown = values if self._in_place else given
            added = Variables(
                label, manifold, tangent, number, rows, shown, library_of(values), fixed.copy()
            )
            self._variables[number] = added
        return added

    def add_residuals(
        self,
        residual: BuiltIn | Callable[..., Array],
        *variables: Variables | Selection,
        data: Array = None,
        jacobian: Callable[..., Any] | None = None,
        loss: Loss = "squared",
        loss_scale: float = 1.0,
        weights: Array = None,
        sqrt_information: Array = None,
        name: str | None = None,
        trace: bool = True,
    ) -> Residuals:
        """Adds n residuals, of which the i-th reads the i-th variable of each selection.

        `residual` is one of `piazzi.residuals`, or a function. That takes an (n, size) array for
        each selection, and then `data` if there are any, and returns (n, rows). `jacobian` takes
        the same and returns an (n, rows, size) array for each selection. A single variable is
        shared by all the residuals.

        A function is traced, and then runs as compiled code with exact derivatives. One that cannot
        be traced, or has `trace=False`, is called in Python, and gets central differences.
        """
        if isinstance(residual, type) and issubclass(residual, BuiltIn):
            raise TypeError(f"residual must be an instance, such as {residual.__name__}(...)")
        library = self._library_for("data", data)
        if library is not NUMPY and (data.ndim == 2 or not isinstance(residual, BuiltIn)):
            table = _checks.reals_at(library, "data", data, tuple(data.shape))
        else:
            library, table = NUMPY, None if data is None else _checks.reals("data", data)
            table = table if table is None or self._in_place else table.copy()
        slots = self._slots(variables, table, isinstance(residual, BuiltIn))
        count = len(slots[0].indices)
        label = str(
            getattr(residual, "__name__", type(residual).__name__) if name is None else name
        )
        function: BuiltIn | FunctionResiduals
        if isinstance(residual, BuiltIn):
            function = residual
            form = residual._form_for(
                tuple(s.variables.manifold or s.variables.size for s in slots)
            )
            if jacobian is not None:
                raise ValueError("jacobian is for functions; a built-in residual has its own")
            if not self._in_place or table is None or table.ndim != 2:
                table = _checks.repeated("data", table, count, (form.data_size,))
            _checks.check_shape("data", tuple(table.shape), (count, form.data_size))
            rows = form.rows
        else:
            function = FunctionResiduals(
                label, residual, jacobian, slots, table, _checks.flag("trace", trace)
            )
            rows = function.rows
        if weights is not None:
            weights = _weights(weights, count)
        if sqrt_information is not None:
            sqrt_information = _checks.repeated(
                "sqrt_information", sqrt_information, count, (rows, rows)
            )

        with self._use(changes=True):
            if isinstance(function, BuiltIn):
                lent = library.lend(table), numbered(*slots)
                number = self._core.add_ready(form.name, vars(function), *lent)
            else:
                number = function.add_to(self._core)
            self._library = self._library if library is NUMPY else library
            try:
                settings: dict[str, Any] = {"loss": loss, "loss_scale": loss_scale}
                self._core.set_loss(number, settings)
                if weights is not None:
                    self._core.set_weights(number, weights)
                if sqrt_information is not None:
                    self._core.set_sqrt_information(number, sqrt_information)
                for key, array in ("weights", weights), ("sqrt_information", sqrt_information):
                    settings[key] = None if array is None else array.copy()
                self._residuals[number] = Residuals(
                    label, rows, number, table, slots, function, settings
                )
            except BaseException:
                self._core.remove(number)
                raise
        return self._residuals[number]

    def remove_residuals(self, residuals: Residuals) -> None:
        """Removes the residuals that one call of `add_residuals` made."""
        with self._use(changes=True):
            self._core.remove(self._number_of(residuals))
            del self._residuals[residuals._number]

    def set_constant(self, variables: Variables | Selection, constant: bool = True) -> None:
        """Holds variables at their present values, or frees them again."""
        selection = select("variables", variables, self._variables)
        with self._use(changes=True):
            self._core.set_constant(numbered(selection), _checks.flag("constant", constant))
            selection.variables._note("constant", selection.indices, constant, False)

    def set_bounds(
        self, variables: Variables | Selection, lower: Array = -np.inf, upper: Array = np.inf
    ) -> None:
        """Bounds the stored values. Without a manifold, a start outside moves onto them."""
        selection = select("variables", variables, self._variables)
        count, size = len(selection.indices), selection.variables.size
        if selection.variables.manifold is None and selection.variables.tangent_size != size:
            raise ValueError("variables with fixed columns cannot have bounds")
        bounds = np.empty((count, size, 2))
        bounds[..., 0] = _checks.reals("lower", lower, (count, size), (size,), ())
        bounds[..., 1] = _checks.reals("upper", upper, (count, size), (size,), ())
        if not (bounds[..., 0] <= bounds[..., 1]).all():
            raise ValueError("lower must not be above upper, and neither may be NaN")
        with self._use(changes=True):
            self._core.set_bounds(numbered(selection), bounds)
            selection.variables._note("lower", selection.indices, bounds[..., 0], -np.inf)
            selection.variables._note("upper", selection.indices, bounds[..., 1], np.inf)

    def set_weights(self, residuals: Residuals, weights: Array) -> None:
        """Multiplies each residual's cost. A weight of 0 switches it off."""
        with self._use(changes=True):
            number, array = self._number_of(residuals), _weights(weights, len(residuals))
            self._core.set_weights(number, array)
            residuals._settings["weights"] = array.copy()

    def cost(self) -> float:
        """At the variables' present values."""
        with self._evaluating() as queue:
            return self._core.cost(queue)

    def norms(self, residuals: Residuals) -> Floats:
        """|W r| of each residual at the variables' present values, without its loss or weight."""
        with self._evaluating() as queue:
            return np.sqrt(self._core.squared_norms([self._number_of(residuals)], queue)[0])

    def solve(self, **options: Unpack[SolverOptions]) -> ProblemResult:
        """Leaves the best point in the variables' `values`, which a callback may read too."""
        settings = dict(options)
        if callable(callback := settings.get("callback")):

            def watch(step: Iteration) -> object:
                answer = callback(step)
                self._refresh(solving=True)
                return answer

            settings["callback"] = watch
        with self._evaluating() as queue, Watcher(settings) as watcher:
            # Values are written before the end only for a callback.
            before = self._snapshot() if watcher.has_callback or not self._in_place else None
            try:
                summary = self._solve(settings | queue, watcher)
            except Exception:
                self._restore(before)
                raise
            self._describe_constraints(summary)
            if self._in_place:
                return ProblemResult(summary, self, self._edition, None, None)
            return ProblemResult(summary, self, self._edition, before, self._snapshot())

    def solve_with_gradients(
        self,
        *,
        data: Mapping[Residuals, Array] | None = None,
        weights: Mapping[Residuals, Array] | None = None,
        constants: Mapping[Variables, Array] | None = None,
        backward_tolerance: float = 1e-5,
        **options: Unpack[SolverOptions],
    ) -> tuple[dict[Variables, Array], ProblemResult]:
        """Solves, and gives each array of variables as a tensor that PyTorch can differentiate.

        The mappings hold tensors, which are written to the problem first: the data and the weights
        of residuals, and arrays of variables, of which the constant ones are read. The backward
        pass reduces its error by `backward_tolerance`. Since it takes the result for a minimum,
        `function_tolerance` is 1e-12 unless it is given.
        """
        from ._gradients.problem import solve  # It imports PyTorch.

        settings = {"function_tolerance": 1e-12, **options}
        return solve(self, data or {}, weights or {}, constants or {}, backward_tolerance, settings)

    def covariance(
        self,
        *,
        gauge: Variables | Selection | Sequence[Variables | Selection] = (),
        pseudo_inverse: bool = False,
        rank_tolerance: float | None = None,
    ) -> Covariance:
        """The covariance at the present values, if the residuals have unit variance.

        Variables that can move without changing any residual have none, unless it is taken relative
        to those of `gauge`, or as the pseudo-inverse.
        """
        parts = gauge if isinstance(gauge, Sequence) else [gauge]
        selections = numbered(*(select("gauge", part, self._variables) for part in parts))
        settings = {"pseudo_inverse": pseudo_inverse, "rank_tolerance": rank_tolerance}
        with self._evaluating() as queue:
            found = self._core.covariance(selections, settings, queue)
            return Covariance(found, dict(self._variables))

    def __reduce__(self) -> Any:
        raise TypeError("a Problem cannot be copied or pickled")

    @contextmanager
    def _use(self, *, changes: bool = False) -> Iterator[None]:
        """Lets one call in at a time, and puts the user's names in the library's errors."""
        if not self._lock.acquire(blocking=False):
            raise RuntimeError("the problem is being solved, and cannot be used until that ends")
        try:
            self._edition += changes
            yield
        except _core.NumericalError as error:
            error.args = (self._with_names(str(error)),)
            raise
        finally:
            self._lock.release()

    @contextmanager
    def _evaluating(self) -> Iterator[dict[str, Any]]:
        """For a call that evaluates the functions as they are now. Gives the library's queue."""
        with self._use(), self._library.queue() as queue:
            self._refresh()
            yield queue

    def _structure(self) -> list[object]:
        """It differs after any change but those of values, data and weights."""
        notes = [
            note.tobytes() for each in self._variables.values() for note in each._notes.values()
        ]
        return [*self._variables.values(), *self._residuals.values(), *notes]

    def _functions(self) -> dict[int, FunctionResiduals]:
        batches = self._residuals.items()
        return {
            number: each._function
            for number, each in batches
            if isinstance(each._function, FunctionResiduals)
        }

    def _refresh(self, *, solving: bool = False) -> None:
        for number, function in self._functions().items():
            function.refresh(self._core, number, solving)

    def _solve(self, settings: dict[str, Any], watcher: Watcher) -> Summary:
        functions = self._functions()
        try:
            summary = make_summary(self._core.solve(settings, watcher))
        except _core.NumericalError as error:
            # At the edge of a function's domain, differences may still find a slope.
            fault = re.search(r" of batch (\d+) \([^()]*\) has a derivative", str(error))
            number = int(fault[1]) if fault else -1
            if number not in functions or not functions[number].give_up_derivatives(
                self._core, number
            ):
                raise
            return self._solve(settings, watcher)
        for number, function in functions.items():
            summary.warnings += function.warnings(self._core, number)
        return summary

    def _library_for(self, name: str, array: Array) -> ArrayLibrary:
        """Where the problem keeps an array. All those on a GPU share one library and stream."""
        library = library_for_solve(array) if self._in_place else NUMPY
        if library is NUMPY or self._library is NUMPY:
            return library
        if library.gpu != self._library.gpu:
            raise ValueError(
                f"{name} is on GPU {library.gpu}, but the problem on {self._library.gpu}"
            )
        return self._library

    def _number_of(self, residuals: Residuals) -> int:
        _checks.instance("residuals", residuals, Residuals)
        if self._residuals.get(residuals._number) is not residuals:
            raise ValueError("residuals have been removed, or belong to another problem")
        return residuals._number

    def _slots(self, variables: Sequence[object], data: Array, built_in: bool) -> list[Selection]:
        """The selections, all of one length."""
        slots = [select_anywhere("variables", given, self._variables) for given in variables]
        if not slots:
            raise ValueError("variables are missing: a residual must read at least one")
        counts = [len(slot.indices) for slot in slots if not slot.single]
        if len(set(counts)) > 1:
            raise ValueError(f"variables must be selections of one length, not of {counts}")
        if data is not None and data.ndim > built_in:
            counts.append(len(data))
        count = counts[0] if counts else 1
        return [slot._lasting(count) for slot in slots]

    def _snapshot(self) -> list[Array]:
        return [library_of(each._rows).copy(each._rows) for each in self._variables.values()]

    def _restore(self, snapshot: list[Array] | None) -> None:
        if snapshot is None:
            return
        for variables, rows in zip(self._variables.values(), snapshot, strict=True):
            variables._rows[:] = rows
