"""No photo saw the floor under an object. When the object goes, the hole is closed with floor from nearby."""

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


def patch_for(
    gaussians: Gaussians, has_left: Bool[Tensor, "splats"], ground: Ground
) -> tuple[Int[Tensor, "copies"], Float[Tensor, "copies 3"]]:
    """Which Gaussians to copy, and how far to shift each."""
    lies_low = ground.height_of(gaussians.means).abs() < 2 * THICKNESS
    is_floor = lies_low & ((z_axis(gaussians.quats) @ ground.normal).abs() > 0.5) & ~has_left
    camera = _from_above(ground)
    plan = draw(gaussians.where(is_floor), camera)
    albedo = plan.materials.albedo.permute(1, 2, 0).contiguous().cpu().numpy()
    is_whole = plan.coverage[0].cpu().numpy() > WHOLE
    footprints = ndimage.binary_fill_holes(draw(gaussians.where(has_left), camera).coverage[0].cpu().numpy() > 0.3)
    holes = ndimage.binary_dilation(footprints, iterations=COMPARED // 2) & ~is_whole
    labels, count = ndimage.label(ndimage.binary_dilation(holes, iterations=OVERLAP))

    floor = is_floor.nonzero()[:, 0]
    columns, rows = (camera.project(gaussians.means[floor])[0] * SIDE).long().cpu().numpy().T
    pixel = camera.pose(gaussians.means).axes[:, :2] * (2 * REACH / SIDE)
    copies, shifts = [floor[:0]], [gaussians.means[:0]]
    for hole in (labels == label for label in range(1, count + 1)):
        if (shift := _best_shift(albedo, is_whole, hole)) is not None:
            lands_in_it = hole[(rows + shift[1]).clip(0, SIDE - 1), (columns + shift[0]).clip(0, SIDE - 1)]
            copies.append(floor[torch.from_numpy(lands_in_it)])
            shifts.append((pixel @ pixel.new_tensor(shift)).expand(len(copies[-1]), 3))
    return torch.cat(copies), torch.cat(shifts)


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
