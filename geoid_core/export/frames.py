"""The frame that an export is written in."""

from typing import Literal, get_args

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from geoid_core.editing.look import Look
from geoid_core.errors import GeoidError
from geoid_core.maths.rotations import Similarity, shortest_turn_to_z
from geoid_core.stage import Stage

FrameName = Literal["upright", "dataset"]

Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
"""glTF's convention, from a frame with +Z up."""
Y_DOWN = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""COLMAP's, which Gaussian PLY files inherited and their viewers undo."""
FAR_FROM_THE_ORIGIN = 200
"""In the model's units. There, single precision has steps of a fiftieth of a pixel in a photo 1,600 wide."""


def upright_from_model(stage: Stage, look: Look) -> Float[np.ndarray, "3 3"]:
    """An isolated object stands on its own floor, however that leans from the dataset's up."""
    if look.isolates and look.light.up is None and (ground := stage.editor.survey.ground):
        return shortest_turn_to_z(ground.normal.cpu().numpy())
    return stage.renderer.lights.upright_from_model(look.light)


def export_from_model(
    stage: Stage, look: Look, frame: FrameName, convention: Float[np.ndarray, "3 3"], points: Tensor
) -> Similarity:
    """`points` are those of what is exported, which the look's placement measures."""
    if frame not in get_args(FrameName):
        raise GeoidError(f"The frame must be 'upright' or 'dataset', not {frame!r}.")
    if frame == "dataset":
        return stage.scene.frame.inverse()
    placement = look.placement
    heading = Rotation.from_euler("z", placement.heading, degrees=True).as_matrix()
    upright = heading @ upright_from_model(stage, look)
    placed = points.cpu().numpy() @ upright.T
    low, high = placed.min(0), placed.max(0)
    origin = np.zeros(3)
    if placement.origin == "ground" or (placement.origin is None and look.isolates):
        origin = np.array([*(low + high)[:2] / 2, low[2]])
        if not look.isolates and look.light.up is None and (ground := stage.editor.survey.ground):
            origin = upright @ (ground.level * ground.normal).cpu().numpy()
    scale = 1 / stage.scene.frame.scale if placement.height is None else placement.height / max((high - low)[2], 1e-9)
    return Similarity.of(convention @ upright, scale, upright.T @ origin)


def split_far_origin(export_from_model: Similarity) -> tuple[Similarity, Float[np.ndarray, "3"]]:
    """Takes out the shift where it would cost detail in single precision, as a geo-referenced scene's does."""
    shift = export_from_model.matrix[:3, 3]
    if np.abs(shift).max() <= FAR_FROM_THE_ORIGIN * export_from_model.scale:
        return export_from_model, np.zeros(3)
    return Similarity.of(export_from_model.rotation, export_from_model.scale), shift
