"""A trained scene to look at, under its captured light or a new one, with edits."""

import math
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike

from geoid_core.editing.editor import Editor
from geoid_core.editing.look import LOOK_FILE, Look, read_look
from geoid_core.editing.neighbours import Chosen
from geoid_core.editing.picking import Hit, first_hit
from geoid_core.editing.steps import Selection
from geoid_core.errors import GeoidError
from geoid_core.imaging import Plane, Planes, Rgb, strips
from geoid_core.maths.camera import Camera, through_lens
from geoid_core.maths.colour import srgb_to_linear
from geoid_core.maths.constants import constant
from geoid_core.maths.cube import stitched
from geoid_core.rendering.film import opacity_of
from geoid_core.rendering.lamps import three_point
from geoid_core.rendering.renderer import Picture, Renderer
from geoid_core.runtime.devices import own_device
from geoid_core.runtime.files import AnyPath
from geoid_core.scene.checkpoint import newest_checkpoint, read_checkpoint, run_folder
from geoid_core.scene.scene import Scene
from geoid_core.splat.gbuffer import SOLID, GBuffer, draw
from geoid_core.splat.gsplat_build import prepare_back_end

Channel = Literal["albedo", "roughness", "metallicity", "normal", "depth", "casters"]

SUPERSAMPLING, SMOOTHED_PIXELS = 2, 1280 * 960
"""Larger pictures are finer than the Gaussians already."""
SURROUNDINGS_TINT = (0.25, 0.45, 1.0)


class Stage:
    """Takes a scene and a look to pictures. The scene never changes: all edits are in the look.

    Positions and directions go in and come out in the dataset's frame, except for `cameras` and `pick`. A camera knows
    its frame, so any camera can be given to any method.
    """

    def __init__(self, scene: Scene, folder: AnyPath = ".", dataset: Path | None = None) -> None:
        """Files named in a look are found from `folder`. The `dataset`'s photos sharpen a mesh's textures."""
        self.dataset = dataset
        self.scene = scene
        self.folder = Path(folder)
        self.editor = Editor(scene)
        self.renderer = Renderer(self.editor, self.folder)

    @staticmethod
    def open(run: AnyPath) -> "Stage":
        """The newest checkpoint of a run, given by its folder or its config.yml, on the GPU if there is one."""
        folder, device = run_folder(Path(run)), own_device()
        checkpoint = read_checkpoint(newest_checkpoint(folder))
        prepare_back_end(device)
        return Stage(checkpoint.scene.copy_to(device), folder, checkpoint.dataset)

    @cached_property
    def viewpoints(self) -> list[Camera]:
        """The cameras of the photos that were trained on."""
        return list(map(self.scene.frame.dataset_camera, self.scene.cameras))

    @property
    def cameras(self) -> list[Camera]:
        """The same cameras in the model's frame, which is the viewer's."""
        return self.scene.cameras

    @property
    def up(self) -> np.ndarray:
        """The dataset's up direction, as it was at training."""
        return self.scene.frame.rotation[2]

    def saved_look(self) -> Look:
        """The light and the edits as the viewer left them."""
        file = self.folder / LOOK_FILE
        return read_look(file) if file.exists() else Look()

    @torch.no_grad()
    def photograph(
        self, camera: Camera, look: Look = Look(), channel: Channel | None = None, *, linear: bool = False
    ) -> Planes:
        """The finished picture, or one channel, in sRGB from 0 to 1. It is of any size, and has the camera's lens.

        A transparent backdrop gives alpha as a fourth plane. With `linear` there is no tone curve and no limit, and
        colour is multiplied by alpha, as in an EXR.
        """
        camera = self.scene.frame.camera(camera)
        look = look.but(light=self.renderer.lights.pinned(look.light, camera))
        if camera.is_panoramic:
            image = stitched(camera, lambda face: self._expose(face, look, channel, linear))
        else:
            pinhole = camera.pinhole(cover=True)
            image = through_lens(self._expose(pinhole, look, channel, linear), pinhole, camera)
        if len(image) == 4 and not linear:
            image[:3] = (image[:3] / image[3:].clamp(min=1e-6)).clamp(0, 1)
        return image

    def _expose(self, camera: Camera, look: Look, channel: Channel | None, linear: bool) -> Planes:
        """Shading is no mean of the blended surfaces' own, so a relit picture is shaded finer than its pixels."""
        if channel:
            return torch.cat([self._channel(camera, look, channel, rows, linear) for rows in strips(camera.size)], 1)
        factor = SUPERSAMPLING if look.light.env_map and math.prod(camera.size) <= SMOOTHED_PIXELS else 1
        fine = camera.resized((factor * camera.width, factor * camera.height))
        image = torch.cat([picture.rgb for picture in self.renderer.strips(fine, look, is_linear=linear)], 1)
        return F.avg_pool2d(image, factor)

    def _channel(self, camera: Camera, look: Look, name: Channel, rows: slice, linear: bool) -> Planes:
        """It has the outline of the finished picture where that shows one."""
        image, is_transparent = self.draw_channel(camera, look, name, rows), look.light.backdrop == "transparent"
        if linear and name == "albedo":
            image = srgb_to_linear(image)
        if not (is_transparent or look.isolates):
            return image
        alpha = opacity_of(draw(self.editor.shown(look), camera, rows=rows).coverage)
        return torch.cat([image * alpha, alpha]) if is_transparent else image * alpha

    @torch.no_grad()
    def render(self, camera: Camera, look: Look = Look()) -> Picture:
        """The picture with its G-buffer, which is in the model's frame. The camera's distortion is ignored."""
        camera = self.scene.frame.camera(camera)
        gbuffers, colours = zip(*self.renderer.strips(camera, look), strict=True)
        if len(gbuffers) == 1:
            return Picture(gbuffers[0], colours[0])
        return Picture(GBuffer.from_strips(gbuffers, camera), torch.cat(colours, 1))

    def draw_channel(self, camera: Camera, look: Look, name: Channel, rows: slice = slice(None)) -> Rgb:
        """Normals are n / 2 + 1 / 2. Depth is bright when near, and mid-grey at the subject."""
        if name not in get_args(Channel):
            raise GeoidError(f"There is no channel {name!r}. The channels are: {', '.join(get_args(Channel))}.")
        edited = self.editor.edited(look)
        if name == "casters":
            casts = self.editor.casts_shadow(look)[edited.source, None]
            grey = edited.gaussians.colours.mean(1, keepdim=True).clamp(0, 1) / 2 + 0.5
            tints = torch.where(casts, 1, constant(SURROUNDINGS_TINT, grey))
            return draw(edited.gaussians, camera, grey * tints, rows).colour
        gbuffer = draw(edited.gaussians, camera, rows=rows)
        if name == "depth":
            distance = self.editor.survey.subject_distance
            return (distance / (distance + gbuffer.depth) * (gbuffer.coverage > SOLID)).expand(3, -1, -1)
        normals = gbuffer.normals.movedim(0, -1) @ constant(self.scene.frame.rotation, gbuffer.normals)
        return gbuffer.shown(normals.movedim(-1, 0) / 2 + 0.5) if name == "normal" else gbuffer.picture(name)

    def three_point(self, look: Look = Look()) -> Look:
        """A copy with a key, a fill and a rim lamp that follow the camera, in place of its lamps."""
        return look.lit(lamps=three_point(self.scene.frame, self.renderer.lights.auto_exposure(look.light)))

    def pick_pixel(self, camera: Camera, x: float, y: float, look: Look = Look()) -> Hit | None:
        """The surface at a place in the camera's picture, in pixels from its top-left corner. None for the sky."""
        camera = self.scene.frame.camera(camera)
        ray = camera.rays(torch.tensor([x / camera.width, y / camera.height])).numpy()
        return self.pick(camera.position, camera.world_from_camera[:3, :3] @ ray, look)

    def pick_ray(self, origin: ArrayLike, direction: ArrayLike, look: Look = Look()) -> Hit | None:
        """The first surface along a ray, of those that the look shows."""
        frame = self.scene.frame
        start = frame.points(torch.tensor(np.asarray(origin, float))).numpy()
        return self.pick(start, frame.rotation @ np.asarray(direction, float), look)

    def pick(self, origin: ArrayLike, direction: ArrayLike, look: Look = Look()) -> Hit | None:
        """Like `pick_ray`, for a ray in the model's frame. The hit is in the dataset's all the same."""
        return first_hit(self.scene, self.editor.edited(look), origin, direction)

    def select(self, selection: Selection) -> Chosen:
        """Which of the scene's Gaussians the steps take."""
        return self.editor.select(selection)

    @torch.no_grad()
    def selection_mask(self, camera: Camera, selection: Selection, look: Look = Look()) -> Plane:
        """How much of each pixel is selected, from 0 to 1."""
        chosen = self.editor.flags(selection, look)
        return draw(self.editor.shown(look), self.scene.frame.camera(camera), chosen).colour[0]
