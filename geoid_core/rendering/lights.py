"""The light that a look names, prepared once for as long as its file stays the same."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from geoid_core.editing.look import DARKNESS, ESTIMATED, NAMED_LIGHTS, Lighting
from geoid_core.errors import GeoidError
from geoid_core.maths.camera import Camera
from geoid_core.maths.rotations import shortest_turn_to_z
from geoid_core.optics.emitter import Emitter
from geoid_core.optics.environment import read_environment
from geoid_core.optics.light import Light
from geoid_core.optics.presets import preset
from geoid_core.rendering.film import Film
from geoid_core.rendering.lamps import attached, emitter_of
from geoid_core.scene.refinement import EstimatedLight
from geoid_core.scene.scene import Scene


class NamedLight(NamedTuple):
    name: str
    sun_elevation: float


class PanoramaFile(NamedTuple):
    path: Path
    version: tuple[int, ...]
    """Changes whenever the file does, even if its date is put back."""


class PreparedLight(NamedTuple):
    light: Light
    """Not yet turned."""
    auto_exposure: float


class Lights:
    """For one scene. Under the captured light they give the lamps alone, which are added to its picture."""

    def __init__(self, scene: Scene, folder: Path) -> None:
        """Panoramas are looked for from `folder`, and then from the current one."""
        self._scene = scene
        self._folder = folder

    def light(self, lighting: Lighting) -> Light:
        upright = self.upright_from_model(lighting)
        turn = Rotation.from_euler("z", lighting.rotation, degrees=True).as_matrix() @ upright
        light = self._prepared(lighting).light
        # The estimate is in the model's frame, and stays with the scene whichever way is called up.
        light = light.turned(upright.T @ turn if light.is_captured else turn)
        return replace(light, lamps=light.lamps + self._lamps(lighting))

    def pinned(self, lighting: Lighting, camera: Camera | None = None) -> Lighting:
        """With the lamps that follow the camera left where this one has them. Default: the first photo's."""
        camera = camera or self._scene.cameras[0]
        return lighting.but(lamps=[attached(lamp, "scene", self._scene.frame, camera) for lamp in lighting.lamps])

    def key(self, lighting: Lighting) -> Hashable:
        """Equal for equal light. Exposure, tone and backdrop do not change how light moves."""
        return self._source(lighting), lighting.up, lighting.rotation, self._lamps(lighting)

    def film(self, lighting: Lighting, *, is_linear: bool = False) -> Film:
        shoulder = self.estimate.shoulder if lighting.env_map == ESTIMATED else 0
        return Film.of(lighting, self._prepared(lighting).auto_exposure, shoulder, is_linear=is_linear)

    def auto_exposure(self, lighting: Lighting) -> float:
        """In stops. It goes by the environment alone, so that a stronger lamp makes a brighter picture."""
        return self._prepared(lighting).auto_exposure if lighting.auto_exposure else 0

    def upright_from_model(self, lighting: Lighting) -> Float[np.ndarray, "3 3"]:
        return np.eye(3) if lighting.up is None else shortest_turn_to_z(lighting.up) @ self._scene.frame.rotation.T

    @property
    def estimate(self) -> EstimatedLight:
        if self._scene.refinement is None:
            raise GeoidError("This run has no estimated light yet. Resume its training, which ends by adding it.")
        return self._scene.refinement.light

    def _lamps(self, lighting: Lighting) -> tuple[Emitter, ...]:
        return tuple(emitter_of(lamp, self._scene.frame) for lamp in self.pinned(lighting).lamps if lamp.enabled)

    def _prepared(self, lighting: Lighting) -> PreparedLight:
        return (
            self._estimated if lighting.env_map == ESTIMATED else _prepare(self._source(lighting), self._scene.device)
        )

    @cached_property
    def _estimated(self) -> PreparedLight:
        return PreparedLight(self.estimate.prepared(self._scene.device), 0)

    def _source(self, lighting: Lighting) -> NamedLight | PanoramaFile:
        name = DARKNESS if lighting.env_map is None else lighting.env_map
        if name in NAMED_LIGHTS:
            return NamedLight(name, lighting.sun_elevation if name == "sun" else 0)
        path = next((path for path in (self._folder / name, Path(name)) if path.is_file()), None)
        if path is None:
            raise GeoidError(f"{name} is neither a file nor a preset ({', '.join(NAMED_LIGHTS)}).")
        status = path.stat()
        return PanoramaFile(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


@lru_cache(4)
def _prepare(source: NamedLight | PanoramaFile, device: torch.device) -> PreparedLight:
    if source[0] == DARKNESS:
        return PreparedLight(Light.darkness(device), 0)
    radiance = preset(*source) if isinstance(source, NamedLight) else read_environment(source.path)
    light = Light.from_map(radiance, device)
    return PreparedLight(light, light.auto_exposure())
