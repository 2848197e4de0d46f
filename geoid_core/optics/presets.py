"""Environment maps that are made in code."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Plane, Rgb, size_of
from geoid_core.maths.panorama import texel_directions, texel_solid_angles


def preset(name: str, sun_elevation: float = 40) -> Rgb:
    """The sun and the studio's key light stand towards +X. Turn the light to move them."""
    size = 1024, 512
    directions = texel_directions(size)
    height = directions[..., 2]

    def colour(*rgb: float) -> Tensor:
        return torch.tensor(rgb)[:, None, None]

    def lamp(azimuth: float, elevation: float, radius: float, irradiance: Tensor) -> Rgb:
        a, e = math.radians(azimuth), math.radians(elevation)
        towards = torch.tensor([math.cos(e) * math.cos(a), math.cos(e) * math.sin(a), math.sin(e)])
        return disc_of_light(directions, towards, math.radians(radius)) * irradiance

    ground = torch.sigmoid(-60 * height)
    if name == "overcast":  # the CIE's standard sky: three times as bright overhead as at the horizon
        return torch.lerp(colour(0.96, 0.98, 1.03) * (1 + 2 * height.clamp(min=0)) / 3, colour(0.2, 0.2, 0.19), ground)
    if name == "sun":
        sky = torch.lerp(colour(0.36, 0.42, 0.5), colour(0.1, 0.2, 0.45), height.clamp(min=0).sqrt())
        # Low down, the sun shines through more air and reddens.
        air = 1 / max(math.sin(math.radians(sun_elevation)), 0.06)
        sun = lamp(0, sun_elevation, 1.2, 4 * torch.exp(-air * colour(0.03, 0.09, 0.2)))
        return torch.lerp(sky, colour(0.2, 0.18, 0.15), ground) + sun
    key, fill, rim = colour(2.6, 2.5, 2.3), colour(0.5, 0.55, 0.65), colour(1.0, 1.0, 1.05)
    return 0.07 + 0.04 * height + lamp(0, 42, 14, key) + lamp(115, 20, 24, fill) + lamp(-140, 50, 11, rim)


def disc_of_light(directions: Float[Tensor, "height width 3"], towards: Float[Tensor, "3"], radius: float) -> Plane:
    """A panorama of one disc with a soft edge, which gives an irradiance of 1."""
    disc = (6 * (1 - (directions - towards).norm(dim=-1) / radius)).clamp(0, 1)
    return disc / (disc * texel_solid_angles(size_of(disc))).sum()
