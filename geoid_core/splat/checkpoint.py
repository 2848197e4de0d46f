"""Opens a training run by its checkpoint alone. Nerfstudio's config.yml can run code when loaded, so it never is."""

import pickle
from pathlib import Path

import torch

from geoid_core.devices import own_device
from geoid_core.errors import GeoidError
from geoid_core.splat.model import SplatScene
from geoid_core.splat.rasterise import check_back_end


def run_folder(config: Path) -> Path:
    """`config` is a run's config.yml, or its folder."""
    if not config.exists():
        raise GeoidError(f"{config} does not exist.")
    return config if config.is_dir() else config.parent


def load_scene(config: Path) -> SplatScene:
    """The run's newest checkpoint, on the GPU if there is one."""
    folder = run_folder(config) / "nerfstudio_models"
    newest = max(folder.glob("step-*.ckpt"), default=None)
    if newest is None:
        raise GeoidError(f"There is no checkpoint in {folder}.")
    device = own_device()
    check_back_end(device)
    try:
        state = torch.load(newest, map_location="cpu", weights_only=True)["pipeline"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError) as error:
        raise GeoidError(f"{newest} is damaged, or is not a checkpoint of geoid-splat.") from error
    return SplatScene.from_state(state, prefix="_model.scene.").to(device).requires_grad_(False)
