"""Real spherical harmonics, in the order and signs that every 3D Gaussian viewer expects."""

import math
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.constants import constant
from geoid_core.maths.sphere import sphere_directions

CONSTANT = 0.5 / math.sqrt(math.pi)
"""A colour is 0.5 + CONSTANT × its first coefficient, plus the rest."""

Rest = Float[Tensor, "splats harmonics 3"]
"""The coefficients of degree 1 and above: 0, 3, 8 or 15 of them."""


_SQUARED_NORMS = (
    *(3 / 4, 3 / 4, 3 / 4),
    *(15 / 4, 15 / 4, 5 / 16, 15 / 4, 15 / 16),
    *(35 / 32, 105 / 4, 21 / 32, 7 / 16, 21 / 32, 105 / 16, 35 / 32),
)
NORMS = np.sqrt(np.array(_SQUARED_NORMS) / math.pi)


def polynomials(x: Any, y: Any, z: Any) -> tuple:
    """The functions after the constant, before their NORMS. It takes tensors, and the CPU's kernel compiles it too."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        -y, z, -x,
        x * y, -y * z, 3 * zz - 1, -x * z, xx - yy,
        y * (yy - 3 * xx), x * y * z, y * (1 - 5 * zz), z * (5 * zz - 3),
        x * (1 - 5 * zz), z * (xx - yy), x * (3 * yy - xx),
    )  # fmt: skip


def basis(directions: Float[Tensor, "splats 3"], count: int) -> Float[Tensor, "splats harmonics"]:
    """The first `count` functions after the constant."""
    terms = polynomials(*directions.T.contiguous())[:count]
    return torch.stack(terms, 1) * constant(NORMS[:count], directions)


def rotated(rest: Rest, rotation: Float[np.ndarray, "3 3"]) -> Rest:
    """Each degree is closed under rotation, so a least-squares fit on a few directions is exact."""
    if not rest.shape[1]:
        return rest
    directions = sphere_directions(64).double()
    before = basis(directions @ torch.tensor(rotation), rest.shape[1])
    return torch.linalg.lstsq(basis(directions, rest.shape[1]), before).solution.to(rest) @ rest
