"""A look's picture, strip by strip: the captured colour or the shaded subject, over its backdrop."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from geoid_core.editing.editor import Editor
from geoid_core.editing.look import Colour, Lighting, Look
from geoid_core.imaging import Rgb, strips
from geoid_core.maths.camera import Camera
from geoid_core.maths.constants import constant
from geoid_core.maths.rotations import shortest_turn_to_z
from geoid_core.optics.light import Light
from geoid_core.rendering.deferred import DeferredShader
from geoid_core.rendering.film import Film
from geoid_core.rendering.lights import light_source, prepare
from geoid_core.rendering.probes import LitProbes, Probes
from geoid_core.runtime.latest import Latest
from geoid_core.scene.scene import over_backdrop
from geoid_core.scene.surface import Surface
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import GBuffer, draw

PLAIN_BACKDROPS: dict[str, Colour] = {"black": (0, 0, 0), "white": (1, 1, 1)}


class Picture(NamedTuple):
    gbuffer: GBuffer
    rgb: Rgb
    """sRGB, from 0 to 1."""


class Renderer:
    """Cameras are pinholes in the model's frame. Each costly step is redone only when what it depends on changes."""

    def __init__(self, editor: Editor, folder: Path) -> None:
        """Panoramas are found from `folder`."""
        self._editor = editor
        self._scene = editor.scene
        self._folder = folder
        self._surface = Latest[Surface]()
        self._probes = Latest[Probes]()
        self._lit_probes = Latest[LitProbes]()

    def strips(self, camera: Camera, look: Look) -> Iterator[Picture]:
        """From the top, as `imaging.strips` divides the picture."""
        if look.light.env_map is None or not len(self._editor.subject(look)):
            return self._captured(self._editor.shown(look), camera, look)
        return self._relit(camera, look)

    def light(self, lighting: Lighting) -> Light:
        turn = Rotation.from_euler("z", lighting.rotation, degrees=True).as_matrix()
        unturned = prepare(light_source(lighting, self._folder), self._scene.device).light
        return unturned.turned(turn @ self.upright_from_model(lighting))

    def film(self, lighting: Lighting) -> Film:
        return Film.of(lighting, prepare(light_source(lighting, self._folder), self._scene.device).auto_exposure)

    def upright_from_model(self, lighting: Lighting) -> Float[np.ndarray, "3 3"]:
        return np.eye(3) if lighting.up is None else shortest_turn_to_z(lighting.up) @ self._scene.frame.rotation.T

    def lit_probes(self, look: Look) -> LitProbes:
        lighting, subject = look.light, self._editor.subject(look)
        shape = look.crop and look.crop.box
        surface = self._surface.get(shape, lambda: Surface(subject, self._scene.cameras, self._editor.subject_distance))
        up = self.upright_from_model(lighting)[2]
        probes = self._probes.get((shape, lighting.up), lambda: Probes(surface, subject, up))
        # Exposure, tone and backdrop do not change how light moves.
        key = shape, lighting.up, light_source(lighting, self._folder), lighting.rotation, look.edits
        return self._lit_probes.get(key, lambda: probes.lit_by(self.light(lighting), subject))

    def _captured(self, gaussians: Gaussians, camera: Camera, look: Look) -> Iterator[Picture]:
        behind = self._plain(look.crop.background) if look.crop else self._scene.backdrop_seen_by(camera)
        for rows in strips(camera.size):
            gbuffer = draw(gaussians, camera, rows=rows)
            yield Picture(gbuffer, over_backdrop(gbuffer, behind, camera, rows).clamp(0, 1))

    def _relit(self, camera: Camera, look: Look) -> Iterator[Picture]:
        light, film = self.light(look.light), self.film(look.light)
        probes = self.lit_probes(look) if look.light.shadows else None
        shader = DeferredShader(self._editor.subject(look), camera, light, probes)
        plain = look.crop.background if look.crop else PLAIN_BACKDROPS.get(look.light.backdrop)
        captured = self._captured(self._editor.background, camera, look)  # drawn only if it is asked for
        for rows in strips(camera.size):
            gbuffer, radiance = shader.shade(rows)
            if plain:
                backdrop = self._plain(plain)
            elif look.light.backdrop == "captured":
                backdrop = next(captured).rgb
            else:
                backdrop = film.tone_map(light.backdrop(gbuffer.rays))
            yield Picture(gbuffer, film.composite(radiance, gbuffer.coverage, backdrop))

    def _plain(self, colour: Colour) -> Rgb:
        return constant(colour, self._scene.backdrop)[:, None, None]
