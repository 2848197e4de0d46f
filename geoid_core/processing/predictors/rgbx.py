"""RGB↔X's RGB→X model (Zeng et al. 2024), from stock diffusers classes. Its licence is for non-commercial research."""

import torch

from geoid_core.imaging import Rgb, resize, scaled_to, size_of
from geoid_core.maths.colour import linear_to_srgb, srgb_to_linear
from geoid_core.maths.materials import CHANNELS, Maps
from geoid_core.processing.predictors import latent
from geoid_core.processing.predictors.diffusion import Denoiser, Latent, Step
from geoid_core.runtime.cache import weights_key

HUB_ID = "zheng95z/rgb-to-x"
PROMPTS = ("Albedo (diffuse basecolor)", "Roughness", "Metallicness")


class RgbX:
    """It samples each channel on its own, chosen by a prompt. Here the three latents travel side by side."""

    name = "rgbx"
    is_small = False
    temperature = 1.0

    def __init__(
        self, weights: str, device: torch.device, dtype: torch.dtype, steps: int | None, resolution: int | None
    ) -> None:
        with latent.loading("RGB↔X", weights):
            from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
            from transformers import CLIPTextModel, CLIPTokenizer

            scheduler = DDIMScheduler.from_pretrained(
                weights, subfolder="scheduler", rescale_betas_zero_snr=True, timestep_spacing="trailing"
            )
            unet = UNet2DConditionModel.from_pretrained(weights, subfolder="unet", dtype=dtype)
            vae = AutoencoderKL.from_pretrained(weights, subfolder="vae", dtype=dtype)
            tokenizer = CLIPTokenizer.from_pretrained(weights, subfolder="tokenizer")
            text_encoder = CLIPTextModel.from_pretrained(weights, subfolder="text_encoder")
        on_gpu = device.type == "cuda"
        self.device, self.resolution = device, resolution or (1000 if on_gpu else latent.CPU_RESOLUTION)
        self.schedule = latent.ddim_schedule(scheduler, steps or (50 if on_gpu else 10))
        self.key: object = self.name, weights_key(weights), len(self.schedule), self.resolution
        self.networks = latent.Networks(unet, vae, device)
        with torch.no_grad():
            tokens = tokenizer(list(PROMPTS), padding="max_length", truncation=True, return_tensors="pt").input_ids
            self.texts = text_encoder(tokens)[0].split(1)

    def condition(self, photo: Rgb) -> Denoiser:
        width, height = (max(side // 8, 1) * 8 for side in scaled_to(size_of(photo), self.resolution))
        photo_latent = self.networks.encode(resize(photo**latent.GAMMA, (width, height)).to(self.device))

        def clean(noisy: Latent, step: Step) -> Latent:
            parts = zip(noisy.chunk(3, 1), self.texts, strict=True)
            return torch.cat(
                [self.networks.clean(x, torch.cat([x, photo_latent], 1), step, text) for x, text in parts], 1
            )

        def decode(three: Latent) -> Maps:
            albedo, roughness, metallicity = map(self.networks.decode, three.chunk(3, 1))
            return torch.cat([albedo, roughness[:1], metallicity[:1]])

        def encode(maps: Maps) -> Latent:
            return torch.cat([self.networks.encode(maps[planes].expand(3, -1, -1)) for planes in CHANNELS.values()], 1)

        return Denoiser((1, 3 * photo_latent.shape[1], *photo_latent.shape[2:]), clean, decode, encode)

    def to_dataset(self, native: Maps) -> Maps:
        """All that it decodes is linear."""
        return torch.cat([linear_to_srgb(native[:3]), native[3:].clamp(0, 1)])

    def from_dataset(self, maps: Maps) -> Maps:
        return torch.cat([srgb_to_linear(maps[:3]), maps[3:]])
