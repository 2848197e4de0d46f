"""Nerfstudio's training loop round ours, with saving that loses nothing."""

import shlex
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch
from nerfstudio.engine.trainer import Trainer as HostTrainer
from nerfstudio.utils import writer

from geoid_core.fitting.run import Run
from geoid_core.fitting.trainer import Trainer
from geoid_core.refining.phase import refine_run
from geoid_core.runtime.progress import say
from geoid_core.runtime.signals import stop_requests
from geoid_core.runtime.workers import few_torch_threads
from geoid_core.scene.checkpoint import CONFIG, read_checkpoint, run_folder
from geoid_ns.failures import one_line_failures


class GeoidTrainer(HostTrainer):
    def setup(self, test_mode: str = "val") -> None:
        config = self.config
        with one_line_failures():
            self._run = Run(self.base_dir, keep_all_checkpoints=not config.save_only_latest_checkpoint)
            self._resumed = config.load_checkpoint and read_checkpoint(config.load_checkpoint)
            if self._resumed:
                self._run.inherit_edits(run_folder(config.load_checkpoint))
                config.pipeline.datamanager.dataparser.trained_scene = self._resumed.scene
            super().setup(test_mode)

    def setup_optimizers(self) -> Any:
        """The host calls this between making the pipeline and showing it, which is when the scene must come to be."""
        source, device = self.pipeline.datamanager.dataparser.training_set, torch.device(self.device)
        plan = self.config.plan(self._resumed.steps_done if self._resumed else 0)
        if source.long_side < max(max(frame.camera.size) for frame in source.dataset.frames):
            plan = plan.updated(long_side=source.long_side)  # which a downscale factor may have set
        if self._resumed:
            self._core = Trainer.resume(self._resumed, source, plan, device)
        else:
            self._core = Trainer.start(source, plan, device)
        self.pipeline.train_with(self._core)
        # The host's optimisers obey its command line, so they take the place of ours.
        optimisers = super().setup_optimizers()
        if self._resumed:
            optimisers.load_optimizers(self._resumed.optimisers)
        self._core.optimisers = optimisers.optimizers
        return optimisers

    def _load_checkpoint(self) -> None:
        self.step = self._start_step = self._core.steps_done
        self._resumed = None

    def train(self) -> None:
        self._stop_signal: signal.Signals | None = None
        with one_line_failures(), few_torch_threads(), ExitStack() as self._holding_signals:
            self._holding_signals.enter_context(stop_requests(self._request_stop))
            super().train()

    def _request_stop(self, received: signal.Signals) -> None:
        self._stop_signal = received
        self.stop_training = True

    def train_iteration(self, step: int) -> Any:
        self.stop_training = self._stop_signal is not None  # the host clears it before its first step
        if self._run.save_is_due:
            self._run.save_if_possible(self._core)
        try:
            return super().train_iteration(step)
        except torch.OutOfMemoryError:
            raise SystemExit(
                "Error: The GPU ran out of memory. Lower --pipeline.model.most-gaussians or "
                "--pipeline.datamanager.dataparser.long-side."
            ) from None

    def save_checkpoint(self, step: int) -> None:
        self._run.save_if_possible(self._core)

    def _after_train(self) -> None:
        self._run.save(self._core)
        if self._core.plan.refine and self._stop_signal is None:
            self.pipeline.finish_with(refine_run(self._core, self._run, lambda: self._stop_signal is not None))
        self._run.close()
        self._holding_signals.close()
        if self._stop_signal is not None:
            command = shlex.join(["ns-train", "geoid-splat", "--load-dir", str(self.base_dir)])
            say(
                f"Stopped and saved after {self._core.steps_done} of {self._core.plan.steps} steps. To go on: {command}"
            )
            raise SystemExit(128 + self._stop_signal)
        if self.config.max_num_iterations == 0:  # only refined, and the host's log would divide by that
            writer.EVENT_STORAGE.clear()
        super()._after_train()
        if self.config.viewer.quit_on_train_completion or self.viewer_state is None:
            say(f"Next: {_view_command(self.base_dir)}")

    def _train_complete_viewer(self) -> None:
        if self.viewer_state is not None:
            say(f"Relight it in the viewer now, or later with: {_view_command(self.base_dir)}")
            with suppress(KeyboardInterrupt):  # all is saved, and this is how the viewer is closed
                super()._train_complete_viewer()


def _view_command(run: Path) -> str:
    return shlex.join(["geoid", "view", "--load-config", str(run / CONFIG)])
