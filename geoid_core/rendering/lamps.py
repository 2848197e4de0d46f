"""From the lamps of a look to emitters in the model's frame."""

import math

import numpy as np
import torch

from geoid_core.editing.lamp import Attachment, Lamp
from geoid_core.maths.camera import FLIP_YZ, Camera
from geoid_core.maths.colour import srgb_to_linear, temperature_colour
from geoid_core.maths.rotations import Similarity
from geoid_core.optics.emitter import DistantEmitter, Emitter, PanelEmitter, PointEmitter, SpotEmitter

THREE_POINT = {
    "Key": ((-0.75, 0.65, 0.75), 0.5, 3.4),
    "Fill": ((0.95, 0.1, 0.7), 0.9, 0.9),
    "Rim": ((0.45, 0.75, -0.9), 0.3, 2.2),
}
"""In the model's units, on the camera: each lamp's position, its width, and its irradiance at the subject."""


def three_point(frame: Similarity, auto_exposure: float) -> tuple[Lamp, ...]:
    """Lamps that follow the camera, as bright as suits a picture that is exposed by this many stops."""
    return tuple(
        Lamp(
            kind="rectangle",
            name=name,
            attached_to="camera",
            position=(np.array(position) / frame.scale).tolist(),
            size=width / frame.scale,
            intensity=irradiance * 2**-auto_exposure * np.square(position).sum() / frame.scale**2,
        )
        for name, (position, width, irradiance) in THREE_POINT.items()
    )


def attached(lamp: Lamp, to: Attachment, frame: Similarity, camera: Camera) -> Lamp:
    """The same lamp in the same place, as long as this camera, in the model's frame, stays where it is."""
    if lamp.attached_to == to:
        return lamp
    scene_from_camera = frame.inverse() @ Similarity.of((camera.world_from_camera @ FLIP_YZ)[:3, :3], frame.scale)
    return carried(lamp, scene_from_camera if to == "scene" else scene_from_camera.inverse()).but(attached_to=to)


def carried(lamp: Lamp, motion: Similarity) -> Lamp:
    position, target = (point and tuple(motion.matrix[:3] @ [*point, 1]) for point in (lamp.position, lamp.target))
    return lamp.but(position=position, target=target)


def emitter_of(lamp: Lamp, frame: Similarity) -> Emitter:
    """Of a lamp that is attached to the scene."""
    in_model = carried(lamp, frame)
    start, target = np.array(in_model.position), np.array(in_model.target or (0, 0, 0))
    axis = (target - start) / np.linalg.norm(target - start) if any(target != start) else np.array([0, 0, -1])
    strength = lamp.intensity * srgb_to_linear(torch.tensor(lamp.colour, dtype=torch.float64)).numpy()
    if lamp.temperature:
        strength *= temperature_colour(lamp.temperature)
    if lamp.kind == "sun":
        return DistantEmitter(tuple(-axis), tuple(strength), min(math.radians(lamp.size) / 2, 1))

    position, intensity, width = tuple(start), tuple(strength * frame.scale**2), lamp.size * frame.scale
    if lamp.kind == "spot":
        outer = math.radians(lamp.cone) / 2
        return SpotEmitter(position, intensity, width / 2, tuple(axis), outer * (1 - lamp.blend), outer)
    if lamp.kind == "rectangle":
        height = width if lamp.height is None else lamp.height * frame.scale
        return PanelEmitter(position, intensity, math.sqrt(width * height / math.pi), tuple(axis))
    return PointEmitter(position, intensity, width / 2)
