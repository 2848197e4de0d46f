"""The method that the entry point registers, and the defaults that wait until the device is known."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from nerfstudio.configs.base_config import MachineConfig, ViewerConfig
from nerfstudio.engine.optimizers import AdamOptimizerConfig
from nerfstudio.engine.trainer import TrainerConfig
from nerfstudio.plugins.types import MethodSpecification

from geoid_core.dataset.reader import read_dataset
from geoid_core.errors import GeoidError
from geoid_core.fitting.plan import Plan
from geoid_core.fitting.trainer import EPSILON, LEARNING_RATES, adam
from geoid_core.runtime.devices import own_device, warn_of_an_idle_card
from geoid_core.runtime.progress import say
from geoid_core.scene.checkpoint import (
    Checkpoint,
    checkpoint_file,
    checkpoints_of,
    newest_checkpoint,
    read_checkpoint,
    run_folder,
)
from geoid_core.splat.gsplat_build import prepare_back_end
from geoid_ns.failures import one_line_failures
from geoid_ns.method.pipeline import GeoidPipelineConfig
from geoid_ns.method.trainer import GeoidTrainer
from geoid_ns.options import Unset

NO_TIMESTAMP = TrainerConfig.timestamp


@dataclass
class FusedAdamConfig(AdamOptimizerConfig):
    def setup(self, params: list[Any]) -> torch.optim.Optimizer:
        return adam(params, self.lr, self.eps, self.weight_decay)


@dataclass
class GeoidTrainerConfig(TrainerConfig):
    """A saved config.yml names this class and those of its parts by their modules, so none of them may move."""

    _target: type = field(default_factory=lambda: GeoidTrainer)
    pipeline: GeoidPipelineConfig = field(default_factory=GeoidPipelineConfig)
    max_num_iterations: Unset[int] = None
    """Default: 30,000 on a GPU, 6,000 on the CPU; for an interrupted run, the rest of its schedule."""
    load_dir: Unset[Path] = None
    """A run to go on from: its folder, or its nerfstudio_models."""
    load_checkpoint: Unset[Path] = None
    """One checkpoint to go on from."""
    load_step: Unset[int] = None
    """Which of load-dir's checkpoints to take. Default: the newest."""
    timestamp: str = NO_TIMESTAMP
    """The name of the run's folder. Default: the date and time."""

    def set_timestamp(self) -> None:
        """`ns-train` calls this first once the command line is read, so open choices are settled here."""
        with one_line_failures():
            if self.machine.num_devices * self.machine.num_machines > 1 or self.machine.device_type == "mps":
                raise GeoidError("geoid-splat trains on one CUDA device or on the CPU.")
            if self._is_from_a_file() and checkpoints_of(self.get_base_dir()):
                self._leave_the_saved_run()
            super().set_timestamp()
            resumed = self._settle_checkpoint()
            self._settle_paths(resumed)
            self._settle_plan(resumed)
            self._refuse_to_replace_a_run()
            self._prepare_the_device()

    def save_config(self) -> None:
        with one_line_failures():
            super().save_config()

    def plan(self, steps_done: int = 0) -> Plan:
        """Once settled. A resumed run takes max_num_iterations more steps, and the schedule stretches to their end."""
        return self._chosen_over(Plan.on(self.machine.device_type), steps_done)

    def _chosen_over(self, defaults: Plan, steps_done: int) -> Plan:
        parser, model = self.pipeline.datamanager.dataparser, self.pipeline.model
        return defaults.updated(
            steps=None if self.max_num_iterations is None else steps_done + self.max_num_iterations,
            long_side=parser.long_side,
            held_out_share=parser.held_out_share,
            most_gaussians=model.most_gaussians,
            sh_degree=model.sh_degree,
            refine=model.refine,
        )

    def _is_from_a_file(self) -> bool:
        """With --load-config, the host swaps in a config that was settled before. Only settling sets both paths."""
        return self.pipeline.datamanager.data == self.pipeline.datamanager.dataparser.data

    def _leave_the_saved_run(self) -> None:
        """Its checkpoint is never touched. If it was interrupted it is finished, and otherwise done again."""
        run = self.get_base_dir()
        self.timestamp = NO_TIMESTAMP
        saved = read_checkpoint(newest_checkpoint(run))
        if not self._is_finished(saved):
            self.load_dir, self.load_step, self.max_num_iterations = run, None, None
        else:
            self.max_num_iterations = self.max_num_iterations or None  # 0 if that run only refined another
            say(f"{run} is finished and stays as it is. Its settings go to a new run.")

    def _is_finished(self, saved: Checkpoint) -> bool:
        refine = saved.plan.get("refine", True) if self.pipeline.model.refine is None else self.pipeline.model.refine
        return saved.steps_done >= saved.plan["steps"] and not (refine and saved.scene.refinement is None)

    def _settle_checkpoint(self) -> Checkpoint | None:
        """Every way to name one becomes load_checkpoint. ns-eval would apply a saved load_step to the new run."""
        if self.load_dir is not None:
            run = run_folder(self.load_dir.resolve())
            step = self.load_step
            self.load_checkpoint = newest_checkpoint(run) if step is None else checkpoint_file(run, step)
        self.load_dir = self.load_step = None
        if self.load_checkpoint is None:
            return None
        self.load_checkpoint = self.load_checkpoint.resolve()
        return read_checkpoint(self.load_checkpoint)

    def _settle_paths(self, resumed: Checkpoint | None) -> None:
        """Absolute, so that config.yml works from any folder."""
        manager = self.pipeline.datamanager
        given = manager.data or (manager.dataparser.data if manager.dataparser.data != Path() else None)
        index = read_dataset(given or (resumed.dataset if resumed else None)).index
        self.data = manager.data = manager.dataparser.data = index
        self.output_dir: Path = self.output_dir.resolve()
        scene = index.parent.parent if index.parent.name == "geoid" else index.parent
        self.experiment_name: str | None = self.experiment_name or scene.name

    def _settle_plan(self, resumed: Checkpoint | None) -> None:
        if self.max_num_iterations is not None and self.max_num_iterations < 1:
            raise GeoidError("--max-num-iterations must be at least 1.")
        defaults, steps_done = Plan.on(self.machine.device_type), 0
        if resumed:
            steps_done = resumed.steps_done
            further = steps_done + defaults.steps if self._is_finished(resumed) else None
            defaults = defaults.updated(**resumed.plan).updated(steps=further)
        plan = self._chosen_over(defaults, steps_done)
        if resumed and plan.sh_degree != resumed.plan["sh_degree"]:
            raise GeoidError(f"This run's sh-degree is {resumed.plan['sh_degree']}, and cannot be changed.")
        if resumed and plan.steps == steps_done:
            say(f"Refining the scene of step {steps_done}.")
        elif resumed:
            say(f"Going on from step {steps_done} to step {plan.steps}.")
        parser, model = self.pipeline.datamanager.dataparser, self.pipeline.model
        self.max_num_iterations = plan.steps - steps_done
        parser.long_side, parser.held_out_share = plan.long_side, plan.held_out_share
        model.most_gaussians, model.sh_degree, model.refine = plan.most_gaussians, plan.sh_degree, plan.refine

    def _prepare_the_device(self) -> None:
        wants_the_gpu = self.machine.device_type == "cuda"
        if wants_the_gpu and not torch.cuda.is_available():
            raise GeoidError("This run is set to use a GPU, and torch has none. `geoid doctor` says why.")
        if wants_the_gpu:
            prepare_back_end(own_device())
        elif not torch.cuda.is_available():
            warn_of_an_idle_card()

    def _refuse_to_replace_a_run(self) -> None:
        run = self.get_base_dir()
        if (saved := checkpoints_of(run)) and saved[-1].resolve() != self.load_checkpoint:
            raise GeoidError(
                f"{run} holds a trained scene. Give another --timestamp, or add --load-dir with that folder to go on."
            )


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
