"""No photo saw the floor under an object. When the object goes, the hole is closed with floor from nearby."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy import ndimage
from torch import Tensor

from geoid_core.maths.camera import Camera
from geoid_core.maths.rotations import shortest_turn_to_z, z_axis
from geoid_core.scene.ground import THICKNESS, Ground
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import draw

SIDE, REACH, HEIGHT = 384, 1.5, 50
"""Of the plan of the floor: its pixels, and in the model's units its half width and its camera's height."""
WHOLE = 0.9
"""Floor of less coverage has a hole."""
OVERLAP, COMPARED = 2, 12
"""In the plan's pixels: how far a patch reaches over the floor, and how much floor around it should match."""
STUMP, TOUCHING = 3 * THICKNESS, 5 * THICKNESS
"""Heights. Where a thing comes within the second of the floor, all below the first has taken on its colour."""
STAIN = 3
"""How far round it, in the plan's pixels."""

Flags = Bool[Tensor, "splats"]


class Patch(NamedTuple):
    copied: Int[Tensor, "copies"]
    shifts: Float[Tensor, "copies 3"]
    replaced: Flags
    """The stumps and the stained floor that the copies stand in for."""


def patch_for(gaussians: Gaussians, has_left: Flags, stays: Flags, ground: Ground) -> Patch:
    camera, heights = _from_above(ground), ground.height_of(gaussians.means)
    columns, rows = (camera.project(gaussians.means)[0] * SIDE).long().cpu().numpy().T

    def lies_in(region: np.ndarray, shift: tuple[int, int] = (0, 0)) -> Flags:
        inside = region[(rows + shift[1]).clip(0, SIDE - 1), (columns + shift[0]).clip(0, SIDE - 1)]
        return torch.from_numpy(inside).to(heights.device)

    def footprint_of(chosen: Flags, margin: int) -> np.ndarray:
        covered = draw(gaussians.where(chosen), camera).coverage[0].cpu().numpy() > 0.3
        return ndimage.binary_fill_holes(ndimage.binary_dilation(covered, iterations=margin))

    is_stump = stays & (heights.abs() < STUMP) & lies_in(footprint_of(has_left & (heights < TOUCHING), STAIN))
    lies_flat = (z_axis(gaussians.quats) @ ground.normal).abs() > 0.5
    is_floor = stays & (heights.abs() < 2 * THICKNESS) & lies_flat & ~is_stump
    plan = draw(gaussians.where(is_floor), camera)
    albedo = plan.materials.albedo.permute(1, 2, 0).contiguous().cpu().numpy()
    is_whole = plan.coverage[0].cpu().numpy() > WHOLE
    holes = footprint_of(has_left, COMPARED // 2) & ~is_whole
    labels, count = ndimage.label(ndimage.binary_dilation(holes, iterations=OVERLAP))

    pixel = camera.pose(gaussians.means).axes[:, :2] * (2 * REACH / SIDE)
    copies, shifts, replaced = [is_floor.nonzero()[:0, 0]], [gaussians.means[:0]], torch.zeros_like(is_stump)
    for hole in (labels == label for label in range(1, count + 1)):
        if (shift := _best_shift(albedo, is_whole, hole)) is not None:
            copies.append((is_floor & lies_in(hole, shift)).nonzero()[:, 0])
            shifts.append((pixel @ pixel.new_tensor(shift)).expand(len(copies[-1]), 3))
            replaced |= is_stump & lies_in(hole)
    return Patch(torch.cat(copies), torch.cat(shifts), replaced)


def _from_above(ground: Ground) -> Camera:
    normal = ground.normal.cpu().numpy().astype(float)
    world_from_camera = np.eye(4)
    world_from_camera[:3] = np.column_stack([shortest_turn_to_z(-normal).T, (float(ground.level) + HEIGHT) * normal])
    focal = SIDE / 2 * HEIGHT / REACH
    return Camera(SIDE, SIDE, focal, focal, SIDE / 2, SIDE / 2, world_from_camera)


def _best_shift(albedo: np.ndarray, is_whole: np.ndarray, hole: np.ndarray) -> tuple[int, int] | None:
    """From the whole floor whose surroundings are most like the hole's, so that tiles and boards line up."""
    import cv2

    rim = ndimage.binary_dilation(hole, iterations=COMPARED) & ~hole & is_whole
    if not rim.any() or hole[[0, -1]].any() or hole[:, [0, -1]].any():
        return None
    (window,) = ndimage.find_objects((rim | hole).astype(int))
    mismatch = cv2.matchTemplate(albedo, albedo[window], cv2.TM_SQDIFF, mask=rim[window].astype(np.uint8)) / rim.sum()
    missing = cv2.matchTemplate((~is_whole).astype(np.float32), hole[window].astype(np.float32), cv2.TM_CCORR)
    top, left = np.unravel_index((mismatch + 3 * missing / hole.sum()).argmin(), mismatch.shape)
    if missing[top, left] > hole.sum() / 4:
        return None
    return window[1].start - int(left), window[0].start - int(top)
