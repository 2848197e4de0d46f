"""What the tabs change, and the picture that follows from it. Nothing here knows about widgets."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import torch

from geoid_core.editing.history import History
from geoid_core.editing.look import LIGHTS_FOLDER, LOOK_FILE, Crop, Look, write_look
from geoid_core.editing.steps import Selection
from geoid_core.errors import GeoidError
from geoid_core.maths.camera import Camera
from geoid_core.maths.constants import constant
from geoid_core.optics.environment import check_file_size, read_environment
from geoid_core.rendering.renderer import Picture
from geoid_core.runtime.files import atomic
from geoid_core.stage import Channel, Stage
from geoid_ns.viewer.access import READ_ONLY

HIGHLIGHT, HIGHLIGHT_STRENGTH = (1.0, 0.1, 0.9), 0.6
CHECKER = 0.02
"""The side of the squares behind what is transparent, as a share of the picture's height."""
SNAPSHOTS_FOLDER = "looks"
SHOWS = ("captured", "relit", *get_args(Channel))


@dataclass
class Hand:
    """What one browser tab has selected."""

    selection: Selection = ()
    highlight: bool = True


class Session:
    """Every change to the look is saved at once. The only paths are the run's folder and names made here."""

    def __init__(self, folder: Path, stage: Callable[[], Stage], may_write: Callable[[], bool] = lambda: True) -> None:
        self.folder = folder
        self.stage = stage
        self.may_write = may_write
        self.history = History(folder / LOOK_FILE, may_write)
        self.shows = "relit" if self.look.light.is_new else "captured"
        """One of SHOWS. Looking at the captured light or a channel leaves the chosen light in the look."""
        self.crop: Crop | None = None
        self.hands = defaultdict[int, Hand](Hand)
        """By client."""

    @property
    def look(self) -> Look:
        return self.history.look

    @property
    def look_on_screen(self) -> Look:
        look = self.look.but(crop=self.crop or self.look.crop)
        return look if self.shows == "relit" else look.as_captured()

    @property
    def channel(self) -> Channel | None:
        return next((name for name in get_args(Channel) if name == self.shows), None)

    def render(self, camera: Camera, client: int = 0) -> Picture:
        stage, look, hand = self.stage(), self.look_on_screen, self.hands[client]
        gbuffer, rgb = stage.render(camera, look)
        if self.channel:
            rgb = stage.draw_channel(camera, look, self.channel)
        if len(rgb) == 4:
            rgb = rgb[:3] + (1 - rgb[3:]) * _checkerboard(camera, rgb.device)
        if hand.selection and hand.highlight:
            strength = HIGHLIGHT_STRENGTH * stage.selection_mask(camera, hand.selection, look)
            rgb = torch.lerp(rgb, constant(HIGHLIGHT, rgb)[:, None, None], strength)
        return Picture(gbuffer, rgb)

    def light_with(self, env_map: str | None) -> None:
        self.stage().renderer.lights.light(
            self.look.lit(env_map=env_map).light
        )  # fails here, not in the middle of a frame
        self.history.relight(env_map=env_map)
        self.shows = "relit"

    def uploads(self) -> list[str]:
        return sorted(f"{LIGHTS_FOLDER}/{path.name}" for path in (self.folder / LIGHTS_FOLDER).glob("[!.]*"))

    def upload(self, name: str, content: bytes) -> None:
        self.require_writing()
        check_file_size(len(content), name)
        stem, _, suffix = plain_name(name).rpartition(".")
        stored = f"{LIGHTS_FOLDER}/{stem[-40:]}-{_short_hash(content)}.{suffix[:4]}"
        with atomic(self.folder / stored) as partial:
            partial.write_bytes(content)
            read_environment(partial, name)
        self.light_with(stored)

    def snapshot(self) -> Path:
        """An edits file of what is on the screen now, which later changes leave alone."""
        self.require_writing()
        look = self.look_on_screen.seen_from(Path(".."))
        file = self.folder / SNAPSHOTS_FOLDER / f"{_short_hash(look.model_dump_json().encode())}.json"
        write_look(look, file)
        return file

    def require_writing(self) -> None:
        if not self.may_write():
            raise GeoidError(READ_ONLY)


def _checkerboard(camera: Camera, device: torch.device) -> torch.Tensor:
    columns, rows = (torch.arange(side, device=device) // (CHECKER * camera.height) for side in camera.size)
    return 0.6 + 0.2 * ((rows[:, None] + columns) % 2)


def plain_name(text: str) -> str:
    """A file's name that cannot lead to another folder."""
    return re.sub(r"[^\w.-]", "_", text).strip(".")


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
