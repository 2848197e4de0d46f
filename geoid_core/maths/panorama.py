"""Equirectangular pictures, as in Blender: the top row is +Z, the centre looks along +X, three quarters along −Y."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Planes, Size, pixel_centres, sample

Directions = Float[Tensor, "*points 3"]


def texel_directions(size: Size) -> Float[Tensor, "height width 3"]:
    u, v = pixel_centres(size).unbind(-1)
    azimuth, polar = (0.5 - u) * 2 * math.pi, v * math.pi
    return torch.stack([polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin(), polar.cos()], -1)


def texel_solid_angles(size: Size) -> Float[Tensor, "height width"]:
    bands = -torch.linspace(0, math.pi, size[1] + 1, dtype=torch.float64).cos().diff()
    return (bands * 2 * math.pi / size[0]).float()[:, None].expand(-1, size[0])


def to_uv(directions: Directions) -> Float[Tensor, "*points 2"]:
    """The directions may have any length."""
    x, y, z = directions.movedim(-1, 0).contiguous()
    # Straight up or down there is no azimuth, and without this no finite gradient.
    x = torch.where(x.abs() + y.abs() < 1e-9, 1e-9, x)
    azimuth = torch.atan2(y, x)
    polar = torch.atan2((x * x + y * y).sqrt(), z)
    return torch.stack([0.5 - azimuth / (2 * math.pi), polar / math.pi], -1)


def look_along(panorama: Planes, directions: Directions) -> Float[Tensor, "planes *points"]:
    return sample(panorama, to_uv(directions))
