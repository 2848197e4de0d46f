"""From settings to a predictor. This is the one place that knows the models by name."""

from pathlib import Path

import torch

from geoid_core.errors import GeoidError
from geoid_core.processing.predictors import marigold, rgbx
from geoid_core.processing.predictors.diffusion import DiffusionModel
from geoid_core.processing.predictors.given_maps import GivenMaps
from geoid_core.processing.predictors.lite import Lite
from geoid_core.processing.predictors.predictor import Predictor
from geoid_core.processing.predictors.sampler import Sampler
from geoid_core.runtime.progress import say, warn
from geoid_core.runtime.team import Team
from geoid_core.settings import Settings


def load_predictor(settings: Settings, device: torch.device, team: Team) -> Predictor:
    if (settings.predictor == "maps") != (settings.maps is not None):
        raise GeoidError("The predictor `maps` and a folder of maps go together.")
    if settings.maps is None:
        return load_sampler(settings, device, team)
    if settings.consistency == "paper":
        raise GeoidError("The paper's method steers a diffusion model, and given maps have none.", consistency="full")
    return GivenMaps(Path(settings.maps))


def load_sampler(settings: Settings, device: torch.device, team: Team) -> Sampler:
    if team.size > 1:
        say(f"Sampling on {team.size} processes.")
    return Sampler(load_model(settings, device), settings.seed, team)


def load_model(settings: Settings, device: torch.device) -> DiffusionModel:
    if settings.predictor == "lite":
        # The paper's guidance moves a sample only a little in each step, so it needs more of them.
        steps = settings.steps or (24 if settings.consistency == "paper" else 12)
        return Lite(settings.weights, device, steps, settings.resolution)
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    if settings.predictor == "rgbx":
        warn("RGB↔X is licensed for non-commercial research only.")
        return rgbx.RgbX(settings.weights or rgbx.HUB_ID, device, dtype, settings.steps, settings.resolution)
    pipeline = marigold.load_pipeline(settings.weights or marigold.HUB_ID, dtype)
    return marigold.Marigold(pipeline, device, settings.steps, settings.resolution, settings.material_gamma)
