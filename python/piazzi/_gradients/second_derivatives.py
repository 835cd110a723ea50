"""The second derivatives of a cost, on tensors.

At a minimum, the gradient g(x, p) of the cost by the variables x is 0, whatever the inputs p are.
So dx/dp is -H^-1 dg/dp, where H = dg/dx is the whole Hessian and not only J'J. For the gradient v
of some later function by x, that by p is then the derivative of -d . g by p, where H d = v.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from .. import _core
from .._array_libraries import library_of
from .._checks import Array
from .._trace.array import Traced
from .._trace.tape import Recording, Tape
from .._trace.tracing import record

# rho(s) for a scale of 1. They are those of loss.h.
_LOSSES: dict[str, Callable[[Array], Array]] = {
    "huber": lambda s: np.where(s > 1, 2 * np.sqrt(s) - 1, s),
    "soft_l1": lambda s: 2 * s / (np.sqrt(1 + s) + 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
    "tukey": lambda s: np.where(s > 1, 1 / 3, s * (1 - s + s * s / 3)),
    "geman_mcclure": lambda s: s / (1 + s),
}


def weighted_cost(squares: Array, weights: Array, loss: str, scale: float) -> Array:
    rho = squares if loss == "squared" else scale**2 * _LOSSES[loss](squares / scale**2)
    # A residual without weight may be undefined. If it is not, its weight has a gradient.
    return 0.5 * np.where((weights > 0) | np.isfinite(squares), weights * rho, 0).sum()


def replayed(recording: Recording, *arrays: Traced) -> Traced:
    """The values of a recording at the inputs in these arrays."""
    tape = arrays[0].tape
    return Traced(tape, tape.replay(recording, np.concatenate([each.nodes for each in arrays])))


class Curvature:
    """For a function f(steps, *arrays) of an item: the derivatives of d . df/dsteps at no step."""

    def __init__(
        self, function: Callable[..., Array], steps: Sequence[int], widths: Sequence[int]
    ) -> None:
        """`steps` and `widths` are the sizes of the rows of each step and of each array."""
        tape = Tape(None)
        self._steps, self._widths = len(steps), (*steps, *steps, *widths)
        inputs = [Traced(tape, tape.input((width,))) for width in self._widths]

        def run() -> Recording:
            return tape.finish(0, function(inputs[: len(steps)], *inputs[2 * len(steps) :]).nodes)

        self._recording = record(tape, function, run)
        self._maps: dict[tuple[int, ...], _core.Map] = {}

    def _map(self, wanted: tuple[int, ...]) -> _core.Map:
        if wanted not in self._maps:
            sizes, starts = np.array(self._widths, np.int32), np.cumsum([0, *self._widths])
            inputs = np.concatenate(
                [np.arange(starts[k], starts[k + 1], dtype=np.int32) for k in wanted]
            )
            self._maps[wanted] = self._recording.core.mixed_derivatives(
                int(starts[self._steps]), inputs, sizes[self._steps :], sizes[list(wanted)]
            )
        return self._maps[wanted]

    def __call__(
        self, count: int, inputs: Sequence[tuple[Any, Any]], by: Sequence[int] | None = None
    ) -> list[Any]:
        """By the arrays at those places, or else by the steps, which gives the Hessian times d.

        `inputs` are the directions and then the arrays, each with the indices of the items' rows or
        with None.
        """
        wanted = tuple(range(self._steps)) if by is None else tuple(2 * self._steps + k for k in by)
        first = inputs[0][0]
        library = library_of(first)
        outputs = [first.new_empty((count, self._widths[k])) for k in wanted]
        lent = [
            tuple(None if each is None else library.lend(each.contiguous()) for each in pair)
            for pair in inputs
        ]
        with library.queue() as queue:
            self._map(wanted).run(count, lent, [library.lend(each) for each in outputs], queue)
        return outputs


def as_tensor(array: Array, device: Any, dtype: Any = torch.float64) -> Any:
    """A copy, which later writes to the array do not change."""
    tensor = (
        torch.from_numpy(np.array(array))
        if isinstance(array, np.ndarray)
        else torch.from_dlpack(array).clone()
    )
    return tensor.to(device, dtype)
