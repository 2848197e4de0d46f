"""A trained scene, as plain data."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Rgb, enlarge_rows
from geoid_core.maths.camera import Camera
from geoid_core.maths.panorama import look_along
from geoid_core.maths.rays import world_rays
from geoid_core.scene.frame import ModelFrame
from geoid_core.scene.refinement import Refinement
from geoid_core.splat.cpu.project import BLUR
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import GBuffer

MOST_ZOOM = 2.5
"""Of the close-ups that a scene is trained on, where its photos have pixels to spare."""
BACKDROP_STRIDE = 3
"""The backdrop is coarser than the photos by this much, so it is looked up for only so many of their pixels."""


@dataclass(frozen=True)
class Scene:
    """All that drawing needs, in the model's frame: a scene opens without its dataset."""

    gaussians: Gaussians
    backdrop: Rgb
    """The captured sky and all else too far for parallax, as an sRGB panorama."""
    exposures: Float[Tensor, "views 3"]
    """The logarithm of each training view's gain."""
    cameras: list[Camera]
    """The training views'."""
    photo_names: list[str]
    frame: ModelFrame
    refinement: Refinement | None = None
    photo_side: int = 0
    """The first photo's long side, before training shrank it. 0 if that is not known."""

    @property
    def device(self) -> torch.device:
        return self.backdrop.device

    def copy_to(self, device: torch.device) -> "Scene":
        """A snapshot, which further training leaves as it is."""

        def copy(tensor: Tensor) -> Tensor:
            return tensor.detach().to(device, copy=True)

        refinement = self.refinement
        return replace(
            self,
            gaussians=self.gaussians.map(copy),
            backdrop=copy(self.backdrop),
            exposures=copy(self.exposures),
            refinement=refinement and replace(refinement, mapped_materials=copy(refinement.mapped_materials)),
        )

    def unrefined(self) -> "Scene":
        """With materials exactly as the maps gave them."""
        if self.refinement is None:
            return self
        gaussians = replace(self.gaussians, materials=self.refinement.mapped_materials, tilts=None)
        return replace(self, gaussians=gaussians, refinement=None)

    def gain_of(self, photo: int) -> Float[Tensor, "3 1 1"]:
        """On sRGB values. Gains average to one, so that new views get the capture's typical exposure."""
        return (self.exposures[photo] - self.exposures.mean(0)).exp()[:, None, None]

    def as_wide_as_trained(self, gaussians: Gaussians, camera: Camera) -> Gaussians:
        """Training blurred every disc by a share of its own pixels. Finer ones blur less, and would show gaps."""
        trained = self.cameras[0]
        sharpest = trained.fx * min(max(self.photo_side / max(trained.size), 1), MOST_ZOOM)
        if camera.fx <= 1.05 * sharpest:
            return gaussians
        squared_distance = (gaussians.means - camera.pose(gaussians.means).position).square().sum(1, keepdim=True)
        missing = BLUR * (sharpest**-2 - camera.fx**-2) * squared_distance
        return replace(gaussians, log_radii=((2 * gaussians.log_radii).exp() + missing).log() / 2)

    def backdrop_seen_by(self, camera: Camera) -> Rgb:
        """Smaller than the camera's picture."""
        width, height = (max(side // BACKDROP_STRIDE, 1) for side in camera.size)
        rays = world_rays(camera.resized((width, height)), self.device)
        return look_along(self.backdrop, rays.permute(1, 2, 0))


def over_backdrop(gbuffer: GBuffer, backdrop: Rgb, camera: Camera, rows: slice = slice(None)) -> Rgb:
    """The captured colour of a G-buffer of the camera's `rows`, in front of a small picture of all that lies behind."""
    return torch.addcmul(gbuffer.colour, 1 - gbuffer.coverage, enlarge_rows(backdrop, camera.size, rows))
