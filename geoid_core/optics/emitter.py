"""The one question that every small source of light answers."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from jaxtyping import Float
from torch import Tensor

Vectors = Float[Tensor, "3 *points"]


class Incident(NamedTuple):
    """The light that would reach some points if nothing were in the way. Each field broadcasts against them."""

    direction: Vectors
    """Towards the source, of unit length."""
    distance: Tensor | float
    irradiance: Vectors
    """On a surface that faces the source."""
    angular_radius: Tensor | float


class Emitter(Protocol):
    def incident(self, positions: Vectors) -> Incident:
        """From where, how far and how bright, at these points?"""


@dataclass(frozen=True)
class DistantEmitter:
    """A disc on the sky."""

    direction: Float[Tensor, "3"]
    irradiance: Float[Tensor, "3"]
    angular_radius: float

    def to(self, device: torch.device) -> "DistantEmitter":
        return DistantEmitter(self.direction.to(device), self.irradiance.to(device), self.angular_radius)

    def incident(self, positions: Vectors) -> Incident:
        shape = 3, *[1] * (positions.ndim - 1)
        return Incident(self.direction.view(shape), math.inf, self.irradiance.view(shape), self.angular_radius)
