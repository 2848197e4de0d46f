"""Random tileable materials: photographed texture sets, procedural patterns and plain paint."""

import colorsys
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from PIL import Image

SIZE = 256

Material = Float[np.ndarray, "height width 5"]
"""Linear base colour, roughness and metallicity."""

Pattern = Float[np.ndarray, "size size"]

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


def noise(rng: Generator, falloff: float, stretch: float = 1.0) -> Pattern:
    """Unit-variance noise with a power-law spectrum."""
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None] * stretch, np.fft.rfftfreq(SIZE)) * SIZE
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(SIZE, SIZE))) / (frequency + 2) ** falloff)
    return (field - field.mean()) / field.std()


def tiles(rng: Generator) -> Pattern:
    """Bricks, planks or stripes, each in its own shade."""
    rows, columns = rng.choice([2, 4, 8, 16]), rng.choice([1, 2, 4, 8])
    y, x = np.mgrid[:SIZE, :SIZE] / SIZE
    row, down = np.divmod(y * rows, 1)
    column, along = np.divmod((x * columns + row * rng.choice([0, 0.5])) % columns, 1)
    shade = rng.uniform(rng.uniform(0, 0.8), 1, (rows, columns))[row.astype(int), column.astype(int)]
    joint = rng.uniform(0, 0.015)
    return np.where((down < joint * rows) | (along < joint * columns), 0, shade)


def pattern(rng: Generator) -> Pattern:
    """Where a second colour shows, in 0..1."""
    match rng.integers(4):
        case 0:
            return tiles(rng)
        case 1:  # grain
            return np.clip(0.5 + 0.25 * noise(rng, rng.uniform(0.8, 1.5), rng.uniform(4, 16)), 0, 1)
        case 2:  # prints and chipped paint
            return np.clip(6 * (noise(rng, rng.uniform(1.5, 3.5)) - rng.uniform(0, 1.5)), 0, 1)
        case _:  # stone and stains
            return np.clip(0.5 + 0.25 * noise(rng, rng.uniform(0.6, 1.6)), 0, 1)


def paint(rng: Generator, vividness: float) -> Float[np.ndarray, "3"]:
    """Most things people build with are grey or earthy; `vividness` is the chance of any other colour."""
    if rng.random() < vividness:
        hsv = rng.random(), rng.uniform(0.35, 0.9), rng.uniform(0.3, 0.9)
    elif rng.random() < 0.5:
        hsv = rng.uniform(0.04, 0.13), rng.uniform(0.1, 0.65), rng.uniform(0.25, 0.85)
    else:
        hsv = rng.random(), rng.uniform(0, 0.1), rng.uniform(0.12, 0.93)
    return np.array(colorsys.hsv_to_rgb(*hsv)) ** 2.2


def random_material(rng: Generator, texture_sets: list[Material], *, prop: bool) -> Material:
    """Props are more often metal, glossy or vivid than floors and walls are."""
    vividness, kind = (0.45 if prop else 0.15), rng.random()
    if prop and rng.random() < 0.2:
        base = np.array([*METALS[rng.integers(len(METALS))] * rng.uniform(0.75, 1), rng.uniform(0.08, 0.5), 1])
        kind = rng.uniform(0.5, 1)
    else:
        base = np.array([*paint(rng, vividness), rng.uniform(0.15, 0.9) if prop else rng.uniform(0.35, 0.95), 0])

    if texture_sets and kind < (0.25 if prop else 0.45):
        material = np.rot90(texture_sets[rng.integers(len(texture_sets))], rng.integers(4)).copy()
        recoloured = base[:3] / material[..., :3].mean((0, 1))
        material[..., :3] *= recoloured if rng.random() < 0.4 else rng.uniform(0.7, 1.4)
        material[..., 3] += rng.normal(0, 0.07)
    elif kind < (0.65 if prop else 0.8):
        colour = paint(rng, vividness) if rng.random() < 0.4 else base[:3] * rng.uniform(0.15, 0.7)
        # Darker patches are mostly dirt, pores and joints, which are rougher.
        other = np.array([*colour, base[3] + rng.normal(0.1, 0.12), base[4] * rng.integers(2)])
        material = other + (base - other) * pattern(rng)[..., None]
        material[..., :3] *= np.exp(rng.uniform(0, 0.25) * noise(rng, 0.9))[..., None]
    else:
        material = np.tile(base, (SIZE, SIZE, 1))
    return np.clip(material, [0.005, 0.005, 0.005, 0.06, 0], [0.95, 0.95, 0.95, 1, 1]).astype(np.float32)
