"""Linear light, the sRGB transfer curve (IEC 61966-2-1) tone curves and colour temperature."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

SRGB_OFFSET = 0.055
"""Above the toe, sRGB + offset is a pure power of linear light, so ratios of it are ratios of light."""
SRGB_GAMMA = 2.2
"""The plain power that is nearest to the curve."""
SRGB_FROM_XYZ = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])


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


def soft_shoulder(
    linear: Float[Tensor, "3 *shape"], knee: float = 0.6, whitening: float = 0.2
) -> Float[Tensor, "3 *shape"]:
    """A tone curve that leaves all below `knee` alone and rolls brighter colours off to white, keeping their hue."""
    peak = linear.amax(0).clamp(min=knee)
    mapped = 1 - (1 - knee) ** 2 / (peak + 1 - 2 * knee)
    return torch.lerp(linear * mapped / peak, mapped.expand_as(linear), 1 - 1 / (1 + whitening * (peak - mapped)))


def pbr_neutral(linear: Float[Tensor, "3 *shape"]) -> Float[Tensor, "3 *shape"]:
    """Khronos's PBR Neutral tone curve. It takes off the 4% that any surface reflects, so base colours show true."""
    darkest = linear.amin(0).clamp(max=0.08)
    return soft_shoulder(linear - (darkest - darkest**2 / 0.16), knee=0.76, whitening=0.15)


def with_shoulder(linear: Tensor, shoulder: Tensor | float) -> Tensor:
    """A phone's tone curve, which compresses highlights. It keeps black and white, and at 0 everything."""
    return linear * (1 + shoulder) / (1 + shoulder * linear)


def without_shoulder(toned: Tensor, shoulder: Tensor | float) -> Tensor:
    return toned / (1 + shoulder * (1 - toned.clamp(max=1)))


def temperature_colour(kelvin: float) -> Float[np.ndarray, "3"]:
    """A glowing body's linear colour, of luminance 1, where 6500 K is white."""
    colour = np.maximum(_planckian(kelvin) / _planckian(6500), 1e-3)
    return colour / float(luminance(torch.from_numpy(colour)))


def _planckian(t: float) -> Float[np.ndarray, "3"]:
    """By Krystek's fit of the Planckian locus (1985), in CIE 1960 coordinates."""
    u = (0.860117757 + 1.54118254e-4 * t + 1.28641212e-7 * t * t) / (1 + 8.42420235e-4 * t + 7.08145163e-7 * t * t)
    v = (0.317398726 + 4.22806245e-5 * t + 4.20481691e-8 * t * t) / (1 - 2.89741816e-5 * t + 1.61456053e-7 * t * t)
    return SRGB_FROM_XYZ @ [3 * u, 2 * v, 4 - u - 10 * v]
