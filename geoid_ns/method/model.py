"""The model, as Nerfstudio's viewer, renderer, evaluator and exporter see it."""

from dataclasses import dataclass, field
from typing import Any

import torch
import tyro
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.models.base_model import ModelConfig
from nerfstudio.models.splatfacto import SplatfactoModel
from torch import Tensor

from geoid_core.imaging import Planes
from geoid_core.materials import CHANNELS
from geoid_core.splat import harmonics
from geoid_core.splat.gaussians import Drawing, Gaussians, draw
from geoid_core.splat.losses import ssim_plainly
from geoid_core.splat.model import SplatScene
from geoid_core.splat.views import View
from geoid_ns.commands.failures import one_line_failures
from geoid_ns.method.cameras import from_nerfstudio
from geoid_ns.viewer.panels import Panels


@dataclass
class GeoidModelConfig(ModelConfig):
    _target: type = field(default_factory=lambda: GeoidModel)
    most_gaussians: int | None = None
    """Default: 1,500,000 on a GPU, 40,000 on the CPU."""
    sh_degree: int | None = None
    """Of the captured colour, 0 to 3. Default: 3 on a GPU, 2 on the CPU."""
    enable_collider: tyro.conf.Suppress[bool] = False


class GeoidModel(SplatfactoModel):
    """A SplatfactoModel in name, because the exporter and the viewer ask for one. All behaviour is `scene`'s."""

    scene: SplatScene

    def populate_modules(self) -> None:
        self.scene = self.kwargs.get("scene") or self._empty_scene()
        self.panels = Panels(lambda: self.scene)

    def _empty_scene(self) -> SplatScene:
        """Until it is seeded or a checkpoint fills it."""
        metadata = self.kwargs["metadata"]
        return SplatScene(Gaussians.none(), [f.camera for f in metadata["frames"]], metadata["model_from_dataset"])

    def load_state_dict(self, state: dict[str, Tensor], **_: Any) -> None:
        with one_line_failures():
            self.scene.adopt(SplatScene.from_state(state, prefix="scene."))
        self.panels.scene_changed(finished=True)

    def get_param_groups(self) -> dict[str, list[Any]]:
        return self.scene.parameter_groups()

    def get_training_callbacks(self, attributes: Any) -> list[Any]:
        return []

    def get_outputs(self, camera: Cameras) -> dict[str, Tensor]:
        return self.get_outputs_for_camera(camera)

    @torch.no_grad()
    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> dict[str, Tensor]:
        ours, gaussians = from_nerfstudio(camera), self.scene.gaussians
        if self.panels.attached:
            return _channels_last(_outputs(*self.panels.render(ours, obb_box)))
        drawing = draw(gaussians if obb_box is None else gaussians.where(obb_box.within(gaussians.means)), ours)
        rgb = self.scene.over_backdrop(drawing.colour, drawing.coverage, ours) if obb_box is None else drawing.colour
        return _channels_last(_outputs(drawing, rgb))

    def get_image_metrics_and_images(
        self, outputs: dict[str, Tensor], batch: dict[str, View]
    ) -> tuple[dict[str, float], dict[str, Tensor]]:
        view = batch["view"]
        photo, maps = (view.pixels / 255).split([3, 5])
        keep = torch.ones_like(photo[0], dtype=torch.bool) if view.mask is None else view.mask
        rgb = outputs["rgb"].permute(2, 0, 1)
        metrics = {
            "psnr": float(-10 * (rgb - photo)[:, keep].square().mean().log10()),
            "ssim": float(ssim_plainly(rgb * keep, photo * keep)),
        }
        images = {"img": torch.cat([photo, rgb], 2)}
        solid = keep & (outputs["accumulation"][..., 0] > 0.5)
        for channel, planes in CHANNELS.items():
            drawn, given = outputs[channel].permute(2, 0, 1), maps[planes].expand(3, -1, -1)
            if view.given[planes].any():
                error = (drawn - given)[:, solid].square().mean()
                name, value = ("psnr", -10 * error.log10()) if channel == "albedo" else ("rmse", error.sqrt())
                metrics[f"{channel}_{name}"], images[channel] = float(value), torch.cat([given, drawn], 2)
        return metrics, _channels_last(images)

    # What `ns-export gaussian-splat` reads.

    @property
    def gauss_params(self) -> dict[str, Tensor]:
        gaussians = self.scene.gaussians
        return {
            "means": gaussians.means,
            "quats": gaussians.quats,
            "scales": gaussians.log_scales,
            "opacities": gaussians.opacity_logits[:, None],
            "features_dc": (gaussians.colours - 0.5) / harmonics.CONSTANT,
            "features_rest": gaussians.colour_rest,
        }

    @property
    def colors(self) -> Tensor:
        return self.scene.gaussians.colours

    @property
    def shs_0(self) -> Tensor:
        return self.features_dc


def _outputs(drawing: Drawing, rgb: Planes) -> dict[str, Planes]:
    far = torch.where(drawing.coverage > 0.5, drawing.depth, drawing.depth.max().clamp(min=1))
    channels = {name: drawing.picture(name) for name in (*CHANNELS, "normal")}
    return {"rgb": rgb.clamp(0, 1), "depth": far, "accumulation": drawing.coverage, **channels}


def _channels_last(images: dict[str, Planes]) -> dict[str, Tensor]:
    return {name: image.permute(1, 2, 0) for name, image in images.items()}
