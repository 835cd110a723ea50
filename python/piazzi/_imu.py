"""Sums an IMU's samples between two keyframes into one residual."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import _checks, _core
from ._checks import Array, Floats


@dataclass(frozen=True)
class ImuModel:
    """An IMU's noise densities, as data sheets give them, and gravity in the world's frame."""

    accelerometer_noise: float  # m / s^2 / sqrt(Hz)
    gyroscope_noise: float  # rad / s / sqrt(Hz)
    accelerometer_bias_walk: float  # m / s^3 / sqrt(Hz)
    gyroscope_bias_walk: float  # rad / s^2 / sqrt(Hz)
    gravity: tuple[float, float, float] = (0.0, 0.0, -9.80665)


class ImuPreintegration:
    """The motion that the samples since a keyframe add up to.

    A keyframe has three variables: the IMU's pose on "se3", its velocity in the world, and six
    biases, the accelerometer's first. Give this to `Problem.add_residual` with those of the first
    keyframe and then of the second. `bias` is the best estimate so far of the first one's biases.
    """

    def __init__(self, model: ImuModel, bias: Array = (0.0,) * 6) -> None:
        _checks.instance("model", model, ImuModel)
        *densities, gravity = vars(model).values()
        numbers = _checks.reals("model", [*densities, *gravity], (7,))
        self._core = _core.Imu(numbers, _checks.reals("bias", bias, (6,)))

    def add(self, acceleration: Array, angular_velocity: Array, seconds: Array) -> None:
        """Adds one sample, or (n, 3) of them, each the mean over an interval of `seconds`.

        An accelerometer at rest reads minus gravity. If any sample is refused, none is added.
        """
        forces = _checks.reals("acceleration", acceleration, ("n", 3), (3,))
        rates = _checks.reals("angular_velocity", angular_velocity, forces.shape)
        count = forces.size // 3
        intervals = _checks.reals("seconds", seconds, (count,), ())
        self._core.add(forces, rates, intervals if intervals.ndim else np.full(count, intervals))

    def predict(self, pose: Array, velocity: Array, bias: Array) -> tuple[Floats, Floats]:
        """The pose and the velocity that the samples lead to from the first keyframe's."""
        state = self._core.predict(
            _checks.reals("pose", pose, (7,)),
            _checks.reals("velocity", velocity, (3,)),
            _checks.reals("bias", bias, (6,)),
        )
        return state[:7], state[7:]
