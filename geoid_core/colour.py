"""The sRGB transfer curve (IEC 61966-2-1)."""

import torch
from jaxtyping import Float
from torch import Tensor

SRGB_OFFSET = 0.055
"""Above the toe, sRGB + offset is a pure power of linear light, so ratios of it are ratios of light."""


def srgb_to_linear(srgb: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    curve = ((srgb.clamp(min=0.04045) + SRGB_OFFSET) / (1 + SRGB_OFFSET)) ** 2.4
    return torch.where(srgb <= 0.04045, srgb / 12.92, curve)


def linear_to_srgb(linear: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Clips to 0..1."""
    linear = linear.clamp(0, 1)
    curve = (1 + SRGB_OFFSET) * linear.clamp(min=0.0031308) ** (1 / 2.4) - SRGB_OFFSET
    return torch.where(linear <= 0.0031308, linear * 12.92, curve)
