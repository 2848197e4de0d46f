"""Two ways to steer a sampling pass towards the consensus. The model's weights never change."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import resize, size_of
from geoid_core.maths.materials import CHANNELS, Maps
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.predictors.diffusion import Denoiser, DiffusionModel, Latent, Step
from geoid_core.processing.predictors.sampling import Guide, clean_and_noise

HUBER_THRESHOLD = 0.1
"""Maps lie in 0..1, so a threshold of 1 would be plain least squares."""
LONGEST_STEP = 1.0
"""In deviations of the latent's noise, root mean square. Polyak's step is unbounded as the gradient vanishes."""


@dataclass(frozen=True)
class TowardsTargets:
    targets: Targets
    window: float = 0.8


class ThroughTheNetwork(TowardsTargets):
    """The paper's guidance: one step down the gradient of a Huber loss, through the decoder and the denoiser."""

    def guide(self, model: DiffusionModel, denoiser: Denoiser) -> Guide:
        def guided(latent: Latent, step: Step) -> tuple[Latent, Latent]:
            with torch.enable_grad():
                free = latent.detach().requires_grad_()
                loss = consensus_loss(model, denoiser.decode(denoiser.clean(free, step)), self.targets)
                # A mean over all pixels has gradients that half precision would round to zero.
                scale = float(latent.numel())
                gradient = torch.autograd.grad(loss * scale, free)[0].nan_to_num(0, 0, 0) / scale
            polyak = loss * gradient / gradient.square().sum().clamp(min=1e-30)
            limit = LONGEST_STEP * (1 - step.signal**2) ** 0.5
            polyak *= (limit / polyak.square().mean().sqrt()).clamp(max=1)
            return clean_and_noise(denoiser, latent - polyak, step)

        return guided


class InLatentSpace(TowardsTargets):
    """Guidance with no backward pass: encode the targets once, and blend each clean estimate towards them.

    The targets must be whole maps at the model's resolution, with one weight in 0..1. The last step is left to the
    model, which removes the seams and carries the change into the parts that no other view saw.
    """

    def guide(self, model: DiffusionModel, denoiser: Denoiser) -> Guide:
        wanted = denoiser.encode(model.from_dataset(self.targets.maps).to(model.device))
        weight = resize(self.targets.weight, size_of(wanted)).to(wanted)

        def guided(latent: Latent, step: Step) -> tuple[Latent, Latent]:
            clean, noise = clean_and_noise(denoiser, latent, step)
            return clean if step == model.schedule[-1] else clean.lerp(wanted, weight), noise

        return guided


def consensus_loss(model: DiffusionModel, native: Maps, targets: Targets) -> Float[Tensor, ""]:
    """Each channel's weighted mean Huber loss, in the model's own encoding and at the coarser of the two sizes."""
    size = min(size_of(native), size_of(targets.maps))
    maps, weight = (part.to(native.device) for part in targets.resized(size))
    values, wanted = resize(native, size), model.from_dataset(maps)
    # A value beyond the range will be clipped, so it already meets a target at that end.
    errors = torch.where((wanted < 1e-3) & (values < 0) | (wanted > 1 - 1e-3) & (values > 1), 0, values - wanted)
    errors = F.huber_loss(errors, torch.zeros_like(errors), reduction="none", delta=HUBER_THRESHOLD)
    weight = weight.expand_as(errors)
    return torch.stack([(errors * weight)[c].sum() / weight[c].sum().clamp(min=1e-9) for c in CHANNELS.values()]).sum()
