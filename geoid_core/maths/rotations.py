"""Rotations, and the similarities that take one frame to another."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch import Tensor

from geoid_core.maths.camera import Camera, Matrix, Points, transform

Quats = Float[Tensor, "splats 4"]
"""wxyz, of any length."""


def matrix_from_quat(quats: Quats) -> Float[Tensor, "splats 3 3"]:
    w, x, y, z = F.normalize(quats).T
    first = torch.stack([1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)], 1)
    second = torch.stack([2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)], 1)
    return torch.stack([first, second, z_axis(quats)], 2)


def z_axis(quats: Quats) -> Float[Tensor, "splats 3"]:
    w, x, y, z = quats.T.contiguous()
    turned, kept = x * x + y * y, w * w + z * z
    return (torch.stack([2 * (x * z + w * y), 2 * (y * z - w * x), kept - turned]) / (kept + turned)).T


def quat_from_z_axis(directions: Float[Tensor, "splats 3"]) -> Quats:
    """A turn that takes z to each direction or to its opposite."""
    x, y, z = torch.where(directions[:, 2:] < 0, -directions, directions).T
    return F.normalize(torch.stack([1 + z, -y, x, torch.zeros_like(z)], 1))


def shortest_turn_to_z(up: ArrayLike) -> Float[np.ndarray, "3 3"]:
    x, y, z = np.asarray(up, float) / np.linalg.norm(np.asarray(up, float))
    return Rotation.from_quat([y, -x, 0, 1 + z] if z > 1e-12 - 1 else [1, 0, 0, 0]).as_matrix()


@dataclass(frozen=True, eq=False)
class Similarity:
    matrix: Matrix

    @staticmethod
    def of(rotation: Float[np.ndarray, "3 3"], scale: float = 1, origin: ArrayLike = (0, 0, 0)) -> "Similarity":
        """Moves `origin` to zero, then turns and scales."""
        matrix = np.eye(4)
        matrix[:3] = scale * np.column_stack([rotation, -rotation @ np.asarray(origin, float)])
        return Similarity(matrix)

    @property
    def scale(self) -> float:
        return float(np.linalg.norm(self.matrix[:3, 0]))

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        return self.matrix[:3, :3] / self.scale

    def inverse(self) -> "Similarity":
        return Similarity(np.linalg.inv(self.matrix))

    def __matmul__(self, first: "Similarity") -> "Similarity":
        return Similarity(self.matrix @ first.matrix)

    def points(self, points: Points) -> Points:
        """In double precision, which a geo-referenced dataset needs."""
        return transform(self.matrix, points.double())

    def camera(self, camera: Camera) -> Camera:
        moved = self.matrix @ camera.world_from_camera
        moved[:3, :3] /= self.scale
        return replace(camera, world_from_camera=moved)
