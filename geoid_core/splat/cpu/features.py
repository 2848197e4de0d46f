"""What each Gaussian blends into a G-buffer, in one pass. `gbuffer.features_plainly` is its twin, and defines it."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.camera import Camera
from geoid_core.maths.harmonics import NORMS, polynomials
from geoid_core.runtime.workers import in_parallel, share_of
from geoid_core.splat.cpu.vectors import axes_of, cross, dot, inline, kernel, mix, row_of, set_quat_gradient

COLOUR, MATERIALS, NORMAL, PLANE_DISTANCE, CENTRE_DEPTH, COLUMNS = 0, 3, 8, 11, 12, 13
_polynomials = inline(polynomials)


class Features(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, means: Tensor, quats: Tensor, colours: Tensor, rest: Tensor, materials: Tensor, camera: Camera
    ) -> Float[Tensor, "splats 13"]:
        inputs = [part.detach().contiguous().numpy() for part in (means, quats, colours, rest, materials)]
        features, ctx.harmonics = torch.empty(len(means), COLUMNS), np.empty(rest.shape[:2], np.float32)
        ctx.pose = np.ascontiguousarray(camera.world_from_camera[:3].T)  # right, down, forward and position
        in_parallel(_forward, *inputs, ctx.pose, ctx.harmonics, features.numpy())
        ctx.inputs = inputs
        ctx.save_for_backward(features)
        return features

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        gradients = [torch.empty(part.shape) for part in ctx.inputs]
        known = *ctx.inputs[:2], ctx.pose, ctx.harmonics, ctx.saved_tensors[0].detach().numpy()
        in_parallel(_backward, *known, upstream.contiguous().numpy(), *(part.numpy() for part in gradients))
        return *gradients, None


@kernel
def _forward(
    means: np.ndarray, quats: np.ndarray, colours: np.ndarray, rest: np.ndarray, materials: np.ndarray,
    pose: np.ndarray, harmonics: np.ndarray, features: np.ndarray, thread: int, threads: int,
) -> None:  # fmt: skip
    for i in share_of(len(means), thread, threads):
        sight = mix(1, row_of(means, i), -1, row_of(pose, 3))
        terms = _polynomials(*mix(1 / np.sqrt(max(dot(sight, sight), 1e-24)), sight, 0, sight))
        red, green, blue = row_of(colours, i)
        for k in range(rest.shape[1]):
            harmonics[i, k] = weight = NORMS[k] * terms[k]
            red, green, blue = (
                red + weight * rest[i, k, 0],
                green + weight * rest[i, k, 1],
                blue + weight * rest[i, k, 2],
            )
        features[i, COLOUR], features[i, COLOUR + 1], features[i, COLOUR + 2] = max(red, 0), max(green, 0), max(blue, 0)
        for plane in range(NORMAL - MATERIALS):
            features[i, MATERIALS + plane] = materials[i, plane]

        normal = axes_of(quats, i)[2]
        offset = dot(normal, sight)
        for axis in range(3):
            features[i, NORMAL + axis] = -np.sign(offset) * dot(normal, row_of(pose, axis))
        features[i, PLANE_DISTANCE] = abs(offset)
        features[i, CENTRE_DEPTH] = dot(sight, row_of(pose, 2))


@kernel
def _backward(
    means: np.ndarray, quats: np.ndarray, pose: np.ndarray, harmonics: np.ndarray, features: np.ndarray,
    upstream: np.ndarray, d_means: np.ndarray, d_quats: np.ndarray, d_colours: np.ndarray, d_rest: np.ndarray,
    d_materials: np.ndarray, thread: int, threads: int,
) -> None:  # fmt: skip
    for i in share_of(len(means), thread, threads):
        for plane in range(3):
            d_colours[i, plane] = d_colour = upstream[i, COLOUR + plane] if features[i, COLOUR + plane] > 0 else 0
            for k in range(d_rest.shape[1]):
                d_rest[i, k, plane] = d_colour * harmonics[i, k]
        for plane in range(NORMAL - MATERIALS):
            d_materials[i, plane] = upstream[i, MATERIALS + plane]

        sight, normal = mix(1, row_of(means, i), -1, row_of(pose, 3)), axes_of(quats, i)[2]
        side = np.sign(dot(normal, sight))
        d_offset = side * upstream[i, PLANE_DISTANCE]
        d_normal = mix(d_offset, sight, 0, sight)
        for axis in range(3):
            d_normal = mix(1, d_normal, -side * upstream[i, NORMAL + axis], row_of(pose, axis))
        set_quat_gradient(d_quats, quats, i, cross(normal, d_normal))
        d_means[i, 0], d_means[i, 1], d_means[i, 2] = mix(d_offset, normal, upstream[i, CENTRE_DEPTH], row_of(pose, 2))
