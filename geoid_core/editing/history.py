"""A run's look as it changes, with undo. Several viewers may be changing one run's file at once."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from geoid_core.editing.look import Edit, Look, read_look_as_written, write_look

Change = Callable[[Look], Look]


class History:
    """Each change is made to what the file holds at that moment, under a lock, so none replaces another's work.

    While `may_save` says no, changes are only kept here. They are dropped once it says yes again, since anyone
    may have made them.
    """

    def __init__(self, file: Path, may_save: Callable[[], bool] = lambda: True) -> None:
        self.file = file
        self._may_save = may_save
        self._unsaved: list[Change] = []
        self.look = self._read()
        # What was there at the start can be undone too, last first. Another viewer's later edits are its own.
        self._done = list(self.look.edits)
        self._undone: list[Edit] = []

    def refresh(self) -> bool:
        """Takes in what others have saved. Returns whether there was anything."""
        self._drop_unsaved()
        before, self.look = self.look, self._read()
        return self.look != before

    def relight(self, **changes: object) -> None:
        self._apply(lambda look: look.lit(**changes))

    def add(self, edit: Edit) -> None:
        self._append(edit)
        self._undone.clear()

    def undo(self) -> None:
        self._drop_unsaved()
        if self._done:
            edit = self._done[-1]
            self._apply(lambda look: _without_last(look, edit))
            self._undone.append(self._done.pop())

    def redo(self) -> None:
        self._drop_unsaved()
        if self._undone:
            self._append(self._undone[-1])
            self._undone.pop()

    def _append(self, edit: Edit) -> None:
        self._apply(lambda look: look.but(edits=(*look.edits, edit)))
        self._done.append(edit)

    def _apply(self, change: Change) -> None:
        self._drop_unsaved()
        if not self._may_save():
            self.look = change(self._read())
            self._unsaved.append(change)
            return
        with FileLock(self.file.with_name(f".{self.file.name}.lock")):
            look = change(self._read())
            write_look(look, self.file)
        self.look = look

    def _drop_unsaved(self) -> None:
        if self._unsaved and self._may_save():
            self._unsaved.clear()
            self._done, self._undone = list(self._read().edits), []

    def _read(self) -> Look:
        look = read_look_as_written(self.file) if self.file.exists() else Look()
        for change in self._unsaved:
            look = change(look)
        return look


def _without_last(look: Look, edit: Edit) -> Look:
    """Another viewer may have removed it already."""
    last = max((index for index, other in enumerate(look.edits) if other == edit), default=None)
    return look.but(edits=tuple(other for index, other in enumerate(look.edits) if index != last))
