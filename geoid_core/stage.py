"""A trained scene to look at, under its captured light or a new one, with edits."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from geoid_core.camera import Camera, through_lens, transform
from geoid_core.colour import linear_to_srgb, soft_shoulder
from geoid_core.editing.edits import apply_edits
from geoid_core.editing.look import Edit, Lighting, Look, Material, Selection, Vector
from geoid_core.editing.selection import Selector
from geoid_core.imaging import Plane, Rgb, box_mean, fitted_in, resize, resize_nearest
from geoid_core.rotations import shortest_turn_to_z
from geoid_core.shading.environment import PRESETS, preset, read_environment
from geoid_core.shading.light import Light, Source
from geoid_core.shading.shade import SURROUNDINGS_PLANES, Surroundings, shade
from geoid_core.shading.transport import ProbeLight, Transport, sun_rays
from geoid_core.splat.checkpoint import load_scene, run_folder
from geoid_core.splat.gaussians import Drawing, Gaussians, draw, world_rays
from geoid_core.splat.model import SplatScene
from geoid_core.splat.surface import foreground, subject_distance

T = TypeVar("T")

VIEWABLE = ("albedo", "roughness", "metallicity", "normal", "depth")
SHADOW_SIDE = 800
"""Sun shadows are traced at no more than this many pixels along the long side."""


class Picture(NamedTuple):
    drawing: Drawing
    rgb: Rgb


class Stage:
    """A snapshot of a scene. Cameras are in the model's frame. Whatever is costly is worked out once and kept."""

    def __init__(self, scene: SplatScene, folder: Path = Path(), keep: Tensor | None = None) -> None:
        """Files named in a look are found from `folder`. `keep` marks the Gaussians to take, if not all."""
        self.scene, self.folder, self.frame = scene, folder, scene.model_from_dataset
        self.cameras, self.device = scene.training_cameras(), scene.backdrop.device
        self.gaussians = Gaussians(**{name: value.detach().clone() for name, value in scene.splats.items()})
        if keep is not None:
            self.gaussians = self.gaussians.where(keep)
        self._latest: dict[str, tuple[object, Any]] = {}

    @staticmethod
    def open(config: Path) -> "Stage":
        """From a training run's config.yml."""
        return Stage(load_scene(config), run_folder(config))

    @torch.no_grad()
    def render(self, camera: Camera, look: Look = Look()) -> Picture:
        if look.light.env_map is None or not len(self.subject(look.edits)):
            drawing = draw(self.edited(look.edits), camera)
            return Picture(drawing, self.scene.over_backdrop(drawing.colour, drawing.coverage, camera).clamp(0, 1))

        gaussians, light, lighting = self.subject(look.edits), self.light(look.light), look.light
        eye = gaussians.means.new_tensor(camera.position)
        extra = gaussians.colours[:, :0]
        if lighting.shadows:
            extra = self.transport(lighting).surroundings(self.probe_light(look), gaussians, eye - gaussians.means, eye)
        drawing, rays = draw(gaussians, camera, extra), world_rays(camera, self.device)
        surroundings = sun_shares = None
        if lighting.shadows:
            surroundings = Surroundings(*(drawing.colour / drawing.coverage.clamp(min=1e-6)).split(SURROUNDINGS_PLANES))
            points = eye[:, None, None] + rays * drawing.depth
            sun_shares = [self._shadow(sun, points, drawing.normals, lighting) for sun in light.suns]
        to_eye = -rays * rays.square().sum(0).rsqrt()
        surface = self.develop(shade(drawing.maps, drawing.normals, to_eye, light, surroundings, sun_shares), lighting)
        # A surface that is a little see-through would let a bright sky shine through it.
        solid = ((drawing.coverage - 0.15) / 0.55).clamp(0, 1)
        return Picture(drawing, torch.lerp(self._backdrop(camera, rays, lighting), surface, solid))

    def photograph(self, camera: Camera, look: Look = Look(), channel: str | None = None) -> Rgb:
        """The picture or one channel, through the camera's lens distortion if it has any."""
        pinhole = camera.pinhole(cover=True)
        drawing, rgb = self.render(pinhole, look)
        return through_lens(self.channel(drawing, channel) if channel else rgb, pinhole, camera)

    def channel(self, drawing: Drawing, name: str) -> Rgb:
        """One of VIEWABLE. Normals are in the dataset's frame; depth is bright when near, mid-grey at the subject."""
        if name == "depth":
            return (self.distance / (self.distance + drawing.depth) * (drawing.coverage > 0.5)).expand(3, -1, -1)
        if name == "normal":
            drawing = replace(drawing, camera=self.frame.inverse().camera(drawing.camera))
        return drawing.picture(name)

    def light(self, lighting: Lighting) -> Light:
        turn = Rotation.from_euler("z", lighting.rotation, degrees=True).as_matrix()
        return self._unturned(lighting)[0].turned(turn @ self.upright_from_model(lighting))

    def develop(self, radiance: Tensor, lighting: Lighting) -> Tensor:
        """Linear radiance to sRGB."""
        exposed = radiance * 2 ** (lighting.exposure + lighting.auto_exposure * self._unturned(lighting)[1])
        return linear_to_srgb(soft_shoulder(exposed) if lighting.tone == "filmic" else exposed)

    def upright_from_model(self, lighting: Lighting) -> Float[np.ndarray, "3 3"]:
        return np.eye(3) if lighting.up is None else shortest_turn_to_z(lighting.up) @ self.frame.rotation.T

    def edited(self, edits: tuple[Edit, ...]) -> Gaussians:
        return (
            self._kept("edited", edits, lambda: apply_edits(self.gaussians, edits, self.select))
            if edits
            else self.gaussians
        )

    def subject(self, edits: tuple[Edit, ...]) -> Gaussians:
        """Without the far background."""
        return self._kept("subject", edits, lambda: self.edited(edits).where(self._foreground))

    def transport(self, lighting: Lighting) -> Transport:
        up = self.upright_from_model(lighting)[2]
        return self._kept(
            "transport", lighting.up, lambda: Transport(self.subject(()), self.cameras, self.distance, up)
        )

    def probe_light(self, look: Look) -> ProbeLight:
        # Exposure, tone and backdrop do not change how light moves.
        light, transport = look.light, self.transport(look.light)
        key = light.env_map, light.rotation, light.sun_elevation, light.up, look.edits
        return self._kept(
            "probes", key, lambda: transport.lit_by(self.light(light), self.subject(look.edits).materials)
        )

    @torch.no_grad()
    def selection_mask(self, camera: Camera, selection: Selection) -> Plane:
        return draw(self.gaussians, camera, self.select(selection)[:, None].float()).colour[0]

    @torch.no_grad()
    def pick(self, origin: np.ndarray, direction: np.ndarray) -> "Hit | None":
        """What a ray in the model's frame meets."""
        pose = np.eye(4)
        pose[:3] = np.column_stack([shortest_turn_to_z(direction).T, origin])
        focal = max(self.cameras[0].fx, self.cameras[0].fy)
        drawing = draw(self.gaussians, camera := Camera(5, 5, focal, focal, 2.5, 2.5, pose))
        if drawing.coverage[0, 2, 2] < 0.5:
            return None
        point = transform(self.frame.inverse().matrix, camera.world_points(drawing.depth)[2, 2])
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
    def _foreground(self) -> Tensor:
        return foreground(self.gaussians, self.cameras, self.distance)

    def _kept(self, name: str, key: object, compute: Callable[[], T]) -> T:
        """Not `lru_cache`: its reference cycle would keep the many snapshots taken during training in GPU memory."""
        if name not in self._latest or self._latest[name][0] != key:
            self._latest[name] = key, compute()
        return self._latest[name][1]

    def _unturned(self, lighting: Lighting) -> tuple[Light, float]:
        name = lighting.env_map or ""
        if name in PRESETS:
            return _prepared(name, lighting.sun_elevation if name == "sun" else 0, self.device)
        path = self.folder / name
        return _prepared(path, path.stat().st_mtime if path.exists() else 0, self.device)

    def _shadow(self, sun: Source, points: Rgb, normals: Rgb, lighting: Lighting) -> Plane:
        size = points.shape[2], points.shape[1]
        traced = fitted_in(size, SHADOW_SIDE)
        points, normals = (resize_nearest(planes, traced).permute(1, 2, 0) for planes in (points, normals))
        share = self.transport(lighting).sun_share(points, normals, sun_rays(sun, *traced[::-1]))
        return resize(box_mean(share[None], 1), size)[0]

    def _backdrop(self, camera: Camera, rays: Rgb, lighting: Lighting) -> Rgb:
        if lighting.backdrop == "environment":
            return self.develop(self.light(lighting).backdrop(rays), lighting)
        if lighting.backdrop == "captured":
            far = draw(self.gaussians.where(~self._foreground), camera)
            return self.scene.over_backdrop(far.colour, far.coverage, camera).clamp(0, 1)
        return torch.full_like(rays, lighting.backdrop == "white")


class Hit(NamedTuple):
    """In the dataset's frame."""

    point: Vector
    normal: Vector
    material: Material


@lru_cache(3)
def _prepared(source: str | Path, variant: float, device: torch.device) -> tuple[Light, float]:
    """A light and its automatic exposure. `variant` is a preset's sun elevation, or the time a file was changed."""
    light = Light.from_map(read_environment(source) if isinstance(source, Path) else preset(source, variant), device)
    return light, light.auto_exposure()
