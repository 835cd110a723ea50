"""PyTorch's gradients through a batch of fits."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from .._checks import Array
from .._trace.tape import Recording, UntraceableError
from .second_derivatives import Curvature, as_tensor, replayed, weighted_cost

if TYPE_CHECKING:
    from .._batch import Fits


class _Solution(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, x: Any, success: Any, recording: Recording, fits: Fits, *inputs: Any
    ) -> Any:
        """The inputs are the data, and then the weights, all as tensors."""
        free = success[:, None].expand(x.shape)
        for side in fits.bounds:
            free = free if side is None else free & (x != as_tensor(side, x.device))
        context.recording, context.settings = recording, fits.settings
        context.save_for_backward(x, free, *inputs)
        return x.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        x, free, *inputs = context.saved_tensors
        recording, settings, (count, size) = context.recording, context.settings, x.shape
        residuals = len(recording.values)
        *data, weights = (each.detach().to(x) for each in inputs)
        data = [each.reshape(count, math.prod(each.shape[1:])) for each in data]
        data += [] if recording.captured is None else [as_tensor(recording.captured, x.device)]
        first = torch.zeros(count, dtype=torch.int32, device=x.device)
        weights = weights.reshape(-1, residuals)
        arrays = [
            (x, None),
            *((each, None) for each in data),
            (weights, first if len(weights) == 1 else None),
        ]

        def cost(steps: list[Array], values: Array, *rest: Array) -> Array:
            squares = replayed(recording, values + steps[0], *rest[:-1]) ** 2
            return weighted_cost(squares, rest[-1], settings["loss"], settings["loss_scale"])

        curvature = Curvature(cost, [size], [array.shape[1] for array, _ in arrays])
        units = torch.eye(size, dtype=x.dtype, device=x.device)
        hessian = torch.stack([curvature(count, [(unit, first), *arrays])[0] for unit in units], 1)
        hessian = torch.where(free[:, None] & free[..., None], hessian, units)
        # A parameter without effect has no gradient, and must not spoil those of the others.
        hessian += units * (hessian.diagonal(dim1=1, dim2=2) == 0)[..., None]
        direction, singular = torch.linalg.solve_ex(hessian, torch.where(free, -gradient, 0))
        known = (free.any(1) & (singular == 0))[:, None]

        places = [*range(1, len(inputs)), len(arrays) - 1]
        needs = context.needs_input_grad[4:]
        found = iter(
            curvature(
                count,
                [(direction, None), *arrays],
                [k for k, need in zip(places, needs, strict=True) if need],
            )
        )

        def shaped(like: Any) -> Any:
            rows = torch.where(known, next(found), 0)
            return (
                (rows if rows.numel() == like.numel() else rows.sum(0)).reshape(like.shape).to(like)
            )

        return (
            None,
            None,
            None,
            None,
            *(shaped(each) if need else None for each, need in zip(inputs, needs, strict=True)),
        )


def attach(
    x: Array,
    success: Array,
    traced: Recording | UntraceableError,
    fits: Fits,
    data: list[Array],
    weights: Array,
) -> Array:
    """The solution as a function of the data and the weights. A failed fit has no gradient."""
    if not isinstance(traced, Recording):
        raise ValueError(f"gradients need a trace of fun, but {traced}")
    weights = np.ones(len(traced.values)) if weights is None else weights
    tensors = (
        each if torch.is_tensor(each) else torch.tensor(np.array(each, float))
        for each in (*data, weights)
    )
    return _Solution.apply(x, success, traced, fits, *tensors)
