"""PatchMatch stereo with slanted windows (Bleyer et al. 2011), as a CPU kernel.

A pixel's hypothesis is a plane, held as inverse depth and its slopes along x and y. A plane is exactly affine in
those, and infinity is an ordinary value. Pixel (x, y) at inverse depth ρ lands in a source at A·(x, y, 1) + b·ρ.
"""

import numba
import numpy as np
from jaxtyping import Float, UInt
from numpy import float32 as f32

# Not just for speed: a kernel that calls another rounds differently when just compiled and when loaded from the cache.
_inlined = numba.njit(inline="always", fastmath=True, error_model="numpy")

# 32 taps fill whole vector registers: a dense core, for thin things, in a sparse ring, for weak texture.
_WINDOW = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]
_WINDOW += [(x, y) for x in range(-4, 5, 2) for y in range(-4, 5, 2) if x or y]
_DX, _DY = np.ascontiguousarray(np.array(_WINDOW, f32).T)
_NOISE = f32(0.004**2)
_WORST = f32(1.0)
_COLOUR_REACH = 0.05
"""Taps of another colour count less, or a near object's depth would spread past its outline."""
_SETTLED = f32(0.25)
"""A pixel whose plane costs less than this has found two sources that see it, and tries new planes on those alone."""


def pack(grey: Float[np.ndarray, "height width"]) -> UInt[np.ndarray, "height width"]:
    """Each pixel with its right, lower and diagonal neighbours in one word, so that a bilinear tap is one load."""
    levels = np.pad(np.round(grey.clip(0, 1) * 65535), ((0, 1), (0, 1)), "edge").astype(np.uint64)
    corners = levels[:-1, :-1], levels[:-1, 1:], levels[1:, :-1], levels[1:, 1:]
    return np.bitwise_or.reduce([corner << np.uint64(16 * place) for place, corner in enumerate(corners)])


@_inlined
def _mismatch(
    source: np.ndarray, stride: int, warp: np.ndarray, x: f32, y: f32, rho: f32, slope_x: f32, slope_y: f32,
    weights: np.ndarray, centred: np.ndarray, mean: f32, variance: f32,
) -> f32:  # fmt: skip
    """One minus the weighted normalised cross-correlation, in a form in which two flat windows match."""
    u0 = warp[0] * x + warp[1] * y + warp[2] + warp[3] * rho
    v0 = warp[4] * x + warp[5] * y + warp[6] + warp[7] * rho
    w0 = warp[8] * x + warp[9] * y + warp[10] + warp[11] * rho
    last_u, last_v = warp[12], warp[13]
    if not (w0 > 0 and 0 <= u0 <= last_u * w0 and 0 <= v0 <= last_v * w0):
        return _WORST
    ux, vx, wx = warp[0] + warp[3] * slope_x, warp[4] + warp[7] * slope_x, warp[8] + warp[11] * slope_x
    uy, vy, wy = warp[1] + warp[3] * slope_y, warp[5] + warp[7] * slope_y, warp[9] + warp[11] * slope_y
    # The window's area in the source: a plane seen from behind or edge-on there proves nothing.
    area = (ux * (vy * w0 - v0 * wy) - uy * (vx * w0 - v0 * wx) + u0 * (vx * wy - vy * wx)) / (w0 * w0 * w0)
    if not f32(0.1) < area < f32(10):
        return _WORST
    total, squares, product = f32(0), f32(0), f32(0)
    for k in range(len(weights)):
        scale = f32(1) / max(w0 + wx * _DX[k] + wy * _DY[k], f32(1e-6))
        u = min(max((u0 + ux * _DX[k] + uy * _DY[k]) * scale, f32(0)), last_u)
        v = min(max((v0 + vx * _DX[k] + vy * _DY[k]) * scale, f32(0)), last_v)
        i, j = np.int32(u), np.int32(v)
        word = source[np.uint32(j * stride + i)]
        above, below = np.uint32(word), np.uint32(word >> np.uint64(32))
        a, b = f32(np.int32(above & 0xFFFF)), f32(np.int32(above >> 16))
        c, d = f32(np.int32(below & 0xFFFF)), f32(np.int32(below >> 16))
        top, bottom = a + (b - a) * (u - f32(i)), c + (d - c) * (u - f32(i))
        value = (top + (bottom - top) * (v - f32(j))) * f32(1 / 65535) - mean
        total += weights[k] * value
        squares += weights[k] * value * value
        product += centred[k] * value
    correlation = (product + _NOISE) / np.sqrt((variance + _NOISE) * (max(squares - total * total, f32(0)) + _NOISE))
    return min(f32(1) - correlation + abs(total), _WORST)


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def sweep(
    photo: Float[np.ndarray, "height width 3"],
    sources: UInt[np.ndarray, "sources rows columns"],
    warps: Float[np.ndarray, "sources 14"],
    planes: Float[np.ndarray, "height width 3"],
    costs: Float[np.ndarray, "height width"],
    favourites: UInt[np.ndarray, "height width 2"],
    prior: Float[np.ndarray, "height width"],
    prior_weight: float,
    nearest: float,
    spread: float,
    turn: int,
) -> None:
    """Improve `planes` and `costs` in one scan, which runs backwards on odd turns. Costs above 2 are not known yet.

    `favourites` are the two sources that gave each pixel's cost.
    A warp is [A | b] row by row, then the source's last column and row. `prior` is an inverse depth to fall back on
    where texture does not decide, `nearest` the largest inverse depth, and `spread` the reach of random trials.
    """
    np.random.seed(turn)
    height, width, _ = photo.shape
    flat, stride = sources.reshape(len(sources), -1), np.int32(sources.shape[2])
    weights, centred = np.empty(len(_DX), f32), np.empty(len(_DX), f32)
    likeness = np.exp(-np.arange(256) / 255 / _COLOUR_REACH).astype(f32)
    dice = np.random.uniform(-1, 1, 4099).astype(f32)
    step, roll = 1 - 2 * (turn % 2), 0
    for row in range(height):
        y = row if step > 0 else height - 1 - row
        for column in range(width):
            x = column if step > 0 else width - 1 - column
            for k in range(len(weights)):
                j, i = min(max(y + int(_DY[k]), 0), height - 1), min(max(x + int(_DX[k]), 0), width - 1)
                red, green, blue = photo[j, i, 0], photo[j, i, 1], photo[j, i, 2]
                apart = max(abs(red - photo[y, x, 0]), abs(green - photo[y, x, 1]), abs(blue - photo[y, x, 2]))
                centred[k], weights[k] = (red + green + blue) * f32(1 / 3), likeness[int(apart * f32(254))]
            mean, variance = _normalise(weights, centred)

            for trial in range(0 if costs[y, x] > 2 else 1, 6 if spread > 0.05 else 5):
                rho, slope_x, slope_y = planes[y, x, 0], planes[y, x, 1], planes[y, x, 2]
                roll = (roll + 3) % 4096
                a, b, c = dice[roll], dice[roll + 1], dice[roll + 2]
                if 1 <= trial <= 3:  # the planes of the two pixels just visited, and of one some way off
                    dx, dy = (-step, 0) if trial == 1 else (0, -step) if trial == 2 else (int(9 * a), int(9 * b))
                    if not (0 <= x + dx < width and 0 <= y + dy < height):
                        continue
                    slope_x, slope_y = planes[y + dy, x + dx, 1], planes[y + dy, x + dx, 2]
                    rho = planes[y + dy, x + dx, 0] - slope_x * f32(dx) - slope_y * f32(dy)
                elif trial == 4:
                    tilt = f32(spread) * abs(dice[roll + 3]) * (rho + f32(0.05 * nearest))
                    rho, slope_x, slope_y = rho + a * tilt, slope_x + b * tilt / f32(5), slope_y + c * tilt / f32(5)
                elif trial == 5:
                    rho = f32(nearest) * a * a
                    slope_x, slope_y = b * rho * f32(2 / width), c * rho * f32(2 / width)
                rho = min(max(rho, f32(0)), f32(nearest))

                # The two best sources count, so a point may be hidden in the others.
                astray = min(abs(rho - prior[y, x]) / (f32(0.04) * prior[y, x] + f32(1e-6)), f32(1))
                to_beat = costs[y, x] - f32(prior_weight) * astray
                best = second = _WORST
                best_source, second_source = favourites[y, x, 0], favourites[y, x, 1]
                is_settled = costs[y, x] < _SETTLED
                for rank in range(2 if is_settled else len(warps)):
                    s = favourites[y, x, rank] if is_settled else np.uint8(rank)
                    cost = _mismatch(
                        flat[s], stride, warps[s], f32(x), f32(y), rho, slope_x, slope_y,
                        weights, centred, mean, variance,
                    )  # fmt: skip
                    if cost < best:
                        best, second, best_source, second_source = cost, best, s, best_source
                    elif cost < second:
                        second, second_source = cost, s
                    if is_settled and best > f32(2) * to_beat:
                        break
                if (best + second) / f32(2) < to_beat:
                    costs[y, x] = (best + second) / f32(2) + f32(prior_weight) * astray
                    favourites[y, x, 0], favourites[y, x, 1] = best_source, second_source
                    planes[y, x, 0], planes[y, x, 1], planes[y, x, 2] = rho, slope_x, slope_y


@_inlined
def _normalise(weights: np.ndarray, values: np.ndarray) -> tuple[f32, f32]:
    """Scale the weights to sum to one and turn the values into weighted deviations; return mean and variance."""
    total, mean, variance = f32(0), f32(0), f32(0)
    for k in range(len(weights)):
        total += weights[k]
        mean += weights[k] * values[k]
    mean /= total
    for k in range(len(weights)):
        weights[k] /= total
        variance += weights[k] * (values[k] - mean) ** 2
        values[k] = weights[k] * (values[k] - mean)
    return mean, variance
