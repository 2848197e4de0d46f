"""A scene being trained: its parameters, one step's losses, and what happens between steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from geoid_core.camera import Camera
from geoid_core.errors import GeoidError
from geoid_core.imaging import Planes, Rgb, resize
from geoid_core.panorama import look_along
from geoid_core.rotations import Similarity
from geoid_core.splat import densify, losses
from geoid_core.splat.gaussians import Drawing, Gaussians, draw, pinhole_rays
from geoid_core.splat.views import View

FORMAT_VERSION = 1

LEARNING_RATES = {
    "means": 3e-4,
    "quats": 4e-3,
    "log_radii": 8e-3,
    "opacity_logits": 5e-2,
    "colours": 5e-3,
    "colour_rest": 1e-3,
    "materials": 6e-3,
    "backdrop": 2e-2,
    "exposures": 6e-3,
}
EPSILON = dict.fromkeys(LEARNING_RATES, 1e-15) | {"backdrop": 5e-7}
"""Adam's. Texels of the backdrop that barely show through would otherwise take full steps on noise."""
FINAL_RATE = {"means": 0.02}
"""A share of the first. All others fall to a tenth."""
GROWTH_ENDS = 0.6


@dataclass(frozen=True)
class Budget:
    steps: int
    long_side: int
    most_gaussians: int
    sh_degree: int

    @staticmethod
    def on(device_type: str) -> "Budget":
        return Budget(30_000, 1600, 1_500_000, 3) if device_type == "cuda" else Budget(4000, 480, 40_000, 2)


class SplatScene(nn.Module):
    """Its state is all that drawing needs: a checkpoint opens without its dataset."""

    backdrop: Tensor
    """The captured sky and all else too far for parallax, as an sRGB panorama."""
    exposures: Float[Tensor, "views 3"]
    """The logarithm of each training view's gain."""
    frame: Tensor
    cameras: Tensor
    """The training cameras, as vectors."""

    def __init__(self, gaussians: Gaussians, cameras: Sequence[Camera], model_from_dataset: Similarity) -> None:
        super().__init__()
        self.splats = nn.ParameterDict(gaussians.tensors())
        rows = min(max(cameras[0].size) // 3, 512)
        self.backdrop = nn.Parameter(torch.full((3, rows, 2 * rows), 0.6))
        self.exposures = nn.Parameter(torch.zeros(len(cameras), 3))
        self.register_buffer("frame", torch.tensor(model_from_dataset.matrix))
        self.register_buffer("cameras", torch.stack([camera.to_vector() for camera in cameras]))
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))
        self._pull: Tensor | None = None
        self._drawing: Drawing | None = None

    @staticmethod
    def from_state(state: Mapping[str, Tensor], prefix: str = "") -> "SplatScene":
        state = {key.removeprefix(prefix): value for key, value in state.items()}
        if "format_version" not in state:
            raise GeoidError("This checkpoint is not from geoid-splat.")
        if (version := int(state["format_version"])) > FORMAT_VERSION:
            raise GeoidError(f"The checkpoint has format version {version}. Update Geo-ID to open it.")
        gaussians = Gaussians(**{k.removeprefix("splats."): v for k, v in state.items() if k.startswith("splats.")})
        cameras = [Camera.from_vector(vector) for vector in state["cameras"].cpu()]
        scene = SplatScene(gaussians, cameras, Similarity(state["frame"].cpu().numpy()))
        scene.backdrop.data, scene.exposures.data = state["backdrop"], state["exposures"]
        return scene

    @torch.no_grad()
    def adopt(self, other: "SplatScene") -> None:
        """Take over a saved scene, keeping the Parameter objects that optimisers already hold."""
        moved = not np.allclose(self.model_from_dataset.matrix, other.model_from_dataset.matrix, 1e-4, 1e-4)
        if moved or len(self.cameras) != len(other.cameras):
            raise GeoidError(
                "The training views or up have changed since this checkpoint. `geoid` commands still open it."
            )
        self.cameras = other.cameras.to(self.cameras)
        saved = dict(other.named_parameters())
        for name, parameter in self.named_parameters():
            densify.resize_in_place(parameter, saved[name])
        self._pull = None

    @property
    def gaussians(self) -> Gaussians:
        return Gaussians(**self.splats)

    @property
    def model_from_dataset(self) -> Similarity:
        return Similarity(self.frame.cpu().numpy())

    def training_cameras(self) -> list[Camera]:
        return [Camera.from_vector(vector) for vector in self.cameras.cpu()]

    def parameter_groups(self) -> dict[str, list[Any]]:
        return {name.removeprefix("splats."): [parameter] for name, parameter in self.named_parameters()}

    def over_backdrop(self, colour: Rgb, coverage: Planes, camera: Camera) -> Rgb:
        # The panorama is coarser than the picture, so a third of the rays is enough.
        small = camera.resized((max(camera.width // 3, 1), max(camera.height // 3, 1)))
        rays = pinhole_rays(small, colour.device).permute(1, 2, 0) @ colour.new_tensor(camera.camera_from_world[:3, :3])
        return torch.addcmul(colour, 1 - coverage, resize(look_along(self.backdrop, rays), camera.size))

    def losses(self, view: View, index: int, progress: float) -> dict[str, Tensor]:
        """For training view `index`. `progress` runs from 0 to 1 over the whole of training."""
        gaussians = self.gaussians
        self._drawing = drawing = draw(gaussians, view.camera)
        # Gains average to one, so that new views get the capture's typical exposure.
        gain = (self.exposures[index] - self.exposures.mean(0)).exp()[:, None, None]
        picture = self.over_backdrop(drawing.colour, drawing.coverage, view.camera) * gain
        opacity = gaussians.opacity_logits.sigmoid()
        return {
            **losses.appearance_losses(picture, drawing, view),
            **losses.surface_losses(drawing, view, progress),
            # What no picture needs fades and is pruned: floaters, and what is buried.
            "sparsity": 0.004 * opacity.mean(),
        }

    def before_step(self, optimisers: Mapping[str, torch.optim.Optimizer], progress: float) -> None:
        for name, optimiser in optimisers.items():
            for group in optimiser.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * FINAL_RATE.get(name, 0.1) ** progress

    @torch.no_grad()
    def after_step(
        self, optimisers: Mapping[str, torch.optim.Optimizer], step: int, progress: float, most: int
    ) -> None:
        splats = self.splats
        splats["materials"].clamp_(0, 1)
        self.backdrop.clamp_(0, 1)
        # No needles and no sheets: neither has a meaningful normal, and both show from new viewpoints.
        largest = (0.04 * splats["means"].norm(dim=1, keepdim=True).clamp(min=1)).log()
        splats["log_radii"].clamp_(max=torch.minimum(splats["log_radii"].flip(1) + 2.3, largest))

        if self._drawing is not None:
            pull = self._drawing.rasterised.pull().norm(dim=1)
            seen = torch.stack([pull, pull > 0])
            self._pull, self._drawing = seen if self._pull is None else self._pull + seen, None
        interval = min(max(2 * len(self.cameras), 50), 200)
        if self._pull is not None and step % interval == interval - 1 and progress < 0.9:
            total, sightings = self._pull
            budget = int(most * (0.3 + 0.7 * progress / GROWTH_ENDS)) if progress < GROWTH_ENDS else 0
            densify.refine(splats, optimisers.values(), total / sightings.clamp(min=1).sqrt(), budget)
            self._pull = None
