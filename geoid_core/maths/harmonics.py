"""Real spherical harmonics, in the order and signs that every 3D Gaussian viewer expects."""

import math

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.sphere import sphere_directions

CONSTANT = 0.5 / math.sqrt(math.pi)
"""A colour is 0.5 + CONSTANT × its first coefficient, plus the rest."""

Rest = Float[Tensor, "splats harmonics 3"]
"""The coefficients of degree 1 and above: 0, 3, 8 or 15 of them."""


def basis(directions: Float[Tensor, "splats 3"], count: int) -> Float[Tensor, "splats harmonics"]:
    """The first `count` functions after the constant."""
    x, y, z = directions.T.contiguous()
    terms = [(3 / 4, -y), (3 / 4, z), (3 / 4, -x)]
    if count > 3:
        xx, yy, zz = x * x, y * y, z * z
        terms += [(15 / 4, x * y), (15 / 4, -y * z), (5 / 16, 3 * zz - 1), (15 / 4, -x * z), (15 / 16, xx - yy)]
    if count > 8:
        terms += [(35 / 32, y * (yy - 3 * xx)), (105 / 4, x * y * z), (21 / 32, y * (1 - 5 * zz))]
        terms += [(7 / 16, z * (5 * zz - 3)), (21 / 32, x * (1 - 5 * zz)), (105 / 16, z * (xx - yy))]
        terms += [(35 / 32, x * (3 * yy - xx))]
    return torch.stack([math.sqrt(norm / math.pi) * term for norm, term in terms])[:count].T


def rotated(rest: Rest, rotation: Float[np.ndarray, "3 3"]) -> Rest:
    """Each degree is closed under rotation, so a least-squares fit on a few directions is exact."""
    if not rest.shape[1]:
        return rest
    directions = sphere_directions(64).double()
    before = basis(directions @ torch.tensor(rotation), rest.shape[1])
    return torch.linalg.lstsq(basis(directions, rest.shape[1]), before).solution.to(rest) @ rest
