"""Points grouped in voxels."""

from jaxtyping import Float, Int
from torch import Tensor


def voxel_ids(points: Float[Tensor, "points 3"], edge: float) -> Int[Tensor, "points"]:
    """The same number, counted from 0, for the points of one voxel."""
    cells = ((points - points.median(0).values) / edge).floor().clamp(-(2**20), 2**20 - 1).long() + 2**20
    return (cells[:, 0] << 42 | cells[:, 1] << 21 | cells[:, 2]).unique(return_inverse=True)[1]


def contracted(points: Float[Tensor, "points 3"], radius: float) -> Float[Tensor, "points 3"]:
    """All space beyond `radius` squeezed into a shell (Barron et al. 2022): even voxels there grow with distance."""
    reach = (points.norm(dim=1, keepdim=True) / radius).clamp(min=1)
    return points * (2 - 1 / reach) / reach
