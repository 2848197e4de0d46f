"""Small sources of light, and the one question that they all answer. They are plain numbers, so they can be keys."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.constants import constant

Vectors = Float[Tensor, "3 *points"]
Triple = tuple[float, ...]
Rotation = Float[np.ndarray, "3 3"]


class Incident(NamedTuple):
    """The light that would reach some points if nothing were in the way. Each field broadcasts against them."""

    direction: Vectors
    """Towards the source, of unit length."""
    distance: Tensor | float
    irradiance: Vectors
    """On a surface that faces the source."""
    angular_radius: Tensor | float


class Place(NamedTuple):
    """All that an emitter's shadow map depends on."""

    vector: Triple
    """A position, or the direction of a distant source."""
    is_distant: bool


@dataclass(frozen=True)
class DistantEmitter:
    """A disc on the sky."""

    direction: Triple
    strength: Triple
    """Its irradiance."""
    radius: float
    """In radians."""

    @property
    def place(self) -> Place:
        return Place(self.direction, is_distant=True)

    def turned(self, rotation: Rotation) -> "DistantEmitter":
        return replace(self, direction=tuple(rotation @ self.direction))

    def incident(self, positions: Vectors) -> Incident:
        """From where, how far and how bright, at these points?"""
        return Incident(column(self.direction, positions), math.inf, column(self.strength, positions), self.radius)


@dataclass(frozen=True)
class PointEmitter:
    """A ball that shines every way."""

    position: Triple
    strength: Triple
    """Its irradiance one unit away."""
    radius: float

    @property
    def place(self) -> Place:
        return Place(self.position, is_distant=False)

    def turned(self, rotation: Rotation) -> "PointEmitter":
        return replace(self, position=tuple(rotation @ self.position))

    def incident(self, positions: Vectors) -> Incident:
        offset = column(self.position, positions) - positions
        squared_distance = dot(offset, offset).clamp(min=1e-12)
        distance = squared_distance.sqrt()
        direction = offset / distance
        irradiance = column(self.strength, positions) * self._falloff(direction, squared_distance)
        return Incident(direction, distance, irradiance, (self.radius / distance).clamp(max=1))

    def _falloff(self, direction: Vectors, squared_distance: Tensor) -> Tensor:
        return 1 / squared_distance.clamp(min=self.radius**2)


@dataclass(frozen=True)
class SpotEmitter(PointEmitter):
    axis: Triple
    inner_angle: float
    outer_angle: float
    """In radians from the axis. The light fades evenly between the two."""

    def _falloff(self, direction: Vectors, squared_distance: Tensor) -> Tensor:
        angle = (-dot(column(self.axis, direction), direction)).clamp(-1, 1).acos()
        in_the_cone = (self.outer_angle - angle) / max(self.outer_angle - self.inner_angle, 1e-3)
        return in_the_cone.clamp(0, 1) * super()._falloff(direction, squared_distance)


@dataclass(frozen=True)
class PanelEmitter(PointEmitter):
    """A flat lamp that shines from one side. It lights as the disc of its area does."""

    axis: Triple

    def _falloff(self, direction: Vectors, squared_distance: Tensor) -> Tensor:
        cosine = -dot(column(self.axis, direction), direction)
        return cosine.clamp(min=0) / (squared_distance + self.radius**2)


Emitter = DistantEmitter | PointEmitter


def column(values: Triple, like: Vectors) -> Vectors:
    """One vector, to broadcast against many."""
    return constant(values, like).view(3, *[1] * (like.ndim - 1))


def dot(a: Vectors, b: Vectors) -> Float[Tensor, "*points"]:
    return (a[0] * b[0]).addcmul(a[1], b[1]).addcmul(a[2], b[2])
