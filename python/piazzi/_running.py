"""The options that solves share, and the watching of one while it runs."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from . import _checks, _core
from ._results import Iteration

Loss: TypeAlias = Literal[
    "squared", "huber", "soft_l1", "cauchy", "arctan", "tukey", "geman_mcclure"
]


class Resources(TypedDict, total=False):
    device: Literal["auto", "cpu", "gpu", "opencl"]
    threads: int
    memory_limit: int  # Bytes.
    gpu_index: int
    many_solves: bool


class Limits(Resources, total=False):
    max_iterations: int
    time_limit_seconds: float
    progress: bool | None


class Watching(Limits, total=False):
    callback: Callable[[Iteration], object] | None


class Tuning(TypedDict, total=False):
    evaluate: Literal["auto", "host", "device"]
    linear_solver: Literal[
        "auto",
        "cgnr",
        "iterative_schur",
        "dense_schur",
        "sparse_schur",
        "dense_cholesky",
        "sparse_cholesky",
        "dense_qr",
    ]
    precision: Literal["auto", "mixed", "double"]
    ordering: Literal["auto", "amd", "metis"]
    polish: Literal["auto", "always", "never"]
    initial_radius: float
    constraint_tolerance: float
    linear_tolerance: float
    max_linear_iterations: int


class SolverOptions(Watching, Tuning, total=False):
    strategy: Literal["lm", "dogleg"]
    max_uphill_steps: int
    function_tolerance: float
    gradient_tolerance: float
    parameter_tolerance: float


def gpu_name(gpu_index: int = 0) -> str | None:
    """The name of the GPU that solves would use, or None if there is no usable one."""
    return _core.gpu_name({"gpu_index": gpu_index})


def release_resources() -> None:
    """Gives back the threads and the GPU memory that are kept for the next call."""
    _core.release_resources()


def _interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _line(step: Iteration) -> str:
    return f"iteration {step.number:3}  cost {step.cost:.8e}  {step.seconds:8.3f} s"


class Watcher:
    """Takes `callback` and `progress` out of the options, and serves them during a solve.

    The extension calls `on_iteration`, if there is one, after each iteration, and `on_tick` a few
    times a second.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        self._callback = options.pop("callback", None)
        self._progress = options.pop("progress", None)
        self._shown = 0
        self.has_callback = self._callback is not None
        if self.has_callback:
            _checks.function("callback", self._callback)
        if not (self._progress is None or isinstance(self._progress, int | np.bool_)):
            raise TypeError(f"progress must be True, False or None, not {self._progress!r}")
        self.on_iteration = self._iterate if self.has_callback or self._progress else None
        self.main_thread = threading.get_ident() == threading.main_thread().ident

    def _iterate(self, fields: tuple[Any, ...]) -> bool:
        step = Iteration(*fields)
        if self._progress:
            print(_line(step) + ("" if step.accepted else "  rejected"), flush=True)
        # Only True stops it, and not whatever else a callback's last call happened to return.
        answer = self._callback(step) if self.has_callback else None
        return answer is True or answer is np.True_

    def on_tick(self, fields: tuple[Any, ...]) -> None:
        if self._progress is None and not self.has_callback and _interactive():
            line = _line(Iteration(*fields))
            self._shown = len(line)
            print(line, end="\r", file=sys.stderr, flush=True)

    def __enter__(self) -> Watcher:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown > 0:
            print(" " * self._shown, end="\r", file=sys.stderr, flush=True)
