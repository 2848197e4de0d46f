"""An environment map made ready for shading, once: its suns apart, and the rest blurred for every roughness."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Planes, Rgb, resize, size_of
from geoid_core.maths.colour import luminance
from geoid_core.maths.panorama import look_along, texel_directions, texel_solid_angles, to_uv
from geoid_core.maths.sphere import sphere_directions
from geoid_core.optics.brdf import prefilter_kernel

LEVELS = 9
"""Of roughness, evenly spaced from 0 to 1."""
SIZE = 512, 256
SUNS, LAMPS = (2, math.radians(5), 0.12), (3, math.radians(27), 0.08)
"""How many sources of each kind there may be: cones of this radius that hold this share of the light."""

Vectors = Float[Tensor, "3 *points"]


@dataclass(frozen=True)
class Source:
    direction: Float[Tensor, "3"]
    irradiance: Float[Tensor, "3"]
    radius: float


@dataclass(frozen=True)
class Light:
    """Its methods take and give directions in the scene's frame."""

    radiance: Rgb
    levels: Float[Tensor, "6 levels height width"]
    """The sky without the suns; then the lamps' part of that."""
    suns_in_map: list[Source]
    lamps_in_map: list[Source]
    map_from_scene: Float[Tensor, "3 3"]

    @staticmethod
    def from_map(radiance: Rgb, device: torch.device) -> "Light":
        sky, suns = _take_out(resize(radiance, SIZE), *SUNS)
        rest, lamps = _take_out(sky, *LAMPS)
        both = torch.cat([sky, sky - rest])
        levels = [both] + [resize(_convolve(both, level / (LEVELS - 1)), SIZE) for level in range(1, LEVELS)]
        return Light(radiance.to(device), torch.stack(levels, 1).to(device), suns, lamps, torch.eye(3, device=device))

    def turned(self, map_from_scene: Float[np.ndarray, "3 3"]) -> "Light":
        return replace(self, map_from_scene=self.radiance.new_tensor(map_from_scene))

    @property
    def suns(self) -> list[Source]:
        """Small and bright. They need sharp shadows and exact highlights, which no blurred map can give."""
        return list(map(self._in_scene, self.suns_in_map))

    @property
    def lamps(self) -> list[Source]:
        """Broad and bright. They stay in the map, but on rough surfaces a round lobe misplaces their highlights."""
        return list(map(self._in_scene, self.lamps_in_map))

    def backdrop(self, directions: Vectors) -> Vectors:
        return look_along(self.radiance, self._in_map(directions))

    def blurred(
        self, directions: Vectors, roughness: Float[Tensor, "*points"] | float, less_lamps: Tensor | None = None
    ) -> Vectors:
        """Mean radiance over a lobe, without the suns or that share of the lamps. Roughness 1 is irradiance / π."""
        uv = to_uv(self._in_map(directions))
        grid = 2 * F.pad(uv, (0, 1)) - 1
        grid[..., 2] = (2 * roughness * (LEVELS - 1) + 1) / LEVELS - 1
        levels = self.levels[None, : 3 if less_lamps is None else 6]
        values = F.grid_sample(levels, grid.view(1, 1, 1, -1, 3), padding_mode="border", align_corners=False)
        values = values.view(-1, *uv.shape[:-1])
        return values if less_lamps is None else values[:3] - less_lamps * values[3:]

    def auto_exposure(self) -> float:
        """In stops: what makes a white matte surface come out nearly white where it faces the most light."""
        normals = sphere_directions(128).T.to(self.radiance)
        unturned = self.turned(np.eye(3))
        lit = unturned.blurred(normals, 1.0)
        for sun in unturned.suns:
            lit += sun.irradiance[:, None] * (sun.direction @ normals).clamp(min=0) / math.pi
        brightest = float(luminance(lit).quantile(0.9))
        return math.log2(1.1 / brightest) if brightest > 0 else 0.0

    def _in_scene(self, source: Source) -> Source:
        direction, irradiance = (vector.to(self.radiance) for vector in (source.direction, source.irradiance))
        return Source(direction @ self.map_from_scene, irradiance, source.radius)

    def _in_map(self, directions: Vectors) -> Float[Tensor, "*points 3"]:
        return (self.map_from_scene @ directions.flatten(1)).view_as(directions).movedim(0, -1)


def _take_out(panorama: Rgb, most: int, cone_radius: float, least_share: float) -> tuple[Rgb, list[Source]]:
    """What stands out above its surroundings, brightest first, and the panorama without it."""
    directions, areas, rest = texel_directions(SIZE), texel_solid_angles(SIZE), panorama.clone()
    total, sources = (luminance(rest) * areas).sum(), []
    for _ in range(most):
        blurred = luminance(_convolve(rest, 0.55 * math.sqrt(cone_radius)))
        nearby = directions @ texel_directions(size_of(blurred)).view(-1, 3)[blurred.argmax()]
        cone = nearby > math.cos(cone_radius)
        around = rest[:, ~cone & (nearby > math.cos(1.5 * cone_radius))].median(1, keepdim=True).values
        excess = (rest[:, cone] - around).clamp(min=0)
        power = (luminance(excess) * areas[cone]).double()
        if power.sum() <= least_share * total:
            break
        mean = power @ F.normalize(directions[cone].double()) / power.sum()
        radius = 2 * math.sqrt(max(1 - float(mean.norm()), 0))  # of the even disc whose mean is as long
        sources.append(Source(F.normalize(mean, dim=0).float(), excess @ areas[cone], max(radius, 0.005)))
        rest[:, cone] = rest[:, cone].minimum(around)
    return rest, sources


def _convolve(panorama: Planes, roughness: float) -> Planes:
    """Exact on the sphere: between any two rows, the blur is a circular convolution along them."""
    size = (256, 128) if roughness < 0.3 else (128, 64)
    directions, areas = texel_directions(size), texel_solid_angles(size)
    kernel = prefilter_kernel(torch.einsum("oc,iwc->oiw", directions[:, 0], directions), roughness) * areas
    spectrum = torch.fft.rfft(kernel / kernel.sum((1, 2), keepdim=True))
    small = F.adaptive_avg_pool2d(panorama, size[::-1])
    return torch.fft.irfft(torch.einsum("oif,cif->cof", spectrum, torch.fft.rfft(small))).clamp(min=0)
