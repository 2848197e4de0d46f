"""Meshes from parametric surfaces."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Mesh:
    vertices: Float[np.ndarray, "vertices 3"]
    faces: Int[np.ndarray, "faces 3"]
    uv: Float[np.ndarray, "vertices 2"]

    def placed(self, scale: ArrayLike = 1.0, turn: float = 0.0, at: ArrayLike = 0.0) -> "Mesh":
        """Scaled, then turned about z, then moved."""
        c, s = np.cos(turn), np.sin(turn)
        return replace(self, vertices=(self.vertices * scale) @ np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]]) + at)


def merge(meshes: list[Mesh]) -> Mesh:
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]),
        np.concatenate([mesh.uv for mesh in meshes]),
    )


def surface(point: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]], cells: int = 32) -> Mesh:
    u, v = np.meshgrid(*[np.linspace(0, 1, cells + 1)] * 2)
    index = np.arange(u.size).reshape(u.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return Mesh(
        np.stack(point(u, v), -1).reshape(-1, 3),
        np.stack([a, b, c, a, c, d], -1).reshape(-1, 3),
        np.stack([u, v], -1).reshape(-1, 2),
    )


def quad(corner: ArrayLike, side_u: ArrayLike, side_v: ArrayLike) -> Mesh:
    uv = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    sides = np.array([side_u, side_v], float)
    return Mesh(uv @ sides + corner, np.array([[0, 1, 2], [0, 2, 3]]), uv * np.linalg.norm(sides, axis=1))


def box(size: ArrayLike, at: ArrayLike = 0.0) -> Mesh:
    """`at` is the centre of the bottom face."""
    sides = np.diag(np.asarray(size, float))
    low = np.asarray(at) - (sides[0] + sides[1]) / 2
    return merge([quad(low + far * sides[k], sides[k - 2], sides[k - 1]) for k in range(3) for far in (0, 1)])


def superquadric(roundness: float = 1.0, roundness_z: float = 1.0) -> Mesh:
    """A ball at roundness 1, a cushion or a can as either falls to 0."""

    def point(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
        def bend(x: np.ndarray, power: float) -> np.ndarray:
            return np.sign(x) * np.abs(x) ** power

        around, up = 2 * np.pi * u, np.pi * (0.999 * v - 0.4995)
        radius = bend(np.cos(up), roundness_z) / 2 * np.where(v % 1 > 0, 1, 0.02)  # closes the poles
        z = (1 + bend(np.sin(up), roundness_z)) / 2
        return radius * bend(np.cos(around), roundness), radius * bend(np.sin(around), roundness), z

    return surface(point)
