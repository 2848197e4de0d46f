"""Dense consensus, and the edge-aware correction that pulls a view to it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.camera import Camera
from geoid_core.consensus.targets import Targets
from geoid_core.filters import smooth_along_edges
from geoid_core.geometry.depth import ViewGeometry, look_up
from geoid_core.imaging import Plane, Rgb, sample
from geoid_core.materials import CHANNELS, Maps, from_additive, to_additive

PARTNERS = 12
DEPTH_TOLERANCE = 0.02
OUTLIER_SCALE = 0.25
"""A view this far from the others' mean counts half. Wide, because a mean is the better estimate of honest noise."""
SCALES = ((0.08, 0.12, 0.05), (0.012, 0.12, 0.1))
"""Coarse to fine: reach as a share of the long side, the step in the guide that stops it, and the evidence it needs."""


class View(NamedTuple):
    camera: Camera
    geometry: ViewGeometry
    maps: Maps
    """At the size of the depth map."""


class Correction(NamedTuple):
    change: Maps
    """To be added to `to_additive(maps)`."""
    trust: Plane
    """0..1: how much evidence stands behind it."""


def choose_partners(neighbours: list[int]) -> list[int]:
    """The nearest views see most of the same; distant ones carry agreement round the scene and outvote highlights."""
    near, far = neighbours[: PARTNERS // 2], neighbours[PARTNERS // 2 :]
    return near + far[:: max(len(far) // len(near or [0]), 1)][: len(near)]


def dense_consensus(view: View, others: Sequence[View]) -> Targets:
    """For each pixel with depth, a robust mean over the views that see its point."""
    known = view.geometry.confidence > 0
    points = view.camera.local_points(view.geometry.depth)[known]
    own = to_additive(view.maps)
    opinions, weights = [own[:, known]], [torch.ones(len(points))]
    for other in others:
        uv, gap = look_up(points, other.camera.seen_from(view.camera), other.geometry.depth)
        seen = sample(torch.cat([other.maps, other.geometry.confidence[None]]), uv)
        opinions.append(to_additive(seen[:5]))
        weights.append((gap.abs() < DEPTH_TOLERANCE) * (2 * seen[5]).clamp(max=1))
    stacked, votes = torch.stack(opinions), torch.stack(weights)[:, None]
    own[:, known] = torch.cat([_robust_mean(stacked[:, planes], votes) for planes in CHANNELS.values()])
    weight = torch.zeros_like(view.geometry.confidence)
    weight[known] = view.geometry.confidence[known] * (1 - 1 / votes.sum(0)[0])
    return Targets(from_additive(own), weight[None])


def correct(maps: Maps, photo: Rgb, targets: Targets) -> Correction:
    """The difference to the targets, smoothed along edges. The view keeps its detail, and far from evidence, all."""
    weighted = torch.cat([(to_additive(targets.maps) - to_additive(maps)) * targets.weight, targets.weight])
    guide = torch.cat([photo, maps[:3], maps[3:] / 2])
    change, doubt = torch.zeros_like(maps), torch.ones_like(maps[0])
    for reach, contrast, needed in SCALES:
        total, evidence = smooth_along_edges(weighted, guide, reach * max(maps.shape[1:]), contrast).split([5, 1])
        change = (total + needed * change) / (evidence + needed)
        doubt = doubt * needed / (evidence[0] + needed)
    return Correction(change, 1 - doubt)


def _robust_mean(
    opinions: Float[Tensor, "views planes points"], votes: Float[Tensor, "views 1 points"]
) -> Float[Tensor, "planes points"]:
    mean = (opinions * votes).sum(0) / votes.sum(0)
    for _ in range(2):
        weights = votes / (1 + (opinions - mean).square_().mean(1, keepdim=True) / OUTLIER_SCALE**2)
        mean = (opinions * weights).sum(0) / weights.sum(0)
    return mean
