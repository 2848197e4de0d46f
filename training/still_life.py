"""The bundled scene: a few props on tiles, under a sky made in code. Lite was not trained on it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from training import shapes
from training.materials import Material
from training.patterns import SIZE, noise
from training.scenes import Scene, daylight


def still_life() -> Scene:
    rng = np.random.default_rng(7)
    y, x = np.mgrid[:SIZE, :SIZE] / SIZE

    def mix(first: ArrayLike, second: ArrayLike, share: np.ndarray) -> Material:
        """Two materials with sRGB colours, and a fine mottle for stereo to hold on to."""
        material = np.add(first, np.subtract(second, first) * share.clip(0, 1)[..., None])
        material[..., :3] = (material[..., :3] * np.exp(0.07 * noise(rng, 1.0))[..., None]).clip(0, 1) ** 2.2
        return material

    def vase(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
        radius = (0.24 + 0.11 * np.sin(6.2 * v - 0.5) - 0.04 * v) * np.minimum((1 - v) * 40, 1)
        return radius * np.cos(2 * np.pi * u), radius * np.sin(2 * np.pi * u), 1.15 * v

    shade = rng.random((4, 4)).repeat(SIZE // 4, 0).repeat(SIZE // 4, 1) + 0.2 * noise(rng, 1.3)
    tiles = mix([0.78, 0.73, 0.65, 0.7, 0], [0.62, 0.55, 0.48, 0.8, 0], shade)
    tiles[(x * 4 % 1 < 0.035) | (y * 4 % 1 < 0.035)] = 0.12, 0.11, 0.1, 0.9, 0
    wood = mix([0.62, 0.43, 0.25, 0.55, 0], [0.4, 0.25, 0.13, 0.7, 0], 0.5 + 0.25 * noise(rng, 1.1, 10))
    glaze = mix([0.88, 0.87, 0.82, 0.3, 0], [0.13, 0.25, 0.55, 0.3, 0], 5 * (noise(rng, 2.6) - 0.3))
    paint = mix([0.78, 0.2, 0.15, 0.35, 0], [0.6, 0.13, 0.1, 0.45, 0], 0.5 + 0.3 * noise(rng, 1.2))
    brass = mix([0.93, 0.8, 0.5, 0.35, 1], [0.55, 0.45, 0.25, 0.55, 1], 0.2 + 0.3 * noise(rng, 1.3))
    jade = mix([0.25, 0.52, 0.45, 0.5, 0], [0.6, 0.75, 0.68, 0.5, 0], 0.2 + 0.3 * noise(rng, 1.4))

    floor = shapes.quad([-3.5, -3.5, 0], [7, 0, 0], [0, 7, 0])
    surfaces = [
        (replace(floor, uv=floor.uv * 0.55), tiles),
        (shapes.box([0.75, 0.95, 0.5]).placed(turn=0.45, at=[-0.45, -0.75, 0]), wood),
        (shapes.superquadric().placed(0.42, at=[-0.45, -0.75, 0.5]), brass),
        (shapes.surface(vase, 64).placed(at=[-0.45, 0.75, 0]), glaze),
        (shapes.superquadric().placed(0.6, at=[0.35, 0.05, 0]), paint),
        (shapes.box([0.34, 0.34, 0.34]).placed(turn=0.9, at=[0.65, 0.9, 0]), jade),
    ]
    return Scene(surfaces, [], daylight(np.random.default_rng(2)).astype(np.float32) / 2)
