"""Every choice that processing offers, and the YAML presets that set them."""

import math
from dataclasses import dataclass, fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import yaml

from geoid_core.errors import GeoidError

PredictorName = Literal["marigold", "rgbx", "lite", "maps"]
GeometrySource = Literal["auto", "vggt", "colmap"]
Consistency = Literal["full", "paper", "none"]


@dataclass(frozen=True)
class Settings:
    """docs/processing.md describes each."""

    predictor: PredictorName = "marigold"
    weights: str | None = None
    maps: str | None = None
    steps: int | None = None
    resolution: int | None = None
    material_gamma: float = 2.2
    seed: int = 0

    geometry: GeometrySource = "auto"
    vggt_weights: str = "facebook/VGGT-1B"
    vggt_chunk: int | None = None
    depth_resolution: int = 480
    video_frames: int = 150

    consistency: Consistency = "full"
    guidance_window: float = 0.8
    voxel_statistic: Literal["median", "mean"] = "median"
    reject_outliers: bool = True

    def updated(self, changes: dict[str, Any], origin: str) -> "Settings":
        """Checks names, types and ranges; `origin` tells the user where a bad one came from."""
        hints, checked = get_type_hints(Settings), {}
        for written, value in changes.items():
            name = str(written).replace("-", "_")
            if name not in hints:
                known = ", ".join(setting.name for setting in fields(self))
                raise GeoidError(f"Unknown setting {written!r} in {origin}. The settings are: {known}.")
            if problem := _problem(name, hints[name], value):
                raise GeoidError(f"{name} in {origin} must be {problem}, not {value!r}.")
            checked[name] = value
        return replace(self, **checked)


_RANGES = {
    "steps": (1, 1000),
    "resolution": (32, 4096),
    "material_gamma": (0.1, 10),
    "seed": (0, 2**31 - 1),
    "vggt_chunk": (6, 1000),
    "depth_resolution": (64, 2048),
    "video_frames": (3, 3000),
    "guidance_window": (0, 1),
}


def _problem(name: str, hint: Any, value: Any) -> str | None:
    allowed = get_args(hint) or (hint,)
    if get_origin(hint) is Literal:
        return None if value in allowed else f"one of {', '.join(allowed)}"
    if type(value) not in allowed and not (type(value) is int and float in allowed):
        return {int: "a whole number", float: "a number", str: "text", bool: "true or false"}[allowed[0]]
    low, high = _RANGES.get(name, (-math.inf, math.inf))
    return f"between {low} and {high}" if isinstance(value, int | float) and not low <= value <= high else None


def load_settings(config: str) -> Settings:
    """`config` is the name of a preset or the path of a YAML file."""
    if Path(config).is_file():
        text = Path(config).read_bytes()
    else:
        presets = {Path(f.name).stem: f for f in files("geoid_configs").iterdir() if f.name.endswith(".yaml")}
        if config not in presets:
            raise GeoidError(f"--config {config} is neither a file nor a preset ({', '.join(sorted(presets))}).")
        text = presets[config].read_bytes()
    try:
        changes = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        raise GeoidError(f"{config} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(changes, dict):
        raise GeoidError(f"{config} must hold lines of the form `setting: value`.")
    return Settings().updated(changes, config)
