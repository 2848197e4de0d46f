"""Train lite: `python -m training.train_lite VIEWS WEIGHTS`. Run it again to go on from its checkpoint."""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from safetensors.torch import load_file, save_file
from torch import Tensor

from geoid_core.colour import linear_to_srgb
from geoid_core.predictors.lite_network import LiteNetwork, state_from_maps

BATCH = 12
HELD_OUT = 96
Views = Float[Tensor, "views 9 height width"]
"""Radiance, linear albedo, roughness, metallicity and coverage."""


def camera_style(photo: Float[Tensor, "views 3 height width"]) -> Float[Tensor, "views 3 height width"]:
    """Uneven light, softness, contrast and a colour cast in the shadows, on most of the photos.

    Without these, the only deep, warm shading that the network has seen is on gold, and it takes fur for metal.
    """

    def amount(most: float) -> Tensor:
        return most * torch.rand(len(photo), 1, 1, 1) * (torch.rand(len(photo), 1, 1, 1) < 0.6)

    field = F.interpolate(torch.randn(len(photo), 1, 3, 4), photo.shape[2:], mode="bicubic")
    photo = photo * torch.exp(amount(0.3) * field.clamp(max=0.7))
    photo = torch.lerp(photo, F.avg_pool2d(photo, 3, 1, 1, count_include_pad=False), amount(1)).clamp(0, 1)
    photo = torch.lerp(photo, photo**2 * (3 - 2 * photo), amount(1))
    return photo ** torch.exp(
        amount(0.2) * torch.tensor([-1.0, 0, 1])[:, None, None] * (torch.randn(len(photo), 1, 1, 1) / 2 + 0.5)
    )


def photograph(views: Views, styled: bool) -> tuple[Tensor, Tensor, Tensor]:
    """A random camera's photos of the views, with the states to predict and each pixel's weight in the loss."""
    size = (112, 144) if torch.rand(()) < 0.7 else (128, 112)
    top, left = (int(torch.randint(have - want + 1, ())) for have, want in zip(views.shape[2:], size, strict=True))
    views = views[..., top : top + size[0], left : left + size[1]].float()
    views = torch.where(torch.rand(len(views), 1, 1, 1) < 0.5, views, views.flip(-1))
    radiance, albedo, roughness, metallicity, coverage = views.split([3, 3, 1, 1, 1], 1)

    def jitter(deviation: float, channels: int = 1) -> Tensor:
        return torch.exp(deviation * torch.randn(len(views), channels, 1, 1))

    brightness = radiance.mean(1, keepdim=True).clamp(min=1e-4).sqrt()
    metered = (brightness.clamp(max=2) * (coverage + 0.2)).mean((2, 3), True) / (coverage + 0.2).mean((2, 3), True)
    radiance = radiance * 0.17 / metered**2 * jitter(0.3) * jitter(0.04, 3)
    shoulder = torch.rand(len(views), 1, 1, 1).sub(0.5).clamp(min=0)
    photo = linear_to_srgb(radiance * (1 + shoulder / 2) / (1 + shoulder * radiance))
    photo = camera_style(photo) if styled else photo
    photo = (photo + 0.004 * jitter(0.7) * torch.randn_like(photo)).clamp(0, 1)

    # The sky has no material. It is taught to come out as it looks, rough and not metal.
    sky = 1 - coverage
    albedo = linear_to_srgb(albedo / coverage.clamp(min=1e-3)) * coverage + sky * photo
    maps = torch.cat([albedo, roughness + 0.65 * sky, metallicity], 1)
    state = state_from_maps(F.avg_pool2d(maps, 2), F.avg_pool2d(photo, 2))
    return photo.contiguous(memory_format=torch.channels_last), state, F.avg_pool2d(coverage + 0.15 * sky, 2)


def losses(network: LiteNetwork, views: Views, styled: bool) -> Float[Tensor, "4"]:
    """The encoder's error on albedo, roughness and metallicity, and the denoiser's."""
    photo, state, weight = photograph(views, styled)
    phase = (torch.arange(len(views)) + torch.rand(())).div(len(views)).view(-1, 1, 1, 1) ** 1.5 * 0.98
    signal, sigma = torch.sin(phase * math.pi / 2), torch.cos(phase * math.pi / 2)
    with torch.autocast("cpu", torch.bfloat16):
        condition = network.condition(photo)
        clean = network.clean(signal * state + sigma * torch.randn_like(state), signal, condition)
    error = condition.estimate - state
    # The scene's overall brightness cannot be told from a photo; counted in full, it drowns what can be learned.
    offset = (error[:, :3] * weight).mean((1, 2, 3), True) / weight.mean((1, 2, 3), True)
    parts = [error[:, :3] - 0.5 * offset, error[:, 3:4], error[:, 4:], (clean - state) * (0.4 + 0.6 / sigma)]
    return torch.stack([(part**2 * weight).mean() for part in parts])


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised by Newton-Schulz steps (Jordan et al. 2024). Torch's own takes no convolutions."""

    def __init__(self, parameters: list[torch.nn.Parameter], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.07)
                x = weight.grad.lerp(momentum, 0.93).flatten(1)
                x = (x / (x.norm() + 1e-9)).bfloat16()
                for _ in range(4):
                    gram = x @ x.T
                    x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
                weight.mul_(1 - 0.03 * group["lr"]).sub_(x.view(weight.shape), alpha=group["lr"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("views", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--start-from", type=Path, help="weights to fine-tune")
    parser.add_argument("--styled", action="store_true", help="give photos the look of real cameras")
    args = parser.parse_args()

    scenes = [np.load(path) for path in sorted(args.views.glob("?????.npy"))]
    views = torch.from_numpy(np.concatenate(scenes)).permute(0, 3, 1, 2)
    held_out, views = views[:HELD_OUT], views[HELD_OUT:]
    torch.manual_seed(0)
    network = LiteNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if args.start_from:
        network.load_state_dict(load_file(args.start_from))
    hidden = {name for name, p in network.named_parameters() if p.ndim > 1 and name.startswith(("encoder", "denoiser"))}
    muon = Muon([p for name, p in network.named_parameters() if name in hidden], lr=0.01)
    adam = torch.optim.AdamW([p for name, p in network.named_parameters() if name not in hidden], betas=(0.9, 0.98))
    parts = {"network": network, "muon": muon, "adam": adam}

    checkpoint, first = args.weights.with_suffix(".checkpoint"), 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    start = time.monotonic()
    for step in range(first + 1, args.steps + 1):
        rate = min(step / 100, 1, 1.5 * (1.01 - step / args.steps)) * (0.5 if args.start_from else 1)
        muon.param_groups[0]["lr"], adam.param_groups[0]["lr"] = 0.008 * rate, 0.0015 * rate
        torch.manual_seed(step)
        network.zero_grad()
        loss = losses(network, views[torch.randint(len(views), (BATCH,))], args.styled)
        (loss @ torch.tensor([2, 0.4, 0.4, 1])).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        muon.step()
        adam.step()
        if step % 250 == 0 or step == args.steps:
            torch.manual_seed(0)
            with torch.no_grad():
                check = torch.stack([losses(network, batch, args.styled) for batch in held_out.split(BATCH)]).mean(0)
            print(
                f"step {step}, {time.monotonic() - start:.0f} s, held-out losses {check.numpy().round(4)}", flush=True
            )
            torch.save({"step": step} | {name: part.state_dict() for name, part in parts.items()}, checkpoint)
            save_file({name: p.half().contiguous() for name, p in network.state_dict().items()}, args.weights)


if __name__ == "__main__":
    main()
