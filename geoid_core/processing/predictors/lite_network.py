"""The lite model: a photo encoder that runs once a view, and a small denoiser that runs once a step.

It diffuses in pixel space, at half the photo's size, over log(albedo / photo), roughness and metallicity.
Predicting the ratio leaves texture to the photo and the network's few weights to the light.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from geoid_core.maths.colour import SRGB_OFFSET

State = Float[Tensor, "batch 5 height width"]
Features = Float[Tensor, "batch channels height width"]

ALIGNMENT = 16
"""The photo's sides must be multiples of this."""

# Bring each channel of the state to about unit range.
_RATIO_GAIN, _ROUGHNESS_GAIN, _METAL_GAIN = 2.5, 3.0, 2.0
# The typical error of the encoder's own estimate, which the denoiser is preconditioned on (Karras et al. 2022).
_RESIDUAL = 0.5


def state_from_maps(maps: State, photo: Float[Tensor, "batch 3 height width"]) -> State:
    albedo, roughness, metallicity = maps.split([3, 1, 1], 1)
    ratio = torch.log((albedo + SRGB_OFFSET) / (photo + SRGB_OFFSET))
    return torch.cat([ratio * _RATIO_GAIN, (roughness - 0.5) * _ROUGHNESS_GAIN, metallicity * _METAL_GAIN], 1)


def maps_from_state(state: State, photo: Float[Tensor, "batch 3 height width"]) -> State:
    ratio, roughness, metallicity = state.split([3, 1, 1], 1)
    albedo = (photo + SRGB_OFFSET) * torch.exp(ratio / _RATIO_GAIN) - SRGB_OFFSET
    return torch.cat([albedo, roughness / _ROUGHNESS_GAIN + 0.5, metallicity / _METAL_GAIN], 1)


class Condition(NamedTuple):
    estimate: State
    features: list[Features]
    """Fine to coarse."""


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Features) -> Features:
        return x + self.second(F.silu(self.first(F.silu(x))))


class Attention(nn.Module):
    """Lets distant pixels settle the light's colour, and one surface's material, together."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, width // 32, batch_first=True)
        nn.init.zeros_(self.attention.out_proj.weight)

    def forward(self, x: Features) -> Features:
        tokens = self.norm(x.flatten(2).mT)
        return x + self.attention(tokens, tokens, tokens, need_weights=False)[0].mT.reshape(x.shape)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...], middle: nn.Module) -> None:
        super().__init__()
        pairs = list(pairwise(widths))
        self.on_the_way_down = nn.ModuleList(Block(fine) for fine, _ in pairs)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairs)
        self.middle = middle
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs)
        self.on_the_way_up = nn.ModuleList(Block(fine) for fine, _ in pairs)

    def forward(self, x: Features, hints: list[Features] | None = None) -> list[Features]:
        """The features of every level, fine to coarse. `hints` are added at each level on the way down."""
        skips: list[Features] = []
        for level, (block, down) in enumerate(zip(self.on_the_way_down, self.down, strict=True)):
            skips.append(block(x + hints[level] if hints else x))
            x = down(skips[-1])
        levels = [self.middle(x + hints[-1] if hints else x)]
        for skip, up, block in reversed(list(zip(skips, self.up, self.on_the_way_up, strict=True))):
            levels.insert(0, block(skip + F.interpolate(up(levels[0]), scale_factor=2.0)))
        return levels


class LiteNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        wide, self.narrow = (32, 64, 96, 160), (16, 32, 48, 64)
        self.photo_in = nn.Conv2d(6, wide[0], 4, stride=2, padding=1)
        self.encoder = UNet(wide, nn.Sequential(*(layer(160) for layer in (Block, Attention) * 4)))
        self.estimate_out = nn.Conv2d(wide[0], 5, 3, padding=1)
        self.hints = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(wide, self.narrow, strict=True))
        self.noise_level = nn.Sequential(nn.Linear(3, 64), nn.SiLU(), nn.Linear(64, sum(self.narrow)))
        self.state_in = nn.Conv2d(10, self.narrow[0], 3, padding=1)
        self.denoiser = UNet(self.narrow, nn.Sequential(Block(64), Attention(64)))
        self.state_out = nn.Conv2d(self.narrow[0], 5, 3, padding=1)
        nn.init.zeros_(self.estimate_out.weight)
        nn.init.zeros_(self.state_out.weight)

    def condition(self, photo: Float[Tensor, "batch 3 photo_height photo_width"]) -> Condition:
        levels = self.encoder(self.photo_in(torch.cat([4 * photo - 2, 2 * torch.log(photo + SRGB_OFFSET) + 1.5], 1)))
        hints = [hint(level) for hint, level in zip(self.hints, levels, strict=True)]
        return Condition(self.estimate_out(levels[0]).float(), hints)

    def clean(self, noisy: State, signal: Float[Tensor, "batch 1 1 1"], condition: Condition) -> State:
        """The clean state, from `noisy` = signal · clean + √(1 − signal²) · noise."""
        sigma, estimate = (1 - signal**2).sqrt(), condition.estimate.detach()
        spread = torch.hypot(signal * _RESIDUAL, sigma)
        residual = (noisy - signal * estimate) / spread
        level = self.noise_level(torch.cat([signal, sigma, torch.log(signal + 0.02) / 2], 1).flatten(1))
        biases = level[..., None, None].split(self.narrow, 1)
        hints = [features + bias for features, bias in zip(condition.features, biases, strict=True)]
        # What is smooth in the residual stands out of the noise in proportion to the signal.
        inputs = torch.cat([residual, residual * (3 * signal).clamp(max=1)], 1)
        learned = self.state_out(self.denoiser(self.state_in(inputs), hints)[0]).float()
        return estimate + _RESIDUAL / spread * (signal * _RESIDUAL * residual + sigma * learned)
