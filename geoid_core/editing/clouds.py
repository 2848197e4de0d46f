"""A set of Gaussians as points in space, which still mean the same surfaces after more training."""

import base64

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.editing.steps import Cloud
from geoid_core.maths.rotations import Similarity
from geoid_core.maths.voxels import voxel_ids

REACH = 0.04
"""In the model's units: more than the gaps between the Gaussians of one surface."""
MOST_POINTS = 30_000
"""On each side. More are thinned, to keep the edits file small."""


def cloud_of(chosen: Bool[Tensor, "splats"], means: Float[Tensor, "splats 3"], frame: Similarity) -> Cloud:
    """At least one must be chosen."""
    chosen, means = chosen.cpu(), means.cpu()
    others = means[~chosen]
    apart = KDTree(means[chosen]).query(others, distance_upper_bound=REACH, workers=-1)[0]
    sides = [frame.inverse().points(_thinned(points)).numpy() for points in (means[chosen], others[apart < REACH])]
    both = np.concatenate(sides)
    origin = both.min(0)
    unit = max(float((both - origin).max()), REACH / frame.scale) / 65535
    inside, outside = (base64.b64encode(((side - origin) / unit).round().astype("<u2").tobytes()) for side in sides)
    reach = REACH / frame.scale
    return Cloud(origin=origin.tolist(), unit=unit, reach=reach, inside=inside.decode(), outside=outside.decode())


def in_cloud(cloud: Cloud, means: Float[Tensor, "splats 3"], frame: Similarity) -> Bool[Tensor, "splats"]:
    places = (frame.inverse().points(means).numpy() - cloud.origin) / cloud.unit

    def distance_to(text: str) -> np.ndarray:
        points = np.frombuffer(base64.b64decode(text), "<u2").reshape(-1, 3)
        return KDTree(points).query(places, distance_upper_bound=cloud.reach / cloud.unit, workers=-1)[0]

    return torch.from_numpy(distance_to(cloud.inside) < distance_to(cloud.outside))


def _thinned(points: Float[Tensor, "points 3"]) -> Float[Tensor, "fewer 3"]:
    edge = REACH / 32
    while len(points) > MOST_POINTS:
        points = points[np.unique(voxel_ids(points, edge), return_index=True)[1]]
        edge *= 1.3
    return points
