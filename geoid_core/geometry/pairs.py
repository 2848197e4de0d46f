"""Which views are worth comparing, so that no stage compares all with all."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.camera import Camera
from geoid_core.geometry.tracks import Tracks

Pairs = list[tuple[int, int]]
Descriptors = Float[Tensor, "features 128"]

ALL_PAIRS_UP_TO = 30


def pairs_by_pose(cameras: Sequence[Camera], each: int = 8) -> Pairs:
    """Views that stand close and look the same way."""
    positions = torch.tensor(np.array([camera.position for camera in cameras]))
    forward = torch.tensor(np.array([camera.world_from_camera[:3, 2] for camera in cameras]))
    apart = torch.cdist(positions, positions)
    return _best(-apart / apart.mean().clamp(min=1e-12) - torch.cdist(forward, forward), each)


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
    """For each view, the others that see its points, those that see them from about `best_degrees` away first."""
    positions = torch.tensor(np.array([camera.position for camera in cameras]))
    lenses = [camera.intrinsics / [[camera.width], [camera.height], [1]] for camera in cameras]
    projections = torch.tensor(np.array([k @ c.camera_from_world[:3] for k, c in zip(lenses, cameras, strict=True)]))
    ranked = []
    for view, camera in enumerate(cameras):
        points = points_seen(camera, tracks, view)
        points = points[:: max(len(points) // 200, 1)]
        x, y, z = (projections[:, :, :3] @ points.T + projections[:, :, 3:]).unbind(1)
        inside = (x > 0) & (x < z) & (y > 0) & (y < z)
        sights = F.normalize(points - positions[:, None], dim=2)
        angle = torch.rad2deg((sights * sights[view]).sum(2).clamp(-1, 1).acos())
        worth = (angle / best_degrees).clamp(max=1) ** 2 / (1 + (angle / (3 * best_degrees)) ** 2)
        score = (worth * inside * (angle < 75)).sum(1)
        score[view] = 0
        ranked.append([other for other in score.argsort(descending=True, stable=True).tolist() if score[other] > 0])
    return ranked


def points_seen(camera: Camera, tracks: Tracks, view: int) -> Float[Tensor, "seen 3"]:
    """The view's own points or, where it matched few, all that lie in its picture."""
    points = tracks.points_in(view)
    points = points if len(points) >= 30 else tracks.points
    return points[camera.project(points)[2]]


def _best(score: Float[Tensor, "views views"], each: int) -> Pairs:
    best = score.fill_diagonal_(-torch.inf).topk(min(each, len(score) - 1)).indices.tolist()
    return sorted({(min(a, b), max(a, b)) for a, others in enumerate(best) for b in others})
