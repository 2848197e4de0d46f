"""The light that a look names, prepared once for as long as its file stays the same."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import torch

from geoid_core.editing.look import PRESETS, Lighting
from geoid_core.errors import GeoidError
from geoid_core.optics.environment import preset, read_environment
from geoid_core.optics.light import Light


class Preset(NamedTuple):
    name: str
    sun_elevation: float


class PanoramaFile(NamedTuple):
    path: Path
    version: tuple[int, ...]
    """Changes whenever the file does, even if its date is put back."""


class PreparedLight(NamedTuple):
    light: Light
    """Not yet turned."""
    auto_exposure: float


def light_source(lighting: Lighting, folder: Path) -> Preset | PanoramaFile:
    """Equal sources give equal light. A file is looked for from `folder`, and then from the current one."""
    name = lighting.env_map or ""
    if name in PRESETS:
        return Preset(name, lighting.sun_elevation if name == "sun" else 0)
    path = next((path for path in (folder / name, Path(name)) if path.is_file()), None)
    if path is None:
        raise GeoidError(f"{name} is neither a file nor a preset ({', '.join(PRESETS)}).")
    status = path.stat()
    return PanoramaFile(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


@lru_cache(3)
def prepare(source: Preset | PanoramaFile, device: torch.device) -> PreparedLight:
    radiance = preset(*source) if isinstance(source, Preset) else read_environment(source.path)
    light = Light.from_map(radiance, device)
    return PreparedLight(light, light.auto_exposure())
