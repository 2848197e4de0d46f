"""An environment map made ready for shading, once: its suns apart, and the rest blurred for every roughness."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.colour import luminance
from geoid_core.imaging import Rgb, resize
from geoid_core.panorama import look_along, texel_directions, texel_solid_angles, to_uv
from geoid_core.shading.brdf import prefilter_kernel
from geoid_core.splat.harmonics import sphere_directions

LEVELS = 9
"""Of roughness, evenly spaced from 0 to 1."""
SIZE = 512, 256
MOST_SUNS, SUN_RADIUS, SUN_SHARE = 2, math.radians(5), 0.12
"""A sun is a cone of this radius that holds this share of all the light."""

Vectors = Float[Tensor, "3 *points"]


@dataclass(frozen=True)
class Sun:
    direction: Float[Tensor, "3"]
    irradiance: Float[Tensor, "3"]
    radius: float


@dataclass(frozen=True)
class Light:
    """Its methods take and give directions in the scene's frame."""

    radiance: Rgb
    levels: Float[Tensor, "3 levels height width"]
    """Without the suns."""
    suns_in_map: tuple[Sun, ...]
    map_from_scene: Float[Tensor, "3 3"]

    @staticmethod
    def from_map(radiance: Rgb, device: torch.device) -> "Light":
        sky, suns = _take_out_suns(resize(radiance, SIZE).clone())
        blurred = [resize(_convolve(sky, level / (LEVELS - 1)), SIZE) for level in range(1, LEVELS)]
        suns = [Sun(sun.direction.to(device), sun.irradiance.to(device), sun.radius) for sun in suns]
        levels = torch.stack([sky, *blurred], 1)
        return Light(radiance.to(device), levels.to(device), tuple(suns), torch.eye(3, device=device))

    def turned(self, map_from_scene: Float[np.ndarray, "3 3"]) -> "Light":
        return replace(self, map_from_scene=self.radiance.new_tensor(map_from_scene))

    @property
    def suns(self) -> list[Sun]:
        return [replace(sun, direction=sun.direction @ self.map_from_scene) for sun in self.suns_in_map]

    def backdrop(self, directions: Vectors) -> Vectors:
        return look_along(self.radiance, self._in_map(directions))

    def blurred(self, directions: Vectors, roughness: Float[Tensor, "*points"] | float) -> Vectors:
        """The mean radiance over a lobe, without the suns. At roughness 1 it is irradiance / π."""
        uv = to_uv(self._in_map(directions))
        grid = 2 * F.pad(uv, (0, 1)) - 1
        grid[..., 2] = (2 * roughness * (LEVELS - 1) + 1) / LEVELS - 1
        values = F.grid_sample(self.levels[None], grid.view(1, 1, 1, -1, 3), padding_mode="border", align_corners=False)
        return values.view(3, *uv.shape[:-1])

    def auto_exposure(self) -> float:
        """In stops: what makes a white matte surface come out nearly white where it faces the most light."""
        normals = sphere_directions(128).T.to(self.radiance)
        unturned = self.turned(np.eye(3))
        lit = unturned.blurred(normals, 1.0)
        for sun in unturned.suns:
            lit += sun.irradiance[:, None] * (sun.direction @ normals).clamp(min=0) / math.pi
        brightest = float(luminance(lit).quantile(0.9))
        return math.log2(1.1 / brightest) if brightest > 0 else 0.0

    def _in_map(self, directions: Vectors) -> Float[Tensor, "*points 3"]:
        return (self.map_from_scene @ directions.flatten(1)).view_as(directions).movedim(0, -1)


def _take_out_suns(sky: Rgb) -> tuple[Rgb, list[Sun]]:
    """A small bright source needs a sharp shadow and an exact highlight, which no blurred map can give."""
    directions, areas = texel_directions(SIZE), texel_solid_angles(SIZE)
    total, suns = (luminance(sky) * areas).sum(), []
    for _ in range(MOST_SUNS):
        peak = luminance(_convolve(sky, 0.17)).argmax()
        nearby = directions @ texel_directions((256, 128)).view(-1, 3)[peak]
        cone = nearby > math.cos(SUN_RADIUS)
        around = sky[:, ~cone & (nearby > math.cos(1.5 * SUN_RADIUS))].median(1, keepdim=True).values
        excess = (sky[:, cone] - around).clamp(min=0)
        power = luminance(excess) * areas[cone]
        if power.sum() <= SUN_SHARE * total:
            break
        mean = power.double() @ F.normalize(directions[cone].double()) / power.double().sum()
        radius = 2 * math.sqrt(max(1 - float(mean.norm()), 0))  # of the even disc whose mean is as long
        suns.append(Sun(F.normalize(mean, dim=0).float(), excess @ areas[cone], max(radius, 0.005)))
        sky[:, cone] = sky[:, cone].minimum(around)
    return sky, suns


def _convolve(panorama: Rgb, roughness: float) -> Rgb:
    """Exact on the sphere: between any two rows, the blur is a circular convolution along them."""
    size = (256, 128) if roughness < 0.3 else (128, 64)
    directions, areas = texel_directions(size), texel_solid_angles(size)
    kernel = prefilter_kernel(torch.einsum("oc,iwc->oiw", directions[:, 0], directions), roughness) * areas
    spectrum = torch.fft.rfft(kernel / kernel.sum((1, 2), keepdim=True))
    small = F.adaptive_avg_pool2d(panorama, size[::-1])
    return torch.fft.irfft(torch.einsum("oif,cif->cof", spectrum, torch.fft.rfft(small))).clamp(min=0)
