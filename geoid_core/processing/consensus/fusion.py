"""Dense consensus, and the edge-aware correction that pulls a view to it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Plane, Planes, Rgb, box_mean, sample
from geoid_core.maths.camera import Camera
from geoid_core.maths.colour import SRGB_OFFSET
from geoid_core.maths.depth import reproject
from geoid_core.maths.filters import smooth_along_edges
from geoid_core.maths.materials import CHANNELS, Maps, from_additive, to_additive
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.geometry.depth import ViewGeometry
from geoid_core.processing.geometry.verify import ROUGH_TOLERANCE

NEAR_PARTNERS, FAR_PARTNERS = 4, 10
MAPS_AT_ONCE = 80
"""Fusing one view takes as much memory as this many copies of its maps."""
SHARPEN = 0.5
OUTLIER_SCALE = {"albedo": 0.12, "roughness": 0.4, "metallicity": 0.4}
"""A view this far from the others' mean counts half. Albedo has true outliers, in highlights; the rest, only noise."""
DRIFT = 0.3
"""How much a model's log albedo commonly drifts between views."""
BROAD_REACH, FINE_REACH = 0.08, 0.008
"""Of the two smoothings, as shares of the long side."""
BROAD_EVIDENCE, FINE_EVIDENCE = 0.02, 0.05
"""The mean weight of the targets around a pixel at which half of the change is made."""
EDGE = 0.06
OTHER_SURFACE = 0.2
"""A difference between two photos that exposure alone does not make."""


class Observation(NamedTuple):
    camera: Camera
    geometry: ViewGeometry
    photo: Rgb
    maps: Maps
    """Like the photo, at the size of the depth map."""


class Correction(NamedTuple):
    change: Maps
    """To be added to `to_additive(maps)`."""
    trust: Plane
    """0..1: how much evidence stands behind it."""


def choose_partners(neighbours: list[int], turn: int) -> list[int]:
    """The nearest views see most of the same. Distant ones, new each turn, carry agreement round the scene."""
    near, far = neighbours[:NEAR_PARTNERS], neighbours[NEAR_PARTNERS:]
    stride = max(-(-len(far) // FAR_PARTNERS), 1)
    return near + far[turn % stride :: stride]


def dense_consensus(view: Observation, others: Sequence[Observation]) -> Targets:
    """For each pixel with depth, a robust mean over the views that see its point."""
    known = view.geometry.confidence > 0
    points = view.camera.local_points(view.geometry.depth)[known]
    own = to_additive(view.maps)
    opinions, weights = [own[:, known]], [torch.ones(len(points))]
    # Stereo swells an object over the plain wall or sky beside it. There, a view that sees another colour has no vote.
    colour, plain = view.photo[:, known], 1 / (1 + (_detail(view.photo).abs().mean(0)[known] / 0.02) ** 2)
    for other in others:
        uv, gap = reproject(points, other.camera.seen_from(view.camera), other.geometry.depth)
        seen = sample(torch.cat([_sharpened(other.maps[:3]), other.maps[3:], other.geometry.confidence[None]]), uv)
        opinions.append(to_additive(seen[:5]))
        unlike = plain * ((sample(other.photo, uv) - colour).square_().mean(0) / OTHER_SURFACE**2) ** 2
        weights.append((gap.abs() < ROUGH_TOLERANCE) * seen[5].clamp(min=0).sqrt() / (1 + unlike))
    stacked, votes = torch.stack(opinions), torch.stack(weights)[:, None]
    own[:, known] = torch.cat(
        [_robust_mean(stacked[:, CHANNELS[name]], votes, scale) for name, scale in OUTLIER_SCALE.items()]
    )
    weight = torch.zeros_like(view.geometry.confidence)
    weight[known] = view.geometry.confidence[known].sqrt() * (1 - 1 / votes.sum(0)[0])
    return Targets(from_additive(own), weight[None])


def correct(maps: Maps, targets: Targets, photo: Rgb) -> Correction:
    """The difference to the targets, smoothed along edges. The view keeps its detail, and far from evidence, all."""
    wanted, long_side = to_additive(targets.maps) - to_additive(maps), max(maps.shape[1:])
    guide = torch.cat([photo, maps[:3], maps[3:] / 2])
    # A difference far beyond the usual drift may be a false match, and would paint a blotch. It counts only on a
    # surface whose depth is sure all round.
    sureness = smooth_along_edges(targets.weight, guide, BROAD_REACH * long_side, 4 * EDGE)
    plausible = DRIFT * (1 + 8 * sureness**6)
    weight = targets.weight / (1 + (wanted[:3].square().mean(0) / plausible**2) ** 3)
    weighted = torch.cat([wanted * weight, weight])

    total, evidence = smooth_along_edges(weighted, guide, BROAD_REACH * long_side, EDGE).split([5, 1])
    broad, trust = total / (evidence + BROAD_EVIDENCE), (evidence / (evidence + BROAD_EVIDENCE))[0]
    total, evidence = smooth_along_edges(weighted, guide, FINE_REACH * long_side, EDGE).split([5, 1])
    change = (total + FINE_EVIDENCE * broad) / (evidence + FINE_EVIDENCE)
    change[:3] -= _texture_is_the_photos(maps[:3], photo) * _detail(change[:3])
    return Correction(change, trust)


def _texture_is_the_photos(albedo: Rgb, photo: Rgb) -> Float[Tensor, "1 height width"]:
    """0..1. Such texture is real and sharper than any average of views, so fusion leaves it alone."""
    drawn, seen = (_detail(torch.log(image.mean(0, True) + SRGB_OFFSET)) for image in (albedo, photo))
    mismatch, texture = box_mean(torch.cat([(drawn - seen) ** 2, seen**2]), 3).split(1)
    return (1 - 2 * mismatch / (texture + 1e-5)).clamp(min=0)


def _detail(image: Planes) -> Planes:
    return image - box_mean(image, 1)


def _sharpened(albedo: Rgb) -> Rgb:
    """By as much as a bilinear look-up at a slightly wrong place blurs, or each round would wear texture down."""
    return (albedo + SHARPEN * _detail(albedo)).clamp_(0, 1)


def _robust_mean(
    opinions: Float[Tensor, "views planes points"], votes: Float[Tensor, "views 1 points"], scale: float
) -> Float[Tensor, "planes points"]:
    mean = (opinions * votes).sum(0) / votes.sum(0)
    for _ in range(2):
        weights = votes / (1 + (opinions - mean).square_().mean(1, keepdim=True) / scale**2)
        mean = (opinions * weights).sum(0) / weights.sum(0)
    return mean
