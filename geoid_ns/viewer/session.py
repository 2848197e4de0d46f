"""What the panels change: the look, its history and its file. Nothing here knows about widgets."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import torch

from geoid_core.camera import Camera
from geoid_core.editing.look import LIGHTS_FOLDER, LOOK_FILE, Edit, Look, Selection, read_look, write_look
from geoid_core.files import atomic
from geoid_core.shading.environment import check_file_size, read_environment
from geoid_core.stage import Picture, Stage

HIGHLIGHT = (1.0, 0.1, 0.9)


class Session:
    """Every change to the look is saved at once. The only paths are the run's folder and names made here."""

    def __init__(self, folder: Path, stage: Callable[[], Stage]) -> None:
        self.folder, self.stage = folder, stage
        self.look = read_look(folder / LOOK_FILE) if (folder / LOOK_FILE).exists() else Look()
        self.selection: Selection = ()
        self.highlight = True
        self.channel: str | None = None
        # Edits that were saved can be undone too, last first.
        self._past = [self.look.edits[:count] for count in range(len(self.look.edits))]
        self._future: list[tuple[Edit, ...]] = []

    def render(self, camera: Camera) -> Picture:
        stage = self.stage()
        drawing, rgb = stage.render(camera, self.look.lit(env_map=None) if self.channel else self.look)
        if self.channel:
            rgb = stage.channel(drawing, self.channel)
        if self.selection and self.highlight:
            rgb = torch.lerp(
                rgb, rgb.new_tensor(HIGHLIGHT)[:, None, None], 0.6 * stage.selection_mask(camera, self.selection)
            )
        return Picture(drawing, rgb)

    def relight(self, **changes: object) -> None:
        look = self.look.lit(**changes)
        if look.light.env_map is not None:
            self.stage().light(look.light)  # fails here, not in the middle of a frame
        self._keep(look)

    def uploads(self) -> list[str]:
        return sorted(f"{LIGHTS_FOLDER}/{path.name}" for path in (self.folder / LIGHTS_FOLDER).glob("[!.]*"))

    def upload(self, name: str, content: bytes) -> None:
        check_file_size(len(content), name)
        stem, _, suffix = re.sub(r"[^\w.-]", "_", name).strip(".").rpartition(".")
        stored = f"{LIGHTS_FOLDER}/{stem[-40:]}-{hashlib.sha256(content).hexdigest()[:8]}.{suffix[:4]}"
        with atomic(self.folder / stored) as partial:
            partial.write_bytes(content)
            read_environment(partial, name)
        self.relight(env_map=stored)

    def set_edits(self, edits: tuple[Edit, ...]) -> None:
        self._past.append(self.look.edits)
        self._future.clear()
        self._keep(Look(light=self.look.light, edits=edits))

    def undo(self) -> None:
        self._travel(self._past, self._future)

    def redo(self) -> None:
        self._travel(self._future, self._past)

    def _travel(self, towards: list[tuple[Edit, ...]], behind: list[tuple[Edit, ...]]) -> None:
        if towards:
            behind.append(self.look.edits)
            self._keep(Look(light=self.look.light, edits=towards.pop()))

    def _keep(self, look: Look) -> None:
        if look != self.look:
            self.look = look
            write_look(look, self.folder / LOOK_FILE)
