"""The frame that an export is written in."""

from typing import Literal, get_args

import numpy as np
from jaxtyping import Float

from geoid_core.editing.look import Look
from geoid_core.errors import GeoidError
from geoid_core.maths.rotations import Similarity
from geoid_core.stage import Stage

FrameName = Literal["upright", "dataset"]

Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
"""glTF's convention, from a frame with +Z up."""
Y_DOWN = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""COLMAP's, which Gaussian PLY files inherited and their viewers undo."""
FAR_FROM_THE_ORIGIN = 200
"""In the model's units. There, single precision has steps of a fiftieth of a pixel in a photo 1,600 wide."""


def export_from_model(stage: Stage, look: Look, frame: FrameName, convention: Float[np.ndarray, "3 3"]) -> Similarity:
    """Either way in the dataset's units. Upright, the middle of the scene is the origin."""
    if frame not in get_args(FrameName):
        raise GeoidError(f"The frame must be 'upright' or 'dataset', not {frame!r}.")
    if frame == "dataset":
        return stage.scene.frame.inverse()
    return Similarity.of(convention @ stage.renderer.upright_from_model(look.light), 1 / stage.scene.frame.scale)


def is_far_from_the_origin(export_from_model: Similarity) -> bool:
    """Whether positions in this frame would lose detail in single precision, as geo-referenced ones do."""
    return bool(np.abs(export_from_model.matrix[:3, 3]).max() > FAR_FROM_THE_ORIGIN * export_from_model.scale)
