"""`curve_fit`, with the signature and the results of `scipy.optimize.curve_fit`."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from . import _checks
from ._checks import Array, Floats
from ._least_squares import least_squares

# The keywords of MINPACK's route that steer what Piazzi chooses by itself.
_IGNORED = "epsfcn", "factor", "diag"


def _start(f: Callable[..., Array], p0: Array, bounds: Any) -> Floats:
    """Without a `p0`: ones, or the middle of the bounds, or 1 within a bound on one side."""
    if p0 is not None:
        return _checks.reals("p0", p0).flatten()
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    size = sum(each.kind in kinds for each in inspect.signature(f).parameters.values()) - 1
    if size < 1:
        raise ValueError("Unable to determine number of fit parameters: give p0")
    sides = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    lower, upper = (
        np.broadcast_to(_checks.reals("bounds", side, (size,), (1,), ()), size) for side in sides
    )
    below, above = np.isfinite(lower), np.isfinite(upper)
    with np.errstate(invalid="ignore"):
        start: Floats = np.select(
            [below & above, below, above], [(lower + upper) / 2, lower + 1, upper - 1], 1
        )
    return start


def _whitener(sigma: Array, count: int) -> Callable[[Array], Array]:
    """What gives residuals, or a Jacobian, unit variance."""
    if sigma is None:
        return lambda rows: rows
    if sigma.size == 1 or sigma.shape == (count,):
        inverse = 1 / sigma.ravel()
        return lambda rows: (rows.T * inverse).T
    if sigma.shape != (count, count):
        raise ValueError(f"`sigma` has incorrect shape: {sigma.shape} for {count} points")
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(sigma))
    except np.linalg.LinAlgError:
        raise ValueError("`sigma` must be positive definite") from None
    return lambda rows: inverse @ rows


def _inverse_normal(jacobian: Floats) -> Floats | None:
    """None if the columns are dependent, whatever their units."""
    with np.errstate(all="ignore"):
        normal = jacobian.T @ jacobian
    norms = np.sqrt(normal.diagonal())
    if len(jacobian) < len(norms) or not (np.isfinite(norms) & (norms > 0)).all():
        return None
    _, squares, rows = np.linalg.svd(normal / norms / norms[:, None])
    singular = np.sqrt(squares)
    if squares[-1] < 1e-6 * squares[0]:  # J'J has lost too many digits.
        _, singular, rows = np.linalg.svd(np.linalg.qr(jacobian / norms, "r"))
    if singular[-1] <= np.finfo(float).eps * max(jacobian.shape) * singular[0]:
        return None
    root: Floats = rows / singular[:, None] / norms
    return root.T @ root


def curve_fit(
    f: Callable[..., Array],
    xdata: Any,
    ydata: Array,
    p0: Array = None,
    sigma: Array = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-np.inf, np.inf),
    method: Literal["lm", "trf", "dogbox"] | None = None,
    jac: Callable[..., Array] | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: Literal["raise", "omit"] | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fits `f(xdata, *parameters)` to `ydata`, and returns the parameters and their covariance.

    Arguments and results are those of `scipy.optimize.curve_fit`, and further keywords go to
    `least_squares`. Where the data do not determine the parameters, the covariance is infinite, and
    there is a warning. The dictionary of `full_output` also has the `summary`.
    """
    _checks.function("f", f)
    _checks.choice("nan_policy", nan_policy, None, "raise", "omit")
    if "args" in kwargs:
        raise ValueError("'args' is not a supported keyword argument")
    start = _start(f, p0, bounds)
    y = _checks.reals("ydata", ydata)
    numeric = isinstance(xdata, list | tuple | np.ndarray)  # Anything else is f's own business.
    x = _checks.reals("xdata", xdata) if numeric else xdata
    sigma = None if sigma is None else _checks.reals("sigma", sigma)
    if y.size == 0:
        raise ValueError("`ydata` must not be empty")
    if nan_policy is None if check_finite is None else check_finite:
        for name, array in [("ydata", y), ("xdata", x)][: 1 + numeric]:
            _checks.finite(name, array)
    if nan_policy is not None:
        x = _checks.reals("xdata", x)
        kept = ~(np.isnan(x).reshape(-1, x.shape[-1]).any(axis=0) | np.isnan(y))
        if nan_policy == "raise" and not kept.all():
            raise ValueError("The input contains nan values")
        x, y = x[..., kept], y[..., kept]
        if sigma is not None and sigma.size > 1:
            sigma = sigma[np.ix_(*sigma.ndim * [kept])]
    whiten = _whitener(sigma, y.size)
    by_columns = kwargs.pop("col_deriv", False)
    jac = kwargs.pop("Dfun", jac)

    def residuals(parameters: Array) -> Array:
        return whiten(np.ravel(f(x, *parameters) - y))

    def jacobian(parameters: Floats) -> Array:
        matrix = np.asarray(jac(x, *parameters))
        return whiten(matrix.T if by_columns else matrix)

    residuals.__wrapped__ = f  # type: ignore[attr-defined]
    settings = {name: value for name, value in kwargs.items() if name not in _IGNORED}
    settings.setdefault("max_nfev", settings.pop("maxfev", 0) or 200 * (len(start) + 1))
    derivatives: Any = jacobian if callable(jac) else jac or "2-point"
    result = least_squares(residuals, start, derivatives, bounds, method or "trf", **settings)
    if not result.success:
        raise RuntimeError(f"Optimal parameters not found: {result.message}")

    covariance = _inverse_normal(
        result.jac.toarray() if hasattr(result.jac, "toarray") else result.jac
    )
    freedom = len(result.fun) - len(start)
    if covariance is None or not (absolute_sigma or freedom > 0):
        covariance = np.full((len(start), len(start)), np.inf)
        scipy = importlib.util.find_spec("scipy") and importlib.import_module("scipy.optimize")
        kind = scipy.OptimizeWarning if scipy else UserWarning
        warnings.warn("Covariance of the parameters could not be estimated", kind, stacklevel=2)
    elif not absolute_sigma:
        covariance *= 2 * result.cost / freedom
    if not full_output:
        return result.x, covariance
    details = {"nfev": result.nfev, "fvec": result.fun, "summary": result.summary}
    return result.x, covariance, details, result.message, result.status
