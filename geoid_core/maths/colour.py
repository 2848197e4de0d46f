"""Linear light, the sRGB transfer curve (IEC 61966-2-1) and the tone curve."""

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


def luminance(linear: Float[Tensor, "3 *shape"]) -> Float[Tensor, "*shape"]:
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def soft_shoulder(linear: Float[Tensor, "3 *shape"], knee: float = 0.6) -> Float[Tensor, "3 *shape"]:
    """A tone curve that leaves all below `knee` alone and rolls brighter colours off to white, keeping their hue."""
    peak = linear.amax(0).clamp(min=knee)
    mapped = 1 - (1 - knee) ** 2 / (peak + 1 - 2 * knee)
    return torch.lerp(linear * mapped / peak, mapped.expand_as(linear), 1 - 1 / (1 + 0.2 * (peak - mapped)))
