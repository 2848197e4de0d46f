"""Geo-ID: from photos to a scene that can be relit, edited and exported. docs/python.md describes these names.

Nothing here imports Nerfstudio. Each name is imported at its first use, so the commands start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from geoid_core.editing.lamp import Lamp
    from geoid_core.editing.look import Crop, Edit, Lighting, Look, Move, Placement, read_look, write_look
    from geoid_core.editing.picking import Hit
    from geoid_core.editing.steps import Box, Cloud, InBox, Invert, Region, Subject, Wedge
    from geoid_core.errors import GeoidError
    from geoid_core.export.light import export_light
    from geoid_core.export.mesh import export_mesh
    from geoid_core.export.pictures import render
    from geoid_core.export.splat import export_splat
    from geoid_core.export.turntable import Turntable
    from geoid_core.imaging import to_pil
    from geoid_core.maths.camera import Camera
    from geoid_core.objects.picker import select_object
    from geoid_core.pipeline import process
    from geoid_core.processing.summary import Summary
    from geoid_core.settings import Settings, load_settings
    from geoid_core.stage import Stage
    from geoid_core.training import train

__all__ = [
    "Box", "Camera", "Cloud", "Crop", "Edit", "GeoidError", "Hit", "InBox", "Invert", "Lamp", "Lighting", "Look",
    "Move", "Placement", "Region", "Settings", "Stage", "Subject", "Summary", "Turntable", "Wedge", "export_light",
    "export_mesh", "export_splat", "load_settings", "process", "read_look", "render", "select_object", "to_pil",
    "train", "write_look",
]  # fmt: skip

_HOMES = {
    "editing.lamp": ("Lamp",),
    "editing.look": ("Crop", "Edit", "Lighting", "Look", "Move", "Placement", "read_look", "write_look"),
    "editing.picking": ("Hit",),
    "editing.steps": ("Box", "Cloud", "InBox", "Invert", "Region", "Subject", "Wedge"),
    "errors": ("GeoidError",),
    "export.light": ("export_light",),
    "export.mesh": ("export_mesh",),
    "export.pictures": ("render",),
    "export.splat": ("export_splat",),
    "export.turntable": ("Turntable",),
    "imaging": ("to_pil",),
    "maths.camera": ("Camera",),
    "objects.picker": ("select_object",),
    "pipeline": ("process",),
    "processing.summary": ("Summary",),
    "settings": ("Settings", "load_settings"),
    "stage": ("Stage",),
    "training": ("train",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
