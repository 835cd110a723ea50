"""`least_squares`, with the signature and the result of `scipy.optimize.least_squares`."""

from __future__ import annotations

import contextlib
import html
import importlib
import importlib.util
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _checks, _core
from ._checks import Array, Floats
from ._functions import is_complex
from ._results import Iteration, Result, Summary, make_summary
from ._running import Limits, Tuning, Watcher
from ._trace.tape import UntraceableError
from ._vector_model import DENSE, VectorModel, compress

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Options(Limits, Tuning, total=False):
    trace: bool


_TOLERANCES = {"gradient": (1, "gtol"), "function": (2, "ftol"), "parameter": (3, "xtol")}

# For each robust loss, rho' + 2 z rho'' at the square z: the cost's curvature along a residual.
_CURVATURES: dict[str, Callable[[Floats], Floats]] = {
    "huber": lambda z: np.where(z <= 1, 1.0, 0.0),
    "soft_l1": lambda z: (1 + z) ** -1.5,
    "cauchy": lambda z: (1 - z) / (1 + z) ** 2,
    "arctan": lambda z: (1 - 3 * z**2) / (1 + z**2) ** 2,
    "tukey": lambda z: np.where(z <= 1, (1 - z) * (1 - 5 * z), 0.0),
    "geman_mcclure": lambda z: (1 - 3 * z) / (1 + z) ** 3,
}


class OptimizeResult(Result, dict[str, Any]):
    """SciPy's fields, as keys and as attributes. `summary` and the report come on top."""

    x: Floats
    cost: float
    fun: Floats
    jac: Any  # Sparse if the Jacobian or its sparsity was given so.
    grad: Floats
    optimality: float
    active_mask: Array
    nfev: int
    njev: int | None
    status: int
    message: str
    success: bool
    _start: Floats

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("summary", "_start"):
            object.__setattr__(self, name, value)
        else:
            self[name] = value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        lines = (
            f"{name:>12}: {value!r}".replace("\n", "\n" + 14 * " ") for name, value in self.items()
        )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        fields = f"<pre>{html.escape(repr(self))}</pre>"
        return fields + (super()._repr_html_() if "summary" in vars(self) else "")

    def _describe(self, page: _core.Page, summary: dict[str, Any]) -> tuple[str, str]:
        for after, values in (False, self._start), (True, self.fun):
            page.add_residuals(after, _checks.reals("fun", values), "fun[{}]".format)
        shape = len(self.fun), len(self.x)
        _core.describe_jacobian(page, *shape, compress("jac", self.jac, shape), summary)
        return "Least squares", "{} residuals, {} parameters".format(*shape)


def _bounds(bounds: Any, x0: Floats) -> tuple[Floats, Floats]:
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError("bounds must be a pair (lower, upper)")
    shapes = (x0.shape, (), (1,)) if hasattr(bounds, "lb") else (x0.shape, ())
    lower, upper = (
        np.broadcast_to(_checks.reals("bounds", side, *shapes), x0.shape).copy() for side in pair
    )
    if not (lower < upper).all():
        raise ValueError("bounds must have each lower bound below its upper bound")
    if (outside := (x0 < lower) | (x0 > upper)).any():
        raise ValueError(f"x0[{outside.argmax()}] is outside the bounds")
    return lower, upper


def _positive(name: str, value: Array, *shapes: _checks.Shape) -> Floats:
    array = _checks.reals(name, value, *shapes)
    if not ((array > 0) & np.isfinite(array)).all():
        raise ValueError(f"{name} must be positive and finite")
    return array


def _tolerance(name: str, value: float | None) -> float:
    number = 0 if value is None else _checks.number(name, value)
    if not number >= 0:
        raise ValueError(f"{name} must be at least 0, not {number}")
    return number


def _scales(x_scale: Array, shape: tuple[int, ...]) -> Floats | None:
    if x_scale is None or isinstance(x_scale, str):
        _checks.choice("x_scale", x_scale, "jac", None)
        return None
    return np.broadcast_to(_positive("x_scale", x_scale, shape, ()), shape).copy()


def _linear_solver(kind: str | None, given: Mapping[str, Any] | None, dense: bool) -> Tuning:
    """Piazzi's options for `tr_solver` and `tr_options`."""
    _checks.choice("tr_solver", kind, None, "exact", "lsmr")
    _checks.instance("tr_options", {} if given is None else given, Mapping)
    rest = {name: value for name, value in (given or {}).items() if value is not None}
    settings: Tuning = {}
    if kind == "exact" and not dense:
        settings["linear_solver"] = "sparse_schur"
    if kind == "lsmr":
        settings["linear_solver"], settings["linear_tolerance"] = "iterative_schur", 1e-6
    if "maxiter" in rest:
        most = _checks.integer("tr_options['maxiter']", rest.pop("maxiter"), 1)
        settings["max_linear_iterations"] = most
    if names := rest.keys() & {"atol", "btol"}:
        tolerances = [_tolerance(f"tr_options['{name}']", rest.pop(name)) for name in names]
        settings["linear_tolerance"] = max(tolerances)
    if rest:
        warnings.warn(f"tr_options {sorted(rest)} have no effect in Piazzi", stacklevel=4)
    return settings


@contextlib.contextmanager
def _mapping(workers: Any) -> Iterator[Callable[..., Iterable[Array]] | None]:
    """The `map` of `workers`, which is one itself, or a number of processes, or -1 for all."""
    if workers is None or callable(workers):
        yield workers
    elif (count := _checks.integer("workers", workers, -1)) == 0:
        raise ValueError("workers must not be 0")
    elif count == 1:
        yield None
    else:
        with importlib.import_module("multiprocessing").Pool(None if count < 0 else count) as pool:
            yield pool.map


def _each_iteration(
    callback: Callable[[Any], object], model: VectorModel
) -> Callable[[Iteration], bool]:
    _checks.function("callback", callback)
    try:
        wants_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # Some built-in functions have no signature.
        wants_result = False

    def each(step: Iteration) -> bool:
        if step.number == 0:
            return False
        x = model.x.copy()
        try:
            if wants_result:
                state = OptimizeResult(
                    x=x, fun=model.present(), cost=step.cost, nit=step.number, nfev=model.calls
                )
                callback(intermediate_result=state)  # type: ignore[call-arg]
            else:
                callback(x)
        except StopIteration:
            return True
        return False

    return each


def _status(summary: Summary, optimality: float, gtol: float) -> tuple[int, str]:
    if summary.termination == "converged":
        # A decrease that is lost in rounding meets any ftol.
        status, name = _TOLERANCES.get(summary.message.split()[0], _TOLERANCES["function"])
        if status != 1 and optimality < gtol:  # SciPy reports this before the others.
            return 1, f"`gtol` is met, and so is `{name}`: {summary.message}"
        return status, f"`{name}` is met: {summary.message}"
    if summary.termination == "stalled":
        return (
            -1,
            "the Jacobian is not finite" if " of batch " in summary.message else summary.message,
        )
    return -2 if summary.termination == "interrupted" else 0, summary.message


def _row_scales(loss: Any, squares: Floats, model: VectorModel) -> Floats:
    """SciPy scales the Jacobian's rows so that J'J approximates the Hessian of the robust cost."""
    if callable(loss):
        rho = model.rho(squares.copy())
        curvature = rho[1] + 2 * rho[2] * squares
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            curvature = _CURVATURES[loss](squares)
    return np.asarray(np.sqrt(np.fmax(curvature, np.finfo(float).eps)))


def _jacobian(triple: tuple[Any, Any, Floats], scales: Floats | None, model: VectorModel) -> Any:
    starts, columns, values = triple
    shape = model.rows, len(model.x)
    if model.sparsity is DENSE:
        return values.reshape(shape) if scales is None else values.reshape(shape) * scales[:, None]
    if scales is not None:
        values = values * scales.repeat(np.diff(starts))
    if importlib.util.find_spec("scipy") is not None:
        return importlib.import_module("scipy.sparse").csr_matrix((values, columns, starts), shape)
    dense = np.zeros(shape)  # Without SciPy, the sparsity too came as a dense array.
    dense[np.repeat(np.arange(model.rows), np.diff(starts)), columns] = values
    return dense


def least_squares(
    fun: Callable[..., Array],
    x0: Array,
    jac: Literal["2-point", "3-point", "cs"] | Callable[..., Any] = "2-point",
    bounds: Any = (-np.inf, np.inf),
    method: Literal["trf", "dogbox", "lm"] = "trf",
    ftol: float | None = 1e-8,
    xtol: float | None = 1e-8,
    gtol: float | None = 1e-8,
    x_scale: Array | Literal["jac"] = None,
    loss: str | Callable[[Floats], Array] = "linear",
    f_scale: float = 1.0,
    diff_step: Array = None,
    tr_solver: Literal["exact", "lsmr"] | None = None,
    tr_options: Mapping[str, Any] | None = None,
    jac_sparsity: Any = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Iterable[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    callback: Callable[[Any], object] | None = None,
    workers: Any = None,
    **options: Unpack[_Options],
) -> OptimizeResult:
    """Minimises half the sum of loss(fun(x)**2) within the bounds.

    Arguments and result are those of `scipy.optimize.least_squares`. "trf" and "lm" are both
    Levenberg-Marquardt here, and "dogbox" is a dogleg. Unless `x_scale` has numbers, steps are
    scaled by the Jacobian's columns. Without a `tr_solver` the planner picks one, and "lsmr" is
    conjugate gradients. Further keywords are Piazzi's own options.

    In place of differences it takes exact derivatives from a trace of `fun`, where it can. That is
    switched off by `trace=False`, and by a `diff_step`.
    """
    for name, value in ("x0", x0), ("x_scale", x_scale):
        if is_complex(value):
            raise ValueError(f"{name} must be real")
    x = _checks.finite("x0", _checks.reals("x0", x0, ("n",), ()).flatten())
    if x.size == 0:
        raise ValueError("x0 must have at least one value")
    _checks.choice("method", method, "trf", "dogbox", "lm")
    if not callable(loss):
        _checks.choice("loss", loss, "linear", *_CURVATURES)
    verbose = _checks.integer("verbose", verbose, 0, 2)
    evaluations = 100 * x.size if max_nfev is None else max_nfev
    if isinstance(evaluations, float) and evaluations >= 1:  # SciPy lets 1e4 and inf pass.
        evaluations = int(min(evaluations, 2**31))
    settings: dict[str, Any] = {
        "strategy": "dogleg" if method == "dogbox" else "lm",
        "function_tolerance": _tolerance("ftol", ftol),
        "parameter_tolerance": _tolerance("xtol", xtol),
        "gradient_tolerance": _tolerance("gtol", gtol),
        "max_iterations": min(_checks.integer("max_nfev", evaluations, 1, 2**63), 2**31) - 1,
        "loss": "squared" if callable(loss) or loss == "linear" else loss,
        "loss_scale": float(_positive("f_scale", f_scale, ())),
        "progress": True if verbose == 2 else None,
        **options,
    }
    trace = _checks.flag("trace", settings.pop("trace", True))
    trace = trace and jac in ("2-point", "3-point") and diff_step is None
    limits, args = _bounds(bounds, x), tuple(args) if isinstance(args, Iterable) else args
    notes = []

    def solve(traced: bool, as_curve: bool = False) -> tuple[VectorModel, dict[str, Any]]:
        model = VectorModel(fun, jac, x.copy(), limits, args, kwargs)
        model.choose_derivatives(jac_sparsity, diff_step)
        model.loss = loss if callable(loss) else None
        model.scales = _scales(x_scale, x.shape)
        chosen = {**_linear_solver(tr_solver, tr_options, model.sparsity is DENSE), **settings}
        if callback is not None:
            chosen["callback"] = _each_iteration(callback, model)
        if as_curve and all(each is None for each in (callback, model.loss, model.scales)):
            model.trace_curve()
        if model.curve is not None:
            with contextlib.suppress(_core.NumericalError), Watcher(chosen) as watcher:
                found = _core.least_squares(model, {"polish": "never", **chosen}, watcher)
                stalled = make_summary(found["summary"]).termination == "stalled"
                if not stalled and model.confirms(found["fun"]):
                    return model, found
            return solve(traced)
        try:
            if traced:
                model.trace()
        except UntraceableError as error:
            notes.append(error)
        with Watcher(chosen) as watcher, _mapping(workers) as model.map:
            return model, _core.least_squares(model, chosen, watcher)

    try:
        try:
            model, found = solve(trace, as_curve=trace)
        except UntraceableError as error:  # The trace has failed on the way.
            notes.append(error)
            model, found = solve(False)
    except _core.NumericalError as error:
        if "VectorFunction" in str(error):
            error.args = ("the Jacobian of fun, or the loss, is not finite at x0",)
        raise
    summary = make_summary(found.pop("summary"))
    summary.warnings += [f"fun has finite differences, since {note}" for note in notes]
    x = model.x
    status, message = _status(summary, found["optimality"], settings["gradient_tolerance"])
    result = OptimizeResult(
        message=message, success=status > 0, status=status, x=x, cost=summary.final_cost, **found
    )
    robust = callable(loss) or loss != "linear"
    scales = (
        _row_scales(loss, (result.fun / settings["loss_scale"]) ** 2, model) if robust else None
    )
    result.jac = _jacobian(found["jac"], scales, model)
    if method == "lm" and not callable(jac):
        result.njev = None  # As in SciPy.
    result.active_mask = (x == model.upper).astype(int) - (x == model.lower)
    result.summary, result._start = summary, model.start
    if verbose > 0:
        print(
            f"{message}\n{summary}; {result.nfev} evaluations, optimality {result.optimality:.2e}"
        )
    return result
