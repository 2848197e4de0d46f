"""Marigold IID Appearance (Ke et al. 2025), from the components of diffusers' pipeline."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from geoid_core.errors import GeoidError
from geoid_core.imaging import Rgb
from geoid_core.maths.materials import Maps
from geoid_core.processing.predictors import latent
from geoid_core.processing.predictors.diffusion import Denoiser, Latent, Step
from geoid_core.runtime.cache import weights_key

HUB_ID = "prs-eth/marigold-iid-appearance-v1-1"


def load_pipeline(weights: str, dtype: torch.dtype) -> Any:
    with latent.loading("Marigold", weights):
        from diffusers import MarigoldIntrinsicsPipeline

        variant = _variant(weights, dtype)
        return MarigoldIntrinsicsPipeline.from_pretrained(weights, dtype=dtype, variant=variant, use_safetensors=True)


def _variant(weights: str, dtype: torch.dtype) -> str | None:
    """The fp16 files are half the download, and all that a GPU uses. Files of either kind that are at hand will do."""
    from huggingface_hub import try_to_load_from_cache

    def is_here(variant: str | None) -> bool:
        name = f"unet/diffusion_pytorch_model{f'.{variant}' if variant else ''}.safetensors"
        if Path(weights).is_dir():
            return Path(weights, name).is_file()
        return isinstance(try_to_load_from_cache(weights, name), str)

    preferred = ("fp16", None) if dtype == torch.float16 else (None, "fp16")
    # Only the published model is known to have fp16 files to download.
    return next(filter(is_here, preferred), preferred[0] if weights == HUB_ID else None)


class Marigold:
    name = "marigold"
    is_small = False
    temperature = 1.0

    def __init__(
        self, pipeline: Any, device: torch.device, steps: int | None, resolution: int | None, material_gamma: float
    ) -> None:
        """Marigold was trained on roughness and metallicity raised to 1 / `material_gamma`, though it says linear."""
        _check(pipeline.target_properties or {})
        usual = pipeline.default_processing_resolution or 768
        self.device, self.material_gamma, self.processor = device, material_gamma, pipeline.image_processor
        self.resolution = resolution or (usual if device.type == "cuda" else min(usual, latent.CPU_RESOLUTION))
        self.schedule = latent.ddim_schedule(pipeline.scheduler, steps or pipeline.default_denoising_steps or 4)
        source = weights_key(pipeline.name_or_path or HUB_ID)
        self.key: object = self.name, source, len(self.schedule), self.resolution, material_gamma
        self.networks = latent.Networks(pipeline.unet, pipeline.vae, device)
        with torch.no_grad():
            tokens = pipeline.tokenizer("", padding="do_not_pad", return_tensors="pt").input_ids
            # It stays on the CPU, where half precision is slow.
            self.empty_text = pipeline.text_encoder.float()(tokens)[0].to(device)

    def condition(self, photo: Rgb) -> Denoiser:
        image, (below, beside), _ = self.processor.preprocess(photo[None], self.resolution, "bilinear", self.device)
        height, width = image.shape[2] - below, image.shape[3] - beside
        photo_latent = self.networks.encode(image[0] / 2 + 0.5)

        def clean(noisy: Latent, step: Step) -> Latent:
            return self.networks.clean(noisy, torch.cat([photo_latent, noisy], 1), step, self.empty_text)

        def decode(both: Latent) -> Maps:
            albedo, material = map(self.networks.decode, both.chunk(2, 1))
            return torch.cat([albedo, material[:2]])[:, :height, :width]

        def encode(maps: Maps) -> Latent:
            # The material picture's third plane carries nothing.
            pictures = F.pad(torch.cat([maps, torch.zeros_like(maps[:1])]), (0, beside, 0, below), "replicate")
            return torch.cat([self.networks.encode(picture) for picture in pictures.chunk(2)], 1)

        return Denoiser((1, 2 * photo_latent.shape[1], *photo_latent.shape[2:]), clean, decode, encode)

    def to_dataset(self, native: Maps) -> Maps:
        return torch.cat([latent.power_to_srgb(native[:3]), native[3:].clamp(0, 1) ** self.material_gamma])

    def from_dataset(self, maps: Maps) -> Maps:
        return torch.cat([latent.srgb_to_power(maps[:3]), maps[3:].clamp(0, 1) ** (1 / self.material_gamma)])


def _check(targets: dict[str, Any]) -> None:
    packed = targets.get("material", {}).get("sub_target_names", [])
    expected = {
        "predict albedo and material": targets.get("target_names") == ["albedo", "material"],
        "pack roughness, then metallicity": packed[:2] == ["roughness", "metallicity"],
        "give albedo in sRGB": targets.get("albedo", {}).get("prediction_space", "srgb") == "srgb",
    }
    if unmet := [what for what, holds in expected.items() if not holds]:
        raise GeoidError(f"These weights are not Marigold IID Appearance: they do not {unmet[0]}. Use {HUB_ID}.")
