"""What four moments of depth say of the light that gets through (Peters and Klein 2015)."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.constants import constant

Moments = Float[Tensor, "4 *points"]

BIAS, BIAS_TOWARDS = 2e-6, (0, 0.375, 0, 0.375)
"""Rounding may leave moments that no distribution has. A little of a broad one mends them."""


class Blockers(NamedTuple):
    share: Tensor
    """The least share of the light that can have been stopped."""
    depth: Tensor
    """The mean depth of what stopped it."""


def powers_of(depth: Float[Tensor, "*points"]) -> Moments:
    square = depth.square()
    return torch.stack([depth, square, square * depth, square.square()])


def blockers_before(depth: Float[Tensor, "*points"], moments: Moments) -> Blockers:
    """Depths lie between −1 and 1. The moments are matched by three layers, of which one is at `depth`."""
    m1, m2, m3, m4 = moments.lerp(constant(BIAS_TOWARDS, moments).view(4, *[1] * depth.ndim), BIAS)

    # The other two are the roots of a quadratic, which a Cholesky solve of the moments' Hankel matrix gives.
    variance, covariance = (m2 - m1 * m1).clamp(min=1e-9), m3 - m1 * m2
    slope = covariance / variance
    remainder = (m4 - m2 * m2 - covariance * slope).clamp(min=1e-9)
    a = (depth * depth - m2 - slope * (depth - m1)) / remainder
    b = (depth - m1) / variance - slope * a
    c = 1 - b * m1 - a * m2
    q = -(b + (b * b - 4 * a * c).clamp(min=0).sqrt().copysign(b)) / 2
    first, second = q / a, c / q

    def weight_in_front(layer: Tensor, other: Tensor) -> Tensor:
        weight = (m2 - (depth + other) * m1 + depth * other) / ((layer - depth) * (layer - other))
        return (weight * (layer < depth)).nan_to_num(0, 0, 0).clamp(0, 1)

    first_weight, second_weight = weight_in_front(first, second), weight_in_front(second, first)
    share = first_weight + second_weight
    summed_depth = (first_weight * first + second_weight * second).nan_to_num(0)
    return Blockers(share.clamp(max=1), (summed_depth + 1e-3 * depth) / (share + 1e-3))
