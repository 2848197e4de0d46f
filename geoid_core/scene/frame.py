"""The model's frame: +Z up, what the cameras look at in the middle, and the cameras about one unit from it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from geoid_core.maths.camera import Camera
from geoid_core.maths.rotations import Similarity, shortest_turn_to_z

PULL_TO_THE_CAMERAS = 0.01
"""Keeps the middle near the cameras where their axes are parallel, and so meet nowhere."""


class ModelFrame(Similarity):
    """The similarity from the dataset's frame to the model's."""

    @staticmethod
    def around(cameras: Sequence[Camera], up: Float[np.ndarray, "3"]) -> "ModelFrame":
        """Centred on the point nearest to all optical axes."""
        positions = np.array([camera.position for camera in cameras])
        forward = np.array([camera.world_from_camera[:3, 2] for camera in cameras])
        across = np.eye(3) - forward[:, :, None] * forward[:, None]
        offsets = positions - positions.mean(0)
        normal_matrix = across.mean(0) + PULL_TO_THE_CAMERAS * np.eye(3)
        focus = np.linalg.solve(normal_matrix, np.einsum("vij,vj->i", across, offsets) / len(cameras))
        distance = np.linalg.norm(offsets - focus, axis=1).mean()
        scale = 1 / distance if distance else 1
        return ModelFrame(Similarity.of(shortest_turn_to_z(up), scale, positions.mean(0) + focus).matrix)

    def camera(self, camera: Camera) -> Camera:
        """The camera in the model's frame, whichever it was in."""
        return camera if camera.in_model_frame else replace(super().camera(camera), in_model_frame=True)

    def dataset_camera(self, camera: Camera) -> Camera:
        """The camera in the dataset's frame, whichever it was in."""
        return replace(self.inverse().camera(camera), in_model_frame=False) if camera.in_model_frame else camera
