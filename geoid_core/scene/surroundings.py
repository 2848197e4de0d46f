"""What only surrounds a scene: a room's shell and what was barely seen cast no shadows, and the sky takes no light."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from geoid_core.maths.camera import Camera
from geoid_core.maths.sphere import sphere_directions
from geoid_core.scene.sightings import Sightings
from geoid_core.splat.gaussians import Gaussians

Flags = Bool[Tensor, "splats"]

FAR, SKY = 5, 25
"""In units of the subject's distance. Beyond the first, only what several photos saw is a surface; then nothing is."""
SEVERAL_VIEWS = 0.08
"""A share of the photos."""
OUTSIDE = 0.8
"""A share of the cameras' distance from the middle. What lies within it is the subject, and always casts."""
SECTORS, WALLED_SECTORS = 24, 0.74
"""A scene is a room if this share of the bearings from its middle meet a wall."""
WALL_AREA = 0.01
"""The least upright area in a sector, over its squared distance, that makes a wall."""
SHELL = 0.15
"""A share of a room's extent. What lies this near its outermost surfaces belongs to them."""
BARELY_SEEN_OUTDOORS, BARELY_SEEN_INDOORS = 0.005, 0.12
"""Pixels for each unit of area, as a share of what the usual surface in the photos got."""
FEATURELESS = 0.001
"""See `Sightings.texture`. A blank backdrop may have been built as a wall, at any distance."""


class Roles(NamedTuple):
    is_surface: Flags
    """The rest is far background, which keeps its captured colour."""
    casts_shadow: Flags
    is_a_room: bool


def roles_of(gaussians: Gaussians, cameras: Sequence[Camera], sightings: Sightings, subject_distance: float) -> Roles:
    means, areas = gaussians.means, gaussians.areas
    eyes = means.new_tensor(np.array([camera.position for camera in cameras]))
    distance = torch.cdist(means, eyes[:: -(-len(eyes) // 64)]).amin(1) / subject_distance
    is_featureless = sightings.texture < FEATURELESS
    is_well_seen = (sightings.share_of_views >= SEVERAL_VIEWS) & ~is_featureless
    is_surface = (distance < FAR) | ((distance < SKY) & is_well_seen)

    is_outside = means[:, :2].norm(dim=1) > OUTSIDE * eyes[:, :2].norm(dim=1).median()
    is_upright = is_surface & is_outside & ~is_featureless & (sightings.facing[:, 2].abs() < 0.6)
    is_a_room = _is_walled(means[is_upright], areas[is_upright])

    detail = sightings.pixels / areas
    usual = weighted_quantile(detail, sightings.pixels, 0.5)
    least = BARELY_SEEN_INDOORS if is_a_room else BARELY_SEEN_OUTDOORS
    # Near the subject, a Gaussian with few pixels is only hidden behind others, and is part of a solid thing.
    casts_shadow = is_surface & ~(is_outside & (is_featureless | (detail < least * usual)))
    if is_a_room:
        casts_shadow &= ~_in_the_shell(means, areas * is_surface, eyes)
    return Roles(is_surface, casts_shadow, is_a_room)


def weighted_quantile(values: Float[Tensor, "count"], weights: Float[Tensor, "count"], share: float) -> Tensor:
    ordered, order = values.sort()
    total = weights[order].cumsum(0)
    return ordered[(total < share * total[-1]).sum().clamp(max=len(values) - 1)]


def _is_walled(points: Float[Tensor, "points 3"], areas: Float[Tensor, "points"]) -> bool:
    sector = ((torch.atan2(points[:, 1], points[:, 0]) / (2 * math.pi)) % 1 * SECTORS).long() % SECTORS
    solid_angles = areas.new_zeros(SECTORS).index_add(0, sector, areas / points.square().sum(1))
    return float((solid_angles > WALL_AREA).float().mean()) >= WALLED_SECTORS


def _in_the_shell(points: Float[Tensor, "splats 3"], areas: Tensor, eyes: Float[Tensor, "views 3"]) -> Flags:
    """Near the outside of the room, as seen from any side or from above, and beyond every camera."""
    directions = sphere_directions(96)
    level = torch.nn.functional.normalize(directions * torch.tensor([1, 1, 0]))[::2]
    in_the_shell = torch.zeros_like(areas, dtype=torch.bool)
    few = slice(None, None, -(-len(points) // 10_000))
    for direction in torch.cat([level, torch.eye(3)[2:]]).to(points.device):
        reach = points @ direction
        outermost = weighted_quantile(reach[few], areas[few], 0.97)
        in_the_shell |= reach > torch.maximum(outermost - SHELL * outermost.abs(), (eyes @ direction).max())
    return in_the_shell
