"""From settings to a predictor. This is the one place that knows the models by name."""

import torch

from geoid_core.errors import GeoidError
from geoid_core.processing.predictors import marigold, rgbx
from geoid_core.processing.predictors.interface import DiffusionPredictor
from geoid_core.processing.predictors.lite import Lite
from geoid_core.runtime.progress import warn
from geoid_core.settings import Settings


def load_model(settings: Settings, device: torch.device) -> DiffusionPredictor | None:
    """None where the maps are given."""
    if (settings.predictor == "maps") != (settings.maps is not None):
        raise GeoidError("--predictor maps and --maps DIR go together.")
    if settings.predictor == "maps":
        if settings.consistency == "paper":
            raise GeoidError("--consistency paper steers a diffusion model, and --predictor maps has none. Use full.")
        return None
    if settings.predictor == "lite":
        return Lite(settings.weights, device, settings.steps, settings.resolution)
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    if settings.predictor == "rgbx":
        warn("RGB↔X is licensed for non-commercial research only.")
        return rgbx.RgbX(settings.weights or rgbx.HUB_ID, device, dtype, settings.steps, settings.resolution)
    pipeline = marigold.load_pipeline(settings.weights or marigold.HUB_ID, dtype)
    return marigold.Marigold(pipeline, device, settings.steps, settings.resolution, settings.material_gamma)
