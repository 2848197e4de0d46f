"""Every choice that processing offers, and the YAML presets that set them."""

import os
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import numpy as np
import yaml
from pydantic import Field, TypeAdapter, ValidationError

from geoid_core.errors import GeoidError

PredictorName = Literal["marigold", "rgbx", "lite", "maps"]
GeometrySource = Literal["auto", "vggt", "colmap"]
Consistency = Literal["full", "paper", "none"]


@dataclass(frozen=True)
class Settings:
    """How photos are processed. docs/processing.md describes each setting. A wrong value raises GeoidError at once."""

    predictor: PredictorName = "marigold"
    weights: str | None = None
    maps: str | None = None
    steps: Annotated[int, Field(ge=1, le=1000)] | None = None
    resolution: Annotated[int, Field(ge=32, le=4096)] | None = None
    material_gamma: Annotated[float, Field(ge=0.1, le=10)] = 2.2
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    geometry: GeometrySource = "auto"
    vggt_weights: str = "facebook/VGGT-1B"
    vggt_chunk: Annotated[int, Field(ge=6, le=1000)] | None = None
    depth_resolution: Annotated[int, Field(ge=64, le=2048)] = 480
    video_frames: Annotated[int, Field(ge=3, le=3000)] = 150

    consistency: Consistency = "full"
    guidance_window: Annotated[float, Field(ge=0, le=1)] = 0.8
    voxel_statistic: Literal["median", "mean"] = "median"
    reject_outliers: bool = True

    def __post_init__(self) -> None:
        for name, validator in _validators().items():
            value = _plain(getattr(self, name))
            try:
                validator.validate_python(value, strict=True)
            except ValidationError as error:
                expected = error.errors()[0]["msg"].removeprefix("Input ")
                raise GeoidError(f"{name} {expected}, not {value!r}.") from None
            object.__setattr__(self, name, value)

    def updated(self, changes: dict[str, Any], origin: str) -> "Settings":
        """A copy with other values, named as in a file. `origin` tells the user where a bad one came from."""
        known = [setting.name for setting in fields(self)]
        changes = {str(name).replace("-", "_"): value for name, value in changes.items()}
        if unknown := [name for name in changes if name not in known]:
            raise GeoidError(f"Unknown setting {unknown[0]!r} in {origin}. The settings are: {', '.join(known)}.")
        try:
            return replace(self, **changes)
        except GeoidError as error:
            raise GeoidError(f"In {origin}, {error}") from None


@cache
def _validators() -> dict[str, TypeAdapter]:
    return {name: TypeAdapter(hint) for name, hint in get_type_hints(Settings, include_extras=True).items()}


def _plain(value: object) -> object:
    """Paths and NumPy's numbers as the text and numbers that a dataset's JSON can record."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def load_settings(config: str | os.PathLike[str]) -> Settings:
    """`config` is the name of a preset or the path of a YAML file."""
    config = os.fspath(config)
    if Path(config).is_file():
        text = Path(config).read_bytes()
    else:
        presets = {Path(f.name).stem: f for f in files("geoid_configs").iterdir() if f.name.endswith(".yaml")}
        if config not in presets:
            raise GeoidError(f"{config} is neither a file nor a preset ({', '.join(sorted(presets))}).")
        text = presets[config].read_bytes()
    try:
        changes = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        raise GeoidError(f"{config} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(changes, dict):
        raise GeoidError(f"{config} must hold lines of the form `setting: value`.")
    settings = Settings().updated(changes, config)
    return _with_paths_from(Path(config).parent, settings) if Path(config).is_file() else settings


def _with_paths_from(folder: Path, settings: Settings) -> Settings:
    """Where that folder has them. Otherwise they are hub ids, or paths from the current folder."""
    names = {name: getattr(settings, name) for name in ("maps", "weights", "vggt_weights")}
    paths = {name: folder.absolute() / Path(text).expanduser() for name, text in names.items() if text}
    return replace(settings, **{name: str(path) for name, path in paths.items() if path.is_dir()})  # type: ignore[arg-type]
