"""Refinement as a phase of a training run."""

from collections.abc import Callable
from dataclasses import replace

from geoid_core.fitting.run import Run
from geoid_core.fitting.trainer import Trainer
from geoid_core.refining.refiner import Stopped, refine
from geoid_core.refining.verdict import tell_of_the_light
from geoid_core.runtime.progress import warn
from geoid_core.scene.scene import Scene
from geoid_core.stage import Stage


def refine_run(trainer: Trainer, run: Run, should_stop: Callable[[], bool]) -> Scene:
    """Saves the refined scene over the trained one, which it holds whole. If stopped, it leaves the run unrefined."""
    try:
        refined = refine(trainer.scene, trainer.views, should_stop)
    except Stopped:
        return trainer.scene
    if refined is None:
        warn("Too little of the scene is in two photos to estimate its light, so the materials are the maps'.")
        return trainer.scene
    run.write(replace(trainer.checkpoint(), scene=refined))
    tell_of_the_light(Stage(refined), trainer.views.source)
    return refined
