"""From a prompt in one view to an object's Gaussians. Every view's mask is a vote on those that it shows."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.editing.clouds import cloud_of
from geoid_core.editing.look import Look
from geoid_core.editing.steps import Cloud
from geoid_core.errors import GeoidError
from geoid_core.imaging import Plane, Rgb, scaled_to
from geoid_core.maths.camera import Camera
from geoid_core.maths.framing import framing
from geoid_core.objects.segmenter import Prompt, Segmenter, Uv, load_sam
from geoid_core.runtime.progress import reported
from geoid_core.scene.scene import over_backdrop
from geoid_core.scene.sightings import gathered
from geoid_core.splat.gbuffer import draw
from geoid_core.stage import Stage

SIDE = 512
VIEWS = 12
CONTEXT = 1.7
"""How much wider than the object each view is."""
PREFER_WHOLE = 0.12
"""Added to a proposal's score for being the largest: a click means the object, not the patch of paint under it."""
LEAST_AGREEMENT = 0.6
"""Between a view's mask and the earlier votes, as intersection over union."""
FEWEST_PIXELS = 200
HEARD = 0.3
"""In pixels. A Gaussian with fewer votes goes with the nearest that has more."""


def select_object(
    stage: Stage,
    camera: Camera,
    *on: tuple[float, float],
    off: Sequence[tuple[float, float]] = (),
    rectangle: tuple[float, float, float, float] | None = None,
    look: Look = Look(),
) -> Cloud:
    """The step that takes the object under these pixels, or in the rectangle (left, top, right, bottom)."""
    if not on and rectangle is None:
        raise GeoidError("Give a pixel on the object, or a rectangle round it.")

    def uv(x: float, y: float) -> Uv:
        return x / camera.width, y / camera.height

    box = rectangle and (uv(*rectangle[:2]), uv(*rectangle[2:]))
    picker = ObjectPicker(stage, look, load_sam(stage.scene.device))
    picker.begin(stage.scene.frame.camera(camera), Prompt([uv(*each) for each in on], [uv(*each) for each in off], box))
    for _ in picker.go_round():
        pass
    return picker.step()


class ObjectPicker:
    def __init__(self, stage: Stage, look: Look, segmenter: Segmenter) -> None:
        self._stage, self._segmenter = stage, segmenter
        self._edited = stage.editor.edited(look)
        self._gaussians = self._edited.gaussians
        self._votes = self._gaussians.means.new_zeros(len(self._gaussians), 2)
        """Pixels inside the masks, and all pixels."""

    @torch.no_grad()
    def begin(self, camera: Camera, prompt: Prompt) -> None:
        self._first = camera = camera.resized(scaled_to(camera.size, SIDE))
        masks, scores = self._segmenter(self._picture(camera), prompt)
        areas = masks.mean((1, 2))
        self._vote(camera, masks[(scores + PREFER_WHOLE * areas / areas.max()).argmax()])
        if not self._ayes.any():
            raise GeoidError("There is no object there.")

    def go_round(self) -> Iterator[None]:
        """Yields after each view. Each lies near one that is done, so that it shows some of what is known."""
        for camera in reported(self._route(), "Following the object round"):
            with torch.no_grad():
                self._follow_into(framing(camera, self._extent(), SIDE, CONTEXT))
            yield

    def step(self) -> Cloud:
        """As far as the votes go by now."""
        scene, means = self._stage.scene, self._gaussians.means.cpu()
        ayes, is_heard = self._ayes.cpu(), self._votes[:, 1].cpu() > HEARD
        ayes[~is_heard] = F.pad(ayes[is_heard], (0, 1))[_nearest(means[is_heard], means[~is_heard])]
        chosen = torch.zeros(len(scene.gaussians), dtype=torch.bool)
        chosen[self._edited.source.cpu()[ayes]] = True
        # Strays lie along the outline, on whatever is behind it.
        tidy = chosen & (self._stage.editor.select.neighbours.mean_around(chosen) > 0.3)
        return cloud_of(tidy if tidy.any() else chosen, scene.gaussians.means, scene.frame)

    @property
    def _ayes(self) -> Bool[Tensor, "splats"]:
        return (2 * self._votes[:, 0] > self._votes[:, 1]) & (self._votes[:, 1] > HEARD)

    def _extent(self) -> Tensor:
        """The corners of the box round what is known."""
        points = self._gaussians.means[self._ayes] if self._ayes.any() else self._gaussians.means
        bounds = points[:: -(-len(points) // 50_000)].quantile(points.new_tensor([0.02, 0.98]), 0)
        return torch.cartesian_prod(*bounds.T)

    def _route(self) -> list[Camera]:
        cameras = [self._first, *self._stage.cameras]
        bearings = np.array([camera.position for camera in cameras]) - self._extent().mean(0).cpu().numpy()
        bearings /= np.linalg.norm(bearings, axis=1, keepdims=True)
        closeness, spread = bearings @ bearings.T, [0]
        for _ in range(min(VIEWS, len(cameras)) - 1):
            spread.append(int(closeness[spread].max(0).argmin()))
        return [cameras[index] for index in sorted(spread, key=lambda index: -closeness[0, index])]

    def _follow_into(self, camera: Camera) -> None:
        is_heard = self._votes[:, 1] > HEARD
        inside, outside = draw(
            self._gaussians, camera, torch.stack([self._ayes, is_heard & ~self._ayes], 1).float()
        ).colour
        if (inside > 0.5).sum() < FEWEST_PIXELS:
            return
        masks, _ = self._segmenter(self._picture(camera), Prompt(on=_well_inside(inside > 0.5)))
        agreement = (masks * inside).sum((1, 2)) / (inside + masks * outside).sum((1, 2))
        if agreement.max() > LEAST_AGREEMENT:
            self._vote(camera, masks[agreement.argmax()])

    def _vote(self, camera: Camera, mask: Plane) -> None:
        """Each view has the same say, however near it is."""
        zoom = camera.fx / self._stage.cameras[0].fx
        self._votes += gathered(self._gaussians, camera, torch.stack([mask, torch.ones_like(mask)])) / max(zoom, 1)

    def _picture(self, camera: Camera) -> Rgb:
        backdrop = self._stage.scene.backdrop_seen_by(camera)
        return over_backdrop(draw(self._gaussians, camera), backdrop, camera).clamp(0, 1)


def _nearest(points: Tensor, to: Tensor, reach: float = 0.03) -> Tensor:
    """Indices, or one past the last where none is within reach."""
    return torch.from_numpy(KDTree(points).query(to, distance_upper_bound=reach, workers=-1)[1])


def _well_inside(mask: Bool[Tensor, "height width"], count: int = 4) -> list[Uv]:
    """Places far from the mask's edge and from each other."""
    room, places = ndimage.distance_transform_edt(np.pad(mask.cpu().numpy(), 1))[1:-1, 1:-1], []
    rows, columns = np.nonzero(room >= room.max() / 3)
    apart = room[rows, columns]
    for index in range(count):
        row, column = rows[apart.argmax()], columns[apart.argmax()]
        places.append(((column + 0.5) / room.shape[1], (row + 0.5) / room.shape[0]))
        distances = np.hypot(rows - row, columns - column)
        apart = np.minimum(apart, distances) if index else distances
    return places
