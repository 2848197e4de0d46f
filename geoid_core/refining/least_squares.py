"""Values for the Gaussians that blend into given pictures. With their shapes fixed, that is linear least squares."""

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Planes
from geoid_core.maths.camera import Camera
from geoid_core.scene.sightings import gathered
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.rasterise import rasterise

RIDGE = 0.02
"""In pixels. A Gaussian that makes up much less than this of all pictures stays near zero."""


class LeastSquares:
    """By preconditioned conjugate gradients. Of each picture it keeps only the weights, at a byte a pixel."""

    def __init__(self, gaussians: Gaussians, planes: int) -> None:
        self.values: Float[Tensor, "splats planes"] = gaussians.means.new_zeros(len(gaussians), planes)
        self._gaussians = gaussians
        self._views: list[tuple[Camera, Tensor]] = []
        self._residual, self._direction = torch.zeros(2, *self.values.shape, device=self.values.device)
        self._pixels = torch.full_like(self.values[:, :1], RIDGE)
        self._last_size = torch.ones_like(self.values[0])

    def add(self, camera: Camera, picture: Planes, weight: Planes) -> None:
        """Before the first step. Weights lie between 0 and 1."""
        stored = (255 * weight).round()
        self._views.append((camera, stored.byte().cpu()))
        sums = gathered(self._gaussians, camera, torch.cat([picture * stored, stored]) / 255)
        self._residual += sums[:, :-1]
        self._pixels += sums[:, -1:]

    def step(self) -> None:
        """The first gives each Gaussian the mean of its pixels. Later ones sharpen."""
        mean = self._residual / self._pixels
        size = (mean * self._residual).sum(0)
        self._direction = mean + size / self._last_size.clamp(min=1e-20) * self._direction
        self._last_size = size
        response = RIDGE * self._direction
        for camera, weight in self._views:
            drawn = rasterise(self._gaussians.ellipsoids, self._direction, camera).image[:-1]
            response += gathered(self._gaussians, camera, drawn * weight.to(drawn) / 255)
        length = size / (self._direction * response).sum(0).clamp(min=1e-20)
        self.values += length * self._direction
        self._residual -= length * response
