"""The model, as Nerfstudio's viewer, renderer, evaluator and exporter see it."""

from dataclasses import dataclass, field

import torch
import tyro
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.model_components import renderers
from nerfstudio.models.base_model import ModelConfig
from nerfstudio.models.splatfacto import SplatfactoModel
from torch import Tensor

from geoid_core.editing.boxes import box_from_model
from geoid_core.editing.look import Crop, Look
from geoid_core.fitting.ssim import ssim_plainly
from geoid_core.fitting.views import TrainingView
from geoid_core.imaging import Planes
from geoid_core.maths import harmonics
from geoid_core.maths.materials import CHANNELS
from geoid_core.runtime.progress import warn
from geoid_core.scene.scene import Scene
from geoid_core.splat.gbuffer import GBuffer
from geoid_core.stage import Stage
from geoid_ns.method.cameras import from_nerfstudio
from geoid_ns.options import Unset
from geoid_ns.viewer.panels import Panels


@dataclass
class GeoidModelConfig(ModelConfig):
    _target: type = field(default_factory=lambda: GeoidModel)
    most_gaussians: Unset[int] = None
    """Default: 1,500,000 on a GPU, 40,000 on the CPU."""
    sh_degree: Unset[int] = None
    """Of the captured colour, 0 to 3. Default: 3 on a GPU, 2 on the CPU."""
    refine: Unset[bool] = None
    """End by estimating the light, and making the materials explain the photos. Default: True."""
    enable_collider: tyro.conf.Suppress[bool] = False


class GeoidModel(SplatfactoModel):
    """A SplatfactoModel in name, because the exporter and the viewer ask for one. All behaviour is `scene`'s."""

    scene: Scene
    leaves_out_edits = False
    """Whether the user has yet to be told that Nerfstudio's commands show the scene as it was trained."""

    def populate_modules(self) -> None:
        self.panels = Panels(lambda: self.scene)

    def get_outputs(self, camera: Cameras) -> dict[str, Tensor]:
        return self.get_outputs_for_camera(camera)

    @torch.no_grad()
    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> dict[str, Tensor]:
        crop = None
        if obb_box is not None:
            # The viewer and ns-render both pass the crop's background through this global.
            background = renderers.BACKGROUND_COLOR_OVERRIDE
            box = box_from_model(obb_box.T.cpu(), obb_box.R.cpu(), obb_box.S.cpu(), self.scene.frame)
            crop = Crop(box=box) if background is None else Crop(box=box, background=background.tolist())
        if self.panels.attached:
            picture = self.panels.render(from_nerfstudio(camera), crop)
        else:
            self.mention_edits()
            picture = Stage(self.scene).render(from_nerfstudio(camera), Look(crop=crop))
        return _channels_last(_outputs(*picture))

    def mention_edits(self) -> None:
        if self.leaves_out_edits:
            warn("This is the scene as trained. `geoid render` and `geoid export` keep the viewer's light and edits.")
            self.leaves_out_edits = False

    def get_image_metrics_and_images(
        self, outputs: dict[str, Tensor], batch: dict[str, TrainingView]
    ) -> tuple[dict[str, float], dict[str, Tensor]]:
        view = batch["view"]
        photo, maps = view.photo, view.maps
        keep = torch.ones_like(photo[0], dtype=torch.bool) if view.mask is None else view.mask
        if view.alpha is not None:
            photo = photo * view.alpha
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


def _outputs(gbuffer: GBuffer, rgb: Planes) -> dict[str, Planes]:
    far = torch.where(gbuffer.coverage > 0.5, gbuffer.depth, gbuffer.depth.max().clamp(min=1))
    channels = {name: gbuffer.picture(name) for name in (*CHANNELS, "normal")}
    return {"rgb": rgb.clamp(0, 1), "depth": far, "accumulation": gbuffer.coverage, **channels}


def _channels_last(images: dict[str, Planes]) -> dict[str, Tensor]:
    return {name: image.permute(1, 2, 0) for name, image in images.items()}
