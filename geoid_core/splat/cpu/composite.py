"""Front-to-back blending of projected Gaussians, tile by tile, with gsplat's thresholds.

A splat is one row of floats: centre x and y, the conic's a, b and c, opacity, then its features.
"""

from typing import Any

import numba
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from geoid_core.imaging import Planes, Size
from geoid_core.splat.cpu.lanes import LANES, Lanes, decay, fill, if_less, load, store, total

TILE = 8
FEATURES = 6
"""The column at which a splat's features begin."""
FAINTEST, MOST_OPAQUE, OPAQUE_BELOW = 1 / 255, 0.999, 1e-4

Splats = Float[np.ndarray, "splats columns"]
_PIXELS = np.ascontiguousarray(np.mgrid[:TILE, :TILE][::-1].reshape(2, LANES) + 0.5, np.float32)
_kernel = numba.njit(cache=True, fastmath=True, parallel=True, nogil=True, error_model="numpy")
_inline = numba.njit(forceinline=True, fastmath=True, error_model="numpy")


class Composite(torch.autograd.Function):
    """Gives the blended features, then coverage. The backward pass fills `absgrad`: see `Rasterised`."""

    @staticmethod
    def forward(
        ctx: Any, splats: Float[Tensor, "splats columns"], order: Tensor, size: Size, absgrad: Tensor
    ) -> Planes:
        rows = splats.detach().contiguous().numpy()
        ctx.bins, ctx.rows, ctx.absgrad = _bin(rows, order.numpy(), *size), rows, absgrad
        image = torch.empty(rows.shape[1] - FEATURES + 1, size[1], size[0])
        _forward(rows, *ctx.bins, image.numpy(), numba.get_num_threads())
        ctx.save_for_backward(image)
        return image

    @staticmethod
    def backward(ctx: Any, upstream: Planes) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        # Each thread adds into its own copy, which needs no atomics and always sums in the same order.
        sums = torch.zeros(min(numba.get_num_threads(), 8), len(ctx.rows), ctx.rows.shape[1] + 2)
        image = ctx.saved_tensors[0].detach()
        _backward(ctx.rows, *ctx.bins, image.numpy(), upstream.contiguous().numpy(), sums.numpy())
        gradient, absgrad = sums.sum(0).split([ctx.rows.shape[1], 2], 1)
        ctx.absgrad.copy_(absgrad)
        return gradient, None, None, None


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _bin(splats: Splats, order: Int[np.ndarray, "drawn"], width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """For each tile, in `order`, the splats whose visible ellipse reaches it: offsets, and the lists end to end."""
    across, down = -(-width // TILE), -(-height // TILE)
    starts, members = np.zeros(across * down + 1, np.int64), np.empty(0, np.int32)
    for filling in (False, True):
        cursor = starts.copy()
        for index in order:
            x, y, a, b, c, opacity = splats[index, :FEATURES]
            level, determinant = 2 * np.log(opacity / FAINTEST), a * c - b * b
            if not (opacity > FAINTEST and determinant > 0):
                continue
            half_height = np.sqrt(level * a / determinant)
            rightmost = -b * np.sqrt(level / (c * determinant))
            for row in range(int(max(y - half_height, 0) / TILE), int(min((y + half_height) / TILE + 1, down))):
                top, bottom = row * TILE + 0.5 - y, (row + 1) * TILE - 0.5 - y
                # Within this band the ellipse reaches furthest at the heights nearest to its own extremes.
                low, high = min(max(-rightmost, top), bottom), min(max(rightmost, top), bottom)
                left = x - (b * low + np.sqrt(max(level * a - determinant * low * low, 0))) / a
                right = x - (b * high - np.sqrt(max(level * a - determinant * high * high, 0))) / a
                for column in range(int(max(left + 0.5, 0) / TILE), int(min((right - 0.5) / TILE + 1, across))):
                    tile = row * across + column
                    if filling:
                        members[cursor[tile]] = index
                        cursor[tile] += 1
                    else:
                        starts[tile + 1] += 1
        if not filling:
            starts = np.cumsum(starts)
            members = np.empty(starts[-1], np.int32)
    return starts, members


@_inline
def _blend(splats: Splats, index: int, x: Lanes, y: Lanes, light: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Offsets from the centre, alpha, blending weight and the light left. A finished pixel has no light."""
    dx, dy = x - splats[index, 0], y - splats[index, 1]
    exponent = 0.5 * (dx * dx * splats[index, 2] + dy * dy * splats[index, 4]) + dx * dy * splats[index, 3]
    alpha = decay(exponent) * splats[index, 5]
    alpha = if_less(alpha, FAINTEST, 0, if_less(alpha, MOST_OPAQUE, alpha, MOST_OPAQUE))
    left = light * (1 - alpha)
    return dx, dy, alpha, if_less(OPAQUE_BELOW, left, alpha * light, 0), if_less(OPAQUE_BELOW, left, left, 0)


@_inline
def _copy_tile(image: np.ndarray, tile: np.ndarray, left: int, top: int, to_image: bool) -> None:
    rows, columns = min(TILE, image.shape[1] - top), min(TILE, image.shape[2] - left)
    for plane in range(len(image)):
        for row in range(rows):
            for column in range(columns):
                pixel = np.uint64(plane), np.uint64(top + row), np.uint64(left + column)
                lane = np.uint64(plane), np.uint64(row * TILE + column)
                if to_image:
                    image[pixel] = tile[lane]
                else:
                    tile[lane] = image[pixel]


@_kernel
def _forward(splats: Splats, starts: np.ndarray, members: np.ndarray, image: np.ndarray, threads: int) -> None:
    features, across = len(image) - 1, -(-image.shape[2] // TILE)
    for thread in numba.prange(threads):
        pixels, sums = _PIXELS.copy(), np.empty((features + 1, LANES), np.float32)
        for tile in range(np.int64(thread), len(starts) - 1, threads):
            left, top = tile % across * TILE, tile // across * TILE
            x, y, light, coverage = load(pixels, 0) + left, load(pixels, 1) + top, fill(1), fill(0)
            for feature in range(features):
                store(sums, feature, fill(0))
            for member in range(starts[tile], starts[tile + 1]):
                index = np.uint32(members[member])
                _, _, _, weight, light = _blend(splats, index, x, y, light)
                coverage = coverage + weight
                for feature in range(features):
                    store(sums, feature, load(sums, feature) + weight * splats[index, FEATURES + feature])
                if member % 4 == 0 and total(light) == 0:
                    break
            store(sums, features, coverage)
            _copy_tile(image, sums, left, top, True)


@_kernel
def _backward(
    splats: Splats, starts: np.ndarray, members: np.ndarray, image: np.ndarray, upstream: np.ndarray, sums: np.ndarray
) -> None:
    """Also front to back: what lies behind a splat is the whole picture less what has been blended so far."""
    features, across = len(image) - 1, -(-image.shape[2] // TILE)
    for thread in numba.prange(len(sums)):
        pixels, out = _PIXELS.copy(), sums[thread]
        drawn, wanted = np.zeros((features + 1, LANES), np.float32), np.empty((features + 1, LANES), np.float32)
        for tile in range(np.int64(thread), len(starts) - 1, len(sums)):
            left, top = tile % across * TILE, tile // across * TILE
            x, y, light, behind = load(pixels, 0) + left, load(pixels, 1) + top, fill(1), fill(0)
            for plane in range(features + 1):
                store(wanted, plane, fill(0))
            _copy_tile(image, drawn, left, top, False)
            _copy_tile(upstream, wanted, left, top, False)
            for plane in range(features + 1):
                behind = behind + load(drawn, plane) * load(wanted, plane)

            for member in range(starts[tile], starts[tile + 1]):
                index = np.uint32(members[member])
                dx, dy, alpha, weight, light = _blend(splats, index, x, y, light)
                own = load(wanted, features)
                for feature in range(features):
                    own = own + load(wanted, feature) * splats[index, FEATURES + feature]
                    out[index, FEATURES + feature] += total(load(wanted, feature) * weight)
                behind = behind - own * weight
                # The gradient with respect to log alpha, wherever alpha was blended and not capped.
                change = own * weight - behind * alpha / (1 - alpha)
                change = if_less(0, weight, if_less(alpha, MOST_OPAQUE, change, 0), 0)
                along_x, along_y = change * dx, change * dy
                grad_x = along_x * splats[index, 2] + along_y * splats[index, 3]
                grad_y = along_x * splats[index, 3] + along_y * splats[index, 4]
                out[index, 0] += total(grad_x)
                out[index, 1] += total(grad_y)
                out[index, 2] -= total(along_x * dx * 0.5)
                out[index, 3] -= total(along_x * dy)
                out[index, 4] -= total(along_y * dy * 0.5)
                out[index, 5] += total(change) / splats[index, 5]
                out[index, FEATURES + features] += total(if_less(grad_x, 0, 0 - grad_x, grad_x))
                out[index, FEATURES + features + 1] += total(if_less(grad_y, 0, 0 - grad_y, grad_y))
                if member % 4 == 0 and total(light) == 0:
                    break
