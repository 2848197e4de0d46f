"""A light made ready for shading, once: its suns and lamps apart, and the sky blurred for every roughness."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Planes, Rgb, resize, size_of
from geoid_core.maths.colour import luminance
from geoid_core.maths.constants import constant
from geoid_core.maths.panorama import look_along, texel_directions, texel_solid_angles, to_uv
from geoid_core.maths.sphere import sphere_directions
from geoid_core.optics.emitter import DistantEmitter, Emitter, Vectors, dot
from geoid_core.optics.ggx import prefilter_kernel

LEVELS = 9
"""Of roughness, evenly spaced from 0 to 1."""
SIZE = 512, 256


class SourceKind(NamedTuple):
    """What counts as a source in a map: a cone of this radius that holds this share of all the light."""

    most: int
    cone_radius: float
    least_share: float


SUNS = SourceKind(most=2, cone_radius=math.radians(5), least_share=0.12)
SOFTBOXES = SourceKind(most=3, cone_radius=math.radians(27), least_share=0.08)


@dataclass(frozen=True)
class Light:
    """Its methods take and give directions in the scene's frame."""

    radiance: Rgb
    levels: Float[Tensor, "6 levels height width"]
    """The sky without the suns; then the softboxes' part of that."""
    suns_in_map: list[DistantEmitter]
    softboxes_in_map: list[DistantEmitter]
    map_from_scene: Float[np.ndarray, "3 3"] = field(default_factory=lambda: np.eye(3))
    lamps: tuple[Emitter, ...] = ()
    """In the scene's frame."""
    sky_is_dark: bool = False
    is_captured: bool = False
    """Whether it is the light of the photos. That lit a room's walls, where a new sky shines through them."""

    @staticmethod
    def from_map(radiance: Rgb, device: torch.device) -> "Light":
        sky, suns = _take_out(resize(radiance, SIZE), *SUNS)
        rest, softboxes = _take_out(sky, *SOFTBOXES)
        both = torch.cat([sky, sky - rest])
        levels = [both] + [resize(_convolve(both, level / (LEVELS - 1)), SIZE) for level in range(1, LEVELS)]
        return Light(radiance.to(device), torch.stack(levels, 1).to(device), suns, softboxes)

    @staticmethod
    def darkness(device: torch.device) -> "Light":
        black = torch.zeros(6, LEVELS, 1, 2, device=device)
        return Light(black[:3, 0], black, [], [], sky_is_dark=True)

    def turned(self, map_from_scene: Float[np.ndarray, "3 3"]) -> "Light":
        """From its first position. It takes its own lamps with it."""
        lamps = tuple(lamp.turned(map_from_scene.T) for lamp in self.lamps)
        return replace(self, map_from_scene=map_from_scene, lamps=lamps)

    @property
    def suns(self) -> list[DistantEmitter]:
        """Small and bright. They need sharp shadows and exact highlights, which no blurred map can give."""
        return [sun.turned(self.map_from_scene.T) for sun in self.suns_in_map]

    @property
    def emitters(self) -> list[Emitter]:
        """All that casts a sharp shadow."""
        return [*self.suns, *self.lamps]

    @property
    def softboxes(self) -> list[DistantEmitter]:
        """Broad and bright. They stay in the map, but on rough surfaces a round lobe misplaces their highlights."""
        return [softbox.turned(self.map_from_scene.T) for softbox in self.softboxes_in_map]

    def backdrop(self, directions: Vectors) -> Vectors:
        return look_along(self.radiance, self._in_map(directions))

    def blurred(
        self, directions: Vectors, roughness: Float[Tensor, "*points"] | float, less_softboxes: Tensor | None = None
    ) -> Vectors:
        """Mean radiance over a lobe, less the suns and that share of the softboxes. At roughness 1: irradiance / π."""
        uv = to_uv(self._in_map(directions))
        level = (uv.new_zeros(uv.shape[:-1]) + roughness * (LEVELS - 1) + 0.5) / LEVELS
        grid = 2 * torch.cat([uv, level[..., None]], -1) - 1
        levels = self.levels[None, : 3 if less_softboxes is None else 6]
        values = F.grid_sample(levels, grid.view(1, 1, 1, -1, 3), padding_mode="border", align_corners=False)
        values = values.view(-1, *uv.shape[:-1])
        if less_softboxes is None:
            return values
        sky, softboxes = values.chunk(2)
        return sky - less_softboxes * softboxes

    def auto_exposure(self) -> float:
        """In stops: what makes a white matte surface come out nearly white where it faces the most light."""
        normals = sphere_directions(128).T.to(self.radiance)
        unturned = self.turned(np.eye(3))
        lit = unturned.blurred(normals, 1.0)
        for sun in unturned.suns:
            incident = sun.incident(normals)
            lit += incident.irradiance * dot(incident.direction, normals).clamp(min=0) / math.pi
        brightest = float(luminance(lit).quantile(0.9))
        return math.log2(1.1 / brightest) if brightest > 0 else 0.0

    def _in_map(self, directions: Vectors) -> Float[Tensor, "*points 3"]:
        return (constant(self.map_from_scene, directions) @ directions.flatten(1)).view_as(directions).movedim(0, -1)


def _take_out(panorama: Rgb, most: int, cone_radius: float, least_share: float) -> tuple[Rgb, list[DistantEmitter]]:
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
        direction, irradiance = F.normalize(mean, dim=0).tolist(), (excess @ areas[cone]).tolist()
        sources.append(DistantEmitter(tuple(direction), tuple(irradiance), max(radius, 0.005)))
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
