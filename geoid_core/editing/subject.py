"""Finds what the cameras circle."""

import math

import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.editing.neighbours import Chosen, Neighbours
from geoid_core.scene.extent import spread_cameras
from geoid_core.scene.ground import THICKNESS
from geoid_core.scene.survey import Survey

CLEARANCE = 2.5 * THICKNESS
"""Things are told apart above this height, where no mat or rough floor joins them."""
FRAMED = 0.8
"""A subject is in nearly as many of the pictures as the best framed thing is."""
SMALLEST = 0.04
"""A share of how much the largest piece shows."""
SAME_HUE, RARE = 0.25, 0.05
"""A hue is one of a thing's own if this share of the thing is this near it."""


def find_subject(survey: Survey, neighbours: Neighbours) -> Chosen:
    """The pieces that stand on the ground and stay in the frame."""
    means, ground = survey.scene.gaussians.means, survey.ground
    pixels, facing = survey.sightings.pixels.cpu(), survey.sightings.facing
    in_frame = torch.stack([camera.project(means)[2] for camera in spread_cameras(survey.scene.cameras, 64)])
    framed = in_frame.float().mean(0).cpu()
    heights = ground.height_of(means).cpu() if ground else torch.full_like(pixels, torch.inf)

    standing = (heights > CLEARANCE) & neighbours.is_firm & survey.roles.is_surface.cpu()
    chosen = torch.zeros_like(standing)
    if not standing.any():
        return chosen
    piece = neighbours.pieces(standing)
    shown = torch.bincount(piece, pixels[standing])
    how_framed = torch.bincount(piece, (pixels * framed)[standing]) / shown.clamp(min=1e-12)
    best = (shown * how_framed**4).argmax()
    chosen[standing] = ((how_framed >= FRAMED * how_framed[best]) & (shown > SMALLEST * shown[best]))[piece]

    # Then their feet, which unlike the floor do not lie flat, and the faint Gaussians among them.
    lies_flat = (facing @ ground.normal).abs().cpu() > 0.8 if ground else torch.zeros_like(chosen)
    is_buried = heights < -THICKNESS / 2
    is_floor = is_buried | (lies_flat & (heights < CLEARANCE))
    for _ in range(3):
        chosen |= ~is_floor & (neighbours.mean_around(chosen) > 0.3)
    chosen |= _lying_on_the_floor(survey.scene.gaussians.colours.cpu(), chosen, is_floor, neighbours)
    return chosen & ~is_buried


def _lying_on_the_floor(
    colours: Float[Tensor, "splats 3"], chosen: Chosen, is_floor: Chosen, neighbours: Neighbours
) -> Chosen:
    """Flat parts, such as a tray's, that only their colour tells from the floor."""
    hues = (colours - colours.mean(1, keepdim=True)) / (colours.mean(1, keepdim=True).abs() + 0.15)
    if is_floor.sum() < 1 / RARE:
        return torch.zeros_like(chosen)

    def is_common_among(others: Chosen) -> Chosen:
        sample = hues[others][:: -(-int(others.sum()) // 2000)]
        apart = KDTree(sample).query(hues[is_floor], [math.ceil(RARE * len(sample))], workers=-1)[0][:, 0]
        return is_floor.masked_scatter(is_floor, torch.from_numpy(apart < SAME_HUE))

    passable = is_common_among(chosen) & ~is_common_among(is_floor)
    reached = neighbours.reached_from(chosen.nonzero()[:, 0], passable | chosen)
    return reached | (is_floor & (neighbours.mean_around(reached) > 0.6))
