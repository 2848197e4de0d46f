"""A perspective camera with OpenCV's axes (x right, y down, z forward) and lens distortion."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from torch import Tensor

from geoid_core.errors import GeoidError
from geoid_core.imaging import Plane, Planes, Size, pixel_centres, sample, size_of, strips
from geoid_core.maths.constants import constant

Points = Float[Tensor, "*points 3"]
Uv = Float[Tensor, "*points 2"]
Matrix = Float[np.ndarray, "4 4"]

FLIP_YZ = np.diag([1.0, -1.0, -1.0, 1.0])
"""Right-multiplied, turns a `world_from_camera` between OpenCV's axes and OpenGL's, which Nerfstudio uses."""
NO_DISTORTION = (0.0,) * 5


def transform(matrix: Matrix, points: Points) -> Points:
    affine = constant(matrix, points)
    return points @ affine[:3, :3].T + affine[:3, 3]


def inverted(matrix: np.ndarray) -> np.ndarray:
    """Even for a tiny matrix, NumPy's inverse wakes OpenBLAS's threads, which then spin on a core."""
    return torch.tensor(matrix, dtype=torch.float64).inverse().contiguous().numpy()


class Pose(NamedTuple):
    """A camera's, as tensors."""

    world_from_camera: Float[Tensor, "4 4"]
    camera_from_world: Float[Tensor, "4 4"]

    @property
    def axes(self) -> Float[Tensor, "3 3"]:
        """Right, down and forward, as columns."""
        return self.world_from_camera[:3, :3]

    @property
    def position(self) -> Float[Tensor, "3"]:
        return self.world_from_camera[:3, 3]


@dataclass(frozen=True, eq=False)
class Camera:
    """The centre of the top-left pixel is (0.5, 0.5)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    world_from_camera: Matrix = field(default_factory=lambda: np.eye(4))
    distortion: tuple[float, ...] = NO_DISTORTION
    """k1, k2, p1, p2, k3."""
    in_model_frame: bool = False
    """Whether its world is a scene's model frame. Otherwise it is the dataset's."""
    is_panoramic: bool = False
    """Whether it takes an equirectangular picture of all directions, with forward in the middle, and has no lens."""

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def position(self) -> Float[np.ndarray, "3"]:
        return self.world_from_camera[:3, 3]

    @cached_property
    def camera_from_world(self) -> Matrix:
        return inverted(self.world_from_camera)

    @property
    def intrinsics(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def pose(self, like: Tensor) -> Pose:
        """On the device of `like`, to which it is sent once and in one piece."""
        return Pose(*constant([self.world_from_camera, self.camera_from_world], like))

    def to_vector(self) -> Float[Tensor, "27"]:
        lens = self.width, self.height, self.fx, self.fy, self.cx, self.cy, *self.distortion
        return torch.tensor([*lens, *self.world_from_camera.flat], dtype=torch.float64)

    @staticmethod
    def looking_at(
        target: ArrayLike, eye: ArrayLike, up: ArrayLike, size: Size = (1280, 720), fov: float = 50
    ) -> "Camera":
        """A level pinhole, with a vertical field of view in degrees."""
        forward = np.subtract(target, eye, dtype=float)
        right = np.cross(forward, np.asarray(up, float))
        if not right.any():
            raise GeoidError("A level camera cannot look straight up or down, nor at its own position.")
        axes = np.column_stack([right, np.cross(forward, right), forward])
        world_from_camera = np.eye(4)
        world_from_camera[:3] = np.column_stack([axes / np.linalg.norm(axes, axis=0), np.asarray(eye, float)])
        focal = size[1] / 2 / math.tan(math.radians(fov) / 2)
        return Camera(*size, focal, focal, size[0] / 2, size[1] / 2, world_from_camera)

    @staticmethod
    def from_vector(vector: Float[Tensor, "27"]) -> "Camera":
        width, height, fx, fy, cx, cy, *distortion = vector[:11].tolist()
        return Camera(int(width), int(height), fx, fy, cx, cy, vector[11:].view(4, 4).numpy(), tuple(distortion))

    def resized(self, size: Size) -> "Camera":
        x, y = size[0] / self.width, size[1] / self.height
        return replace(
            self, width=size[0], height=size[1], fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y
        )

    def strip(self, rows: slice) -> "Camera":
        """The camera that takes only these rows of the picture."""
        top, bottom, _ = rows.indices(self.height)
        return replace(self, height=bottom - top, cy=self.cy - top)

    def turned_clockwise(self) -> "Camera":
        """The camera of the same picture after a quarter turn."""
        k1, k2, p1, p2, k3 = self.distortion
        old_from_new = np.array([[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
        lens = self.height, self.width, self.fy, self.fx, self.height - self.cy, self.cx
        return Camera(*lens, self.world_from_camera @ old_from_new, (k1, k2, p2, -p1, k3))

    def seen_from(self, origin: "Camera") -> "Camera":
        """This camera in `origin`'s frame. Small numbers there keep float32 exact in geo-referenced scenes."""
        return replace(self, world_from_camera=origin.camera_from_world @ self.world_from_camera)

    def pinhole(self, *, cover: bool) -> "Camera":
        """A camera without distortion that covers all of this one's picture, or else sees nothing beyond it."""
        if not any(self.distortion):
            return self
        rays = self.rays(torch.stack(torch.meshgrid([torch.linspace(0, 1, 17)] * 2, indexing="xy"), -1))
        outward = torch.stack([-rays[:, 0, 0], rays[:, -1, 0], -rays[0, :, 1], rays[-1, :, 1]])
        left, right, top, bottom = (outward.amax(1) if cover else outward.amin(1)).tolist()
        fx, fy = self.width / (left + right), self.height / (top + bottom)
        return replace(self, fx=fx, fy=fy, cx=left * fx, cy=top * fy, distortion=NO_DISTORTION)

    def project(self, points: Points) -> tuple[Uv, Float[Tensor, "*points"], Bool[Tensor, "*points"]]:
        """Where world points fall, their z-depth, and whether they are in the picture."""
        x, y, z = transform(self.camera_from_world, points).unbind(-1)
        x, y, seen = x / z.clamp(min=1e-12), y / z.clamp(min=1e-12), z > 0
        if any(self.distortion):
            # Far outside the picture the polynomial folds back into it.
            corner = self.rays(torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]))[:, :2].square().sum(1).max()
            seen &= x * x + y * y <= 1.01 * float(corner)
            x, y = self._distort(x.clamp(-10, 10), y.clamp(-10, 10))
        u, v = (self.fx * x + self.cx) / self.width, (self.fy * y + self.cy) / self.height
        return torch.stack([u, v], -1), z, seen & (u >= 0) & (u <= 1) & (v >= 0) & (v <= 1)

    def rays(self, uv: Uv) -> Points:
        """Directions in the camera's frame, with z = 1."""
        seen_x, seen_y = (uv[..., 0] * self.width - self.cx) / self.fx, (uv[..., 1] * self.height - self.cy) / self.fy
        x, y = seen_x, seen_y
        for _ in range(12 if any(self.distortion) else 0):
            bent_x, bent_y = self._distort(x, y)
            x, y = x + seen_x - bent_x, y + seen_y - bent_y
        return torch.stack([x, y, torch.ones_like(x)], -1)

    def local_points(self, depth: Plane) -> Float[Tensor, "height width 3"]:
        """The points of a z-depth map of any resolution, in the camera's frame."""
        return self.rays(pixel_centres(size_of(depth)).to(depth)) * depth[..., None]

    def world_points(self, depth: Plane) -> Float[Tensor, "height width 3"]:
        return transform(self.world_from_camera, self.local_points(depth).double())

    def _distort(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        k1, k2, p1, p2, k3 = self.distortion
        r2 = x * x + y * y
        scale = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)) + 2 * (p1 * y + p2 * x)
        return x * scale + p2 * r2, y * scale + p1 * r2


def through_lens(image: Planes, old: Camera, new: Camera, mode: str = "bilinear") -> Planes:
    """A picture by `old`, of any size, as a camera in the same place with another lens takes it."""
    if new is old:
        return image
    source, size = old.seen_from(new), size_of(image)
    result = torch.empty_like(image)
    for rows in strips(size):
        uv, _, _ = source.project(new.rays(pixel_centres(size, rows)))
        result[:, rows] = sample(image, uv, mode)
    return result
