"""What the Stable Diffusion descendants share: loading, the VAE, a velocity UNet and the DDIM schedule."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from geoid_core.errors import GeoidError, WeightsUnavailable
from geoid_core.imaging import Rgb
from geoid_core.maths.colour import linear_to_srgb, srgb_to_linear
from geoid_core.processing.predictors.diffusion import Latent, Step

CPU_RESOLUTION = 512
GAMMA = 2.2
"""What these models call sRGB is a plain power."""


@contextmanager
def loading(model: str, weights: str) -> Iterator[None]:
    import diffusers
    import transformers

    for library in (diffusers, transformers):
        library.utils.logging.set_verbosity_error()
        library.utils.logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # the hub, its HTTP client and each loader raise their own kinds
        cause = re.split(r"\n|\. ", str(error).strip())[0].rstrip(".") or type(error).__name__
        raise WeightsUnavailable(f"{model}'s weights could not be loaded from {weights} ({cause}).") from error


def ddim_schedule(scheduler: Any, steps: int) -> list[Step]:
    config = scheduler.config
    if type(scheduler).__name__ != "DDIMScheduler" or config.prediction_type != "v_prediction" or config.clip_sample:
        raise GeoidError("These weights are not for DDIM with unclipped velocity prediction, as this predictor's are.")
    scheduler.set_timesteps(steps)
    stride = config.num_train_timesteps // steps

    def signal(timestep: int) -> float:
        return float(scheduler.alphas_cumprod[timestep] if timestep >= 0 else scheduler.final_alpha_cumprod) ** 0.5

    return [Step(t, signal(t), signal(t - stride)) for t in scheduler.timesteps.tolist()]


def power_to_srgb(encoded: Tensor) -> Tensor:
    return linear_to_srgb(encoded.clamp(0, 1) ** GAMMA)


def srgb_to_power(srgb: Tensor) -> Tensor:
    return srgb_to_linear(srgb.clamp(0, 1)) ** (1 / GAMMA)


class Networks:
    """A frozen UNet and VAE. They run in their own precision, and take and give float32."""

    def __init__(self, unet: Any, vae: Any, device: torch.device) -> None:
        self.dtype, self.scale = unet.dtype, vae.config.scaling_factor
        self.unet, self.vae = (part.to(device).eval().requires_grad_(False) for part in (unet, vae))
        self.unet.enable_gradient_checkpointing()
        self.vae.enable_gradient_checkpointing()

    def encode(self, picture: Rgb) -> Latent:
        """From values in 0..1."""
        return self.vae.encode((2 * picture[None] - 1).to(self.dtype)).latent_dist.mode().float() * self.scale

    def decode(self, latent: Latent) -> Rgb:
        def run(latent: Latent) -> Rgb:
            return self.vae.decode((latent / self.scale).to(self.dtype)).sample[0].float() / 2 + 0.5

        # Recomputed on the way back, so that only one channel's decoder is ever in memory.
        return checkpoint(run, latent, use_reentrant=False)

    def clean(self, noisy: Latent, inputs: Latent, step: Step, text: Float[Tensor, "1 tokens width"]) -> Latent:
        """`inputs` is `noisy` joined with the photo's latent, in the model's order."""
        velocity = self.unet(inputs.to(self.dtype), step.timestep, text.to(inputs.device, self.dtype)).sample.float()
        return step.signal * noisy - (1 - step.signal**2) ** 0.5 * velocity
