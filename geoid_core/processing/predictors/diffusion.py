"""What the sampler needs from a diffusion model. It knows no model by name."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Rgb
from geoid_core.maths.materials import Maps

Latent = Float[Tensor, "1 channels rows columns"]
"""Always float32, whatever precision the network runs in."""


class Step(NamedTuple):
    timestep: int
    signal: float
    """√ᾱ: a noisy latent is signal · clean + √(1 − signal²) · noise."""
    next_signal: float


class Denoiser(NamedTuple):
    """A model that has been shown one photo."""

    latent_shape: tuple[int, ...]
    clean: Callable[[Latent, Step], Latent]
    """The estimate of the clean latent."""
    decode: Callable[[Latent], Maps]
    """To maps in the model's own encoding, unclipped so that every pixel has a gradient."""
    encode: Callable[[Maps], Latent]
    """The reverse, from maps of the size that `decode` gives."""


class DiffusionModel(Protocol):
    name: str
    key: object
    """All that decides its output, for the cache."""
    device: torch.device
    resolution: int
    schedule: list[Step]
    is_small: bool
    """Then each core of a CPU samples a view of its own, which is faster than sharing out every layer."""
    temperature: float
    """Scales the noise that sampling starts from."""

    def condition(self, photo: Rgb) -> Denoiser: ...

    def to_dataset(self, native: Maps) -> Maps: ...

    def from_dataset(self, maps: Maps) -> Maps: ...
