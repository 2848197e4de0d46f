"""Takes Monte Carlo noise out of a render, so that few samples pass for a photo."""

import itertools

import numpy as np
from jaxtyping import Float

Planes = Float[np.ndarray, "height width channels"]


def denoise(radiance: Planes, variance: Planes, albedo: Planes, normal: Planes) -> Planes:
    """Three à-trous passes over the shading alone, stopped by normals, albedo and steps that noise cannot explain."""
    tint = albedo + 0.04
    shading = radiance / tint
    variance = variance / tint.mean(-1, keepdims=True) ** 2
    # From a few samples, a pixel's own variance is often far too low.
    variance = sum(np.roll(variance, shift, (0, 1)) for shift in itertools.product((-1, 0, 1), repeat=2)) / 9
    guide = np.dstack([normal / 0.25, np.sqrt(albedo) / 0.2])
    height, width = radiance.shape[:2]
    for stride in (1, 2, 4):
        stack = np.dstack([shading, shading.mean(-1), variance, guide])
        planes = np.ascontiguousarray(stack.transpose(2, 0, 1))
        padded = np.pad(planes, ((0, 0), (stride, stride), (stride, stride)), "edge")
        total, weights, spread = np.zeros_like(planes[:3]), np.zeros_like(planes[0]), np.zeros_like(planes[0])
        for y, x in itertools.product((0, stride, 2 * stride), repeat=2):
            other = padded[:, y : y + height, x : x + width]
            squares = (other - planes) ** 2
            weight = np.exp(-squares[5:].sum(0) - squares[3] / (9 * (other[4] + planes[4]) + 1e-6))
            total += weight * other[:3]
            weights += weight
            spread += weight**2 * other[4]
        shading, variance = (total / weights).transpose(1, 2, 0), (spread / weights**2)[..., None]
    return shading * tint
