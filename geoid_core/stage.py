"""A trained scene to look at, under its captured light or a new one, with edits."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch
from numpy.typing import ArrayLike

from geoid_core.editing.editor import Editor
from geoid_core.editing.look import LOOK_FILE, Look, Selection, read_look
from geoid_core.editing.picking import Hit, first_hit
from geoid_core.editing.selection import Chosen
from geoid_core.errors import GeoidError
from geoid_core.imaging import Plane, Rgb, strips
from geoid_core.maths.camera import Camera, through_lens
from geoid_core.rendering.renderer import Picture, Renderer
from geoid_core.runtime.devices import own_device
from geoid_core.runtime.files import AnyPath
from geoid_core.scene.checkpoint import newest_checkpoint, read_checkpoint, run_folder
from geoid_core.scene.scene import Scene
from geoid_core.splat.gbuffer import SOLID, GBuffer, draw
from geoid_core.splat.gsplat_build import prepare_back_end

Channel = Literal["albedo", "roughness", "metallicity", "normal", "depth"]


class Stage:
    """Takes a scene and a look to pictures. The scene never changes: all edits are in the look.

    Positions and directions go in and come out in the dataset's frame, except for `cameras` and `pick`. A camera knows
    its frame, so any camera can be given to any method.
    """

    def __init__(self, scene: Scene, folder: AnyPath = ".") -> None:
        """Files named in a look are found from `folder`."""
        self.scene = scene
        self.folder = Path(folder)
        self.editor = Editor(scene)
        self.renderer = Renderer(self.editor, self.folder)

    @staticmethod
    def open(run: AnyPath) -> "Stage":
        """The newest checkpoint of a run, given by its folder or its config.yml, on the GPU if there is one."""
        folder, device = run_folder(Path(run)), own_device()
        scene = read_checkpoint(newest_checkpoint(folder)).scene
        prepare_back_end(device)
        return Stage(scene.copy_to(device), folder)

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
    def photograph(self, camera: Camera, look: Look = Look(), channel: Channel | None = None) -> Rgb:
        """The picture, or one channel, in sRGB from 0 to 1. It is of any size, and has the camera's distortion."""
        camera = self.scene.frame.camera(camera)
        pinhole = camera.pinhole(cover=True)
        image = torch.empty(3, camera.height, camera.width, device=self.scene.device)
        pictures = self.renderer.strips(pinhole, look.lit(env_map=None) if channel else look)
        for rows, (gbuffer, rgb) in zip(strips(camera.size), pictures, strict=True):
            image[:, rows] = self.channel(gbuffer, channel) if channel else rgb
        return through_lens(image, pinhole, camera)

    @torch.no_grad()
    def render(self, camera: Camera, look: Look = Look()) -> Picture:
        """The picture with its G-buffer, which is in the model's frame. The camera's distortion is ignored."""
        camera = self.scene.frame.camera(camera)
        gbuffers, colours = zip(*self.renderer.strips(camera, look), strict=True)
        if len(gbuffers) == 1:
            return Picture(gbuffers[0], colours[0])
        return Picture(GBuffer.from_strips(gbuffers, camera), torch.cat(colours, 1))

    def channel(self, gbuffer: GBuffer, name: Channel) -> Rgb:
        """Normals are n / 2 + 1 / 2. Depth is bright when near, and mid-grey at the subject."""
        if name not in get_args(Channel):
            raise GeoidError(f"There is no channel {name!r}. The channels are: {', '.join(get_args(Channel))}.")
        if name == "depth":
            distance = self.editor.subject_distance
            return (distance / (distance + gbuffer.depth) * (gbuffer.coverage > SOLID)).expand(3, -1, -1)
        if name == "normal":
            gbuffer = replace(gbuffer, camera=self.scene.frame.dataset_camera(gbuffer.camera))
        return gbuffer.picture(name)

    def pick_pixel(self, camera: Camera, x: float, y: float, look: Look = Look()) -> Hit | None:
        """The surface at a place in the camera's picture, in pixels from its top-left corner. None for the sky."""
        camera = self.scene.frame.camera(camera)
        ray = camera.rays(torch.tensor([x / camera.width, y / camera.height])).numpy()
        return self.pick(camera.position, camera.world_from_camera[:3, :3] @ ray, look)

    def pick_ray(self, origin: ArrayLike, direction: ArrayLike, look: Look = Look()) -> Hit | None:
        """The first surface along a ray, of those that the look's crop shows."""
        frame = self.scene.frame
        start = frame.points(torch.tensor(np.asarray(origin, float))).numpy()
        return self.pick(start, frame.rotation @ np.asarray(direction, float), look)

    def pick(self, origin: ArrayLike, direction: ArrayLike, look: Look = Look()) -> Hit | None:
        """Like `pick_ray`, for a ray in the model's frame. The hit is in the dataset's all the same."""
        return first_hit(self.scene, self.editor.shown(Look(crop=look.crop)), origin, direction)

    def select(self, selection: Selection) -> Chosen:
        """Which of the scene's Gaussians the steps take."""
        return self.editor.select(selection)

    @torch.no_grad()
    def selection_mask(self, camera: Camera, selection: Selection, look: Look = Look()) -> Plane:
        """How much of each pixel is selected, from 0 to 1."""
        chosen = self.editor.flags(selection, look)
        return draw(self.editor.shown(look), self.scene.frame.camera(camera), chosen).colour[0]
