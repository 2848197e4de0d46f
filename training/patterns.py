"""Random tileable patterns. All but `noise` lie in 0..1."""

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

SIZE = 256
Pattern = Float[np.ndarray, "size size"]
_Y, _X = np.mgrid[:SIZE, :SIZE].astype(np.float32) / SIZE


def noise(rng: Generator, falloff: float, stretch: float = 1.0) -> Pattern:
    """Unit-variance noise with a power-law spectrum."""
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None] * stretch, np.fft.rfftfreq(SIZE)) * SIZE
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(SIZE, SIZE))) / (frequency + 2) ** falloff)
    return (field - field.mean()) / field.std()


def tiles(rng: Generator, rows: int, columns: int) -> Pattern:
    """Bricks or planks, each in its own shade, and 0 in the joints."""
    row, down = np.divmod(_Y * rows, 1)
    column, along = np.divmod((_X * columns + row * rng.choice([0, 0.5])) % columns, 1)
    shade = rng.uniform(rng.uniform(0.1, 0.9), 1, (rows, columns))[row.astype(int), column.astype(int)]
    joint = rng.uniform(0.002, 0.018)
    return np.where((down < joint * rows) | (along < joint * columns), 0, shade)


def grain(rng: Generator) -> Pattern:
    return np.clip(0.5 + 0.25 * noise(rng, rng.uniform(0.8, 1.5), rng.uniform(4, 16)), 0, 1)


def stains(rng: Generator) -> Pattern:
    return np.clip(0.5 + 0.25 * noise(rng, rng.uniform(0.6, 1.6)), 0, 1)


def patches(rng: Generator) -> Pattern:
    return np.clip(6 * (noise(rng, rng.uniform(1.5, 3.5)) - rng.uniform(0, 1.5)), 0, 1)


def veins(rng: Generator) -> Pattern:
    return np.exp(-np.abs(noise(rng, rng.uniform(1.5, 2.2))) * rng.uniform(3, 12))


def stripes(rng: Generator) -> Pattern:
    """Stripes, plaid, checks or dots."""
    across, along = (np.sin(2 * np.pi * rng.choice([1, 2, 4, 8]) * axis) for axis in (_X, _Y))
    cut = rng.uniform(0, 0.7)
    kinds = across > cut, (across > cut) / 2 + (along > cut) / 2, across * along > 0, across + along > 1 + cut
    return kinds[rng.integers(len(kinds))].astype(np.float32)


def labels(rng: Generator) -> Pattern:
    """Rectangles, some filled with what passes for print."""
    pattern = np.zeros((SIZE, SIZE))
    for _ in range(rng.integers(2, 7)):
        (top, left), (height, width) = rng.integers(0, SIZE, 2), rng.integers(16, SIZE // 2, 2)
        letters = (noise(rng, 1.0) > 0) & (_Y * 16 % 1 < 0.6) if rng.random() < 0.4 else np.ones_like(pattern)
        pattern[top : top + height, left : left + width] = letters[top : top + height, left : left + width]
    return pattern


def decoration(rng: Generator) -> Pattern:
    return (patches, stripes, labels)[rng.integers(3)](rng)
