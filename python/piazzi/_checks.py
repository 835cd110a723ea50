"""Turns arguments into plain arrays, or raises an error that names them."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._array_libraries import NUMPY, ArrayLibrary, library_of, moved

# An array of NumPy, CuPy or PyTorch, or anything that NumPy can make one of.
Array: TypeAlias = Any
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int32]
PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
# A word stands for any extent.
Shape: TypeAlias = tuple[int | str, ...]


def check_shape(name: str, found: tuple[int, ...], *shapes: Shape) -> None:
    for shape in shapes:
        if len(shape) != len(found):
            continue
        for axis, wanted in enumerate(shape):
            if wanted != found[axis] and not isinstance(wanted, str):
                break
        else:
            return
    choices = " or ".join(str(shape).replace("'", "") for shape in shapes)
    raise ValueError(f"{name} must have shape {choices}, not {tuple(found)}")


def plain(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Contiguous, aligned and of this type. It is quicker than `np.require`."""
    flags = array.flags
    return (
        array
        if array.dtype == dtype and flags.c_contiguous and flags.aligned
        else np.array(array, dtype, order="C")
    )


def on_host(name: str, value: Array) -> NDArray[Any]:
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    library = library_of(value)
    return library.to_host(library.adopt(name, value))


def reals(name: str, value: Array, *shapes: Shape, dtype: Any = np.float64) -> NDArray[Any]:
    """A contiguous array on the host, of one of the shapes if any are given. It may be `value`."""
    array = value if type(value) is np.ndarray and value.dtype == dtype else on_host(name, value)
    if shapes and array.shape != shapes[0]:
        check_shape(name, array.shape, *shapes)
    return plain(array, dtype)


def reals_at(
    library: ArrayLibrary, name: str, value: Array, *shapes: Shape, dtype: str = "float64"
) -> Array:
    """As `reals`, for NumPy or a library on a GPU. What is there already stays there."""
    if library is NUMPY:
        return reals(name, value, *shapes, dtype=dtype)
    own = library_of(value)
    if own.gpu is None:
        return library.from_host(reals(name, value, *shapes, dtype=dtype))
    array = own.adopt(name, value)
    check_shape(name, tuple(array.shape), *shapes)
    return moved(own.contiguous(array, dtype), library)


def finite(name: str, array: NDArray[Any]) -> NDArray[Any]:
    good = np.isfinite(array)
    if not good.all():
        where = np.unravel_index(good.argmin(), array.shape)
        index = f"[{', '.join(map(str, where))}]" if where else ""
        raise ValueError(f"{name} must be finite, but {name}{index} is {array[where]}")
    return array


def integers(name: str, value: Array, *shapes: Shape) -> NDArray[Any]:
    array = on_host(name, value)
    if array.dtype.kind not in "iu" and array.size > 0:
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    check_shape(name, array.shape, *shapes)
    return array


def indices(name: str, value: Array, count: int, *shapes: Shape) -> Indices:
    """Contiguous 32-bit indices, each from 0 and below `count`."""
    array = integers(name, value, *shapes)
    # Read as unsigned, a negative index is too large, which saves a pass.
    if array.size > 0 and (
        array.view(np.uint32).max() >= count
        if array.dtype == np.int32
        else array.min() < 0 or array.max() >= count
    ):
        where = np.unravel_index(((array < 0) | (array >= count)).argmax(), array.shape)
        raise ValueError(
            f"{name} must be at least 0 and below {count}, "
            f"but holds {array[where]} at [{', '.join(map(str, where))}]"
        )
    return plain(array, np.int32)


def narrowed(name: str, value: Array, *shapes: Shape) -> Indices:
    """Contiguous 32-bit indices, whose range is left to the solver."""
    array = integers(name, value, *shapes)
    if array.dtype != np.int32:
        return indices(name, array, 2**31, *shapes)
    return plain(array, np.int32)


def narrowed_at(library: ArrayLibrary, name: str, value: Array, *shapes: Shape) -> Array:
    """As `narrowed`, for NumPy or a library on a GPU."""
    own = NUMPY if library is NUMPY else library_of(value)
    if own.gpu is None:
        return library.from_host(narrowed(name, value, *shapes))
    array = own.adopt(name, value)
    check_shape(name, tuple(array.shape), *shapes)
    if not own.is_integer(array) and 0 not in array.shape:
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    if array.dtype != own.module.int32:  # What is out of range must stay so.
        array = own.contiguous(array, "int64").clip(-1, 2**31 - 1)
    return moved(own.contiguous(array, "int32"), library)


def writable(name: str, value: Array) -> None:
    if not library_of(value).is_plain(value):
        raise ValueError(f"in_place needs {name} to be a writable, C-ordered float64 array")


class Explained:
    """Puts the error of `check(arguments)`, if it has one, in place of a ValueError.

    A solver finds a bad index or value at no cost. Only then is its argument looked for.
    """

    def __init__(self, check: Callable[[Any], object], arguments: object) -> None:
        self._check, self._arguments = check, arguments

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, ValueError):
            try:
                self._check(self._arguments)
            except ValueError as cause:
                raise cause from None


def repeated(name: str, value: Array, count: int, shape: tuple[int, ...]) -> Floats:
    """`count` finite arrays of `shape`, or one that serves for all."""
    array = finite(name, reals(name, value, (count, *shape), shape))
    if array.ndim > len(shape):
        return array
    return np.ascontiguousarray(np.broadcast_to(array, (count, *shape)))


def integer(name: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {number}")
    return number


def number(name: str, value: Any) -> float:
    return float(reals(name, value, ()))


def finite_numbers(**values: Any) -> None:
    """None stands for a default."""
    for name, value in values.items():
        if value is not None:
            finite(name, reals(name, value, ()))


def flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer | None) or value not in (0, 1, None):
        raise TypeError(f"{name} must be True or False, not {type(value).__name__}")
    return bool(value)


def instance(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")


def function(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {type(value).__name__}")


def choice(name: str, value: object, *choices: str | None) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def file_name(name: str, path: PathLike, *, exists: bool = False) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{name} must be a path, not {type(path).__name__}")
    text = os.fsdecode(path)
    if not text or "\0" in text:
        raise ValueError(f"{name} must be a file's name, not {text!r}")
    if exists:
        os.stat(text)
    return text
