"""3D Gaussians to ellipses on the screen (Zwicker et al. 2001), with gsplat's blur and limits."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from geoid_core.maths.camera import Camera
from geoid_core.runtime.workers import in_parallel, share_of
from geoid_core.splat.cpu.vectors import Vector, axes_of, cross, dot, inline, kernel, mix, row_of, set_quat_gradient

NEAR, BLUR, MARGIN = 0.01, 0.3, 0.15
"""The near plane; the variance added, in pixels²; and how far outside the picture the Jacobian stops growing."""


class Project(torch.autograd.Function):
    """Gives centres and conics, then z-depth, which is 0 for what is not seen."""

    @staticmethod
    def forward(
        ctx: Any, means: Tensor, quats: Tensor, scales: Tensor, camera: Camera
    ) -> tuple[Float[Tensor, "splats 5"], Float[Tensor, "splats"]]:
        lens = np.array([camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height])
        ctx.inputs = *(x.detach().contiguous().numpy() for x in (means, quats, scales)), camera.camera_from_world, lens
        ellipses, ctx.depths = torch.zeros(len(means), 5), torch.zeros(len(means))
        in_parallel(_forward, *ctx.inputs, ellipses.numpy(), ctx.depths.numpy())
        ctx.mark_non_differentiable(depths := ctx.depths.clone())
        return ellipses, depths

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        gradients = [torch.zeros(x.shape) for x in ctx.inputs[:3]]
        in_parallel(
            _backward, *ctx.inputs, ctx.depths.numpy(), upstream.contiguous().numpy(), *(g.numpy() for g in gradients)
        )
        return *gradients, None


def front_to_back(depths: Float[Tensor, "splats"]) -> Int[Tensor, "seen"]:
    """Positive floats sort as their bits do. With the index in the low bits, one plain sort gives a stable order."""
    bits = depths.numpy().view(np.int32)
    seen = bits.nonzero()[0]
    return torch.from_numpy(np.sort(bits[seen].astype(np.int64) << 32 | seen) & 0xFFFFFFFF)


@inline
def _screen_axis(mean: Vector, view: np.ndarray, lens: np.ndarray, axis: int, z: float) -> tuple[float, float, Vector]:
    """For screen x or y: the slope of the sight line, the same held near the picture, and the Jacobian's row."""
    focal, centre, side = lens[axis], lens[2 + axis], lens[4 + axis]
    slope = (dot(row_of(view, axis), mean) + view[axis, 3]) / z
    held = min(max(slope, (-MARGIN * side - centre) / focal), ((1 + MARGIN) * side - centre) / focal)
    return slope, held, mix(focal / z, row_of(view, axis), -focal * held / z, row_of(view, 2))


@inline
def _covariance(axes: tuple[Vector, ...], scale: Vector, right: Vector, down: Vector) -> Vector:
    xx, xy, yy = BLUR, 0.0, BLUR
    for k in range(3):
        u, v = scale[k] * dot(right, axes[k]), scale[k] * dot(down, axes[k])
        xx, xy, yy = xx + u * u, xy + u * v, yy + v * v
    return xx, xy, yy


@kernel
def _forward(
    means: np.ndarray, quats: np.ndarray, scales: np.ndarray, view: np.ndarray, lens: np.ndarray,
    ellipses: np.ndarray, depths: np.ndarray, thread: int, threads: int,
) -> None:  # fmt: skip
    for i in share_of(len(means), thread, threads):
        z = dot(row_of(view, 2), row_of(means, i)) + view[2, 3]
        if z > NEAR:
            slope_x, _, right = _screen_axis(row_of(means, i), view, lens, 0, z)
            slope_y, _, down = _screen_axis(row_of(means, i), view, lens, 1, z)
            xx, xy, yy = _covariance(axes_of(quats, i), row_of(scales, i), right, down)
            x, y, determinant = lens[0] * slope_x + lens[2], lens[1] * slope_y + lens[3], xx * yy - xy * xy
            radius = np.ceil(3 * np.sqrt((xx + yy) / 2 + np.sqrt(max((xx + yy) ** 2 / 4 - determinant, 0.01))))
            if -radius < x < lens[4] + radius and -radius < y < lens[5] + radius:
                depths[i], ellipses[i, 0], ellipses[i, 1] = z, x, y
                ellipses[i, 2], ellipses[i, 3], ellipses[i, 4] = yy / determinant, -xy / determinant, xx / determinant


@kernel
def _backward(
    means: np.ndarray, quats: np.ndarray, scales: np.ndarray, view: np.ndarray, lens: np.ndarray, depths: np.ndarray,
    upstream: np.ndarray, d_means: np.ndarray, d_quats: np.ndarray, d_scales: np.ndarray, thread: int, threads: int,
) -> None:  # fmt: skip
    for i in share_of(len(means), thread, threads):
        if depths[i] == 0:
            continue
        z, forward = dot(row_of(view, 2), row_of(means, i)) + view[2, 3], row_of(view, 2)
        slope_x, held_x, right = _screen_axis(row_of(means, i), view, lens, 0, z)
        slope_y, held_y, down = _screen_axis(row_of(means, i), view, lens, 1, z)
        axes, scale = axes_of(quats, i), row_of(scales, i)
        xx, xy, yy = _covariance(axes, scale, right, down)

        # The conic is the covariance's inverse, so d covariance = −conic · d conic · conic.
        d_a, d_b, d_c, factor = upstream[i, 2], upstream[i, 3], upstream[i, 4], -1 / (xx * yy - xy * xy) ** 2
        d_xx = factor * (yy * yy * d_a - xy * yy * d_b + xy * xy * d_c)
        d_yy = factor * (xy * xy * d_a - xy * xx * d_b + xx * xx * d_c)
        d_xy = factor * ((xx * yy + xy * xy) * d_b - 2 * xy * (yy * d_a + xx * d_c))
        d_right = d_down = torque = (0.0, 0.0, 0.0)
        for k in range(3):
            u, v = dot(right, axes[k]), dot(down, axes[k])
            d_u, d_v = scale[k] * (2 * u * d_xx + v * d_xy), scale[k] * (2 * v * d_yy + u * d_xy)
            d_scales[i, k] = d_u * u + d_v * v
            d_right, d_down = mix(1, d_right, scale[k] * d_u, axes[k]), mix(1, d_down, scale[k] * d_v, axes[k])
            torque = mix(1, torque, scale[k], cross(axes[k], mix(d_u, right, d_v, down)))

        set_quat_gradient(d_quats, quats, i, torque)

        d_slope_x = lens[0] * (upstream[i, 0] - (held_x == slope_x) * dot(d_right, forward) / z)
        d_slope_y = lens[1] * (upstream[i, 1] - (held_y == slope_y) * dot(d_down, forward) / z)
        d_z = -(dot(d_right, right) + dot(d_down, down) + d_slope_x * slope_x + d_slope_y * slope_y) / z
        d_mean = mix(1, mix(d_slope_x / z, row_of(view, 0), d_slope_y / z, row_of(view, 1)), d_z, forward)
        d_means[i, 0], d_means[i, 1], d_means[i, 2] = d_mean
