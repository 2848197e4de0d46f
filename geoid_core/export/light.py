"""The estimated light as a panorama for other programs."""

import math

import numpy as np
import torch

from geoid_core.editing.look import Look
from geoid_core.export.destination import check_destination
from geoid_core.imaging import Rgb, resize
from geoid_core.io.exr import write_exr
from geoid_core.maths.camera import Camera
from geoid_core.maths.colour import srgb_to_linear
from geoid_core.maths.cube import PANORAMA_FROM_CAMERA, stitched
from geoid_core.maths.panorama import look_along, texel_directions
from geoid_core.optics.presets import disc_of_light
from geoid_core.runtime.files import AnyPath, atomic
from geoid_core.splat.gbuffer import draw
from geoid_core.stage import Stage

SIZE = 1024, 512
ROOM_SIZE = 96, 48
SMALLEST_DISC = math.radians(0.5)
"""Its radius: more than a texel."""


def export_light(stage: Stage, look: Look, path: AnyPath, *, overwrite: bool = False) -> None:
    """Writes an equirectangular EXR of the light at the middle of the scene, with the look's up at the top."""
    path = check_destination(path, ".exr", overwrite=overwrite)
    lights = stage.renderer.lights
    upright = lights.upright_from_model(look.light)
    directions = texel_directions(SIZE) @ torch.tensor(upright).float()
    panorama = look_along(lights.estimate.sky.cpu(), directions) + _surroundings(stage, upright)
    for emitter in lights.estimate.emitters:
        incident = emitter.incident(torch.zeros(3, 1, 1))
        disc = disc_of_light(
            directions, incident.direction.flatten(), max(float(incident.angular_radius), SMALLEST_DISC)
        )
        panorama += disc * incident.irradiance
    with atomic(path) as partial:
        write_exr(partial, panorama)


def _surroundings(stage: Stage, upright: np.ndarray) -> Rgb:
    """The light from a room's walls, which are in the scene and not in its sky."""
    roles, pose = stage.editor.survey.roles, np.eye(4)
    walls = stage.scene.gaussians.where(roles.is_surface & ~roles.casts_shadow)
    pose[:3, :3] = upright.T @ PANORAMA_FROM_CAMERA
    camera = Camera(*ROOM_SIZE, 1, 1, 0, 0, pose, is_panoramic=True)
    return resize(srgb_to_linear(stitched(camera, lambda face: draw(walls, face).colour).clamp(0, 1)), SIZE)
