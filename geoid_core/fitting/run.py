"""A training run's folder: who is writing it, and saving often enough that little is ever lost."""

import shutil
import time
from pathlib import Path

from filelock import FileLock, Timeout

from geoid_core.editing.look import LIGHTS_FOLDER, LOOK_FILE
from geoid_core.errors import GeoidError
from geoid_core.fitting.trainer import Trainer
from geoid_core.runtime.progress import warn
from geoid_core.scene.checkpoint import Checkpoint, checkpoints_of, write_checkpoint

SAVE_SECONDS = 60
"""What a kill or a power cut costs at most."""


class Run:
    """Holds the folder against other training until it is closed."""

    def __init__(self, folder: Path, *, keep_all_checkpoints: bool = False) -> None:
        self.folder = folder
        self._keep_all = keep_all_checkpoints
        self._saved_at = time.monotonic()
        self._saved_steps = 0
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(folder / ".training.lock")
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise GeoidError(f"Another run is training in {folder}.") from None

    def close(self) -> None:
        self._lock.release()

    @property
    def save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SAVE_SECONDS

    def save(self, trainer: Trainer) -> None:
        if trainer.steps_done != self._saved_steps:
            self.write(trainer.checkpoint())

    def write(self, checkpoint: Checkpoint) -> None:
        """Earlier checkpoints go only once the new one is whole."""
        self._saved_at = time.monotonic()
        try:
            newest = write_checkpoint(checkpoint, self.folder)
        except OSError as error:
            earlier = checkpoints_of(self.folder)
            kept = f"{earlier[-1]} is whole." if earlier else "There is no earlier one."
            raise GeoidError(f"The checkpoint could not be saved ({error.strerror}). {kept}") from error
        self._saved_steps = checkpoint.steps_done
        for file in checkpoints_of(self.folder):
            if file < newest and not self._keep_all:
                file.unlink()

    def save_if_possible(self, trainer: Trainer) -> None:
        """Stopping would lose the work that could not be saved, while the user may yet make room."""
        try:
            self.save(trainer)
        except GeoidError as error:
            warn(f"{error} Training goes on, and will try again.")

    def inherit_edits(self, earlier: Path) -> None:
        """Takes over the edits and lights of the run that this one continues."""
        if (earlier / LOOK_FILE).exists() and not (self.folder / LOOK_FILE).exists():
            shutil.copy(earlier / LOOK_FILE, self.folder)
            if (earlier / LIGHTS_FOLDER).is_dir():
                shutil.copytree(earlier / LIGHTS_FOLDER, self.folder / LIGHTS_FOLDER, dirs_exist_ok=True)
