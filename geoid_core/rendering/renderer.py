"""A look's picture, strip by strip: the captured colour or the shaded subject, over its backdrop."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from geoid_core.editing.editor import Editor
from geoid_core.editing.look import ESTIMATED, Lighting, Look
from geoid_core.editing.records import Colour
from geoid_core.imaging import Planes, Rgb, enlarge_rows, strips
from geoid_core.maths.camera import Camera
from geoid_core.maths.constants import constant
from geoid_core.rendering.deferred import DeferredShader
from geoid_core.rendering.film import Film, opacity_of
from geoid_core.rendering.lights import Lights
from geoid_core.rendering.transport import Transport
from geoid_core.scene.scene import over_backdrop
from geoid_core.splat.gbuffer import GBuffer, draw

PLAIN_BACKDROPS: dict[str, Colour] = {"black": (0, 0, 0), "white": (1, 1, 1)}
TRUSTED = 0.5
"""With an estimate of less trust, edits under the captured light only scale its colours."""


class Picture(NamedTuple):
    gbuffer: GBuffer
    rgb: Planes
    """sRGB from 0 to 1. With a transparent backdrop, alpha is a fourth plane, and colour is multiplied by it."""


class Layer(NamedTuple):
    gbuffer: GBuffer
    colour: Rgb
    """Multiplied by alpha."""
    alpha: Planes


class Renderer:
    """Cameras are pinholes in the model's frame."""

    def __init__(self, editor: Editor, folder: Path) -> None:
        """Panoramas are found from `folder`."""
        self._editor = editor
        self._scene = editor.scene
        self.lights = Lights(editor.scene, folder)
        self.transport = Transport(editor, self.lights)

    def strips(self, camera: Camera, look: Look, *, is_linear: bool = False) -> Iterator[Picture]:
        """From the top, as `imaging.strips` divides the picture."""
        look = look.but(light=self.lights.pinned(look.light, camera))
        is_lit = look.light.is_new and len(self._editor.subject(look)) > 0
        film = self.lights.film(look.light if is_lit else Lighting(), is_linear=is_linear)
        if not is_lit:
            layers = self._captured(camera, look, film)
        elif look.light.env_map is None:
            layers = self._with_lamps(camera, look, film)
        else:
            layers = self._relit(camera, look, film)

        for rows, (gbuffer, colour, alpha) in zip(strips(camera.size), layers, strict=True):
            if look.light.ground and len(self._editor.subject(look)):
                alpha = alpha + (1 - alpha) * self._ground_shadow(gbuffer, look, film)
            if look.light.backdrop == "transparent":
                yield Picture(gbuffer, torch.cat([colour, alpha]))
            else:
                rgb = colour.addcmul(1 - alpha, self._backdrop(camera, rows, gbuffer, look, film))
                yield Picture(gbuffer, rgb if is_linear else rgb.clamp(0, 1))

    def _shader(self, camera: Camera, look: Look) -> DeferredShader:
        probes = self.transport.lit_probes(look) if look.light.shadows else None
        return DeferredShader(
            self._scene.as_wide_as_trained(self._editor.subject(look), camera),
            camera,
            self.lights.light(look.light),
            probes,
        )

    def _relit(self, camera: Camera, look: Look, film: Film) -> Iterator[Layer]:
        shader = self._shader(camera, look)
        for rows in strips(camera.size):
            gbuffer, radiance = shader.shade(rows)
            alpha = opacity_of(gbuffer.coverage)
            yield Layer(gbuffer, film.develop(radiance) * alpha, alpha)

    def _with_lamps(self, camera: Camera, look: Look, film: Film) -> Iterator[Layer]:
        """Light adds, so the lamps' radiance goes on top of the photos'."""
        shader = self._shader(camera, look)
        captured = self._captured(camera, look, self.lights.film(Lighting(), is_linear=True))
        for rows, (gbuffer, colour, alpha) in zip(strips(camera.size), captured, strict=True):
            lit, added = shader.shade(rows)
            radiance = colour / alpha.clamp(min=1e-6) + added * opacity_of(lit.coverage)
            yield Layer(gbuffer, film.develop(radiance) * alpha, alpha)

    def _captured(self, camera: Camera, look: Look, film: Film) -> Iterator[Layer]:
        """What has a new material is shaded under the estimated light."""
        edited, shader = self._editor.edited(look), None
        gaussians = self._scene.as_wide_as_trained(edited.gaussians, camera)
        if self.reshades(look):
            estimated = look.but(light=Lighting(env_map=ESTIMATED))
            shader, their_film = self._shader(camera, estimated), self.lights.film(estimated.light)
        for rows in strips(camera.size):
            gbuffer = draw(gaussians, camera, rows=rows)
            colour, coverage = gbuffer.colour, gbuffer.coverage
            if shader:
                repainted = draw(gaussians, camera, edited.is_repainted[:, None].float(), rows).colour
                shaded = their_film.develop(shader.shade(rows).radiance) * coverage
                colour = colour.lerp(shaded, (repainted / coverage.clamp(min=1e-6)).clamp(0, 1))
            alpha = opacity_of(coverage) if look.isolates else coverage
            if film.is_linear or look.isolates:
                colour = film.copy((colour / coverage.clamp(min=1e-6)).clamp(0, 1)) * alpha
            yield Layer(gbuffer, colour, alpha)

    def reshades(self, look: Look) -> bool:
        """Whether the captured light's picture is partly shaded anew."""
        refinement = self._scene.refinement
        if refinement is None or refinement.light.trust < TRUSTED:
            return False
        return any(edit.repaints for edit in look.active_edits) and len(self._editor.subject(look)) > 0

    def _ground_shadow(self, gbuffer: GBuffer, look: Look, film: Film) -> Planes:
        lighting = look.light
        if lighting.env_map is None:
            lighting = lighting.but(env_map=ESTIMATED if self._scene.refinement else "overcast", rotation=0)
        light = self.lights.light(lighting)
        return self.transport.catcher(look).shadow(gbuffer, light, is_linear=film.is_linear)

    def _backdrop(self, camera: Camera, rows: slice, gbuffer: GBuffer, look: Look, film: Film) -> Rgb:
        choice, env_map = look.light.backdrop, look.light.env_map
        shows_the_map = env_map not in (None, ESTIMATED) and choice == "environment"
        plain = PLAIN_BACKDROPS.get(choice) if env_map or look.isolates else None
        if look.crop:
            plain = plain or look.crop.background
        elif look.isolates and not shows_the_map:  # the captured sky is only what the room left uncovered
            plain = plain or PLAIN_BACKDROPS["white"]
        if plain:
            return film.copy(constant(plain, gbuffer.coverage)[:, None, None])
        if shows_the_map:
            return film.develop(self.lights.light(look.light).backdrop(gbuffer.rays))
        sky = self._scene.backdrop_seen_by(camera)
        if env_map is None:
            return film.copy(enlarge_rows(sky, camera.size, rows))
        return film.copy(over_backdrop(draw(self._editor.background, camera, rows=rows), sky, camera, rows).clamp(0, 1))
