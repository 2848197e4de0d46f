"""The method that the entry point registers, and the defaults that wait until the device is known."""

import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from nerfstudio.configs.base_config import MachineConfig, ViewerConfig
from nerfstudio.engine.optimizers import AdamOptimizerConfig
from nerfstudio.engine.trainer import Trainer, TrainerConfig
from nerfstudio.plugins.types import MethodSpecification

from geoid_core.dataset.reader import read_dataset
from geoid_core.editing.look import LIGHTS_FOLDER, LOOK_FILE
from geoid_core.errors import GeoidError
from geoid_core.progress import say
from geoid_core.splat.model import EPSILON, LEARNING_RATES, Budget
from geoid_core.splat.rasterise import check_back_end
from geoid_core.splat.training import adam
from geoid_ns.commands.failures import one_line_failures
from geoid_ns.method.pipeline import GeoidPipelineConfig


@dataclass
class FusedAdamConfig(AdamOptimizerConfig):
    def setup(self, params: list[Any]) -> torch.optim.Optimizer:
        return adam(params, self.lr, self.eps, self.weight_decay)


class GeoidTrainer(Trainer):
    def train_iteration(self, step: int) -> Any:
        try:
            return super().train_iteration(step)
        except torch.OutOfMemoryError:
            raise SystemExit(
                "Error: The GPU ran out of memory. Lower --pipeline.model.most-gaussians or "
                "--pipeline.datamanager.dataparser.long-side."
            ) from None

    def save_checkpoint(self, step: int) -> None:
        """Written aside and then moved: every loader takes the newest file, and must never find half of one."""
        final, self.checkpoint_dir = self.checkpoint_dir, self.base_dir / ".saving"  # type: ignore[has-type]
        try:
            super().save_checkpoint(step)
            final.mkdir(exist_ok=True)
            name = f"step-{step:09d}.ckpt"
            (self.checkpoint_dir / name).replace(final / name)
        finally:
            shutil.rmtree(self.checkpoint_dir, ignore_errors=True)
            self.checkpoint_dir = final
        for old in final.glob("*.ckpt") if self.config.save_only_latest_checkpoint else []:
            if old.name != name:
                old.unlink()

    def _after_train(self) -> None:
        super()._after_train()
        if self.config.viewer.quit_on_train_completion:
            say(f"Next: {_view_command(self.base_dir)}")

    def _train_complete_viewer(self) -> None:
        say(f"Relight it in the viewer now, or later with: {_view_command(self.base_dir)}")
        super()._train_complete_viewer()


@dataclass
class GeoidTrainerConfig(TrainerConfig):
    _target: type = field(default_factory=lambda: GeoidTrainer)
    pipeline: GeoidPipelineConfig = field(default_factory=GeoidPipelineConfig)
    max_num_iterations: int | None = None
    """Default: 30,000 on a GPU, 4,000 on the CPU."""

    def set_timestamp(self) -> None:
        """`ns-train` calls this first once the command line is read, so open choices are settled here."""
        super().set_timestamp()
        with one_line_failures():
            if self.machine.num_devices * self.machine.num_machines > 1 or self.machine.device_type == "mps":
                raise GeoidError("geoid-splat trains on one CUDA device or on the CPU.")
            check_back_end(torch.device(self.machine.device_type))
            self._settle_paths()
            budget, parser, model = (
                Budget.on(self.machine.device_type),
                self.pipeline.datamanager.dataparser,
                self.pipeline.model,
            )
            self.max_num_iterations = self.max_num_iterations or budget.steps
            parser.long_side = parser.long_side or budget.long_side
            model.most_gaussians = model.most_gaussians or budget.most_gaussians
            model.sh_degree = budget.sh_degree if model.sh_degree is None else model.sh_degree
            if not 0 <= model.sh_degree <= 3 or not 0 <= parser.held_out_share < 1 or model.most_gaussians < 100:
                raise GeoidError("sh-degree must be 0 to 3, held-out-share below 1 and most-gaussians at least 100.")

    def save_config(self) -> None:
        super().save_config()
        # A resumed run gets a new folder, and the user's edits and lights go with it.
        if checkpoints := self.load_dir or (self.load_checkpoint and self.load_checkpoint.parent):
            earlier, here = checkpoints.resolve().parent, self.get_base_dir()
            if (earlier / LOOK_FILE).exists() and not (here / LOOK_FILE).exists():
                shutil.copy(earlier / LOOK_FILE, here)
                if (earlier / LIGHTS_FOLDER).is_dir():
                    shutil.copytree(earlier / LIGHTS_FOLDER, here / LIGHTS_FOLDER, dirs_exist_ok=True)

    def _settle_paths(self) -> None:
        """Absolute, so that config.yml works from any folder."""
        manager = self.pipeline.datamanager
        given = manager.data or (manager.dataparser.data if manager.dataparser.data != Path() else None)
        self.data = manager.data = manager.dataparser.data = index = read_dataset(given).index
        self.output_dir: Path = self.output_dir.resolve()
        scene = index.parent.parent if index.parent.name == "geoid" else index.parent
        self.experiment_name: str | None = self.experiment_name or scene.name


def _view_command(run: Path) -> str:
    return shlex.join(["geoid", "view", "--load-config", str(run / "config.yml")])


geoid_splat = MethodSpecification(
    GeoidTrainerConfig(
        method_name="geoid-splat",
        machine=MachineConfig(device_type="cuda" if torch.cuda.is_available() else "cpu"),
        optimizers={
            name: {"optimizer": FusedAdamConfig(lr=lr, eps=EPSILON[name]), "scheduler": None}
            for name, lr in LEARNING_RATES.items()
        },
        steps_per_eval_batch=0,
        steps_per_eval_all_images=5000,
        viewer=ViewerConfig(websocket_host="127.0.0.1"),
        vis="viewer",
    ),
    description="Gaussian splats with albedo, roughness, metallicity and normals, to relight and edit.",
)
