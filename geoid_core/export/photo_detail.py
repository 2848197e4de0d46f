"""The texture that the photos have and the Gaussians are too few to hold."""

from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.dataset.reader import read_dataset
from geoid_core.errors import GeoidError
from geoid_core.fitting.training_set import TrainingSet
from geoid_core.imaging import box_max, box_mean
from geoid_core.maths.colour import SRGB_OFFSET
from geoid_core.runtime.progress import say, track
from geoid_core.scene.sightings import covering_cameras
from geoid_core.splat.gbuffer import GBuffer, draw
from geoid_core.stage import Stage

LONG_SIDE = 2048
FINE = 0.01
"""In radians of the view. Broader differences between a photo and its picture are light, not texture."""
STRONGEST = 0.5
"""Of the logarithm."""


def photo_details(stage: Stage) -> Iterator[tuple[GBuffer, Float[Tensor, "3 height width"]]]:
    """For each photo, the scene as it was trained, and the logarithm of what the photo adds to that."""
    scene = stage.scene
    try:
        source = TrainingSet.of_scene(scene, read_dataset(stage.dataset), LONG_SIDE, 0) if stage.dataset else None
    except GeoidError:
        source = None
    if source is None:
        say("This run's dataset was not found, so the textures are only as sharp as the splats.")
        return
    for camera in track(covering_cameras(scene.gaussians, scene.cameras), "Reading the photos"):
        view = source.view(source.trained[scene.cameras.index(camera)]).to(scene.device)
        gbuffer = draw(scene.gaussians, view.camera)
        ratio = ((view.photo + SRGB_OFFSET) / (gbuffer.colour + SRGB_OFFSET)).log().clamp(-2 * STRONGEST, 2 * STRONGEST)
        detail = (ratio - box_mean(ratio, round(FINE * view.camera.fx))).clamp(-STRONGEST, STRONGEST)
        is_unclear = gbuffer.outlines if view.mask is None else gbuffer.outlines | ~view.mask
        yield gbuffer, torch.where(box_max(is_unclear[None].float(), 2) > 0, 0, detail)
