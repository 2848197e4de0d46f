"""Linear light, the sRGB transfer curve (IEC 61966-2-1) tone curves and colour temperature."""

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

SRGB_OFFSET = 0.055
"""Above the toe, sRGB + offset is a pure power of linear light, so ratios of it are ratios of light."""
SRGB_GAMMA = 2.2
"""The plain power that is nearest to the curve."""
LUMINANCE = 0.2126, 0.7152, 0.0722
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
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
    return LUMINANCE[0] * linear[0] + LUMINANCE[1] * linear[1] + LUMINANCE[2] * linear[2]


def srgb_from_primaries(chromaticities: ArrayLike) -> Float[np.ndarray, "3 3"]:
    """From x and y of red, green, blue and white. White stays white, by Bradford's adaptation."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    primaries, white = np.stack([x, y, 1 - x - y])[:, :3], np.array([x[3], y[3], 1 - x[3] - y[3]]) / y[3]
    xyz_from_rgb = primaries * np.linalg.solve(primaries, white)
    if np.allclose(white, 1, atol=1e-3):  # CIE XYZ itself, whose white is no illuminant to adapt from
        return SRGB_FROM_XYZ @ xyz_from_rgb
    gains = (BRADFORD @ np.linalg.solve(SRGB_FROM_XYZ, np.ones(3))) / (BRADFORD @ white)
    return SRGB_FROM_XYZ @ np.linalg.solve(BRADFORD, gains[:, None] * BRADFORD) @ xyz_from_rgb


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
