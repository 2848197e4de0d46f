"""Dense depth for one view by coarse-to-fine multi-view stereo, on the CPU."""

from collections.abc import Sequence

import numpy as np
import torch

from geoid_core.camera import Camera
from geoid_core.geometry import patchmatch
from geoid_core.geometry.depth import RawDepth
from geoid_core.imaging import Plane, Rgb, box_mean, pixel_centres, resize, resize_nearest, sample, size_of

SOURCES = 5
COARSEST = 50
"""The pyramid stops before its long side falls below this many pixels."""


def stereo_depth(photos: Sequence[Rgb], cameras: Sequence[Camera], nearest_depth: float) -> RawDepth:
    """Depth of the first photo, at its size, from the others. Nothing is looked for nearer than `nearest_depth`."""
    size = size_of(photos[0])
    if len(photos) < 3:
        return RawDepth(torch.zeros(size[::-1]), torch.zeros(size[::-1]))
    cameras = [camera.seen_from(cameras[0]) for camera in cameras]
    pinholes = [camera.pinhole(cover=True) for camera in cameras]
    greys = [
        _as_seen_by(pinhole, camera, photo.mean(0))
        for pinhole, camera, photo in zip(pinholes, cameras, photos, strict=True)
    ]
    planes = None
    for level in range(int(np.log2(max(max(size) / COARSEST, 1))), -1, -1):
        small = [resize(grey[None], (max(grey.shape[1] >> level, 2), max(grey.shape[0] >> level, 2)))[0] for grey in greys]
        planes, costs = _solve_level(small, pinholes, nearest_depth, planes, sweeps=2 if level == 0 else 4)

    inverse, cost = (_as_seen_by(cameras[0], pinholes[0], plane, "nearest") for plane in (planes[0], costs))
    mean, square = box_mean(torch.stack([grey := photos[0].mean(0), grey**2]), 3)
    texture = ((square - mean**2).clamp(min=0).sqrt() / 0.015).clamp(0.2, 1)
    found = (inverse > 1e-4) & (cost < 0.7)
    return RawDepth(torch.where(found, nearest_depth / inverse, 0), found * texture * (1.2 - cost).clamp(0, 1))


def _solve_level(
    greys: list[Plane], cameras: list[Camera], unit: float, coarser: torch.Tensor | None, sweeps: int
) -> tuple[torch.Tensor, Plane]:
    """Planes, with inverse depth in units of 1 / `unit`, and their costs."""
    size = size_of(greys[0])
    if coarser is None:
        planes, prior_weight, spreads = torch.zeros(3, *size[::-1]), 0.0, [0.3] * 4 + [0.1] * 4
    else:
        planes, prior_weight, spreads = _carried_to(coarser, size), 0.04, [0.06, 0.03, 0.015, 0.008][-sweeps:]

    rows, columns = np.max([grey.shape for grey in greys[1:]], axis=0)
    sources = np.zeros((len(greys) - 1, rows, columns), np.uint64)
    for source, grey in zip(sources, greys[1:], strict=True):
        source[: grey.shape[0], : grey.shape[1]] = patchmatch.pack(grey.numpy())
    # The kernel puts pixel centres on whole numbers.
    lenses = [
        camera.resized(size_of(grey)).intrinsics - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
        for camera, grey in zip(cameras, greys, strict=True)
    ]
    warps = np.empty((len(sources), 14), np.float32)
    for warp, lens, camera, grey in zip(warps, lenses[1:], cameras[1:], greys[1:], strict=True):
        projection = lens @ camera.camera_from_world[:3]
        warp[:12] = np.column_stack([projection[:, :3] @ np.linalg.inv(lenses[0]), projection[:, 3] / unit]).ravel()
        warp[12:] = np.subtract(size_of(grey), 1)

    state, costs = planes.permute(1, 2, 0).contiguous(), torch.full(size[::-1], 9.0)
    grey, prior = greys[0].clamp(0, 1).contiguous().numpy(), planes[0].contiguous().numpy()
    for turn, spread in enumerate(spreads):
        patchmatch.sweep(grey, sources, warps, state.numpy(), costs.numpy(), prior, prior_weight, 1.0, spread, turn)
    return state.permute(2, 0, 1), costs


def _carried_to(planes: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
    """Each fine pixel takes its coarse pixel's plane, evaluated at its own centre."""
    coarse_size = torch.tensor(size_of(planes))
    offset = pixel_centres(size) * coarse_size % 1 - 0.5
    inverse, slopes = resize_nearest(planes, size).split([1, 2])
    inverse = inverse + (slopes * offset.permute(2, 0, 1)).sum(0)
    return torch.cat([inverse.clamp(0, 1), slopes * (coarse_size / torch.tensor(size))[:, None, None]])


def _as_seen_by(new: Camera, old: Camera, image: Plane, mode: str = "bilinear") -> Plane:
    """The same view through another lens."""
    if new is old:
        return image
    return sample(image[None], old.seen_from(new).project(new.rays(pixel_centres(size_of(image))))[0], mode)[0]
