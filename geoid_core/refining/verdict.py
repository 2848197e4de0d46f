"""What to tell the user of a refinement."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from geoid_core.editing.look import ESTIMATED, Look
from geoid_core.fitting.training_set import TrainingSet
from geoid_core.optics.emitter import DistantEmitter, Emitter
from geoid_core.rendering.renderer import TRUSTED
from geoid_core.runtime.progress import say, warn
from geoid_core.stage import Stage

MOST_PHOTOS = 8
HARD_SUN = 0.06
"""In radians."""


def tell_of_the_light(stage: Stage, source: TrainingSet) -> None:
    light = stage.renderer.lights.estimate
    say(f"The estimated light is {', and '.join(['a sky', *_described(light.emitters)])}.")
    if frames := source.held_out()[:MOST_PHOTOS]:
        shaded, captured = (_psnr(stage, source, frames, look) for look in (Look().lit(env_map=ESTIMATED), Look()))
        say(f"It reproduces held-out photos at {shaded:.1f} dB. The captured colours reach {captured:.1f} dB.")
    if light.trust < TRUSTED:
        warn(
            "No one light explains these photos well, so the materials stay near the maps. "
            "The light may have moved or come from a window in view, or much of the scene may be mirrors or glass."
        )


def _described(emitters: Sequence[Emitter]) -> Iterator[str]:
    suns = [emitter for emitter in emitters if isinstance(emitter, DistantEmitter)]
    for sun in suns:
        elevation = math.degrees(math.asin(np.clip(sun.direction[2], -1, 1)))
        yield f"a {'sun' if sun.radius < HARD_SUN else 'soft source'} {elevation:.0f}° high"
    if lamps := len(emitters) - len(suns):
        yield "a lamp" if lamps == 1 else f"{lamps} lamps"


@torch.no_grad()
def _psnr(stage: Stage, source: TrainingSet, frames: list[int], look: Look) -> float:
    """Of the surfaces, after allowing for each photo's exposure."""
    errors = []
    for view in (source.view(frame).to(stage.scene.device) for frame in frames):
        gbuffer, rgb = stage.render(view.camera, look)
        counted = (gbuffer.coverage[0] > 0.9) & (True if view.mask is None else view.mask)
        drawn, photo = rgb[:, counted], view.photo[:, counted]
        errors.append((drawn * photo.mean(1, keepdim=True) / drawn.mean(1, keepdim=True) - photo).square().flatten())
    return float(-10 * torch.cat(errors).mean().log10())
