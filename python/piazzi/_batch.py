"""`least_squares_batch`: many small fits, each solved on its own."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checks, _core
from ._array_libraries import NUMPY, ArrayLibrary, library_for_solve, library_of, moved
from ._checks import Array, Floats
from ._functions import definition_of, tentatively
from ._problem import Problem
from ._running import Resources, Watcher
from ._trace.tape import Recording, UntraceableError
from ._trace.tracing import Argument, BatchFunction, data_table

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MAX_PARAMETERS = 32
_STATUSES = "converged", "max_iterations", "stalled", "undefined"


@dataclass(repr=False, eq=False)
class BatchResult:
    """Arrays with a row for each fit, of the library and on the device of the data.

    `status` is 0 where a fit has converged, 1 at `max_iterations`, 2 where no step lowers its cost,
    and 3 where it is not finite at its start. `covariance` is None unless it was asked for.
    """

    x: Array
    cost: Array
    success: Array
    status: Array
    iterations: Array
    covariance: Array
    device: str
    warnings: list[str]

    def __repr__(self) -> str:
        good = int(self.success.sum())
        return f"<BatchResult: {good} of {len(self.x)} fits converged ({self.device})>"


@dataclass
class Fits:
    """The inputs of a batch, as float64 arrays of one library. Some have one row for all fits."""

    library: ArrayLibrary
    count: int
    start: Array
    data: list[Array]
    weights: Array
    bounds: tuple[Array, Array]
    settings: dict[str, Any]


def _function(
    fun: Callable[..., Array], fits: Fits
) -> tuple[BatchFunction, Recording | UntraceableError]:
    """It takes all rows at once if it can, and else one fit at a time."""
    start = fits.library.module.broadcast_to(fits.start, (fits.count, fits.start.shape[-1]))
    arguments = [Argument(array) for array in (start, *fits.data)]
    whole = BatchFunction(fun, None, arguments, 1, fits.count, any_shape=True)
    try:
        return whole, whole.trace()
    except UntraceableError as error:
        cause = error
    rows = [each.rows(np.resize(whole.sample(), whole.SAMPLE)) for each in arguments]
    values: Any = tentatively(whole.call, rows)
    if np.shape(values)[:1] == (whole.SAMPLE,):
        whole.require_separate_rows("fun", cause)
        return whole, cause
    single = dataclasses.replace(whole, single=True)
    first = [array[:1] for array in rows]
    if tentatively(single.call, first) is None:
        values = whole.call([each.rows(np.arange(fits.count)) for each in arguments])
        name = f"what fun{definition_of(fun)} returns"
        _checks.check_shape(name, np.shape(values), (fits.count, *np.shape(values)[1:]))
        raise ValueError(f"fun needs the whole batch, so it must be traced, but {cause}")
    try:
        return single, single.trace()
    except UntraceableError as error:
        return single, error


def _solve_in_turn(function: BatchFunction, fits: Fits, outputs: list[Any]) -> None:
    """For a function that must be called in Python: each fit is a Problem."""
    x, cost, covariance, iterations, status = outputs
    settings: dict[str, Any] = dict(fits.settings, device="cpu", progress=False)
    loss = {name: settings.pop(name) for name in ("loss", "loss_scale")}

    def row(array: Array, index: int) -> Any:
        return (
            None
            if array is None
            else _checks.on_host("array", array[index] if array.ndim > 1 else array)
        )

    for index in range(fits.count):
        start, *data = (each.rows([index]) for each in function.arguments)
        weights, bounds = row(fits.weights, index), [row(side, index) for side in fits.bounds]

        def values(copies: Floats, data: list[Floats] = data) -> Floats:
            return np.ravel(function.call([copies[:1], *data]))

        x[index], cost[index], iterations[index], status[index] = start[0], np.nan, 0, 3
        if covariance is not None:
            covariance[index] = np.nan
        if not np.isfinite(start).all() or not (
            weights is None or (np.isfinite(weights) & (weights >= 0)).all()
        ):
            continue
        problem = Problem()
        variables = problem.add_variables(start[0])
        copies = variables[np.zeros(len(values(start)), np.int32)]
        problem.add_residuals(values, copies, weights=weights, trace=False, **loss)
        if bounds[0] is not None:
            problem.set_bounds(variables, *bounds)
        try:
            summary = problem.solve(**settings).summary
            x[index], cost[index] = variables.values, summary.final_cost
            iterations[index], status[index] = (
                summary.iterations[-1].number,
                _STATUSES.index(summary.termination),
            )
            if covariance is not None and status[index] == 0:
                covariance[index] = problem.covariance().marginals(variables)
        except _core.NumericalError:
            continue


def _bounds(library: ArrayLibrary, bounds: Any, count: int, size: int) -> tuple[Array, Array]:
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError("bounds must be a pair (lower, upper)")
    if all(isinstance(side, float) for side in pair) and tuple(pair) == (-np.inf, np.inf):
        return None, None
    lower, upper = (
        _checks.reals_at(library, "bounds", side, (count, size), (size,), (1,), ())
        + library.from_host(np.zeros(size))
        for side in pair
    )
    if not (lower <= upper).all():
        raise ValueError("bounds must have no lower bound above its upper bound, and no NaN")
    return lower, upper


def least_squares_batch(
    fun: Callable[..., Array],
    x0: Array,
    data: Array | tuple[Array, ...] = None,
    *,
    bounds: Any = (-np.inf, np.inf),
    loss: str = "linear",
    f_scale: float = 1.0,
    weights: Array = None,
    ftol: float = 1e-8,
    xtol: float = 1e-8,
    gtol: float = 1e-8,
    max_iterations: int = 200,
    covariance: bool = False,
    **options: Unpack[Resources],
) -> BatchResult:
    """For each row, minimises half the sum of weights * loss(fun(x, data)**2) within the bounds.

    `x0` is (n, size), and `data` is an array with n rows, or a tuple of such. `fun` takes them all
    and returns n rows of residuals; or it takes one row of each, and returns one. `x0`, `weights`
    and the `bounds` may also be a single row, which serves for all. A weight of 0 switches a
    residual off, even if it is NaN. Every fit has its own damping and its own end.

    The `covariance` is for weighted residuals of unit variance. It is NaN where a fit has not
    converged, or does not determine its parameters. If data or weights are tensors that require
    gradients, PyTorch can differentiate `x` by them.
    """
    _checks.function("fun", fun)
    given = [] if data is None else list(data) if isinstance(data, tuple) else [data]
    library = library_for_solve(*given, x0, weights)
    start = _checks.reals_at(library, "x0", x0, ("n", "size"), ("size",))
    size = start.shape[-1]
    if not 0 < size <= _MAX_PARAMETERS:
        raise ValueError(
            f"x0 must have from 1 to {_MAX_PARAMETERS} parameters for each fit, not {size}"
        )
    if start.ndim == 1 and not given:
        raise ValueError("x0 must have a row for each fit, unless there are data")
    count = len(start) if start.ndim == 2 else len(given[0])
    arrays = [
        _checks.reals_at(library, "data", each, (count, *np.shape(each)[1:])) for each in given
    ]
    settings = {
        "loss": "squared" if loss == "linear" else loss,
        "loss_scale": f_scale,
        "function_tolerance": ftol,
        "parameter_tolerance": xtol,
        "gradient_tolerance": gtol,
        "max_iterations": max_iterations,
        **options,
    }
    fits = Fits(
        library, count, start, arrays, None, _bounds(library, bounds, count, size), settings
    )
    shapes = {"x": (size,), "cost": (), "covariance": (size, size), "iterations": (), "status": ()}
    if not _checks.flag("covariance", covariance):
        del shapes["covariance"]
    device, notes, traced = "cpu", [], None

    def allocate(where: ArrayLibrary) -> list[Array]:
        types = {
            "x": "float64",
            "cost": "float64",
            "covariance": "float64",
            "iterations": "int32",
            "status": "int8",
        }
        return [
            where.empty((count, *shapes[name]), kind) if name in shapes else None
            for name, kind in types.items()
        ]

    outputs = allocate(library)
    if count > 0:
        function, traced = _function(fun, fits)
        if weights is not None:
            fits.weights = _weights(weights, function, traced, fits)
    if isinstance(traced, Recording):
        table = moved(data_table(arrays, traced, count), library)
        with library.queue() as queue:
            inputs = start, table, fits.weights, *fits.bounds
            lent = (
                tuple(None if each is None else library.lend(each) for each in group)
                for group in (inputs, outputs)
            )
            device, reason = traced.core.solve_fits(
                next(lent), next(lent), settings | queue, Watcher({})
            )
        notes += [f"the fits ran on the CPU, since {reason}"] if reason else []
    elif traced is not None:
        notes.append(f"fun runs in Python, one fit at a time, since {traced}")
        warnings.warn(notes[0], stacklevel=2)
        outputs = allocate(NUMPY)
        _solve_in_turn(function, fits, outputs)

    target = next(
        (each for each in map(library_of, (*given, x0, weights)) if each is not NUMPY), NUMPY
    )
    x, cost, matrices, iterations, status = (
        None if each is None else moved(each, target) for each in outputs
    )
    if traced is not None and any(
        getattr(each, "requires_grad", False) for each in (*given, weights)
    ):
        from ._gradients.batch import attach  # It imports PyTorch.

        x = attach(x, status == 0, traced, fits, given, weights)
    return BatchResult(x, cost, status == 0, status, iterations, matrices, device, notes)


def _weights(weights: Array, function: BatchFunction, traced: object, fits: Fits) -> Array:
    """As (count, residuals), or (residuals,) for all. They may come in the residuals' shape."""
    shape = tuple(np.shape(weights))
    if isinstance(traced, Recording):
        residuals = len(traced.values)
    else:
        residuals = np.size(function.call([each.rows([0]) for each in function.arguments]))
    each_fit = shape[:1] == (fits.count,) and np.prod(shape[1:]) == residuals
    if not each_fit and np.prod(shape) != residuals:
        _checks.check_shape("weights", shape, (fits.count, residuals), (residuals,))
    array = _checks.reals_at(fits.library, "weights", weights, shape)
    if (array < 0).any():
        raise ValueError(f"weights must not be negative, but holds {float(array.min())}")
    return array.reshape((fits.count, residuals) if each_fit else residuals)
