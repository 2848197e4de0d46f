"""Joins the data and the model, for training and for every command that loads a checkpoint."""

import math
from dataclasses import dataclass, field
from typing import Any

from nerfstudio.engine.callbacks import TrainingCallback, TrainingCallbackAttributes, TrainingCallbackLocation
from nerfstudio.pipelines.base_pipeline import VanillaPipeline, VanillaPipelineConfig
from torch import Tensor

from geoid_core.errors import GeoidError
from geoid_core.fitting.trainer import Trainer
from geoid_core.scene.checkpoint import scene_from_state
from geoid_core.scene.scene import Scene
from geoid_core.splat.gsplat_build import prepare_back_end
from geoid_ns.failures import one_line_failures
from geoid_ns.method.data import GeoidDataManagerConfig
from geoid_ns.method.model import GeoidModelConfig


@dataclass
class GeoidPipelineConfig(VanillaPipelineConfig):
    _target: type = field(default_factory=lambda: GeoidPipeline)
    datamanager: GeoidDataManagerConfig = field(default_factory=GeoidDataManagerConfig)
    model: GeoidModelConfig = field(default_factory=GeoidModelConfig)


class GeoidPipeline(VanillaPipeline):
    """Its model has no scene until `train_with` or `load_pipeline` gives it one."""

    def __init__(self, config: GeoidPipelineConfig, device: Any, test_mode: str = "val", **more: Any) -> None:
        with one_line_failures():
            super().__init__(config, device, test_mode, **more)
            prepare_back_end(self.device)

    def train_with(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self.model.scene = trainer.scene

    def finish_with(self, scene: Scene) -> None:
        self.model.scene = scene
        self.model.panels.scene_changed(finished=True)

    def load_pipeline(self, loaded_state: dict[str, Tensor], step: int) -> None:
        with one_line_failures():
            self.model.scene = scene_from_state(loaded_state).copy_to(self.device)
            # Through the config, because `ns-render dataset` makes datamanagers of its own from it.
            self.config.datamanager.dataparser.trained_scene = self.model.scene
            self.datamanager = self.config.datamanager.setup(device=self.device, test_mode=self.test_mode)
        self.model.leaves_out_edits = True
        if self.test_mode == "inference":  # ns-export, which draws nothing
            self.model.mention_edits()

    def get_param_groups(self) -> dict[str, list[Tensor]]:
        return {name: [parameter] for name, parameter in self._trainer.parameters.items()}

    def get_train_loss_dict(self, step: int) -> tuple[dict, dict[str, Tensor], dict[str, int]]:
        return {}, self._trainer.begin_step(), {"gaussian_count": len(self._trainer.scene.gaussians)}

    def get_training_callbacks(self, attributes: TrainingCallbackAttributes) -> list[TrainingCallback]:
        def after(step: int) -> None:
            self._trainer.end_step()
            self.model.panels.scene_changed(finished=self._trainer.progress >= 1)

        return [TrainingCallback([TrainingCallbackLocation.AFTER_TRAIN_ITERATION], after)]

    def get_average_eval_image_metrics(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        """Without the deviations that a single image leaves as NaN, which JSON cannot hold."""
        with one_line_failures():
            if not self.datamanager.dataparser.training_set.held_out(self.datamanager.test_split):
                raise GeoidError(
                    "This run trained on every photo, so none is left to measure on. To hold some out, train with "
                    "--pipeline.datamanager.dataparser.held-out-share 0.34, or list test_filenames in transforms.json."
                )
        self.model.leaves_out_edits = False  # as it should, here
        metrics = super().get_average_eval_image_metrics(*args, **kwargs)
        return {name: value for name, value in metrics.items() if not math.isnan(value)}
