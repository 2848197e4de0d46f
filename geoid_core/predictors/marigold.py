"""Marigold IID Appearance (Ke et al. 2025), from the components of diffusers' pipeline."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from geoid_core.colour import linear_to_srgb, srgb_to_linear
from geoid_core.errors import GeoidError
from geoid_core.imaging import Rgb
from geoid_core.materials import Maps
from geoid_core.predictors.interface import Denoiser, Latent, Step

HUB_ID = "prs-eth/marigold-iid-appearance-v1-1"
CPU_RESOLUTION = 512
ALBEDO_GAMMA = 2.2
"""What Marigold calls sRGB is a plain power."""


class WeightsUnavailable(GeoidError):
    pass


def load_pipeline(weights: str, dtype: torch.dtype) -> Any:
    import diffusers
    import transformers

    for library in (diffusers, transformers):
        library.utils.logging.set_verbosity_error()
        library.utils.logging.disable_progress_bar()
    try:
        return diffusers.MarigoldIntrinsicsPipeline.from_pretrained(weights, torch_dtype=dtype, use_safetensors=True)
    except Exception as error:  # the hub, its HTTP client and each loader raise their own kinds
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
        raise WeightsUnavailable(f"Marigold's weights could not be loaded from {weights} ({cause}).") from error


def weights_key(weights: str) -> object:
    files = sorted(path for path in Path(weights).rglob("*") if path.is_file())
    return weights, [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]


class Marigold:
    name = "marigold"

    def __init__(
        self, pipeline: Any, device: torch.device, steps: int | None, resolution: int | None, material_gamma: float
    ) -> None:
        """Marigold was trained on roughness and metallicity raised to 1 / `material_gamma`, though it says linear."""
        _check(pipeline)
        usual = pipeline.default_processing_resolution or 768
        steps = steps or pipeline.default_denoising_steps or 4
        self.device, self.material_gamma = device, material_gamma
        self.resolution = resolution or (usual if device.type == "cuda" else min(usual, CPU_RESOLUTION))
        self.key: object = self.name, weights_key(pipeline.name_or_path or HUB_ID), steps, self.resolution, material_gamma
        self.processor, self.dtype = pipeline.image_processor, pipeline.unet.dtype
        self.unet, self.vae = (part.to(device).eval().requires_grad_(False) for part in (pipeline.unet, pipeline.vae))
        self.unet.enable_gradient_checkpointing()
        self.vae.enable_gradient_checkpointing()
        with torch.no_grad():
            tokens = pipeline.tokenizer("", padding="do_not_pad", return_tensors="pt").input_ids
            self.empty_text = pipeline.text_encoder(tokens)[0].to(device, self.dtype)

        scheduler = pipeline.scheduler
        scheduler.set_timesteps(steps)
        stride = scheduler.config.num_train_timesteps // steps

        def signal(timestep: int) -> float:
            return float(scheduler.alphas_cumprod[timestep] if timestep >= 0 else scheduler.final_alpha_cumprod) ** 0.5

        self.schedule = [Step(t, signal(t), signal(t - stride)) for t in scheduler.timesteps.tolist()]

    def condition(self, photo: Rgb) -> Denoiser:
        image, (below, beside), _ = self.processor.preprocess(photo[None], self.resolution, "bilinear", self.device)
        height, width = image.shape[2] - below, image.shape[3] - beside
        photo_latent = self._encode(image)

        def clean(latent: Latent, step: Step) -> Latent:
            inputs = torch.cat([photo_latent, latent], 1).to(self.dtype)
            velocity = self.unet(inputs, step.timestep, self.empty_text).sample.float()
            return step.signal * latent - (1 - step.signal**2) ** 0.5 * velocity

        def decode(latent: Latent) -> Maps:
            # Recomputed on the way back, so that only one of the two decodes is ever in memory.
            albedo, material = (checkpoint(self._decode, part, use_reentrant=False) for part in latent.chunk(2, 1))
            return torch.cat([albedo, material[:2]])[:, :height, :width] / 2 + 0.5

        def encode(maps: Maps) -> Latent:
            # The material picture's third plane is unused, and black in the training data.
            pictures = F.pad(torch.cat([maps, torch.zeros_like(maps[:1])]) * 2 - 1, (0, beside, 0, below), "replicate")
            return torch.cat([self._encode(picture[None]) for picture in pictures.chunk(2)], 1)

        return Denoiser((1, 2 * photo_latent.shape[1], *photo_latent.shape[2:]), clean, decode, encode)

    def to_dataset(self, native: Maps) -> Maps:
        native = native.clamp(0, 1)
        return torch.cat([linear_to_srgb(native[:3] ** ALBEDO_GAMMA), native[3:] ** self.material_gamma])

    def from_dataset(self, maps: Maps) -> Maps:
        maps = maps.clamp(0, 1)
        return torch.cat([srgb_to_linear(maps[:3]) ** (1 / ALBEDO_GAMMA), maps[3:] ** (1 / self.material_gamma)])

    def _encode(self, picture: Tensor) -> Latent:
        return self.vae.encode(picture.to(self.dtype)).latent_dist.mode().float() * self.vae.config.scaling_factor

    def _decode(self, latent: Latent) -> Rgb:
        return self.vae.decode((latent / self.vae.config.scaling_factor).to(self.dtype)).sample[0].float()


def _check(pipeline: Any) -> None:
    targets, scheduler = pipeline.target_properties or {}, pipeline.scheduler.config
    packed = targets.get("material", {}).get("sub_target_names", [])
    expected = {
        "predict albedo and material": targets.get("target_names") == ["albedo", "material"],
        "pack roughness, then metallicity": packed[:2] == ["roughness", "metallicity"],
        "give albedo in sRGB": targets.get("albedo", {}).get("prediction_space", "srgb") == "srgb",
        "use DDIM": type(pipeline.scheduler).__name__ == "DDIMScheduler",
        "predict velocity, unclipped": scheduler.prediction_type == "v_prediction" and not scheduler.clip_sample,
    }
    if unmet := [what for what, holds in expected.items() if not holds]:
        raise GeoidError(f"These weights are not Marigold IID Appearance: they do not {unmet[0]}. Use {HUB_ID}.")
