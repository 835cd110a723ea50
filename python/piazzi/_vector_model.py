"""The functions of `least_squares`, as the extension calls them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _checks, _core
from ._checks import Array, Floats
from ._functions import definition_of, tentatively
from ._trace.array import Traced
from ._trace.tape import Recording, Tape, UntraceableError
from ._trace.tracing import agree, record, returned

# The starts of a matrix's rows, their columns and their values. A dense one has only the values.
Compressed: TypeAlias = tuple[Any, Any, Any]
DENSE: Compressed = (None, None, None)
# A short curve gains nothing from a trace of its own, and a long expression is no curve.
_MIN_CURVE_ROWS, _MAX_CURVE_NODES = 128, 4096


def compress(name: str, matrix: Any, shape: tuple[int, int], *, sparse: bool = False) -> Compressed:
    """Takes a dense array or any of SciPy's sparse ones."""
    if not hasattr(matrix, "tocsr"):
        dense = np.atleast_2d(_checks.reals(name, matrix))
        _checks.check_shape(name, dense.shape, shape)
        if not sparse:
            return None, None, dense
        rows, columns = np.nonzero(dense)
        starts = np.searchsorted(rows, np.arange(shape[0] + 1))
        return starts.astype(np.int64), columns.astype(np.int32), dense[rows, columns]
    _checks.check_shape(name, matrix.shape, shape)
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    used = slice(matrix.indptr[-1])
    return (
        np.ascontiguousarray(matrix.indptr, np.int64),
        _checks.indices(f"the columns of {name}", matrix.indices[used], shape[1], ("n",)),
        _checks.reals(name, matrix.data[used]),
    )


def _apply(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], x: Array) -> Any:
    return function(x, *args, **kwargs)


class VectorModel:
    """Checks what the user's functions return, and spares them a second call at x0."""

    def __init__(
        self,
        fun: Callable[..., Array],
        jac: str | Callable[..., Any],
        x: Floats,
        bounds: tuple[Floats, Floats],
        args: Iterable[Any],
        kwargs: Mapping[str, Any] | None,
    ) -> None:
        _checks.function("fun", fun)
        if not callable(jac):
            _checks.choice("jac", jac, "2-point", "3-point", "cs")
        _checks.instance("args", args, Iterable)
        if kwargs is not None:
            _checks.instance("kwargs", kwargs, Mapping)
        self._fun, self._jac, self._args, self._kwargs = fun, jac, tuple(args), kwargs or {}
        self._bound = functools.partial(_apply, fun, self._args, self._kwargs)  # It can be pickled.
        self.x = x  # The solver keeps it up to date.
        self._x0 = x.copy()
        self.lower, self.upper = bounds
        self.start = _checks.reals(
            "what fun returns", self._call(fun, x.copy()), ("m",), ()
        ).flatten()
        _checks.finite("fun(x0)", self.start)
        self.calls = 1  # Not counting those for derivatives.
        self._latest = self._present = x.copy(), self.start  # A point, and its residuals.
        self.rows = len(self.start)
        if self.rows == 0:
            raise ValueError("fun must return at least one residual")
        self.loss: Callable[[Floats], Array] | None = None
        self.scales: Floats | None = None
        self.map: Callable[..., Iterable[Array]] | None = None  # For the points of differences.
        self.sparsity = DENSE
        self.relative_steps: Floats | None = None
        self.derivatives = jac if isinstance(jac, str) else "matrix"
        self._at_start = True
        self._jacobian: Any = None
        self._linearized_at = x.copy()
        self.curve: Recording | None = None  # Of one row, if all are alike.
        self._traced: tuple[_core.Jacobian, Array, Array, Floats] | None = None

    def choose_derivatives(self, sparsity: Any, steps: Array) -> None:
        shape = self.rows, len(self.x)
        if callable(self._jac):
            self._jacobian = self._call(self._jac, self.x.copy())
            if hasattr(self._jacobian, "matvec"):
                _checks.check_shape("what jac returns", self._jacobian.shape, shape)
                self.derivatives = "operator"
            elif hasattr(self._jacobian, "tocsr"):
                self.sparsity = compress("what jac returns", self._jacobian, shape)
        if sparsity is not None and self.derivatives != "matrix":
            self.sparsity = compress("jac_sparsity", sparsity, shape, sparse=True)
        if steps is not None:
            self.relative_steps = _checks.repeated("diff_step", steps, len(self.x), ())

    def _record(self, tape: Tape) -> Recording:
        def run() -> Recording:
            values = self._bound(Traced(tape, tape.input(self.x.shape)))
            return tape.finish(
                len(self.x), returned(tape, values, (self.rows,), *[()] * (self.rows == 1))
            )

        def start() -> Floats:
            return np.tile(self._x0, (tape.count or 1, 1))

        return record(tape, self._fun, run, start)

    def trace_curve(self) -> None:
        """Traces one row for all, if that can be. The solve then makes no calls of the function."""
        if self.sparsity is DENSE and self.rows >= max(_MIN_CURVE_ROWS, 4 * len(self.x)):
            with contextlib.suppress(UntraceableError):
                self.curve = self._record(Tape(self.rows, _MAX_CURVE_NODES))

    def confirms(self, residuals: Floats) -> bool:
        """Whether a real call at `x` gives the residuals of the curve."""
        assert self.curve is not None
        inputs = [self.x, self.curve.constants, self.curve.captured]
        return agree(residuals, self.present(), *(each for each in inputs if each is not None))

    def trace(self) -> None:
        """From now on the Jacobian comes from a trace, which the real residuals check."""
        recording = self._record(Tape(None))
        if (jacobian := recording.core.jacobian()) is None:
            raise UntraceableError(f"its rows have too little in common{definition_of(self._fun)}")
        self._traced = jacobian, *jacobian.pattern(), recording.constants
        self.derivatives = "matrix"

    def _traced_matrix(self, x: Floats) -> Compressed:
        assert self._traced is not None
        jacobian, starts, columns, constants = self._traced
        values, entries = jacobian.evaluate(x)
        point, real = self._latest
        if point.tobytes() == x.tobytes() and not agree(values, real, x, constants):
            raise UntraceableError(
                f"its trace disagrees with a real call{definition_of(self._fun)}"
            )
        if not np.isfinite(entries).all():
            raise UntraceableError(
                f"its exact derivatives are not finite{definition_of(self._fun)}"
            )
        if self.sparsity is DENSE and len(entries) == self.rows * len(x):
            return None, None, entries
        return starts, columns, entries

    def _call(self, function: Any, x: Array) -> Any:
        return function(x, *self._args, **self._kwargs)

    def _residuals(self, name: str, values: Array) -> Floats:
        if (
            type(values) is np.ndarray
            and values.shape == self.start.shape
            and values.dtype == float
        ):
            return np.ascontiguousarray(values)
        return _checks.reals(name, values, (self.rows,), *([()] if self.rows == 1 else []))

    def _jacobian_at(self, x: Floats) -> Any:
        if not np.array_equal(x, self._linearized_at):
            self._linearized_at = x.copy()
            self._jacobian = self._call(self._jac, x)
        return self._jacobian

    def evaluate(self, x: Floats) -> Floats:
        if not self._at_start:
            self.calls += 1
            self._latest = x.copy(), self._residuals("what fun returns", self._bound(x))
        self._at_start = False
        return self._latest[1]

    def present(self) -> Floats:
        """The residuals at `x`, which is nearly always the latest point or has not moved."""
        if not np.array_equal(self._present[0], self.x):
            known = np.array_equal(self._latest[0], self.x)
            values = self._latest[1] if known else self._bound(self.x.copy())
            self._present = self.x.copy(), self._residuals("what fun returns", values).copy()
        return self._present[1].copy()

    def probe(self, points: Floats, tentative: bool) -> Floats:
        """The residuals at the points of differences. Without a `map` there is only one."""
        call: Callable[[Floats], Array] = self._bound
        if tentative:
            call = functools.partial(tentatively, call)
        if self.map is None:
            return self._probed(call(points), tentative)
        rows = list(points.reshape(-1, len(self.x)))
        found = list(self.map(call, rows))
        if len(found) != len(rows):
            raise ValueError(f"workers must return {len(rows)} results, not {len(found)}")
        return np.vstack([self._probed(each, tentative) for each in found])

    def _probed(self, values: Array, tentative: bool) -> Floats:
        if tentative and values is None:
            self._bound(self._x0.copy())
            return np.full(self.rows, np.nan)
        return self._residuals("what fun returns", values)

    def matrix(self, x: Floats) -> Compressed:
        if self._traced is not None:
            return self._traced_matrix(x)
        matrix, sparse = self._jacobian_at(x), self.sparsity is not DENSE
        if not sparse and hasattr(matrix, "toarray"):
            matrix = matrix.toarray()
        return compress("what jac returns", matrix, (self.rows, len(x)), sparse=sparse)

    def times(self, x: Floats, direction: Floats) -> Floats:
        if self.derivatives == "operator":
            return self._residuals("a product with jac", self._jacobian_at(x).matvec(direction))
        step = 1e-100  # Nothing is subtracted, so the step can be too small to cause any error.
        values = self._call(self._fun, x + 1j * step * direction)
        return self._residuals("what fun returns", np.imag(values)) / step

    def rho(self, squares: Floats) -> Floats:
        assert self.loss is not None
        return _checks.reals("what loss returns", self.loss(squares), (3, self.rows))
