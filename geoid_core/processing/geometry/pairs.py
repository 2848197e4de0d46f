"""Which views are worth comparing, so that no stage compares all with all."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import pixel_centres
from geoid_core.maths.camera import Camera
from geoid_core.maths.tracks import Tracks

Pairs = list[tuple[int, int]]
Descriptors = Float[Tensor, "features 128"]

ALL_PAIRS_UP_TO = 30
PICKED = 8
NO_PARALLAX = 0.01
"""In degrees. Views that were cut from one panorama tell each other nothing."""


def pairs_by_pose(cameras: Sequence[Camera], each: int = 8) -> Pairs:
    """Views that stand close and look the same way."""
    positions = torch.tensor(np.array([camera.position for camera in cameras]))
    forward = torch.tensor(np.array([camera.world_from_camera[:3, 2] for camera in cameras]))
    apart = torch.cdist(positions - positions[0], positions - positions[0])
    apart = apart / apart.mean().clamp(min=1e-12)
    in_one_place = apart < 1e-5
    return _best(-apart - torch.cdist(forward, forward) - 10 * in_one_place, each)


def pairs_by_appearance(descriptors: Sequence[Descriptors], each: int = 10) -> Pairs:
    """Views with like VLAD vectors (Jégou et al. 2010) over the capture's own vocabulary, and neighbours in time."""
    count = len(descriptors)
    if count <= ALL_PAIRS_UP_TO:
        return [(a, b) for a in range(count) for b in range(a + 1, count)]
    pool = torch.cat([features[:: max(len(features) * count // 50_000, 1)] for features in descriptors])
    words = pool[:: max(len(pool) // 64, 1)][:64]

    def residuals(features: Descriptors) -> tuple[Tensor, Tensor]:
        nearest = torch.cdist(features, words).argmin(1)
        sums = torch.zeros_like(words).index_add_(0, nearest, features - words[nearest])
        return sums, nearest.bincount(minlength=len(words))

    in_time = {(a, a + gap) for gap in (1, 2, 4) for a in range(count - gap)}
    if not len(words):
        return sorted(in_time)
    for _ in range(8):
        sums, members = residuals(pool)
        words = words + sums / members.clamp(min=1)[:, None]
    vectors = F.normalize(torch.stack([F.normalize(residuals(features)[0]).flatten() for features in descriptors]))
    return sorted(in_time.union(_best(vectors @ vectors.T, each)))


def rank_neighbours(cameras: Sequence[Camera], tracks: Tracks, best_degrees: float) -> list[list[int]]:
    """For each view, the others that overlap it.

    The first are picked one by one for what they add, so that every part of the picture, near or far, is seen by a few
    of them at a like scale and from about `best_degrees` away.
    """
    positions = torch.tensor(np.array([camera.position for camera in cameras]))
    lenses = [camera.intrinsics / [[camera.width], [camera.height], [1]] for camera in cameras]
    projections = torch.tensor(np.array([k @ c.camera_from_world[:3] for k, c in zip(lenses, cameras, strict=True)]))
    ranked = []
    for view, camera in enumerate(cameras):
        points = _evenly_over_the_picture(camera, points_seen(camera, tracks, view))
        x, y, z = (projections[:, :, :3] @ points.T + projections[:, :, 3:]).unbind(1)
        sights = F.normalize(points - positions[:, None], dim=2)
        angle = torch.rad2deg((sights * sights[view]).sum(2).clamp(-1, 1).acos())
        worth = (angle / best_degrees).clamp(max=1) ** 2 / (1 + (angle / (3 * best_degrees)) ** 2)
        worth *= torch.minimum(z / z[view], z[view] / z) ** 2 * (x > 0) * (x < z) * (y > 0) * (y < z)
        worth *= (angle > NO_PARALLAX) & (angle < 75)
        order: list[int] = []
        wanting = torch.ones(len(points), dtype=worth.dtype)
        while len(order) < PICKED and (gain := worth @ wanting).max() > 0:
            order.append(best := int(gain.argmax()))
            wanting, worth[best] = wanting * (1 - 0.6 * worth[best]), 0
        ranked.append(order + worth.sum(1).argsort(descending=True, stable=True)[: worth.any(1).sum()].tolist())
    return ranked


def _evenly_over_the_picture(camera: Camera, points: Float[Tensor, "seen 3"]) -> Float[Tensor, "cells 3"]:
    """Features crowd on texture. This is a grid, each cell at the depth of the point nearest to it."""
    if not len(points):
        return points
    uv, depth, _ = camera.project(points)
    nearest = torch.cdist(pixel_centres((14, 14)).view(-1, 2).to(uv), uv).argmin(1)
    return camera.world_points(depth[nearest].view(14, 14)).view(-1, 3)


def points_seen(camera: Camera, tracks: Tracks, view: int) -> Float[Tensor, "seen 3"]:
    """The view's own points or, where it matched few, all that lie in its picture."""
    points = tracks.points_in(view)
    points = points if len(points) >= 30 else tracks.points
    return points[camera.project(points)[2]]


def _best(score: Float[Tensor, "views views"], each: int) -> Pairs:
    best = score.fill_diagonal_(-torch.inf).topk(min(each, len(score) - 1)).indices.tolist()
    return sorted({(min(a, b), max(a, b)) for a, others in enumerate(best) for b in others})


def pairs_in_time(views: Iterable[int], count: int, reach: int) -> Pairs:
    """Each of these with those taken shortly before and after it, of `count` in all."""
    near = ((view, view + step) for view in views for step in range(-reach, reach + 1) if step)
    return sorted({(min(pair), max(pair)) for pair in near if 0 <= pair[1] < count})
