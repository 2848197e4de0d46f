"""The paper's consensus: robust values of the voxels that several views see, projected back into each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.imaging import resize, size_of
from geoid_core.maths.camera import Camera
from geoid_core.maths.depth import reproject
from geoid_core.maths.materials import CHANNELS, Maps
from geoid_core.maths.voxels import voxel_ids
from geoid_core.processing.consensus.statistics import median_deviation, weighted_mean, weighted_median
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.geometry.depth import ViewGeometry

MOST_POINTS = 1_000_000
EDGE_IN_SPACINGS = 2.5
DEPTH_TOLERANCE = 0.05
OUTLIER_DEVIATIONS = 3
LEAST_DISPERSION = 0.15
"""Added to each dispersion: two views that agree by chance must not outweigh everything else."""


@dataclass(frozen=True)
class Voxels:
    centres: Float[Tensor, "voxels 3"]
    values: Float[Tensor, "voxels 5"]
    weights: Float[Tensor, "voxels 5"]

    def targets(self, camera: Camera, geometry: ViewGeometry) -> Targets:
        width, height = size_of(geometry.depth)
        uv, gap = reproject(self.centres, camera, geometry.depth)
        visible = gap.abs() < DEPTH_TOLERANCE
        x, y = (uv[visible] * torch.tensor([width, height])).long().T
        pixel = y.clamp(max=height - 1) * width + x.clamp(max=width - 1)
        terms = torch.cat([self.values * self.weights, self.weights], 1)[visible]
        sums, weight = torch.zeros(height * width, 10).index_add_(0, pixel, terms).T.reshape(2, 5, height, width)
        return Targets(sums / weight.clamp(min=1e-9), weight)


def voxel_consensus(
    cameras: Sequence[Camera],
    geometry: Sequence[ViewGeometry],
    maps: Sequence[Maps],
    statistic: str = "median",
    reject_outliers: bool = True,
) -> Voxels:
    generator, parts = torch.Generator().manual_seed(0), []
    for view, (camera, seen) in enumerate(zip(cameras, geometry, strict=True)):
        chance = MOST_POINTS / len(cameras) / max(int(seen.confidence.count_nonzero()), 1)
        keep = (seen.confidence > 0) & (torch.rand(seen.depth.shape, generator=generator) < chance)
        values = resize(maps[view], size_of(keep))[:, keep].T
        points = camera.world_points(seen.depth)[keep]
        parts.append((points, values, seen.confidence[keep], torch.full((len(points),), view)))
    points, values, confidence, views = map(torch.cat, zip(*parts, strict=True))
    # Between one view's points. Pooled, they lie so close that a voxel would hear from only two or three views.
    spacings = [KDTree(own).query(own[::20], k=2)[0][:, 1] for own, *_ in parts if len(own) > 1]
    if not spacings:
        return Voxels(points[:0], values[:0], values[:0])
    voxel = voxel_ids(points, EDGE_IN_SPACINGS * float(np.median(np.concatenate(spacings))))
    # One observation for each view of a voxel, so that a close view does not outvote the rest.
    pairs, pair = (voxel * len(cameras) + views).unique(return_inverse=True)
    points, values = weighted_mean(points, confidence, pair), weighted_mean(values, confidence, pair)
    confidence, voxel = (pair.bincount(confidence) / pair.bincount()).float(), pairs // len(cameras)
    shared = voxel.bincount()[voxel] >= 2
    points, values, confidence = points[shared], values[shared], confidence[shared]
    voxel = voxel[shared].unique(return_inverse=True)[1]

    average = weighted_median if statistic == "median" else weighted_mean
    consensus = average(values, confidence, voxel)
    dispersion = 1.4826 * median_deviation(values, consensus, voxel) + LEAST_DISPERSION
    if reject_outliers:
        deviations = (values - consensus[voxel]).abs() / dispersion[voxel]
        for planes in CHANNELS.values():
            inlier = deviations[:, planes].amax(1) <= OUTLIER_DEVIATIONS
            consensus[:, planes] = average(values[:, planes], confidence * (inlier + 1e-6), voxel)
    support = voxel.bincount(confidence) / voxel.bincount() * torch.log1p(voxel.bincount())
    return Voxels(weighted_mean(points, confidence, voxel), consensus, support[:, None].float() / dispersion)
