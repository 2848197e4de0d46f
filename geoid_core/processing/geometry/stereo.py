"""Dense depth for one view by coarse-to-fine multi-view stereo, on the CPU."""

from collections.abc import Sequence

import numpy as np
import torch

from geoid_core.imaging import (
    Plane,
    Planes,
    Rgb,
    Size,
    box_mean,
    fitted_in,
    pixel_centres,
    resize,
    resize_nearest,
    size_of,
)
from geoid_core.maths.camera import Camera, inverted, through_lens
from geoid_core.processing.geometry import patchmatch
from geoid_core.processing.geometry.depth import RawDepth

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
    images = list(map(through_lens, [photos[0], *(photo.mean(0, True) for photo in photos[1:])], cameras, pinholes))
    planes = costs = torch.empty(0)
    for level in range(int(np.log2(max(max(size) / COARSEST, 1))), -1, -1):
        small = [resize(image, fitted_in(size_of(image), max(image.shape) >> level)) for image in images]
        planes, costs = _solve_level(small, pinholes, nearest_depth, planes, sweeps=2 if level == 0 else 4)

    inverse, cost = through_lens(torch.stack([planes[0], costs]), pinholes[0], cameras[0], "nearest")
    mean, square = box_mean(torch.stack([grey := photos[0].mean(0), grey**2]), 3)
    texture = ((square - mean**2).clamp(min=0).sqrt() / 0.015).clamp(0.2, 1)
    found = (inverse > 1e-4) & (cost < 0.7)
    return RawDepth(torch.where(found, nearest_depth / inverse, 0), found * texture * (1.2 - cost).clamp(0, 1))


def _solve_level(
    images: list[Planes], cameras: list[Camera], unit: float, coarser: Planes, sweeps: int
) -> tuple[Planes, Plane]:
    """Planes, with inverse depth in units of 1 / `unit`, and their costs. The coarsest level starts from none."""
    size, greys = size_of(images[0]), [image[0] for image in images]
    if not coarser.numel():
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
        warp[:12] = np.column_stack([projection[:, :3] @ inverted(lenses[0]), projection[:, 3] / unit]).ravel()
        warp[12:] = np.subtract(size_of(grey), 1)

    state, costs = planes.permute(1, 2, 0).contiguous(), torch.full(size[::-1], 9.0)
    photo, prior = images[0].clamp(0, 1).permute(1, 2, 0).contiguous().numpy(), planes[0].contiguous().numpy()
    solution = state.numpy(), costs.numpy(), np.zeros((*costs.shape, 2), np.uint8)
    for turn, spread in enumerate(spreads):
        patchmatch.sweep(photo, sources, warps, *solution, prior, prior_weight, 1.0, spread, turn)
    return state.permute(2, 0, 1), costs


def _carried_to(planes: Planes, size: Size) -> Planes:
    """Each fine pixel takes its coarse pixel's plane, evaluated at its own centre."""
    coarse_size = torch.tensor(size_of(planes))
    offset = pixel_centres(size) * coarse_size % 1 - 0.5
    inverse, slopes = resize_nearest(planes, size).split([1, 2])
    inverse = inverse + (slopes * offset.permute(2, 0, 1)).sum(0)
    return torch.cat([inverse.clamp(0, 1), slopes * (coarse_size / torch.tensor(size))[:, None, None]])
