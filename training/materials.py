"""Random tileable materials, by family.

Under soft light, roughness hardly shows. A model tells it as people do, from what a thing is made of, so each family
keeps to the colours, patterns and roughness that its real members have.
"""

import colorsys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from PIL import Image

from training import patterns
from training.patterns import SIZE, Pattern, noise

Material = Float[np.ndarray, "height width 5"]
"""Linear base colour, roughness and metallicity."""
Colour = Float[np.ndarray, "3"]

# Linear reflectance at normal incidence of steel, aluminium, gold, copper, brass and dark iron.
METALS = np.array(
    [[0.56, 0.57, 0.58], [0.91, 0.92, 0.92], [1, 0.77, 0.34], [0.95, 0.64, 0.54], [0.89, 0.75, 0.42], [0.3, 0.29, 0.28]]
)


def load_texture_sets(folder: Path) -> list[Material]:
    """Every subfolder with basecolor.jpg, roughness.png and metallic.png."""

    def read(path: Path, mode: str) -> np.ndarray:
        return np.atleast_3d(Image.open(path).convert(mode).resize((SIZE, SIZE), Image.Resampling.BOX)) / 255

    return [
        np.dstack(
            [read(s / "basecolor.jpg", "RGB") ** 2.2, read(s / "roughness.png", "L"), read(s / "metallic.png", "L")]
        )
        for s in sorted(folder.iterdir())
    ]


def random_material(rng: Generator, families: str, texture_sets: list[Material]) -> Material:
    """`families` names those to choose from; one that is named twice is twice as likely."""
    family = rng.choice(families.split())
    if family == "scan" and texture_sets:
        material = texture_sets[rng.integers(len(texture_sets))].copy()
        material[..., :3] *= np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.08, 3))
    else:
        material = FAMILIES.get(family, stone)(rng)
    material = np.broadcast_to(material.astype(np.float32), (SIZE, SIZE, 5))
    return np.rot90(material, rng.integers(4)).clip(*np.float32([[0.005] * 3 + [0.06, 0], [0.95] * 3 + [1, 1]]))


def paint(rng: Generator, vividness: float) -> Colour:
    """Most things people build with are grey or earthy; `vividness` is the chance of any other colour."""
    if rng.random() < vividness:
        return _hsv(rng.random(), rng.uniform(0.3, 0.9), rng.uniform(0.25, 0.92))
    if rng.random() < 0.4:
        return _hsv(rng.uniform(0.04, 0.13), rng.uniform(0.1, 0.65), rng.uniform(0.2, 0.88))
    return _hsv(rng.random(), rng.uniform(0, 0.1), 0.1 + 0.85 * rng.beta(0.8, 0.7))


def cloth(rng: Generator) -> Material:
    return _mottled(rng, _decorated(rng, paint(rng, 0.5), rng.uniform(0.7, 1), chance=0.35), 0.25, falloff=0.4)


def leather(rng: Generator) -> Material:
    colour = _hsv(rng.uniform(0, 0.09), rng.uniform(0, 0.75), rng.uniform(0.12, 0.55))
    return _mottled(rng, _plain(colour, rng.uniform(0.35, 0.6)), 0.2)


def wood(rng: Generator) -> Material:
    colour = _hsv(rng.uniform(0.04, 0.11), rng.uniform(0.25, 0.7), rng.uniform(0.3, 0.85))
    roughness = rng.uniform(0.28, 0.72)
    material = _mix(
        _plain(colour, roughness), _plain(colour * rng.uniform(0.25, 0.7), roughness + 0.1), patterns.grain(rng)
    )
    if rng.random() < 0.5:
        material[..., :3] *= 0.2 + patterns.tiles(rng, rng.choice([4, 8, 16]), rng.choice([1, 2])).T[..., None]
    return material


def plaster(rng: Generator) -> Material:
    colour = paint(rng, 0.2) ** rng.uniform(0.3, 0.9)
    return _mottled(rng, _decorated(rng, colour, rng.uniform(0.55, 0.95), chance=0.12), 0.1)


def stone(rng: Generator) -> Material:
    colour, roughness = paint(rng, 0), rng.uniform(0.6, 0.95)
    return _mix(_plain(colour, roughness), _plain(colour * rng.uniform(0.2, 0.7), roughness), patterns.stains(rng))


def marble(rng: Generator) -> Material:
    roughness = rng.uniform(0.1, 0.35)
    return _mottled(rng, _mix(*(_plain(paint(rng, 0.1), roughness) for _ in range(2)), patterns.veins(rng)), 0.15)


def brick(rng: Generator) -> Material:
    colour = _hsv(rng.uniform(0.01, 0.11), rng.uniform(0.05, 0.7), rng.uniform(0.35, 0.8))
    return _mottled(rng, _laid(rng, _plain(colour, rng.uniform(0.65, 0.95)), rng.choice([8, 16]), 4), 0.3)


def tile(rng: Generator) -> Material:
    across = rng.choice([2, 4, 8])
    face = marble(rng) if rng.random() < 0.3 else _decorated(rng, paint(rng, 0.25), rng.uniform(0.1, 0.5), chance=0.3)
    return _laid(rng, face, across, across)


def glaze(rng: Generator) -> Material:
    return _decorated(rng, paint(rng, 0.5), rng.uniform(0.08, 0.3), chance=0.4)


def plastic(rng: Generator) -> Material:
    """Also enamel and gloss paint, which may be worn."""
    material = _decorated(rng, paint(rng, 0.6), rng.uniform(0.2, 0.6), chance=0.25)
    return _mix(material, stone(rng), patterns.patches(rng)) if rng.random() < 0.2 else material


def paper(rng: Generator) -> Material:
    material = _decorated(rng, paint(rng, 0.3), roughness := rng.uniform(0.5, 0.9), chance=0.8)
    return _mix(material, _plain(paint(rng, 0.6), roughness), patterns.labels(rng))


def metal(rng: Generator) -> Material:
    colour = METALS[rng.integers(len(METALS))] * rng.uniform(0.7, 1)
    material = _mottled(rng, np.array([*colour, rng.uniform(0.08, 0.5), 1]), 0.12)
    rust = _plain(_hsv(0.06, rng.uniform(0.2, 0.7), rng.uniform(0.2, 0.5)), 0.8)
    return _mix(material, rust, patterns.patches(rng)) if rng.random() < 0.25 else material


def leaf(rng: Generator) -> Material:
    colour = _hsv(rng.uniform(0.15, 0.36), rng.uniform(0.4, 0.8), rng.uniform(0.25, 0.6))
    return _mottled(rng, _plain(colour, rng.uniform(0.4, 0.8)), 0.5)


def fur(rng: Generator) -> Material:
    colour = _hsv(rng.uniform(0.04, 0.12), rng.uniform(0.1, 0.8), rng.uniform(0.25, 0.9))
    coat = _mix(_plain(colour, 0.85), _plain(paint(rng, 0), 0.85), patterns.patches(rng))
    coat[..., :3] *= 0.5 + patterns.grain(rng)[..., None]
    return coat


FAMILIES: dict[str, Callable[[Generator], Material]] = {
    family.__name__: family
    for family in (cloth, leather, wood, plaster, stone, marble, brick, tile, glaze, plastic, paper, metal, leaf, fur)
}


def _hsv(hue: float, saturation: float, value: float) -> Colour:
    return np.array(colorsys.hsv_to_rgb(hue, saturation, value)) ** 2.2


def _plain(colour: Colour, roughness: float) -> Material:
    return np.array([*colour, roughness, 0], np.float32)


def _mix(first: Material, second: Material, share: Pattern) -> Material:
    return first + (second - first) * share[..., None].astype(np.float32)


def _decorated(rng: Generator, colour: Colour, roughness: float, chance: float) -> Material:
    if rng.random() > chance:
        return _plain(colour, roughness)
    return _mix(_plain(colour, roughness), _plain(paint(rng, 0.4), roughness), patterns.decoration(rng))


def _mottled(rng: Generator, material: Material, most: float, falloff: float = 1.0) -> Material:
    """Darker specks are mostly dirt and pores, which are rougher."""
    specks = rng.uniform(0, most) * noise(rng, falloff)
    return material * np.exp(specks[..., None].astype(np.float32) * np.float32([1, 1, 1, -0.2, 0]))


def _laid(rng: Generator, face: Material, rows: int, columns: int) -> Material:
    shade = patterns.tiles(rng, rows, columns)
    faces = _mix(face * np.float32([0.3, 0.3, 0.3, 1, 1]), face, shade)
    return _mix(faces, _plain(paint(rng, 0), 0.9), shade == 0)
