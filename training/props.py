"""Random props. Each stands on z = 0 and is about one unit across."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from training.shapes import Mesh, box, merge, quad, superquadric, surface

Part = tuple[Mesh, str]
"""A mesh, and the families of material that it may be made of."""
Prop = list[Part]

SOFT = "cloth cloth cloth cloth leather"
BOARD = "wood wood wood plastic scan"
FRAME = "wood metal plastic"
SMOOTH = "plastic plastic glaze glaze metal metal marble wood stone scan"


def ball(rng: Generator) -> Prop:
    return [(superquadric().placed(rng.uniform(0.6, 1)), SMOOTH)]


def can(rng: Generator) -> Prop:
    return [(superquadric(*rng.choice([0.1, 0.3, 1.0], 2)).placed(rng.uniform(0.4, 1.1, 3)), SMOOTH)]


def cushion(rng: Generator) -> Prop:
    return [(_rumpled(rng, superquadric(0.5, 0.8), 0.02).placed(rng.uniform([0.6, 0.6, 0.25], [1.1, 1.1, 0.6])), SOFT)]


def crate(rng: Generator) -> Prop:
    size = rng.uniform(0.4, 1.2, 3)
    heights = np.linspace(0.1, 0.85, rng.integers(1, 6)) * size[2]
    bands = [box(size * [rng.uniform(0.5, 1.04), 1.05, 0.06], [0, 0, z]) for z in heights]
    return [(box(size), f"{BOARD} plastic paper paper scan metal"), (merge(bands), FRAME)][: rng.integers(1, 3)]


def books(rng: Generator) -> Prop:
    thickness = rng.uniform(0.06, 0.2)
    return [
        (
            box([*rng.uniform(0.4, 0.8, 2), thickness], [0, 0, level * thickness]).placed(turn=rng.normal(0, 0.3)),
            "paper",
        )
        for level in range(rng.integers(2, 4))
    ]


def vase(rng: Generator) -> Prop:
    radii, height = rng.uniform(0.1, 0.45, rng.integers(2, 7)), rng.uniform(0.5, 1.3)

    def point(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
        radius = np.mean([np.interp(v + d, np.linspace(0, 1, len(radii)), radii) for d in (-0.06, 0, 0.06)], 0)
        return radius * np.cos(2 * np.pi * u), radius * np.sin(2 * np.pi * u), height * v

    return [(surface(point), "glaze glaze plastic metal stone")]


def ring(rng: Generator) -> Prop:
    tube = rng.uniform(0.03, 0.18)

    def point(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
        radius = 0.4 + tube * np.cos(2 * np.pi * v)
        return radius * np.cos(2 * np.pi * u), tube * np.sin(2 * np.pi * v), radius * np.sin(2 * np.pi * u) + 0.4 + tube

    return [(surface(point), SMOOTH)]


def boulder(rng: Generator) -> Prop:
    mesh = _rumpled(rng, superquadric(), 0.07).placed(rng.uniform(0.6, 1.2, 3), at=[0, 0, -0.08])
    return [(mesh, "stone stone scan scan metal glaze")]


def animal(rng: Generator) -> Prop:
    """Furry lumps."""
    lumps = [
        _rumpled(rng, superquadric(), 0.04).placed(rng.uniform(0.3, 0.8, 3), at=[*rng.normal(0, 0.12, 2), z])
        for z in (0, 0.2, 0.45)
    ]
    body = merge(lumps)
    return [(replace(body, vertices=body.vertices + rng.normal(0, 0.006, body.vertices.shape)), "fur fur cloth")]


def table(rng: Generator) -> Prop:
    x, y, z = rng.uniform(0.5, 1.4, 3) * [1, 1, 0.6]
    leg = rng.uniform(0.03, 0.1)
    legs = [box([leg, leg, z], [i * x, j * y, 0]) for i in (-0.42, 0.42) for j in (-0.42, 0.42)]
    boards = [box([x, y, 0.05], [0, 0, height]) for height in np.linspace(z, 0.1, rng.integers(1, 4))]
    mesh, families = (ball, can, vase, books)[rng.integers(4)](rng)[0]
    ornament = mesh.placed(0.35, at=[*rng.normal(0, 0.1, 2), z + 0.05]), families
    return [(merge(boards), f"{BOARD} marble"), (merge(legs), FRAME), ornament][: rng.integers(2, 4)]


def seat(rng: Generator) -> Prop:
    pad, places = _rumpled(rng, superquadric(*rng.uniform(0.15, 0.6, 2)), rng.uniform(0, 0.012)), rng.integers(1, 4)
    width, lift = 0.5 * places, rng.uniform(0, 0.25)
    body = [pad.placed([width + 0.2, 0.7, 0.25]), pad.placed([width + 0.2, 0.2, 0.75], at=[0, 0.3, 0])]
    if rng.random() < 0.7:
        body += [pad.placed([0.2, 0.7, 0.5], at=[side * (width / 2 + 0.08), 0, 0]) for side in (-1, 1)]
    body += [pad.placed([0.5, 0.55, 0.16], at=[0.5 * k + 0.25 - width / 2, -0.06, 0.22]) for k in range(places)]
    legs = [box([0.05, 0.05, lift + 0.05], [i * width, j, 0]) for i in (-0.5, 0.5) for j in (-0.28, 0.28)]
    pillow = superquadric(0.9, 0.5).placed([0.35, 0.15, 0.35], at=[rng.uniform(-0.3, 0.3) * width, 0.12, lift + 0.35])
    return [(merge(body).placed(at=[0, 0, lift]), SOFT), (merge(legs), FRAME), (pillow, SOFT)][: rng.integers(2, 4)]


def drape(rng: Generator) -> Prop:
    """A cloth over something round."""
    folds, height = rng.integers(5, 11), rng.uniform(0.4, 0.9)

    def point(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
        hanging, around = (2 * v - 1).clip(0), 2 * np.pi * u
        radius = np.minimum(v, 0.45) + hanging * (0.08 + 0.06 * np.sin(folds * around + 2 * np.sin(2 * around)))
        return radius * np.cos(around), radius * np.sin(around), height * (1 - hanging)

    return [(surface(point, 48), "cloth")]


def bush(rng: Generator) -> Prop:
    size = rng.uniform(0.04, 0.12)
    leaves = [quad(rng.normal([0, 0, 0.65], 0.18), *rng.normal(0, size, (2, 3))) for _ in range(int(10 / size))]
    return [(merge(leaves), "leaf"), (superquadric(1, 0.15).placed([0.3, 0.3, 0.35]), "glaze stone plastic")]


def contraption(rng: Generator) -> Prop:
    """Other props pushed into each other: creases and small parts."""
    parts = [(ball, can, crate, vase, ring)[kind](rng)[0] for kind in rng.integers(5, size=rng.integers(3, 5))]
    return [
        (mesh.placed(rng.uniform(0.3, 0.7), rng.uniform(0, 7), [*rng.normal(0, 0.15, 2), 0.15 * level]), families)
        for level, (mesh, families) in enumerate(parts)
    ]


PROPS = (
    ball,
    can,
    cushion,
    crate,
    crate,
    books,
    vase,
    ring,
    boulder,
    animal,
    table,
    table,
    seat,
    seat,
    drape,
    bush,
    contraption,
)


def random_prop(rng: Generator) -> Prop:
    return PROPS[rng.integers(len(PROPS))](rng)


def fitting(rng: Generator) -> Part:
    """A picture, a curtain, a door or a cupboard, for a wall in the plane y = 0."""
    width, height = rng.uniform(0.5, 2), rng.uniform(0.5, 1.8)
    match rng.integers(4):
        case 0:
            return box([width, 0.06, height], [0, 0, 0.8]), "paper"
        case 1:
            return surface(lambda u, v: (width * u, 0.06 * np.sin(30 * u + np.sin(11 * u)) - 0.1, 2.5 * v)), "cloth"
        case _:
            return box([width, rng.uniform(0.1, 1), height]), f"{BOARD} plastic metal"


def _rumpled(rng: Generator, mesh: Mesh, amount: float) -> Mesh:
    centre = np.array([0, 0, 0.5])
    waves = np.sin(mesh.vertices @ rng.normal(0, rng.uniform(3, 12), (3, 8)) + rng.uniform(0, 7, 8))
    return replace(mesh, vertices=centre + (mesh.vertices - centre) * (1 + amount * waves.sum(1, keepdims=True)))
