"""The small bundled model. docs/lite.md is its card."""

import math
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from geoid_core.errors import GeoidError
from geoid_core.imaging import Rgb, resize, scaled_to, size_of
from geoid_core.io.photos import file_digest
from geoid_core.maths.materials import Maps
from geoid_core.processing.predictors.diffusion import Denoiser, Step
from geoid_core.processing.predictors.lite_network import ALIGNMENT, LiteNetwork, maps_from_state, state_from_maps

BUNDLED = Path(__file__).with_name("lite.safetensors")
RIPPLE = 0.05
"""The network's metallicity ripples by about this much around 0 and 1, which nearly all true values are."""


class Lite:
    name = "lite"
    is_small = True
    temperature = 0.5
    """At 1, a network this small leaves coloured stains and is less accurate."""

    def __init__(self, weights: str | None, device: torch.device, steps: int, resolution: int | None) -> None:
        path = Path(weights or BUNDLED)
        self.device, self.resolution = device, resolution or 256
        self.network = LiteNetwork()
        try:
            self.network.load_state_dict(load_file(path))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise GeoidError(
                f"{path} is not a file of lite weights. With no weights named, the bundled ones are used."
            ) from error
        self.network.to(device).to(memory_format=torch.channels_last).eval().requires_grad_(False)
        self.key: object = self.name, file_digest(path), steps, self.resolution, self.temperature, RIPPLE
        signals = [math.sin(math.pi / 2 * step / steps) for step in range(steps + 1)]
        self.schedule = [Step(steps - step, *signals[step : step + 2]) for step in range(steps)]

    def condition(self, photo: Rgb) -> Denoiser:
        width, height = (max(round(side / ALIGNMENT), 1) for side in scaled_to(size_of(photo), self.resolution))
        size = width * ALIGNMENT, height * ALIGNMENT
        condition = self.network.condition(resize(photo, size)[None].to(self.device))
        small = resize(photo, size_of(condition.estimate))[None].to(self.device)
        return Denoiser(
            condition.estimate.shape,
            lambda state, step: self.network.clean(state, state.new_full((1, 1, 1, 1), step.signal), condition),
            lambda state: maps_from_state(state, small)[0],
            lambda maps: state_from_maps(maps[None], small),
        )

    def to_dataset(self, native: Maps) -> Maps:
        return torch.cat([native[:4], (native[4:] - RIPPLE) / (1 - 2 * RIPPLE)]).clamp(0, 1)

    def from_dataset(self, maps: Maps) -> Maps:
        metallicity = maps[4:]
        stretched = (RIPPLE + (1 - 2 * RIPPLE) * metallicity).minimum(2 * metallicity).maximum(2 * metallicity - 1)
        return torch.cat([maps[:4], stretched])
