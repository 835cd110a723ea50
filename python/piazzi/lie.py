"""Rotations and rigid motions for residual functions, on plain or traced arrays.

The values of an element lie along the last axis, as they do in variables with that manifold, and
the other axes broadcast. A pose maps its own frame to the world. Derivatives are exact at the zero
rotation too.
"""

from __future__ import annotations

import numpy as np

from ._checks import Array

__all__ = ["SE2", "SE3", "SO3", "Group", "Sim3", "rotate"]


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(-1, keepdims=True)


def _joined(*parts: Array) -> Array:
    return np.concatenate(parts, axis=-1)


def _sinc_cos(square: Array) -> tuple[Array, Array]:
    """sin(x) / x and cos(x), from the square of x."""
    small = square < 1e-4
    x = np.sqrt(np.where(small, 1.0, square))
    return (
        np.where(small, 1 - square * (1 / 6 - square * (1 / 120 - square / 5040)), np.sin(x) / x),
        np.where(small, 1 - square * (1 / 2 - square * (1 / 24 - square / 720)), np.cos(x)),
    )


def _turn(imaginary: Array, real: Array, points: Array) -> Array:
    across = np.cross(2 * imaginary, points)
    return points + real * across + np.cross(imaginary, across)


def _half_turn(angle_axis: Array) -> tuple[Array, Array]:
    sinc, cosine = _sinc_cos(0.25 * _dot(angle_axis, angle_axis))
    return 0.5 * sinc * angle_axis, cosine


def _unit(quaternion: Array) -> tuple[Array, Array]:
    """Its imaginary and its real part."""
    q = np.asarray(quaternion)
    q = q / np.sqrt(_dot(q, q))
    return q[..., :3], q[..., 3:]


def rotate(angle_axis: Array, points: Array) -> Array:
    """Turns points about a vector whose length is the angle, as a BAL camera does."""
    return _turn(*_half_turn(np.asarray(angle_axis)), np.asarray(points))


class Group:
    """What the groups below have in common. They are used as they are, and have no instances."""

    @classmethod
    def compose(cls, a: Array, b: Array) -> Array:
        """a b, which applies b first."""
        raise NotImplementedError

    @classmethod
    def inverse(cls, a: Array) -> Array:
        """The element that undoes a."""
        raise NotImplementedError

    @classmethod
    def apply(cls, a: Array, points: Array) -> Array:
        """Moves points from the frame of a to the world."""
        raise NotImplementedError

    @classmethod
    def local(cls, a: Array, points: Array) -> Array:
        """Moves points from the world to the frame of a."""
        return cls.apply(cls.inverse(a), points)

    @classmethod
    def between(cls, a: Array, b: Array) -> Array:
        """b as it is seen from a: the inverse of a, times b."""
        return cls.compose(cls.inverse(a), b)


class SO3(Group):
    """Rotations of space, as quaternions (qx, qy, qz, qw). Their length does not matter."""

    @classmethod
    def exp(cls, tangent: Array) -> Array:
        """The rotation about a vector whose length is the angle."""
        return _joined(*_half_turn(np.asarray(tangent)))

    @classmethod
    def log(cls, a: Array) -> Array:
        """The inverse of `exp`, with an angle of at most pi."""
        imaginary, real = _unit(a)
        sign = np.where(real < 0, -1.0, 1.0)
        square = _dot(imaginary, imaginary)
        small = square < 1e-4
        sine = np.sqrt(np.where(small, 1.0, square))
        series = 1 + square * (1 / 6 + square * (3 / 40 + square * (5 / 112)))
        return 2 * sign * np.where(small, series, np.arctan2(sine, sign * real) / sine) * imaginary

    @classmethod
    def matrix(cls, a: Array) -> Array:
        """The 3 x 3 rotation matrix."""
        return np.stack([cls.apply(a, axis) for axis in np.eye(3)], axis=-1)

    @classmethod
    def compose(cls, a: Array, b: Array) -> Array:
        """a b, which applies b first."""
        (u, s), (v, t) = _unit(a), _unit(b)
        return _joined(s * v + t * u + np.cross(u, v), s * t - _dot(u, v))

    @classmethod
    def inverse(cls, a: Array) -> Array:
        """The rotation that undoes a."""
        return np.asarray(a) * [-1, -1, -1, 1]

    @classmethod
    def apply(cls, a: Array, points: Array) -> Array:
        """Turns points."""
        return _turn(*_unit(a), np.asarray(points))


class _Motion(Group):
    """A translation, and then a linear map of the group `_LINEAR`."""

    _SPACE = 3
    _LINEAR: type[Group]

    @classmethod
    def _parts(cls, a: Array) -> tuple[Array, Array]:
        a = np.asarray(a)
        return a[..., : cls._SPACE], a[..., cls._SPACE :]

    @classmethod
    def compose(cls, a: Array, b: Array) -> Array:
        position, linear = cls._parts(b)
        return _joined(cls.apply(a, position), cls._LINEAR.compose(cls._parts(a)[1], linear))

    @classmethod
    def inverse(cls, a: Array) -> Array:
        position, linear = cls._parts(a)
        return _joined(-cls._LINEAR.local(linear, position), cls._LINEAR.inverse(linear))

    @classmethod
    def apply(cls, a: Array, points: Array) -> Array:
        position, linear = cls._parts(a)
        return cls._LINEAR.apply(linear, points) + position

    # These two subtract positions first, and so lose nothing to the distance from the origin.
    @classmethod
    def local(cls, a: Array, points: Array) -> Array:
        position, linear = cls._parts(a)
        return cls._LINEAR.local(linear, points - position)

    @classmethod
    def between(cls, a: Array, b: Array) -> Array:
        position, linear = cls._parts(b)
        return _joined(cls.local(a, position), cls._LINEAR.between(cls._parts(a)[1], linear))


def _times(real: Array, imaginary: Array, points: Array) -> Array:
    """The product of complex numbers, with points of the plane as the second."""
    points = np.asarray(points)
    return real * points + imaginary * (points[..., ::-1] * [-1, 1])


class _SO2(Group):
    @classmethod
    def compose(cls, a: Array, b: Array) -> Array:
        return a + b

    @classmethod
    def inverse(cls, a: Array) -> Array:
        return -a

    @classmethod
    def apply(cls, a: Array, points: Array) -> Array:
        return _times(np.cos(a), np.sin(a), points)


class _ScaledSO3(Group):
    @classmethod
    def compose(cls, a: Array, b: Array) -> Array:
        return _joined(SO3.compose(a[..., :4], b[..., :4]), a[..., 4:] * b[..., 4:])

    @classmethod
    def inverse(cls, a: Array) -> Array:
        return _joined(SO3.inverse(a[..., :4]), 1 / a[..., 4:])

    @classmethod
    def apply(cls, a: Array, points: Array) -> Array:
        return a[..., 4:] * SO3.apply(a[..., :4], points)


class SE2(_Motion):
    """Rigid motions of the plane, as (x, y, angle)."""

    _SPACE, _LINEAR = 2, _SO2

    @classmethod
    def exp(cls, tangent: Array) -> Array:
        """Where a constant velocity (x, y, angle) leads in unit time."""
        velocity, angle = cls._parts(tangent)
        sinc, cosine = _sinc_cos(0.25 * angle * angle)
        return _joined(_times(sinc * cosine, 0.5 * angle * sinc * sinc, velocity), angle)

    @classmethod
    def log(cls, a: Array) -> Array:
        """The inverse of `exp`, with an angle from -pi to pi."""
        position, angle = cls._parts(a)
        angle = angle - 2 * np.pi * np.floor(angle / (2 * np.pi) + 0.5)
        sinc, cosine = _sinc_cos(0.25 * angle * angle)
        return _joined(_times(cosine / sinc, -0.5 * angle, position), angle)


class SE3(_Motion):
    """Rigid motions of space, as (x, y, z, qx, qy, qz, qw)."""

    _LINEAR = SO3

    @classmethod
    def exp(cls, tangent: Array) -> Array:
        """Where a constant velocity leads in unit time. Its linear part comes first."""
        velocity, turn = cls._parts(tangent)
        square = _dot(turn, turn)
        sinc, cosine = _sinc_cos(0.25 * square)
        small = square < 1e-2
        series = 1 / 6 - square * (1 / 120 - square * (1 / 5040 - square / 362880))
        third = np.where(small, series, (1 - sinc * cosine) / np.where(small, 1.0, square))
        across = np.cross(turn, velocity)
        return _joined(
            velocity + 0.5 * sinc * sinc * across + third * np.cross(turn, across), SO3.exp(turn)
        )

    @classmethod
    def log(cls, a: Array) -> Array:
        """The inverse of `exp`, with an angle of at most pi."""
        position, rotation = cls._parts(a)
        turn = SO3.log(rotation)
        square = _dot(turn, turn)
        sinc, cosine = _sinc_cos(0.25 * square)
        small = square < 1e-2
        series = 1 / 12 + square * (1 / 720 + square * (1 / 30240 + square / 1209600))
        second = np.where(small, series, (1 - cosine / sinc) / np.where(small, 1.0, square))
        across = np.cross(turn, position)
        return _joined(position - 0.5 * across + second * np.cross(turn, across), turn)


class Sim3(_Motion):
    """Similarities of space, as (x, y, z, qx, qy, qz, qw, scale)."""

    _LINEAR = _ScaledSO3
