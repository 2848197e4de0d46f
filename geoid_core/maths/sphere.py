"""Directions that cover the sphere."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor


def sphere_directions(count: int) -> Float[Tensor, "count 3"]:
    """Evenly spread, on a Fibonacci spiral."""
    index = torch.arange(count, dtype=torch.float64) + 0.5
    z, angle = 1 - 2 * index / count, index * math.pi * (3 - math.sqrt(5))
    return F.normalize(torch.stack([(1 - z * z).sqrt() * angle.cos(), (1 - z * z).sqrt() * angle.sin(), z], 1)).float()
