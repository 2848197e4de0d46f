"""A run's checkpoints, in Nerfstudio's layout. Its config.yml can run code when loaded, so that never is."""

import io
import math
import pickle
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from geoid_core.errors import GeoidError
from geoid_core.maths.camera import Camera
from geoid_core.optics.emitter import DistantEmitter, PointEmitter
from geoid_core.runtime.files import atomic
from geoid_core.scene.frame import ModelFrame
from geoid_core.scene.refinement import EstimatedLight, Refinement
from geoid_core.scene.scene import Scene
from geoid_core.splat.gaussians import Gaussians

FORMAT_VERSION = 2
"""Version 1 is version 2 without a refinement."""
CHECKPOINTS, CONFIG = "nerfstudio_models", "config.yml"
SCENE_PREFIX = "_model.scene."
_DAMAGED = (
    zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, LookupError, AttributeError, ValueError,
    TypeError,
)  # fmt: skip


@dataclass(frozen=True)
class Checkpoint:
    scene: Scene
    steps_done: int
    optimisers: dict[str, dict[str, Any]] = field(default_factory=dict)
    plan: dict[str, Any] = field(default_factory=dict)
    """What is known of how the run was meant to go: `steps` and the other fields of a training plan."""
    dataset: Path | None = None


def run_folder(path: Path) -> Path:
    """From a run's folder, its config.yml, its folder of checkpoints or one of those."""
    if path.name == CONFIG and path.parent.is_dir():  # a run trained from Python has no such file
        return path.parent
    if not path.exists():
        raise GeoidError(f"{path} does not exist.")
    folder = path if path.is_dir() else path.parent
    return folder.parent if folder.name == CHECKPOINTS else folder


def checkpoint_file(run: Path, step: int) -> Path:
    """Nerfstudio names a checkpoint after its last step, and counts steps from 0."""
    return run / CHECKPOINTS / f"step-{step:09d}.ckpt"


def checkpoints_of(run: Path) -> list[Path]:
    """The oldest first."""
    return sorted(file for file in (run / CHECKPOINTS).glob("*") if re.fullmatch(r"step-\d+\.ckpt", file.name))


def newest_checkpoint(run: Path) -> Path:
    if not (files := checkpoints_of(run)):
        raise GeoidError(f"There is no checkpoint in {run / CHECKPOINTS}.")
    return files[-1]


def read_checkpoint(file: Path) -> Checkpoint:
    """Onto the CPU."""
    if not file.is_file():
        raise GeoidError(f"{file} does not exist.")
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.testzip():  # torch does not check the sums, and would load flipped bits as a scene
                raise zipfile.BadZipFile
        stored = torch.load(file, map_location="cpu", weights_only=True)
        about = stored.get("geoid", {})
        scene = scene_from_state(stored["pipeline"], about.get("photo_names"))
        plan = about.get("plan") or _plan_of_first_release(stored, scene)
        dataset = Path(about["dataset"]) if about.get("dataset") else None
        return Checkpoint(scene, stored["step"] + 1, stored["optimizers"], plan, dataset)
    except _DAMAGED as error:
        raise GeoidError(f"{file} is damaged, or is not a checkpoint of geoid-splat.") from error


def write_checkpoint(checkpoint: Checkpoint, run: Path) -> Path:
    stored = {
        "step": checkpoint.steps_done - 1,
        "pipeline": _state_of(checkpoint.scene),
        "optimizers": checkpoint.optimisers,
        "schedulers": {},
        "scalers": {},
        "geoid": {
            "plan": checkpoint.plan,
            "dataset": checkpoint.dataset and str(checkpoint.dataset),
            "photo_names": checkpoint.scene.photo_names,
        },
    }
    # Writing the file itself, torch would report a full disk as a broken archive.
    torch.save(stored, buffer := io.BytesIO())
    # Nerfstudio takes every file among the checkpoints for one, so the partial file stays outside.
    with atomic(file := checkpoint_file(run, checkpoint.steps_done - 1), scratch=run) as partial:
        partial.write_bytes(buffer.getbuffer())
    return file


def scene_from_state(pipeline_state: Mapping[str, Tensor], photo_names: list[str] | None = None) -> Scene:
    state = {key.removeprefix(SCENE_PREFIX): value for key, value in pipeline_state.items()}
    if "format_version" not in state:
        raise GeoidError("This checkpoint is not from geoid-splat.")
    if (version := int(state["format_version"])) > FORMAT_VERSION:
        raise GeoidError(f"The checkpoint has format version {version}. Update Geo-ID to open it.")
    splats = {key.removeprefix("splats."): value for key, value in state.items() if key.startswith("splats.")}
    cameras = [replace(Camera.from_vector(vector), in_model_frame=True) for vector in state["cameras"]]
    return Scene(
        gaussians=Gaussians(**splats),
        backdrop=state["backdrop"],
        exposures=state["exposures"],
        cameras=cameras,
        photo_names=photo_names or [f"Photo {number}" for number in range(1, len(cameras) + 1)],
        frame=ModelFrame(state["frame"].numpy()),
        refinement=_refinement_from_state(state) if "light.sky" in state else None,
        photo_side=int(state.get("photo_side", 0)),
    )


def _state_of(scene: Scene) -> dict[str, Tensor]:
    state = {f"splats.{name}": tensor for name, tensor in scene.gaussians.tensors().items()}
    state |= {
        "backdrop": scene.backdrop,
        "exposures": scene.exposures,
        "cameras": torch.stack([camera.to_vector() for camera in scene.cameras]),
        "frame": torch.tensor(scene.frame.matrix),
        "photo_side": torch.tensor(scene.photo_side),
        "format_version": torch.tensor(FORMAT_VERSION),
    }
    if scene.refinement:
        state |= _state_of_refinement(scene.refinement)
    return {SCENE_PREFIX + key: tensor.detach() for key, tensor in state.items()}


def _state_of_refinement(refinement: Refinement) -> dict[str, Tensor]:
    light = refinement.light
    rows = [[*each.place.vector, *each.strength, each.radius, each.place.is_distant] for each in light.emitters]
    return {
        "light.sky": light.sky,
        "light.emitters": torch.tensor(rows, dtype=torch.float64),
        "light.shoulder": torch.tensor(light.shoulder),
        "light.trust": torch.tensor(light.trust),
        "mapped_materials": refinement.mapped_materials,
    }


def _refinement_from_state(state: Mapping[str, Tensor]) -> Refinement:
    emitters = tuple(
        (DistantEmitter if is_distant else PointEmitter)((x, y, z), (red, green, blue), radius)
        for x, y, z, red, green, blue, radius, is_distant in state["light.emitters"].tolist()
    )
    light = EstimatedLight(state["light.sky"], emitters, float(state["light.shoulder"]), float(state["light.trust"]))
    return Refinement(light, state["mapped_materials"])


def _plan_of_first_release(stored: dict[str, Any], scene: Scene) -> dict[str, Any]:
    """Release 0.1.0 stored no plan. Its learning rates fell tenfold over the schedule, which gives away the length."""
    (rates,) = stored["optimizers"]["colours"]["param_groups"]
    progress = math.log10(rates["initial_lr"] / rates["lr"])
    return {
        "steps": round(stored["step"] / progress) if progress else 1,
        "long_side": max(max(camera.size) for camera in scene.cameras),
        "sh_degree": math.isqrt(scene.gaussians.colour_rest.shape[1] + 1) - 1,
    }
