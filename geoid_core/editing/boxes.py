"""Boxes, between the model's frame, where the viewer has them, and the dataset's, where they are stored."""

import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from torch import Tensor

from geoid_core.editing.look import Box
from geoid_core.maths.rotations import Similarity


def box_from_model(centre: ArrayLike, model_from_box: ArrayLike, size: ArrayLike, frame: Similarity) -> Box:
    axes = np.asarray(model_from_box, float).T @ frame.rotation
    middle = axes @ frame.inverse().points(torch.tensor(np.asarray(centre, float))).numpy()
    half = np.asarray(size, float) / (2 * frame.scale)
    return Box(low=(middle - half).tolist(), high=(middle + half).tolist(), axes=axes.tolist())


def inside(box: Box, model_points: Float[Tensor, "points 3"], frame: Similarity) -> Bool[Tensor, "points"]:
    points = frame.inverse().points(model_points)
    along = points @ points.new_tensor(box.axes).T
    return ((along >= points.new_tensor(box.low)) & (along <= points.new_tensor(box.high))).all(1)
