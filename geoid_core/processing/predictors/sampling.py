"""DDIM sampling of one view, alone or steered towards targets. The model's weights never change."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import torch

from geoid_core.imaging import Rgb
from geoid_core.maths.materials import Maps
from geoid_core.processing.predictors.diffusion import Denoiser, DiffusionModel, Latent, Step

Guide = Callable[[Latent, Step], tuple[Latent, Latent]]
"""Given a noisy latent, the clean estimate and the noise to go on from."""


class Guidance(Protocol):
    @property
    def window(self) -> float:
        """The share of the steps that is guided, counted from the last."""

    def guide(self, model: DiffusionModel, denoiser: Denoiser) -> Guide: ...


@torch.no_grad()
def sample_maps(model: DiffusionModel, photo: Rgb, seed: int, guidance: Guidance | None = None) -> Maps:
    """Maps at the model's resolution."""
    denoiser = model.condition(photo)
    free = partial(clean_and_noise, denoiser)
    guided, window = (guidance.guide(model, denoiser), guidance.window) if guidance else (free, 0)
    first_guided = round(len(model.schedule) * (1 - window))
    latent = model.temperature * initial_noise(denoiser.latent_shape, seed).to(model.device)
    for index, step in enumerate(model.schedule):
        clean, noise = (guided if index >= first_guided else free)(latent, step)
        latent = step.next_signal * clean + (1 - step.next_signal**2) ** 0.5 * noise
    return model.to_dataset(denoiser.decode(latent)).cpu()


def initial_noise(shape: tuple[int, ...], seed: int) -> Latent:
    """Drawn on the CPU, so that every device starts from the same."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def clean_and_noise(denoiser: Denoiser, latent: Latent, step: Step) -> tuple[Latent, Latent]:
    clean = denoiser.clean(latent, step)
    return clean, (latent - step.signal * clean) / (1 - step.signal**2) ** 0.5
