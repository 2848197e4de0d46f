"""Filters that follow a picture's edges."""

import numba
import numpy as np
import torch
from PIL import Image

from geoid_core.imaging import Planes, Rgb, Size, from_pil, resize, size_of
from geoid_core.maths.colour import SRGB_OFFSET
from geoid_core.maths.materials import Maps, from_additive, to_additive


class Guide:
    """A photo along whose edges smaller pictures are enlarged. A large one stays in 8 bits and is read by rows."""

    def __init__(self, photo: Rgb | Image.Image) -> None:
        self._photo = photo
        self._shrunk: dict[Size, Rgb] = {}
        self.size: Size = photo.size if isinstance(photo, Image.Image) else size_of(photo)

    def rows(self, rows: slice) -> Rgb:
        if isinstance(self._photo, Image.Image):
            top, bottom, _ = rows.indices(self.size[1])
            return from_pil(self._photo.crop((0, top, self.size[0], bottom)))
        return self._photo[:, rows]

    def shrunk(self, size: Size) -> Rgb:
        if size not in self._shrunk:
            photo = self._photo
            self._shrunk[size] = from_pil(photo, size) if isinstance(photo, Image.Image) else resize(photo, size)
        return self._shrunk[size]


def enlarge_maps(maps: Maps, guide: Guide, rows: slice = slice(None)) -> Maps:
    """Rows of the maps at the photo's size, and as sharp as the photo.

    What is enlarged is albedo over photo, which is only the light and so is smooth; the photo gives the texture back.
    """
    if maps.shape[-1] >= guide.size[0]:
        return resize(maps, guide.size)[:, rows].float()
    small = to_additive(maps)
    small[:3] -= torch.log(guide.shrunk(size_of(maps)) + SRGB_OFFSET)
    large = enlarge(small, guide, rows)
    large[:3] += torch.log(guide.rows(rows) + SRGB_OFFSET)
    return from_additive(large)


def enlarge(planes: Planes, guide: Guide, rows: slice = slice(None)) -> Planes:
    """Rows of the planes at the photo's size, by joint bilateral upsampling (Kopf et al. 2007)."""
    if planes.shape[-1] >= guide.size[0]:
        return resize(planes, guide.size)[:, rows]
    pictures = map(_interleaved, (planes, guide.shrunk(size_of(planes)), guide.rows(rows)))
    return torch.from_numpy(_upsample(*pictures, rows.start or 0, guide.size[1])).permute(2, 0, 1)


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
def _upsample(small: np.ndarray, small_photo: np.ndarray, photo: np.ndarray, top: int, full_height: int) -> np.ndarray:
    """`photo` is the strip of a picture of `full_height` rows that starts at row `top`."""
    rows, columns, planes = small.shape
    height, width, _ = photo.shape
    large = np.zeros((height, width, planes), np.float32)
    for y in range(height):
        v = (top + y + 0.5) * rows / full_height - 0.5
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
