"""Random props, built from parametric surfaces. Each stands on z = 0 and is about one unit across."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int
from numpy.random import Generator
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


Prop = list[Mesh]
"""One mesh per material."""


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
        radius = bend(np.cos(up), roundness_z) / 2
        z = (1 + bend(np.sin(up), roundness_z)) / 2
        return radius * bend(np.cos(around), roundness), radius * bend(np.sin(around), roundness), z

    return surface(point)


def ball(rng: Generator) -> Prop:
    return [superquadric().placed(rng.uniform(0.6, 1))]


def cushion(rng: Generator) -> Prop:
    return [superquadric(*rng.choice([0.15, 0.3, 0.6, 1.0], 2)).placed(rng.uniform(0.4, 1.1, 3))]


def crate(rng: Generator) -> Prop:
    size = rng.uniform(0.4, 1.2, 3)
    heights = np.linspace(0.1, 0.85, rng.integers(1, 6)) * size[2]
    bands = [box(size * [rng.uniform(0.5, 1.04), 1.05, 0.06], [0, 0, z]) for z in heights]
    return [box(size), merge(bands)][: rng.integers(1, 3)]


def vase(rng: Generator) -> Prop:
    radii, height = rng.uniform(0.1, 0.45, rng.integers(2, 7)), rng.uniform(0.5, 1.3)

    def point(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
        radius = np.interp(v, np.linspace(0, 1, len(radii)), radii)
        return radius * np.cos(2 * np.pi * u), radius * np.sin(2 * np.pi * u), height * v

    return [surface(point)]


def ring(rng: Generator) -> Prop:
    tube = rng.uniform(0.03, 0.18)

    def point(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
        radius = 0.4 + tube * np.cos(2 * np.pi * v)
        return radius * np.cos(2 * np.pi * u), tube * np.sin(2 * np.pi * v), radius * np.sin(2 * np.pi * u) + 0.4 + tube

    return [surface(point)]


def boulder(rng: Generator) -> Prop:
    mesh, centre = superquadric(), np.array([0, 0, 0.5])
    waves = np.sin(mesh.vertices @ rng.normal(0, rng.uniform(3, 12), (3, 8)) + rng.uniform(0, 7, 8))
    bumpy = centre + (mesh.vertices - centre) * (1 + 0.07 * waves.sum(1, keepdims=True))
    return [replace(mesh, vertices=bumpy).placed(rng.uniform(0.6, 1.2, 3), at=[0, 0, -0.08])]


def table(rng: Generator) -> Prop:
    x, y, z = rng.uniform(0.5, 1.3, 3) * [1, 1, 0.7]
    leg = rng.uniform(0.03, 0.1)
    legs = [box([leg, leg, z], [i * x, j * y, 0]) for i in (-0.42, 0.42) for j in (-0.42, 0.42)]
    boards = [box([x, y, 0.05], [0, 0, height]) for height in np.linspace(z, 0.1, rng.integers(1, 4))]
    return [merge(boards), merge(legs)]


def seat(rng: Generator) -> Prop:
    pad, places = superquadric(*rng.uniform(0.15, 0.5, 2)), rng.integers(1, 4)
    width = 0.5 * places
    frame = [pad.placed([width + 0.2, 0.7, 0.25]), pad.placed([width + 0.2, 0.2, 0.75], at=[0, 0.3, 0])]
    frame += [pad.placed([0.2, 0.7, 0.5], at=[side * (width / 2 + 0.08), 0, 0]) for side in (-1, 1)]
    pads = [pad.placed([0.5, 0.55, 0.16], at=[0.5 * k + 0.25 - width / 2, -0.06, 0.22]) for k in range(places)]
    return [merge(frame), merge(pads)]


def bush(rng: Generator) -> Prop:
    leaves = [quad(rng.normal([0, 0, 0.6], 0.2), *rng.normal(0, 0.07, (2, 3))) for _ in range(150)]
    return [merge(leaves), superquadric(1, 0.15).placed([0.3, 0.3, 0.35])]


def contraption(rng: Generator) -> Prop:
    """Other props pushed into each other: creases and small parts."""
    kinds = (ball, cushion, crate, vase, ring)
    return [
        kinds[rng.integers(len(kinds))](rng)[0].placed(
            rng.uniform(0.3, 0.7), rng.uniform(0, 7), [*rng.normal(0, 0.15, 2), 0.13 * level]
        )
        for level in range(rng.integers(3, 6))
    ]


PROPS = (ball, cushion, crate, crate, vase, ring, boulder, table, seat, bush, contraption, contraption)


def random_prop(rng: Generator) -> Prop:
    return PROPS[rng.integers(len(PROPS))](rng)
