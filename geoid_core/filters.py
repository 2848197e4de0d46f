"""Filters that follow a picture's edges."""

import numba
import numpy as np
import torch

from geoid_core.colour import SRGB_OFFSET
from geoid_core.imaging import Planes, Rgb, resize, size_of
from geoid_core.materials import Maps, from_additive, to_additive


def enlarge_maps(maps: Maps, photo: Rgb) -> Maps:
    """Maps at the photo's size, and as sharp as the photo.

    What is enlarged is albedo over photo, which is only the light and so is smooth; the photo gives the texture back.
    """
    if maps.shape[-1] >= photo.shape[-1]:
        return resize(maps, size_of(photo))
    small = to_additive(maps)
    small[:3] -= torch.log(resize(photo, size_of(maps)) + SRGB_OFFSET)
    large = enlarge(small, photo)
    large[:3] += torch.log(photo + SRGB_OFFSET)
    return from_additive(large)


def enlarge(planes: Planes, photo: Rgb) -> Planes:
    """Joint bilateral upsampling (Kopf et al. 2007) to the photo's size."""
    if planes.shape[-1] >= photo.shape[-1]:
        return resize(planes, size_of(photo))
    small_photo = resize(photo, size_of(planes))
    return torch.from_numpy(_upsample(*map(_interleaved, (planes, small_photo, photo)))).permute(2, 0, 1)


def smooth_along_edges(planes: Planes, guide: Planes, reach: float, contrast: float) -> Planes:
    """Spread over about `reach` pixels, but not across steps in `guide` much above `contrast`.

    This is the domain transform's recursive filter (Gastal and Oliveira 2011).
    """
    result = _interleaved(planes).copy()
    across, down = (1 + reach / contrast * guide.diff(dim=axis).abs().mean(0) for axis in (2, 1))
    for share in (0.873, 0.436, 0.218):  # three passes whose variances add up to reach²
        decay = -(2**0.5) / (reach * share)
        _sweep(result, torch.exp(decay * across).numpy(), torch.exp(decay * down).numpy())
    return torch.from_numpy(result).permute(2, 0, 1)


def _interleaved(planes: Planes) -> np.ndarray:
    return planes.permute(1, 2, 0).contiguous().numpy()


@numba.njit(cache=True, fastmath=True, nogil=True)
def _upsample(small: np.ndarray, small_photo: np.ndarray, photo: np.ndarray) -> np.ndarray:
    rows, columns, planes = small.shape
    height, width, _ = photo.shape
    large = np.zeros((height, width, planes), np.float32)
    for y in range(height):
        v = (y + 0.5) * rows / height - 0.5
        for x in range(width):
            u = (x + 0.5) * columns / width - 0.5
            total = np.float32(0)
            for j in range(max(int(v + 1) - 2, 0), min(int(v + 1) + 2, rows)):
                for i in range(max(int(u + 1) - 2, 0), min(int(u + 1) + 2, columns)):
                    distance = np.float32(0)
                    for c in range(3):
                        distance += (photo[y, x, c] - small_photo[j, i, c]) ** 2
                    nearness = ((1 - (v - j) ** 2 / 4) * (1 - (u - i) ** 2 / 4)) ** 4
                    # A heavy tail, so that a colour that matches no neighbour still gets a smooth mix.
                    weight = np.float32(nearness / (1 + distance / 0.01) ** 2)
                    total += weight
                    for c in range(planes):
                        large[y, x, c] += weight * small[j, i, c]
            for c in range(planes):
                large[y, x, c] /= total
    return large


@numba.njit(cache=True, fastmath=True, nogil=True)
def _sweep(image: np.ndarray, across: np.ndarray, down: np.ndarray) -> None:
    height, width, planes = image.shape
    for y in range(height):
        for x in range(1, width):
            for c in range(planes):
                image[y, x, c] += across[y, x - 1] * (image[y, x - 1, c] - image[y, x, c])
        for x in range(width - 2, -1, -1):
            for c in range(planes):
                image[y, x, c] += across[y, x] * (image[y, x + 1, c] - image[y, x, c])
    for y in range(1, height):
        for x in range(width):
            for c in range(planes):
                image[y, x, c] += down[y - 1, x] * (image[y - 1, x, c] - image[y, x, c])
    for y in range(height - 2, -1, -1):
        for x in range(width):
            for c in range(planes):
                image[y, x, c] += down[y, x] * (image[y + 1, x, c] - image[y, x, c])
