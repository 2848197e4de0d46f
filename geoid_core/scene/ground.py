"""The floor or table on which a scene's subject stands."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.scene.sightings import Sightings

THICKNESS = 0.006
"""In the model's units. The Gaussians of a floor scatter about its plane by this much."""
STEEPEST = 0.8
"""The cosine of its tilt. The dataset's up is only a guess."""
LEAST_SHARE = 0.08
"""Of the pictures' area."""
CUT_OUT_BELOW = 0.45
"""Pictures that are emptier than this show an object alone, whose flat parts are its own."""


class Ground(NamedTuple):
    normal: Float[Tensor, "3"]
    level: Float[Tensor, ""]

    @staticmethod
    def under(points: Float[Tensor, "points 3"], normal: Float[Tensor, "3"]) -> "Ground":
        """All but a few strays."""
        return Ground(normal, torch.kthvalue(points @ normal, len(points) // 200 + 1).values)

    def height_of(self, points: Float[Tensor, "*points 3"]) -> Float[Tensor, "*points"]:
        return points @ self.normal - self.level


def find_ground(means: Float[Tensor, "splats 3"], sightings: Sightings) -> Ground | None:
    """The level plane that shows most, near the middle."""
    faces_up = sightings.facing[:, 2] > STEEPEST
    if sightings.pixels.sum() < CUT_OUT_BELOW or sightings.pixels[faces_up].sum() < LEAST_SHARE:
        return None
    points, normals, pixels = (part[faces_up].cpu() for part in (means, sightings.facing, sightings.pixels))
    weights = pixels / (1 + (points[:, :2].norm(dim=1) / 0.4) ** 2)

    normal = F.normalize(weights @ normals, dim=0)
    bins = ((points @ normal).clamp(-2, 2) / (2 * THICKNESS)).round().long()
    level = (torch.bincount(bins - bins.min(), weights).argmax() + bins.min()) * 2 * THICKNESS
    for tolerance in (4, 2, 1, 1, 0.5):
        trust = weights / (1 + ((points @ normal - level) / (tolerance * THICKNESS)) ** 2) ** 2
        middle = trust @ points / trust.sum()
        offsets = points - middle
        normal = torch.linalg.eigh(offsets.T @ (trust[:, None] * offsets)).eigenvectors[:, 0]
        normal = normal * normal[2].sign()
        level = middle @ normal
    if pixels[(points @ normal - level).abs() < 2 * THICKNESS].sum() < LEAST_SHARE:
        return None
    return Ground(normal.to(means.device), level.to(means.device))
