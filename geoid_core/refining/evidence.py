"""A sample of surface points, each as several photos saw it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from geoid_core.fitting.views import TrainingView
from geoid_core.imaging import Mask, Planes, Rgb, box_max, box_mean, sample
from geoid_core.maths.colour import srgb_to_linear
from geoid_core.maths.depth import reproject
from geoid_core.optics.emitter import dot
from geoid_core.rendering.probes import LitProbes, Surroundings
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import GBuffer, draw

POINTS, LOOKS = 8000, 8
"""How many points, and how many photos of each."""
FEWEST_POINTS = 100
SAME_DEPTH = 0.012
"""A share of the depth."""
CONFIRMED = 0.03
"""The least mean confidence."""
CLIPPED = 0.98
SOLID = 0.7
GRAZING = 0.15
"""The cosine of the view. Normals are least sure where they matter most."""


class Shot(NamedTuple):
    """A training view and the scene as its camera sees it."""

    gbuffer: GBuffer
    surroundings: Surroundings
    photo: Rgb
    """Without the sRGB curve, but with the camera's shoulder and this photo's exposure."""
    is_clipped: Mask
    is_usable: Mask
    confidence: Planes
    """Stereo's, at any size. A blank backdrop can pass for a surface, but has none."""

    @staticmethod
    def of(view: TrainingView, gaussians: Gaussians, probes: LitProbes) -> "Shot":
        features = probes.surroundings(gaussians, view.camera.pose(gaussians.means).position)
        gbuffer = draw(gaussians, view.camera, features)
        is_usable = gbuffer.coverage[0] > SOLID
        if view.mask is not None:
            is_usable &= view.mask
        if view.sky is not None:
            is_usable &= view.sky < 8
        confidence = view.surface.confidence[None] if view.surface else gbuffer.coverage
        surroundings = Surroundings.unpack(gbuffer.colour / gbuffer.coverage.clamp(min=1e-6))
        return Shot(
            gbuffer, surroundings, srgb_to_linear(view.photo), view.photo.amax(0) > CLIPPED, is_usable, confidence
        )


@dataclass(frozen=True)
class Evidence:
    positions: Float[Tensor, "3 points"]
    normals: Float[Tensor, "3 points"]
    maps: Float[Tensor, "5 points"]
    bounce: Float[Tensor, "3 points"]
    """From the captured radiance of other surfaces. See `Surroundings`."""
    to_eye: Float[Tensor, "3 looks points"]
    photos: Float[Tensor, "3 looks points"]
    mirror_share: Float[Tensor, "1 looks points"]
    mirror_bounce: Float[Tensor, "3 looks points"]
    is_clipped: Float[Tensor, "looks points"]
    shot: Int[Tensor, "looks points"]
    """Which photo each look is from."""
    weights: Float[Tensor, "looks points"]
    """They sum to 1 for each point. A look that it lacks has 0."""

    def __len__(self) -> int:
        return self.positions.shape[1]


def pick_points(gbuffers: Sequence[GBuffer], generator: torch.Generator) -> Float[Tensor, "points 3"]:
    """At random pixels, so that surfaces count by how much they show."""
    points = torch.cat([each.positions[:, (each.coverage[0] > SOLID) & ~each.outlines].T for each in gbuffers])
    return points[torch.randperm(len(points), generator=generator)[: 2 * POINTS]]


def gather_evidence(points: Float[Tensor, "points 3"], shots: Iterator[Shot], generator: torch.Generator) -> Evidence:
    """Of those points that at least two photos show clearly."""
    seen, values = (torch.stack(part, -2) for part in zip(*(_look_at(points, shot) for shot in shots), strict=True))
    is_confirmed = (values[0] * seen).sum(0) > CONFIRMED * seen.sum(0)
    kept = ((seen.sum(0) >= 2) & is_confirmed).nonzero()[:POINTS, 0]
    seen, values = seen[:, kept], values[1:, :, kept]
    shuffled = seen + torch.rand(seen.shape, generator=generator).to(seen.device) / 2
    looks = shuffled.topk(min(LOOKS, len(seen)), 0).indices
    weights = F.normalize(seen.gather(0, looks), p=1, dim=0)
    values = values.gather(1, looks.expand(len(values), -1, -1))
    steady, to_eye, photos, mirror_share, mirror_bounce, is_clipped = values.split([11, 3, 3, 1, 3, 1])
    normals, maps, bounce = (steady * weights).sum(1).split([3, 5, 3])
    positions, normals = points[kept].T.contiguous(), F.normalize(normals, dim=0)
    return Evidence(
        positions, normals, maps, bounce, to_eye, photos, mirror_share, mirror_bounce, is_clipped[0], looks, weights
    )


def _look_at(points: Float[Tensor, "points 3"], shot: Shot) -> tuple[Tensor, Float[Tensor, "planes points"]]:
    gbuffer, around = shot.gbuffer, shot.surroundings
    uv, gap = reproject(points, gbuffer.camera, gbuffer.solid_depth)
    is_unclear = box_max((gbuffer.outlines | ~shot.is_usable)[None].float(), 1)
    # A little blur makes up for points that are not quite where the photos have them.
    photo, is_clipped = box_mean(shot.photo, 1), box_max(shot.is_clipped[None].float(), 1)
    steady = sample(torch.cat([gbuffer.surface_normals, gbuffer.maps, around.bounce]), uv)
    others = sample(torch.cat([photo, around.mirror_share, around.mirror_bounce, is_clipped, is_unclear]), uv)
    to_eye = F.normalize(gbuffer.camera.pose(points).position - points).T
    seen = (gap.abs() < SAME_DEPTH) & (others[-1] < 0.3) & (dot(steady[:3], to_eye) > GRAZING)
    return seen.float(), torch.cat([sample(shot.confidence, uv), steady, to_eye, others[:-1]]).nan_to_num(0, 0, 0)
