"""The frame that an export is written in."""

from typing import Literal

import numpy as np
from jaxtyping import Float

from geoid_core.editing.look import Look
from geoid_core.rotations import Similarity
from geoid_core.stage import Stage

FrameName = Literal["upright", "dataset"]

Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
"""glTF's convention, from a frame with +Z up."""
Y_DOWN = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""COLMAP's, which Gaussian PLY files inherited and their viewers undo."""


def export_from_model(stage: Stage, look: Look, frame: FrameName, convention: Float[np.ndarray, "3 3"]) -> Similarity:
    """Either way in the dataset's units. Upright, the middle of the scene is the origin."""
    if frame == "dataset":
        return stage.frame.inverse()
    return Similarity.of(convention @ stage.upright_from_model(look.light), 1 / stage.frame.scale)
