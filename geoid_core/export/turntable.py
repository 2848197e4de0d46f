"""Once round the scene, with the camera or with the light."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from geoid_core.editing.edits import middle_of
from geoid_core.editing.look import Look
from geoid_core.errors import GeoidError
from geoid_core.export.frames import upright_from_model
from geoid_core.imaging import Size, scaled_to
from geoid_core.maths.camera import Camera, transform
from geoid_core.maths.rotations import Similarity
from geoid_core.rendering.lamps import carried
from geoid_core.stage import Stage

WIDEST_GAP = math.radians(100)
"""Between two cameras, for a turntable to cross."""
FULL_HD = 1920, 1080
MARGIN = 1.12
"""Round an isolated object."""


@dataclass(frozen=True)
class Turntable:
    frames: int = 120
    height: float | None = None
    """In degrees above the level. Default: as the photos were taken."""
    distance: float = 1
    """As a multiple of the photos' distance, or of that at which an isolated object fills the frame."""
    bearing: float = 0
    """In degrees from the first photo's: where it starts."""
    turn: Literal["camera", "light"] = "camera"

    def __post_init__(self) -> None:
        if not (-89 <= (self.height or 0) <= 89 and 0 < self.distance < math.inf and math.isfinite(self.bearing)):
            raise GeoidError("A turntable's height must be between −89 and 89 degrees, and its distance above 0.")

    def shots(self, stage: Stage, look: Look) -> list[tuple[Camera, Look]]:
        """The camera goes to and fro if the photos saw only one side."""
        upright = upright_from_model(stage, look)
        target = middle_of(stage.editor.subject(look)).cpu().numpy() if _shows_an_object(stage, look) else np.zeros(3)
        x, y, z = np.array([upright @ (camera.position - target) for camera in stage.cameras]).T
        radius, rise = max(np.median(np.hypot(x, y)), 0.1), np.median(z)
        height = math.atan2(rise, radius) if self.height is None else math.radians(self.height)
        first = stage.cameras[0].resized(_size(stage))
        lens = replace(first, cx=first.width / 2, cy=first.height / 2)

        def camera_at(bearing: float, distance: float) -> Camera:
            eye = upright.T @ Rotation.from_euler("yz", [-height, bearing]).apply([distance, 0, 0])
            return replace(
                lens, world_from_camera=Camera.looking_at(target, target + eye, upright[2]).world_from_camera
            )

        bearings = _sweep(np.arctan2(y, x), self.frames) + math.radians(self.bearing)
        if self.turn == "light":
            bearings = bearings[:1]
        distance = math.hypot(radius, rise)
        if _shows_an_object(stage, look):
            distance = max((_filling_distance(stage, look, camera_at(each, 1)) for each in bearings), default=1)
        cameras = [camera_at(bearing, self.distance * distance) for bearing in bearings]
        if self.turn == "camera":
            return [(camera, look) for camera in cameras]
        if not look.light.is_new:
            raise GeoidError("The captured light cannot be turned. Choose another, or the estimated one.")
        angles = np.linspace(0, 360, max(self.frames, 0), endpoint=False)
        return [(cameras[0], _with_light_turned(stage, look, cameras[0], angle)) for angle in angles]


def _shows_an_object(stage: Stage, look: Look) -> bool:
    return look.isolates and len(stage.editor.subject(look)) > 0


def _size(stage: Stage) -> Size:
    """The photos', up to 1080p either way round."""
    trained = stage.cameras[0].size
    most = min(FULL_HD[0], FULL_HD[1] * max(trained) // min(trained))
    return scaled_to(trained, min(stage.scene.photo_side or max(trained), most))


def _filling_distance(stage: Stage, look: Look, one_unit_away: Camera) -> float:
    camera, means = one_unit_away, stage.editor.subject(look).means
    x, y, z = transform(camera.camera_from_world, means).T
    needed = MARGIN * (x.abs() * camera.fx / camera.cx).maximum(y.abs() * camera.fy / camera.cy) - (z - 1)
    return float(needed.max())


def _with_light_turned(stage: Stage, look: Look, camera: Camera, degrees: float) -> Look:
    frame, up = stage.scene.frame, stage.renderer.lights.upright_from_model(look.light)[2]
    motion = frame.inverse() @ Similarity.of(Rotation.from_rotvec(-degrees * up, degrees=True).as_matrix()) @ frame
    lamps = [carried(lamp, motion) for lamp in stage.renderer.lights.pinned(look.light, camera).lamps]
    return look.lit(rotation=look.light.rotation + degrees, lamps=lamps)


def _sweep(bearings: Float[np.ndarray, "cameras"], frames: int) -> Float[np.ndarray, "frames"]:
    phase, ordered = 2 * math.pi * np.arange(frames) / frames, np.sort(bearings)
    gaps = np.diff(ordered, append=ordered[0] + 2 * math.pi)
    if gaps.max() < WIDEST_GAP:
        return bearings[0] + phase
    half = math.pi - gaps.max() / 2
    return ordered[gaps.argmax()] - half + 0.9 * half * np.sin(phase)
