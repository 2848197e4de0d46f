"""Train a tiny latent model in Marigold's folder format: `python -m training.train_tiny_marigold VIEWS FOLDER`.

It is for comparing the two guidances on a trained VAE and UNet, with `--weights FOLDER`. Its maps are too poor to use.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from jaxtyping import Float
from torch import Tensor

from geoid_core.processing.predictors.latent import GAMMA, srgb_to_power
from geoid_core.runtime.progress import say, track
from training.muon import Muon
from training.photos import Views, load_views, photograph
from training.precision import autocast
from training.tiny_marigold import tiny_pipeline

SIZE = 128, 96
Triples = Float[Tensor, "views 3 channels height width"]
"""Photo, albedo and material, as pictures in -1..1 or as their latents."""


def pictures(views: Views) -> Triples:
    """In Marigold's encoding, with the gamma on its materials."""
    photo, maps, _ = photograph(views, SIZE)
    material = F.pad(maps[:, 3:].clamp(0, 1) ** (1 / GAMMA), (0, 0, 0, 0, 0, 1))
    return 2 * torch.stack([photo, srgb_to_power(maps[:, :3]), material], 1) - 1


def fit(network: torch.nn.Module, loss: Callable[[], Tensor], steps: int) -> None:
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    hidden = {p for p in network.parameters() if p.ndim > 1 and min(p.shape[:2]) >= 16}
    muon = Muon([p for p in network.parameters() if p in hidden], lr=0)
    adam = torch.optim.AdamW([p for p in network.parameters() if p not in hidden], betas=(0.9, 0.98))
    recent = 0.0
    for step in track(range(1, steps + 1), type(network).__name__):
        rate = min(step / 50, 1, 1.5 * (1.01 - step / steps))
        muon.param_groups[0]["lr"], adam.param_groups[0]["lr"] = 0.012 * rate, 0.003 * rate
        network.zero_grad()
        with autocast():
            value = loss()
        value.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        muon.step()
        adam.step()
        recent += (value.item() - recent) / min(step, 100)
    say(f"Its loss ended at {recent:.4f}.")
    network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]


def train_vae(triples: Triples, steps: int) -> AutoencoderKL:
    vae = AutoencoderKL(
        block_out_channels=(16, 32, 32), down_block_types=("DownEncoderBlock2D",) * 3, norm_num_groups=1,
        up_block_types=("UpDecoderBlock2D",) * 3, mid_block_add_attention=False,
    )  # fmt: skip
    every = triples.flatten(0, 1)

    def loss() -> Tensor:
        top, left = torch.randint(96 - 48, ()), torch.randint(128 - 48, ())
        crops = every[torch.randint(len(every), (8,)), :, top : top + 48, left : left + 48]
        posterior = vae.encode(crops).latent_dist
        return F.l1_loss(vae.decode(posterior.sample()).sample.float(), crops) + 1e-6 * posterior.kl().mean()

    fit(vae, loss, steps)
    return vae


def train_unet(latents: Triples, scheduler: DDIMScheduler, text: Tensor, steps: int) -> UNet2DConditionModel:
    unet = UNet2DConditionModel(
        in_channels=12, out_channels=8, block_out_channels=(32, 48, 64), layers_per_block=1, norm_num_groups=4,
        down_block_types=("DownBlock2D",) * 3, up_block_types=("UpBlock2D",) * 3, cross_attention_dim=text.shape[2],
        attention_head_dim=2,
    )  # fmt: skip

    def loss() -> Tensor:
        photo, clean = latents[torch.randint(len(latents), (12,))].flatten(1, 2).split([4, 8], 1)
        noise, timesteps = torch.randn_like(clean), torch.randint(len(scheduler), (len(clean),))
        inputs = torch.cat([photo, scheduler.add_noise(clean, noise, timesteps)], 1)
        velocity = unet(inputs, timesteps, text.expand(len(clean), -1, -1)).sample.float()
        return F.mse_loss(velocity, scheduler.get_velocity(clean, noise, timesteps))

    fit(unet, loss, steps)
    return unet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("views", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=2500, help="for each of the two networks")
    args, pipeline = parser.parse_args(), tiny_pipeline()
    triples = torch.cat([pictures(views) for views in load_views(args.views).split(8)])
    vae = train_vae(triples, args.steps)
    with torch.no_grad():
        latents = torch.stack([vae.encode(triple).latent_dist.mode() for triple in triples])
        tokens = pipeline.tokenizer("", padding="do_not_pad", return_tensors="pt").input_ids
        text = pipeline.text_encoder(tokens)[0]
    vae.register_to_config(scaling_factor=(scale := 1 / float(latents.std())))
    pipeline.register_modules(vae=vae, unet=train_unet(latents * scale, pipeline.scheduler, text, args.steps))
    pipeline.register_to_config(default_processing_resolution=max(SIZE))
    pipeline.save_pretrained(args.folder)


if __name__ == "__main__":
    main()
