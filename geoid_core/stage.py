"""A trained scene to look at, under its captured light or a new one, with edits."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from geoid_core.editing.boxes import inside
from geoid_core.editing.edits import apply_edits
from geoid_core.editing.look import LOOK_FILE, Colour, Lighting, Look, Material, Selection, Vector, read_look
from geoid_core.editing.selection import Chosen, Selector
from geoid_core.errors import GeoidError
from geoid_core.imaging import Plane, Rgb, strips
from geoid_core.maths.camera import Camera, through_lens
from geoid_core.maths.rotations import shortest_turn_to_z
from geoid_core.optics.light import Light
from geoid_core.rendering.deferred import Occlusion, shade_strips
from geoid_core.rendering.film import Film
from geoid_core.rendering.lights import light_source, prepare
from geoid_core.rendering.transport import Transport
from geoid_core.runtime.devices import own_device
from geoid_core.runtime.progress import warn
from geoid_core.scene.checkpoint import newest_checkpoint, read_checkpoint, run_folder
from geoid_core.scene.scene import Scene, over_backdrop
from geoid_core.scene.surface import foreground, subject_distance
from geoid_core.splat.gaussians import Drawing, Gaussians, draw, world_rays
from geoid_core.splat.rasterise import check_back_end

T = TypeVar("T")

VIEWABLE = ("albedo", "roughness", "metallicity", "normal", "depth")
PLAIN_BACKDROPS: dict[str, Colour] = {"black": (0, 0, 0), "white": (1, 1, 1)}


class Picture(NamedTuple):
    drawing: Drawing
    rgb: Rgb


class Hit(NamedTuple):
    """In the dataset's frame."""

    point: Vector
    normal: Vector
    material: Material


class Stage:
    """Draws a scene that no longer changes. Whatever is costly is worked out once and kept."""

    def __init__(self, scene: Scene, folder: Path = Path()) -> None:
        """Files named in a look are found from `folder`."""
        self.scene = scene
        self.folder = folder
        self.frame = scene.frame
        self.cameras = scene.cameras
        self.gaussians = scene.gaussians
        self.device = scene.device
        self._latest: dict[str, tuple[object, Any]] = {}

    @staticmethod
    def open(run: Path) -> "Stage":
        """The newest checkpoint of a run, given by its folder or its config.yml, on the GPU if there is one."""
        folder, device = run_folder(run), own_device()
        scene = read_checkpoint(newest_checkpoint(folder)).scene
        check_back_end(device)
        return Stage(scene.copy_to(device), folder)

    def saved_look(self) -> Look:
        """The light and the edits as the viewer left them."""
        file = self.folder / LOOK_FILE
        return read_look(file) if file.exists() else Look()

    @torch.no_grad()
    def render(self, camera: Camera, look: Look = Look()) -> Picture:
        camera = self.frame.camera(camera)
        drawings, colours = zip(*self._strips(camera, look), strict=True)
        if len(drawings) == 1:
            return Picture(drawings[0], colours[0])
        return Picture(Drawing.from_strips(drawings, camera), torch.cat(colours, 1))

    @torch.no_grad()
    def photograph(self, camera: Camera, look: Look = Look(), channel: str | None = None) -> Rgb:
        """The picture or one channel, through the camera's lens distortion if it has any."""
        camera = self.frame.camera(camera)
        pinhole = camera.pinhole(cover=True)
        image = torch.empty(3, camera.height, camera.width, device=self.device)
        pictures = self._strips(pinhole, look.lit(env_map=None) if channel else look)
        for rows, (drawing, rgb) in zip(strips(camera.size), pictures, strict=True):
            image[:, rows] = self.channel(drawing, channel) if channel else rgb
        return through_lens(image, pinhole, camera)

    def channel(self, drawing: Drawing, name: str) -> Rgb:
        """One of VIEWABLE. Normals are in the dataset's frame; depth is bright when near, mid-grey at the subject."""
        if name not in VIEWABLE:
            raise GeoidError(f"There is no channel {name!r}. The channels are: {', '.join(VIEWABLE)}.")
        if name == "depth":
            return (self.distance / (self.distance + drawing.depth) * (drawing.coverage > 0.5)).expand(3, -1, -1)
        if name == "normal":
            drawing = replace(drawing, camera=self.frame.dataset_camera(drawing.camera))
        return drawing.picture(name)

    def light(self, lighting: Lighting) -> Light:
        turn = Rotation.from_euler("z", lighting.rotation, degrees=True).as_matrix()
        unturned = prepare(light_source(lighting, self.folder), self.device).light
        return unturned.turned(turn @ self.upright_from_model(lighting))

    def upright_from_model(self, lighting: Lighting) -> Float[np.ndarray, "3 3"]:
        return np.eye(3) if lighting.up is None else shortest_turn_to_z(lighting.up) @ self.frame.rotation.T

    def edited(self, look: Look) -> Gaussians:
        """Those that the look shows, with its materials."""
        return self._kept("shown", (look.edits, look.crop), lambda: self._with_edits(look).where(self._shown(look)))

    def subject(self, look: Look) -> Gaussians:
        """The same without the far background."""
        return self._kept(
            "subject", (look.edits, look.crop), lambda: self._with_edits(look).where(self._shown(look) & self._near)
        )

    @torch.no_grad()
    def selection_mask(self, camera: Camera, selection: Selection, look: Look = Look()) -> Plane:
        chosen = self.select(selection)[self._shown(look), None].float()
        return draw(self.edited(look), self.frame.camera(camera), chosen).colour[0]

    @torch.no_grad()
    def pick(self, origin: np.ndarray, direction: np.ndarray, look: Look = Look()) -> Hit | None:
        """What a ray in the model's frame meets, of what the look's crop shows. The material is the trained one."""
        pose = np.eye(4)
        pose[:3] = np.column_stack([shortest_turn_to_z(direction).T, origin])
        focal = max(self.cameras[0].fx, self.cameras[0].fy)
        camera = Camera(5, 5, focal, focal, 2.5, 2.5, pose)
        drawing = draw(self.gaussians.where(self._shown(look)), camera)
        if drawing.coverage[0, 2, 2] < 0.5:
            return None
        point = self.frame.inverse().points(camera.world_points(drawing.depth)[2, 2])
        normal = F.normalize(drawing.normals.mean((1, 2)), dim=0).cpu().numpy() @ self.frame.rotation
        material = drawing.maps[:, 1:4, 1:4].flatten(1).median(1).values
        return Hit._make(tuple(values.tolist()) for values in (point, normal, material))

    @cached_property
    def select(self) -> Selector:
        return Selector(self.gaussians, self.frame)

    @cached_property
    def distance(self) -> float:
        return subject_distance(self.gaussians, self.cameras)

    @cached_property
    def _near(self) -> Chosen:
        return foreground(self.gaussians, self.cameras, self.distance)

    def _shown(self, look: Look) -> Chosen:
        if look.crop is None:
            return torch.ones(len(self.gaussians), dtype=torch.bool, device=self.device)
        return inside(look.crop.box, self.gaussians.means, self.frame)

    def _with_edits(self, look: Look) -> Gaussians:
        def apply() -> Gaussians:
            for number, edit in enumerate(look.edits, 1):
                if problem := self.select.problem(edit.selection):
                    warn(f"Edit {number} {problem}.")
            return apply_edits(self.gaussians, look.edits, self.select)

        return self._kept("edited", look.edits, apply) if look.edits else self.gaussians

    def _strips(self, camera: Camera, look: Look) -> Iterator[Picture]:
        if look.light.env_map is None or not len(self.subject(look)):
            return self._captured(self.edited(look), camera, look)
        return self._relit(camera, look)

    def _captured(self, gaussians: Gaussians, camera: Camera, look: Look) -> Iterator[Picture]:
        behind = self._plain(look.crop.background) if look.crop else self.scene.backdrop_seen_by(camera)
        for rows in strips(camera.size):
            drawing = draw(gaussians, camera, rows=rows)
            yield Picture(drawing, over_backdrop(drawing, behind, camera, rows).clamp(0, 1))

    def _relit(self, camera: Camera, look: Look) -> Iterator[Picture]:
        light = self.light(look.light)
        film = Film.of(look.light, prepare(light_source(look.light, self.folder), self.device).auto_exposure)
        shaded = shade_strips(self.subject(look), camera, light, self._occlusion(look), strips(camera.size))
        for (drawing, radiance), backdrop in zip(shaded, self._backdrops(camera, look, light, film), strict=True):
            yield Picture(drawing, film.composite(radiance, drawing.coverage, backdrop))

    def _backdrops(self, camera: Camera, look: Look, light: Light, film: Film) -> Iterator[Rgb]:
        """What lies behind the relit subject, in sRGB, strip by strip."""
        if colour := look.crop.background if look.crop else PLAIN_BACKDROPS.get(look.light.backdrop):
            return (self._plain(colour) for _ in strips(camera.size))
        if look.light.backdrop == "captured":
            return (rgb for _, rgb in self._captured(self.gaussians.where(~self._near), camera, look))
        all_rays = (world_rays(camera.strip(rows), self.device) for rows in strips(camera.size))
        return (film.tone_map(light.backdrop(rays)) for rays in all_rays)

    def _plain(self, colour: Colour) -> Rgb:
        return torch.tensor(colour, dtype=torch.float32, device=self.device)[:, None, None]

    def _occlusion(self, look: Look) -> Occlusion | None:
        lighting, subject = look.light, self.subject(look)
        if not lighting.shadows:
            return None
        shape = lighting.up, look.crop and look.crop.box
        up = self.upright_from_model(lighting)[2]
        transport = self._kept("transport", shape, lambda: Transport(subject, self.cameras, self.distance, up))
        # Exposure, tone and backdrop do not change how light moves.
        key = shape, light_source(lighting, self.folder), lighting.rotation, look.edits
        probes = self._kept("probes", key, lambda: transport.lit_by(self.light(lighting), subject.materials))
        return Occlusion(transport, probes)

    def _kept(self, name: str, key: object, compute: Callable[[], T]) -> T:
        """Not `lru_cache`: its reference cycle would keep the many snapshots taken during training in GPU memory."""
        if name not in self._latest or self._latest[name][0] != key:
            self._latest[name] = key, compute()
        return self._latest[name][1]
