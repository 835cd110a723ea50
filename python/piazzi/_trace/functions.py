"""NumPy's and SciPy's functions for traced arrays, in terms of the tape's operations."""

from __future__ import annotations

import functools
import itertools
import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from .array import FUNCTIONS, UFUNCS, Traced, apply, gathered, is_boolean
from .shapes import along, filled, rearrange, reduce


def _operation(name: str, *, boolean: bool = False) -> Callable[..., Traced]:
    return functools.partial(apply, name, boolean=boolean)


def _truth(x: Any) -> Any:
    return x if is_boolean(x) else np.not_equal(x, 0)


def _where(condition: Any, a: Any, b: Any) -> Any:
    return apply("select", _truth(condition), a, b, boolean=is_boolean(a) and is_boolean(b))


def _not(x: Any) -> Any:
    return _where(x, False, True)


def _and(a: Any, b: Any) -> Any:
    return _where(a, _truth(b), False)


def _or(a: Any, b: Any) -> Any:
    return _where(a, True, _truth(b))


def _bitwise(function: Callable[..., Traced]) -> Callable[..., Traced]:
    def checked(*operands: Any) -> Any:
        if not all(map(is_boolean, operands)):
            raise TypeError("bitwise operations need truth values")
        return function(*operands)

    return checked


def _extreme(beats: Any, a: Any, b: Any) -> Any:
    """NaN wins. At a tie, the derivative is that of a traced operand."""
    a, b = (a, b) if isinstance(a, Traced) else (b, a)
    return _where(_or(beats(b, a), np.isnan(b)) if np.ndim(b) or b != b else beats(b, a), b, a)


def _maximum(a: Any, b: Any) -> Any:
    return _extreme(np.greater, a, b)


def _minimum(a: Any, b: Any) -> Any:
    return _extreme(np.less, a, b)


def _remainder(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    return _where(rest * np.sign(b) < 0, rest + b, rest)


def _logaddexp(a: Any, b: Any) -> Any:
    larger = np.greater(a, b)
    high, low = np.where(larger, a, b), np.where(larger, b, a)
    return high + np.log1p(np.exp(low - high))


def _expit(x: Traced) -> Any:
    small = np.exp(-abs(x))
    return _where(x < 0, small, 1.0) / (1 + small)


def _sinc(x: Traced) -> Any:
    angle = np.pi * x
    square, small = angle * angle, abs(angle) < 1e-3
    safe = _where(small, 1.0, angle)
    return _where(small, 1 - square / 6 + square * square / 120, np.sin(safe) / safe)


def _matmul(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if b.ndim == 1:
        return (a * b).sum(-1)
    if a.ndim == 1:
        return (a[:, None] * b).sum(-2)
    return (a[..., None] * b[..., None, :, :]).sum(-2)


_SAME = [
    "floor",
    "rint",
    "sqrt",
    "cbrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "erf",
    "erfc",
    "erfcx",
    "subtract",
    "divide",
    "fmod",
]
_RENAMED = {"absolute": "fabs", "fabs": "fabs", "negative": "negate", "arctan2": "atan2"}
_RENAMED |= {"true_divide": "divide", "power": "pow", "float_power": "pow"}
_RENAMED |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
UFUNCS.update({name: _operation(name) for name in _SAME})
UFUNCS.update({name: _operation(operation) for name, operation in _RENAMED.items()})
UFUNCS.update({name: _operation(name, boolean=True) for name in ("less", "less_equal", "equal")})
UFUNCS.update(
    add=lambda a, b: _or(a, b) if is_boolean(a) and is_boolean(b) else apply("add", a, b),
    multiply=lambda a, b: apply("multiply", a, b, boolean=is_boolean(a) and is_boolean(b)),
    positive=lambda x: x.copy(),
    conjugate=lambda x: x.copy(),
    square=lambda x: x * x,
    reciprocal=lambda x: 1 / x,
    hypot=lambda a, b: np.sqrt(np.square(a) + np.square(b)),
    exp2=lambda x: np.exp(math.log(2) * x),
    exp10=lambda x: np.exp(math.log(10) * x),
    log2=lambda x: np.log(x) / math.log(2),
    log10=lambda x: np.log(x) / math.log(10),
    logaddexp=_logaddexp,
    deg2rad=lambda x: x * (math.pi / 180),
    radians=lambda x: x * (math.pi / 180),
    rad2deg=lambda x: x * (180 / math.pi),
    degrees=lambda x: x * (180 / math.pi),
    ceil=lambda x: -np.floor(-x),
    trunc=lambda x: _where(x < 0, np.ceil(x), np.floor(x)),
    sign=lambda x: _where(x < 0, -1.0, _where(x > 0, 1.0, np.floor(x))),
    copysign=lambda a, b: _where(np.less(b, 0), -np.abs(a), np.abs(a)),
    heaviside=lambda x, at_zero: _where(x < 0, 0.0, _where(x > 0, 1.0, np.floor(x) + at_zero)),
    remainder=_remainder,
    floor_divide=lambda a, b: np.rint((a - _remainder(a, b)) / b),
    maximum=_maximum,
    minimum=_minimum,
    fmax=lambda a, b: _where(np.less(a, b) | np.isnan(a), b, a),
    fmin=lambda a, b: _where(np.less(b, a) | np.isnan(a), b, a),
    greater=lambda a, b: np.less(b, a),
    greater_equal=lambda a, b: np.less_equal(b, a),
    not_equal=lambda a, b: _not(np.equal(a, b)),
    isnan=lambda x: x != x,
    isinf=lambda x: abs(x) > np.finfo(float).max,
    isfinite=lambda x: abs(x) < np.inf,
    logical_not=_not,
    logical_and=_and,
    logical_or=_or,
    logical_xor=lambda a, b: np.not_equal(_truth(a), _truth(b)),
    invert=_bitwise(_not),
    bitwise_and=_bitwise(_and),
    bitwise_or=_bitwise(_or),
    bitwise_xor=_bitwise(np.not_equal),
    matmul=_matmul,
    matvec=lambda a, b: np.multiply(a, np.expand_dims(b, -2)).sum(-1),
    vecmat=lambda a, b: np.multiply(np.expand_dims(a, -1), b).sum(-2),
    vecdot=lambda a, b, axis=-1: np.multiply(a, b).sum(axis),
    expit=_expit,
    log_expit=lambda x: -_logaddexp(0.0, -x),
    logit=lambda x: np.log(x / (1 - x)),
    ndtr=lambda x: 0.5 * apply("erfc", x * -math.sqrt(0.5)),
    xlogy=lambda x, y: _where(np.equal(x, 0), 0.0, x * np.log(y)),
    xlog1py=lambda x, y: _where(np.equal(x, 0), 0.0, x * np.log1p(y)),
)


def _mean(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    total = reduce(np.add, a, axis, keepdims=keepdims)
    return total / (a.nodes.size // total.nodes.size)


def _var(a: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    total = reduce(np.add, (a - _mean(a, axis, True)) ** 2, axis, keepdims=keepdims)
    return total / (a.nodes.size // total.nodes.size - ddof)


def _accumulate(ufunc: Any, a: Traced, axis: int | None = None) -> Any:
    terms = a.ravel() if axis is None else a
    return np.stack(list(itertools.accumulate(along(terms, axis or 0), ufunc)), axis or 0)


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    before = axis % a.ndim * [slice(None)]
    for _ in range(n):
        a = a[(*before, slice(1, None))] - a[(*before, slice(-1))]
    return a


def _norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord in (None, "fro"):
        return np.sqrt((x * x).sum(axis, keepdims=keepdims))
    if isinstance(axis, tuple) or (axis is None and x.ndim > 1) or ord <= 0:
        raise x.tape.stop("it takes a norm of a matrix")
    if ord == np.inf:
        return abs(x).max(axis, keepdims=keepdims)
    return (x * x if ord == 2 else abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)


def _cross(a: Any, b: Any, axis: int = -1) -> Any:
    if axis != -1:
        return np.moveaxis(_cross(np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)), -1, axis)
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    # Each with its first two values again, so that slices give the two turns.
    a, b = a[..., [1, 2, 0, 1]], b[..., [1, 2, 0, 1]]
    return a[..., :3] * b[..., 1:] - a[..., 1:] * b[..., :3]


def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    arrays = [np.asarray(each) for each in operands]
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if not arrow:
        output = "..." + "".join(
            sorted(each for each in given if given.count(each) == 1 and each.isalpha())
        )
    widths = [
        array.ndim - len(term.replace("...", "")) for array, term in zip(arrays, terms, strict=True)
    ]
    dots = "".join(each for each in string.ascii_letters if each not in subscripts)[: max(widths)]
    terms = [
        term.replace("...", dots[len(dots) - width :])
        for term, width in zip(terms, widths, strict=True)
    ]
    output = output.replace("...", dots)
    letters = output + "".join(sorted(set("".join(terms)) - set(output)))
    factors = []
    for array, term in zip(arrays, terms, strict=True):
        rule = f"{term}->{''.join(each for each in letters if each in term)}"
        if isinstance(array, Traced):
            ordered = rearrange(lambda nodes, rule=rule: np.einsum(rule, *nodes), [array])
        else:
            ordered = np.einsum(rule, array)
        factors.append(ordered[tuple(slice(None) if each in term else None for each in letters)])
    return functools.reduce(np.multiply, factors).sum(tuple(range(len(output), len(letters))))


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left, right = (
        list(string.ascii_lowercase[: np.ndim(a)]),
        list(string.ascii_uppercase[: np.ndim(b)]),
    )
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    for first, second in zip(*pairs, strict=True):
        right[second] = left[first]
    output = [each for each in left + right if (left + right).count(each) == 1]
    return _einsum(f"{''.join(left)},{''.join(right)}->{''.join(output)}", a, b)


def _dot(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return _matmul(a, b) if np.ndim(b) <= 2 else _tensordot(a, b, (-1, -2))


def _adjugate(a: Any) -> tuple[Any, Any]:
    """And the determinant."""
    if a.shape[-2:] == (2, 2):
        adjugate = a[..., ::-1, ::-1].mT * np.array([[1, -1], [-1, 1]])
    elif a.shape[-2:] == (3, 3):
        adjugate = np.cross(a[..., [1, 2, 0], :], a[..., [2, 0, 1], :]).mT
    else:
        raise a.tape.stop("it inverts a matrix that is neither 2 x 2 nor 3 x 3")
    return adjugate, (a[..., 0, :] * adjugate[..., 0]).sum(-1)


def _inv(a: Any) -> Any:
    adjugate, determinant = _adjugate(a)
    return adjugate / determinant[..., None, None]


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for ufunc, bound in (
        (np.maximum, a_min),
        (np.maximum, min),
        (np.minimum, a_max),
        (np.minimum, max),
    ):
        a = a if bound is None else ufunc(a, bound)
    return a


def _nan_to_num(x: Traced, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    below = _where(x < -largest, -largest if neginf is None else neginf, nan)
    return _where(
        abs(x) <= largest, x, _where(x > largest, largest if posinf is None else posinf, below)
    )


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _polyval(p: Any, x: Any) -> Any:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, p, 0 * x)


def look_up(table: Any) -> Callable[[Any], Any]:
    """A function from whole numbers, which may be traced, to those entries of a flat array."""
    starts: list[int] = []

    def entries(index: Any) -> Any:
        if not isinstance(index, Traced):
            return table[np.asarray(index, np.intp)]
        starts[:] = starts or [index.tape.table(table)]
        return apply("look_up", index + starts[0])

    return entries


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots = np.array(xp, float).__array__()
    last = len(knots) - 2
    place = look_up(knots)
    if isinstance(x, Traced):
        index: Any = np.zeros_like(x)
        for bit in reversed(range(last.bit_length())):  # A bisection without branches.
            trial = np.minimum(index + (1 << bit), last)
            index = _where(place(trial) <= x, trial, index)
        value = look_up(np.array(fp, float).__array__())
    else:
        index = np.clip(np.searchsorted(knots, x, "right") - 1, 0, last)
        value = look_up(gathered(fp))
    start, base = place(index), value(index)
    inside = base + (value(index + 1) - base) / (place(index + 1) - start) * (x - start)
    inside = np.where(x > knots[-1], fp[-1] if right is None else right, inside)
    return np.where(x < knots[0], fp[0] if left is None else left, inside)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Any:
    if shape is not None:
        return filled(a.tape, shape, fill_value).astype(dtype or a.dtype)
    result = Traced(a.tape, a.nodes.copy(), a.axis, mask=a.mask)
    result[...] = fill_value
    return result.astype(dtype or a.dtype)


def _broadcast_to(array: Any, shape: Any) -> Any:
    return filled(array.tape, shape, array)


def _moving(function: Any) -> Callable[..., Any]:
    return lambda a, *rest, **keywords: rearrange(
        lambda nodes: function(*nodes, *rest, **keywords), [a]
    )


def _joining(function: Any) -> Callable[..., Any]:
    return lambda arrays, *rest, **keywords: rearrange(
        lambda nodes: function(nodes, *rest, **keywords), list(arrays)
    )


_MOVING = [
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "delete",
    "diagonal",
    "dsplit",
    "expand_dims",
    "flip",
    "fliplr",
    "hsplit",
    "matrix_transpose",
    "moveaxis",
    "repeat",
    "roll",
    "rollaxis",
    "split",
    "squeeze",
    "swapaxes",
    "take",
    "tile",
    "unstack",
]
_JOINING = ["column_stack", "concatenate", "dstack", "hstack", "stack", "vstack"]
_REDUCING = {np.sum: np.add, np.prod: np.multiply, np.max: np.maximum, np.amax: np.maximum}
_REDUCING |= {
    np.min: np.minimum,
    np.amin: np.minimum,
    np.any: np.logical_or,
    np.all: np.logical_and,
}
FUNCTIONS.update(
    {getattr(np, name): _moving(getattr(np, name)) for name in _MOVING if hasattr(np, name)}
)
FUNCTIONS.update({getattr(np, name): _joining(getattr(np, name)) for name in _JOINING})
FUNCTIONS.update({each: functools.partial(reduce, ufunc) for each, ufunc in _REDUCING.items()})
FUNCTIONS.update(
    {
        "reduce": reduce,
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
        np.iscomplexobj: lambda _: False,
        np.real: lambda a: a,
        np.copy: lambda a: a.copy(),
        np.ravel: lambda a: a.reshape(-1),
        np.reshape: lambda a, shape: a.reshape(shape),
        np.transpose: lambda a, axes=None: a.transpose(axes),
        np.broadcast_to: _broadcast_to,
        np.append: lambda arr, values, axis=None: np.concatenate(
            [np.ravel(arr), np.ravel(values)] if axis is None else [arr, values], axis or 0
        ),
        np.full_like: _full_like,
        np.empty_like: lambda a, dtype=None, shape=None: _full_like(a, 0, dtype, shape),
        np.zeros_like: lambda a, dtype=None, shape=None: _full_like(a, 0, dtype, shape),
        np.ones_like: lambda a, dtype=None, shape=None: _full_like(a, 1, dtype, shape),
        np.where: _where,
        np.select: _select,
        np.clip: _clip,
        np.nan_to_num: _nan_to_num,
        np.isclose: lambda a, b, rtol=1e-5, atol=1e-8: abs(a - b) <= atol + rtol * np.abs(b),
        np.round: lambda a, decimals=0: np.rint(a * 10.0**decimals) / 10.0**decimals,
        np.sinc: _sinc,
        np.polyval: _polyval,
        np.interp: _interp,
        np.mean: _mean,
        np.var: _var,
        np.std: lambda *arguments, **keywords: np.sqrt(_var(*arguments, **keywords)),
        np.cumsum: functools.partial(_accumulate, np.add),
        np.cumprod: functools.partial(_accumulate, np.multiply),
        np.diff: _diff,
        np.trace: lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2).sum(-1),
        np.dot: _dot,
        np.inner: lambda a, b: _tensordot(a, b, (-1, -1)),
        np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
        np.tensordot: _tensordot,
        np.einsum: _einsum,
        np.cross: _cross,
        np.linalg.norm: _norm,
        np.linalg.det: lambda a: _adjugate(a)[1],
        np.linalg.inv: _inv,
        np.linalg.solve: lambda a, b: np.linalg.inv(a) @ b,
    }
)
if hasattr(np.linalg, "vecdot"):  # From NumPy 2 on.
    FUNCTIONS[np.linalg.vecdot] = UFUNCS["vecdot"]
    FUNCTIONS[np.linalg.cross] = _cross
    FUNCTIONS[np.linalg.vector_norm] = lambda x, **keywords: _norm(x, **keywords)
