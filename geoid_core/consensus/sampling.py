"""DDIM sampling of one view, alone or steered towards targets. The model's weights never change."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.consensus.targets import Targets
from geoid_core.imaging import Rgb, resize, size_of
from geoid_core.materials import CHANNELS, Maps
from geoid_core.predictors.interface import Denoiser, DiffusionPredictor, Latent, Step

HUBER_THRESHOLD = 0.1
"""Maps lie in 0..1, so a threshold of 1 would be plain least squares."""
LONGEST_STEP = 1.0
"""In deviations of the latent's noise, root mean square. Polyak's step is unbounded as the gradient vanishes."""

Guide = Callable[[Latent, Step], tuple[Latent, Latent]]
"""Given a noisy latent, the clean estimate and the noise to go on from."""


@dataclass(frozen=True)
class Guidance(ABC):
    targets: Targets
    window: float = 0.8
    """The share of the steps that is guided, counted from the last."""

    @abstractmethod
    def guide(self, predictor: DiffusionPredictor, denoiser: Denoiser) -> Guide: ...


@torch.no_grad()
def sample_maps(predictor: DiffusionPredictor, photo: Rgb, seed: int, guidance: Guidance | None = None) -> Maps:
    """Maps at the model's resolution."""
    denoiser = predictor.condition(photo)
    free = partial(_split, denoiser)
    guided, window = (guidance.guide(predictor, denoiser), guidance.window) if guidance else (free, 0)
    first_guided = round(len(predictor.schedule) * (1 - window))
    latent = predictor.temperature * initial_noise(denoiser.latent_shape, seed).to(predictor.device)
    for index, step in enumerate(predictor.schedule):
        clean, noise = (guided if index >= first_guided else free)(latent, step)
        latent = step.next_signal * clean + (1 - step.next_signal**2) ** 0.5 * noise
    return predictor.to_dataset(denoiser.decode(latent)).cpu()


def initial_noise(shape: tuple[int, ...], seed: int) -> Latent:
    """Drawn on the CPU, so that every device starts from the same."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


class ThroughTheNetwork(Guidance):
    """The paper's guidance: one step down the gradient of a Huber loss, through the decoder and the denoiser."""

    def guide(self, predictor: DiffusionPredictor, denoiser: Denoiser) -> Guide:
        def guided(latent: Latent, step: Step) -> tuple[Latent, Latent]:
            with torch.enable_grad():
                free = latent.detach().requires_grad_()
                loss = consensus_loss(predictor, denoiser.decode(denoiser.clean(free, step)), self.targets)
                # A mean over all pixels has gradients that half precision would round to zero.
                scale = float(latent.numel())
                gradient = torch.autograd.grad(loss * scale, free)[0].nan_to_num(0, 0, 0) / scale
            polyak = loss * gradient / gradient.square().sum().clamp(min=1e-30)
            limit = LONGEST_STEP * (1 - step.signal**2) ** 0.5
            polyak *= (limit / polyak.square().mean().sqrt()).clamp(max=1)
            return _split(denoiser, latent - polyak, step)

        return guided


class InLatentSpace(Guidance):
    """Guidance with no backward pass: encode the targets once, and blend each clean estimate towards them.

    The targets must be whole maps at the model's resolution, with one weight in 0..1. The last step is left to the
    model, which removes the seams and carries the change into the parts that no other view saw.
    """

    def guide(self, predictor: DiffusionPredictor, denoiser: Denoiser) -> Guide:
        wanted = denoiser.encode(predictor.from_dataset(self.targets.maps).to(predictor.device))
        weight = resize(self.targets.weight, size_of(wanted)).to(wanted)

        def guided(latent: Latent, step: Step) -> tuple[Latent, Latent]:
            clean, noise = _split(denoiser, latent, step)
            return clean if step == predictor.schedule[-1] else clean.lerp(wanted, weight), noise

        return guided


def consensus_loss(predictor: DiffusionPredictor, native: Maps, targets: Targets) -> Float[Tensor, ""]:
    """Each channel's weighted mean Huber loss, in the model's own encoding and at the coarser of the two sizes."""
    size = min(size_of(native), size_of(targets.maps))
    maps, weight = (part.to(native.device) for part in targets.resized(size))
    values, wanted = resize(native, size), predictor.from_dataset(maps)
    # A value beyond the range will be clipped, so it already meets a target at that end.
    errors = torch.where((wanted < 1e-3) & (values < 0) | (wanted > 1 - 1e-3) & (values > 1), 0, values - wanted)
    errors = F.huber_loss(errors, torch.zeros_like(errors), reduction="none", delta=HUBER_THRESHOLD)
    weight = weight.expand_as(errors)
    return torch.stack([(errors * weight)[c].sum() / weight[c].sum().clamp(min=1e-9) for c in CHANNELS.values()]).sum()


def _split(denoiser: Denoiser, latent: Latent, step: Step) -> tuple[Latent, Latent]:
    clean = denoiser.clean(latent, step)
    return clean, (latent - step.signal * clean) / (1 - step.signal**2) ** 0.5
