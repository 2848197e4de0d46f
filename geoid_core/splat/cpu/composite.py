"""Front-to-back blending of projected Gaussians, tile by tile, with gsplat's thresholds.

The splats that are seen are packed in order of depth, one row of floats each: centre x and y, the conic's a, b and c,
opacity, two columns that only the gradient uses, and then the features.
"""

from typing import Any

import numba
import numpy as np
import torch
from jaxtyping import Float, Int
from numpy import float32 as f32
from torch import Tensor

from geoid_core.imaging import Planes, Size
from geoid_core.runtime.workers import in_parallel, kernel_threads, share_of
from geoid_core.splat.cpu.lanes import GROUP, LANES, Lanes, add_totals, decay, fill, if_less, load, store, total

TILE_WIDTH, TILE_HEIGHT = 8, 4
X, Y, A, B, C, OPACITY, ABSGRAD, FEATURES = 0, 1, 2, 3, 4, 5, 6, 8
"""The columns at which each part of a splat begins."""
FAINTEST, MOST_OPAQUE, OPAQUE_BELOW = 1 / 255, 0.999, 1e-4

Splats = Float[np.ndarray, "drawn columns"]
_PIXELS = np.ascontiguousarray(np.mgrid[:TILE_HEIGHT, :TILE_WIDTH][::-1].reshape(2, LANES) + 0.5, f32)
_kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
_inline = numba.njit(forceinline=True, fastmath=True, error_model="numpy")


class Composite(torch.autograd.Function):
    """Gives the blended features, then coverage. The backward pass fills `absgrad`: see `Rasterised`."""

    @staticmethod
    def forward(
        ctx: Any,
        ellipses: Float[Tensor, "splats 5"],
        opacities: Float[Tensor, "splats"],
        features: Float[Tensor, "splats features"],
        order: Int[Tensor, "drawn"],
        size: Size,
        absgrad: Float[Tensor, "splats 2"],
    ) -> Planes:
        parts = [part.detach().contiguous().numpy() for part in (ellipses, opacities, features)]
        splats = np.empty((len(order), FEATURES + _in_whole_groups(features.shape[1])), f32)
        bands = np.empty((len(order), 2), np.int32)
        in_parallel(_pack, *parts, order.numpy(), splats, bands, size[1])
        image = torch.empty(features.shape[1] + 1, size[1], size[0])
        ctx.bins = [None] * kernel_threads()

        def blend(thread: int, threads: int) -> None:
            ctx.bins[thread] = _bin(splats, bands, *size, thread, threads)
            _forward(splats, *ctx.bins[thread], image.numpy())

        in_parallel(blend)
        ctx.splats, ctx.order, ctx.absgrad = splats, order.numpy(), absgrad
        ctx.shapes = [part.shape for part in parts]
        ctx.save_for_backward(image)
        return image

    @staticmethod
    def backward(ctx: Any, upstream: Planes) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        images = ctx.saved_tensors[0].detach().numpy(), upstream.contiguous().numpy()
        # Each thread adds into its own copy, which needs no atomics and always sums in the same order.
        sums = np.empty((kernel_threads(), *ctx.splats.shape), f32)
        in_parallel(lambda thread, _: _backward(ctx.splats, *ctx.bins[thread], *images, sums[thread]))
        gradients = [torch.zeros(shape) for shape in ctx.shapes]
        in_parallel(_unpack, sums, ctx.order, *(part.numpy() for part in (*gradients, ctx.absgrad)))
        return *gradients, None, None, None


def _in_whole_groups(features: int) -> int:
    return -(-features // GROUP) * GROUP


@_kernel
def _pack(
    ellipses: np.ndarray, opacities: np.ndarray, features: np.ndarray, order: np.ndarray, splats: Splats,
    bands: Int[np.ndarray, "drawn 2"], height: int, thread: int, threads: int,
) -> None:  # fmt: skip
    """Also finds the bands, or rows of tiles, that each splat reaches: the first, and one past the last."""
    for index in share_of(len(order), thread, threads):
        source, splat = np.uint32(order[index]), splats[index]
        for column in range(OPACITY):
            splat[column] = ellipses[source, column]
        splat[OPACITY] = opacities[source]
        for feature in range(features.shape[1]):
            splat[np.uint32(FEATURES + feature)] = features[source, feature]
        bands[index] = 0
        determinant = splat[A] * splat[C] - splat[B] * splat[B]
        if splat[OPACITY] > FAINTEST and determinant > 0:
            # Until the backward pass, a spare column holds the exponent at which the splat becomes too faint.
            splat[ABSGRAD] = level = f32(2) * np.log(splat[OPACITY] * f32(1 / FAINTEST))
            reach = np.sqrt(level * splat[A] / determinant)
            top, bottom = max(splat[Y] - reach + f32(0.5), f32(0)), min(splat[Y] + reach - f32(0.5), f32(height - 1))
            if top < height and bottom >= 0:
                bands[index, 0], bands[index, 1] = int(top) // TILE_HEIGHT, int(bottom) // TILE_HEIGHT + 1


@_kernel
def _unpack(
    sums: np.ndarray, order: np.ndarray, ellipses: np.ndarray, opacities: np.ndarray, features: np.ndarray,
    absgrad: np.ndarray, thread: int, threads: int,
) -> None:  # fmt: skip
    for index in share_of(len(order), thread, threads):
        target, summed = np.uint32(order[index]), sums[0, index]
        for other in range(1, len(sums)):
            for column in range(len(summed)):
                summed[column] += sums[other, index, column]
        for column in range(OPACITY):
            ellipses[target, column] = summed[column]
        opacities[target] = summed[OPACITY]
        absgrad[target, 0], absgrad[target, 1] = summed[ABSGRAD], summed[ABSGRAD + 1]
        for feature in range(features.shape[1]):
            features[target, feature] = summed[np.uint32(FEATURES + feature)]


@_kernel
def _bin(splats: Splats, bands: np.ndarray, width: int, height: int, thread: int, threads: int) -> tuple:
    """This thread's tiles, which are those of every `threads`-th band, and the splats whose ellipses reach each.

    Gives the tiles' top-left corners, where each one's list starts, and the lists end to end.
    """
    across = -(-width // TILE_WIDTH)
    own_bands = np.arange(thread, -(-height // TILE_HEIGHT), threads)
    # For each band, how many of this thread's lie above it.
    above = (np.arange(-(-height // TILE_HEIGHT) + 1) + threads - 1 - thread) // threads
    spans = np.empty(((above[bands[:, 1]] - above[bands[:, 0]]).sum(), 3), np.uint32)
    # A span counts as +1 on its first tile and −1 past its last, so that its length costs nothing here.
    changes, count = np.zeros(len(own_bands) * across + 2, np.int64), 0
    for index in range(len(splats)):
        x, y, a, b, c = splats[index, X], splats[index, Y], splats[index, A], splats[index, B], splats[index, C]
        level, determinant, over_a = splats[index, ABSGRAD], a * c - b * b, f32(1) / a
        rightmost = -b * np.sqrt(level / (c * determinant))
        for own in range(above[bands[index, 0]], above[bands[index, 1]]):
            top = f32(own_bands[own] * TILE_HEIGHT) + f32(0.5) - y
            bottom = top + f32(TILE_HEIGHT - 1)
            # Within this band the ellipse reaches furthest at the heights nearest to its own extremes.
            low, high = min(max(-rightmost, top), bottom), min(max(rightmost, top), bottom)
            left = x - (b * low + np.sqrt(max(level * a - determinant * low * low, f32(0)))) * over_a
            right = x - (b * high - np.sqrt(max(level * a - determinant * high * high, f32(0)))) * over_a
            first = int(min(max((left + f32(0.5)) * f32(1 / TILE_WIDTH), f32(0)), f32(across)))
            past = max(int(min(max((right - f32(0.5)) * f32(1 / TILE_WIDTH) + f32(1), f32(0)), f32(across))), first)
            spans[count, 0], spans[count, 1], spans[count, 2] = index, own * across + first, own * across + past
            changes[spans[count, 1] + np.uint32(1)] += 1
            changes[spans[count, 2] + np.uint32(1)] -= 1
            count += 1

    starts = np.cumsum(np.cumsum(changes))[:-1]
    members, cursor = np.empty(starts[-1], np.uint32), starts.astype(np.uint32)
    for span in range(count):
        for tile in range(spans[span, 1], spans[span, 2]):
            members[cursor[tile]] = spans[span, 0]
            cursor[tile] += np.uint32(1)
    tiles = np.arange(len(own_bands) * across)
    return np.stack((tiles % across * TILE_WIDTH, own_bands[tiles // across] * TILE_HEIGHT), 1), starts, members


@_inline
def _blend(splats: Splats, index: int, x: Lanes, y: Lanes, light: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Offsets from the centre, alpha, blending weight and the light left. A finished pixel has no light."""
    dx, dy = x - splats[index, X], y - splats[index, Y]
    exponent = 0.5 * (dx * dx * splats[index, A] + dy * dy * splats[index, C]) + dx * dy * splats[index, B]
    alpha = decay(exponent) * splats[index, OPACITY]
    alpha = if_less(alpha, FAINTEST, 0, if_less(alpha, MOST_OPAQUE, alpha, MOST_OPAQUE))
    left = light * (1 - alpha)
    return dx, dy, alpha, if_less(OPAQUE_BELOW, left, alpha * light, 0), if_less(OPAQUE_BELOW, left, left, 0)


@_inline
def _copy_tile(image: np.ndarray, tile: np.ndarray, left: int, top: int, to_image: bool) -> None:
    rows, columns = min(TILE_HEIGHT, image.shape[1] - top), min(TILE_WIDTH, image.shape[2] - left)
    for plane in range(len(image)):
        for row in range(rows):
            for column in range(TILE_WIDTH):  # a fixed count, which compiles to one masked move
                if column < columns:
                    pixel = np.uint64(plane), np.uint64(top + row), np.uint64(left + column)
                    lane = np.uint64(plane), np.uint64(row * TILE_WIDTH + column)
                    if to_image:
                        image[pixel] = tile[lane]
                    else:
                        tile[lane] = image[pixel]


@_kernel
def _forward(splats: Splats, corners: np.ndarray, starts: np.ndarray, members: np.ndarray, image: np.ndarray) -> None:
    features = len(image) - 1
    pixels, sums = _PIXELS.copy(), np.empty((features + 1, LANES), f32)
    for tile in range(len(corners)):
        left, top = corners[tile, 0], corners[tile, 1]
        x, y, light, coverage = load(pixels, 0) + left, load(pixels, 1) + top, fill(1), fill(0)
        for feature in range(features):
            store(sums, feature, fill(0))
        for member in range(starts[tile], starts[tile + 1]):
            index = members[np.uint64(member)]
            _, _, _, weight, light = _blend(splats, index, x, y, light)
            coverage = coverage + weight
            for feature in range(features):
                store(sums, feature, load(sums, feature) + weight * splats[index, np.uint32(FEATURES + feature)])
            if member % 4 == 0 and total(light) == 0:
                break
        store(sums, features, coverage)
        _copy_tile(image, sums, left, top, True)


@_inline
def _weighted_group(planes: np.ndarray, first: int, weight: Lanes) -> tuple:
    return (
        load(planes, first) * weight, load(planes, first + 1) * weight,
        load(planes, first + 2) * weight, load(planes, first + 3) * weight,
        load(planes, first + 4) * weight, load(planes, first + 5) * weight,
        load(planes, first + 6) * weight, load(planes, first + 7) * weight,
    )  # fmt: skip


@_inline
def _size(value: Lanes) -> Lanes:
    return if_less(value, 0, 0 - value, value)


@_kernel
def _backward(
    splats: Splats, corners: np.ndarray, starts: np.ndarray, members: np.ndarray, image: np.ndarray,
    upstream: np.ndarray, sums: Splats,
) -> None:  # fmt: skip
    """Also front to back: what lies behind a splat is the whole picture less what has been blended so far."""
    features, pixels = len(image) - 1, _PIXELS.copy()
    drawn, wanted = np.zeros((features + 1, LANES), f32), np.zeros((features + GROUP, LANES), f32)
    sums[:] = 0
    for tile in range(len(corners)):
        left, top = corners[tile, 0], corners[tile, 1]
        x, y, light, behind = load(pixels, 0) + left, load(pixels, 1) + top, fill(1), fill(0)
        for plane in range(features + 1):
            store(wanted, plane, fill(0))
        _copy_tile(image, drawn, left, top, False)
        _copy_tile(upstream, wanted, left, top, False)
        for plane in range(features + 1):
            behind = behind + load(drawn, plane) * load(wanted, plane)

        for member in range(starts[tile], starts[tile + 1]):
            index = members[np.uint64(member)]
            dx, dy, alpha, weight, light = _blend(splats, index, x, y, light)
            own = load(wanted, features)
            for feature in range(features):
                own = own + load(wanted, feature) * splats[index, np.uint32(FEATURES + feature)]
            for first in range(0, features, GROUP):
                add_totals(sums, index, FEATURES + first, _weighted_group(wanted, first, weight))
            behind = behind - own * weight
            # The gradient with respect to log alpha, wherever alpha was blended and not capped.
            change = own * weight - behind * alpha / (1 - alpha)
            change = if_less(0, weight, if_less(alpha, MOST_OPAQUE, change, 0), 0)
            along_x, along_y = change * dx, change * dy
            d_x = along_x * splats[index, A] + along_y * splats[index, B]
            d_y = along_x * splats[index, B] + along_y * splats[index, C]
            d_a, d_b, d_c = along_x * dx * -0.5, along_x * dy * -1, along_y * dy * -0.5
            d_opacity = change * (f32(1) / splats[index, OPACITY])
            add_totals(sums, index, X, (d_x, d_y, d_a, d_b, d_c, d_opacity, _size(d_x), _size(d_y)))
            if member % 4 == 0 and total(light) == 0:
                break
