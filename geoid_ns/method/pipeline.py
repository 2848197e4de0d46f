"""One training step, in the order in which Nerfstudio's trainer calls for its parts."""

from dataclasses import dataclass, field
from typing import Any

from nerfstudio.engine.callbacks import TrainingCallback, TrainingCallbackAttributes, TrainingCallbackLocation
from nerfstudio.pipelines.base_pipeline import VanillaPipeline, VanillaPipelineConfig
from torch import Tensor

from geoid_core.splat.rasterise import check_back_end
from geoid_core.splat.training import new_scene, view_for_step
from geoid_ns.commands.failures import one_line_failures
from geoid_ns.method.data import GeoidDataManagerConfig
from geoid_ns.method.model import GeoidModelConfig


@dataclass
class GeoidPipelineConfig(VanillaPipelineConfig):
    _target: type = field(default_factory=lambda: GeoidPipeline)
    datamanager: GeoidDataManagerConfig = field(default_factory=GeoidDataManagerConfig)
    model: GeoidModelConfig = field(default_factory=GeoidModelConfig)


class GeoidPipeline(VanillaPipeline):
    def __init__(self, config: GeoidPipelineConfig, device: Any, test_mode: str = "val", **more: Any) -> None:
        with one_line_failures():
            super().__init__(config, device, test_mode, **more)
            check_back_end(self.device)
            if test_mode == "val":  # training; every other mode goes on to load a checkpoint
                data, sizes = self.datamanager, (self.config.model.most_gaussians, self.config.model.sh_degree)
                self.model.scene = new_scene(data.dataparser.dataset, data.training_views, *sizes).to(device)
        self._progress = 0.0

    def get_train_loss_dict(self, step: int) -> tuple[dict, dict[str, Tensor], dict[str, int]]:
        views, scene = self.datamanager.training_views, self.model.scene
        index = view_for_step(step, len(views))
        losses = scene.losses(views[index].to(self.device), index, self._progress)
        return {}, losses, {"gaussian_count": len(scene.gaussians)}

    def get_average_image_metrics(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        """Without the deviations that a single image leaves as NaN, which JSON cannot hold."""
        return {
            name: value for name, value in super().get_average_image_metrics(*args, **kwargs).items() if value == value
        }

    def get_training_callbacks(self, attributes: TrainingCallbackAttributes) -> list[TrainingCallback]:
        scene, optimisers, trainer = self.model.scene, attributes.optimizers.optimizers, attributes.trainer
        # A resumed run takes max_num_iterations more steps, and the schedule stretches to their end.
        last = trainer._start_step + trainer.config.max_num_iterations

        def before(step: int) -> None:
            self._progress = step / last
            scene.before_step(optimisers, self._progress)

        def after(step: int) -> None:
            scene.after_step(optimisers, step, self._progress, self.config.model.most_gaussians)
            self.model.panels.scene_changed(finished=step == last - 1)

        return [
            TrainingCallback([TrainingCallbackLocation.BEFORE_TRAIN_ITERATION], before),
            TrainingCallback([TrainingCallbackLocation.AFTER_TRAIN_ITERATION], after),
        ]
