"""A dataset to a trained run, with no Nerfstudio."""

import signal
from contextlib import closing
from pathlib import Path

from geoid_core.dataset.reader import read_dataset
from geoid_core.errors import GeoidError
from geoid_core.fitting.plan import Plan
from geoid_core.fitting.run import Run
from geoid_core.fitting.trainer import Trainer
from geoid_core.fitting.training_set import TrainingSet
from geoid_core.refining.phase import refine_run
from geoid_core.runtime.devices import own_device
from geoid_core.runtime.files import AnyPath
from geoid_core.runtime.progress import say, track
from geoid_core.runtime.signals import stop_requests
from geoid_core.runtime.workers import few_torch_threads
from geoid_core.scene.checkpoint import Checkpoint, checkpoints_of, read_checkpoint
from geoid_core.scene.scene import Scene
from geoid_core.splat.gsplat_build import prepare_back_end
from geoid_core.stage import Stage


def train(
    dataset: AnyPath,
    run: AnyPath,
    steps: int | None = None,
    *,
    long_side: int | None = None,
    most_gaussians: int | None = None,
    sh_degree: int | None = None,
    held_out_share: float | None = None,
    refine: bool | None = None,
) -> Stage:
    """Trains a scene into the folder `run`, which the geoid commands open. The defaults suit the device.

    It ends by estimating the photos' light and refining the materials under it, unless `refine` is False.
    If the folder holds a scene already, training goes on from there until it has had `steps` in all.
    It saves every minute, and before Ctrl-C or SIGTERM takes its usual course.
    """
    data, device = read_dataset(Path(dataset)), own_device()
    prepare_back_end(device)
    with closing(Run(Path(run))) as saver:
        saved = next(map(read_checkpoint, checkpoints_of(saver.folder)[-1:]), None)
        defaults = Plan.on(device.type).updated(**saved.plan if saved else {})
        plan = defaults.updated(
            steps=steps,
            long_side=long_side,
            most_gaussians=most_gaussians,
            sh_degree=sh_degree,
            held_out_share=held_out_share,
            refine=refine,
        )
        if saved is None:
            trainer = Trainer.start(TrainingSet.new(data, plan.long_side, plan.held_out_share), plan, device)
        else:
            _refuse_another_scene(saved, data.index, plan, defaults, saver.folder)
            source = TrainingSet.of_scene(saved.scene, data, plan.long_side, plan.held_out_share)
            say(f"{saver.folder} has had {saved.steps_done} of {plan.steps} steps already.")
            if saved.steps_done >= plan.steps and not (plan.refine and saved.scene.refinement is None):
                scene = saved.scene if plan.refine else saved.scene.unrefined()
                return Stage(scene.copy_to(device), saver.folder, data.index)
            plan = plan.updated(steps=max(plan.steps, saved.steps_done))
            trainer = Trainer.resume(saved, source, plan, device)
        return Stage(_finish(trainer, saver).copy_to(device), run, data.index)


def _refuse_another_scene(saved: Checkpoint, index: Path, plan: Plan, saved_plan: Plan, folder: Path) -> None:
    """What was asked for must be what comes back, and a trained scene is never replaced."""
    is_another_dataset = saved.dataset not in (None, index) and saved.dataset.exists()  # type: ignore[union-attr]
    if is_another_dataset or plan.updated(steps=saved_plan.steps, refine=saved_plan.refine) != saved_plan:
        raise GeoidError(f"{folder} holds a scene from another dataset or other settings. Choose another folder.")


def _finish(trainer: Trainer, saver: Run) -> Scene:
    received: list[signal.Signals] = []
    with stop_requests(received.append), few_torch_threads():
        for _ in track(range(trainer.steps_done, trainer.plan.steps), "Training"):
            trainer.step()
            if received:
                break
            if saver.save_is_due:
                saver.save_if_possible(trainer)
        saver.save(trainer)
        scene = trainer.scene
        if trainer.plan.refine and not received:
            scene = refine_run(trainer, saver, lambda: bool(received))
    if received:
        signal.raise_signal(received[0])
        raise KeyboardInterrupt  # the program's own handler has returned, but the scene is not finished
    return scene
