"""A run's look as it changes, with undo. Several viewers may be changing one run's file at once."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from geoid_core.editing.lamp import Lamp
from geoid_core.editing.look import Edit, Look, read_look_as_written, write_look

Change = Callable[[Look], Look]


@dataclass(frozen=True)
class Swap:
    """One edit for another. None before adds one, and None after deletes one."""

    before: Edit | None
    after: Edit | None
    place: int = sys.maxsize
    """Default: the end."""

    def __call__(self, look: Look) -> Look:
        """Another viewer may have moved the edit in the list, or removed it."""
        edits = list(look.edits)
        place = self.place
        if self.before is not None:
            places = [index for index, edit in enumerate(edits) if edit == self.before]
            if not places:
                return look
            place = min(places, key=lambda index: abs(index - self.place))
            del edits[place]
        if self.after is not None:
            edits.insert(place, self.after)
        return look.but(edits=edits)

    def reversed(self) -> "Swap":
        return Swap(self.after, self.before, self.place)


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
        self._done = _additions(self.look)
        self._undone: list[Swap] = []

    def refresh(self) -> bool:
        """Takes in what others have saved. Returns whether there was anything."""
        self._drop_unsaved()
        before, self.look = self.look, self._read()
        return self.look != before

    def relight(self, **changes: object) -> None:
        self._apply(lambda look: look.lit(**changes))

    def place(self, **changes: object) -> None:
        self._apply(lambda look: look.but(placement=look.placement.but(**changes)))

    def change_lamps(self, change: Callable[[list[Lamp]], list[Lamp]]) -> None:
        self._apply(lambda look: look.lit(lamps=change(list(look.light.lamps))))

    def add(self, edit: Edit) -> None:
        self._do(Swap(None, edit))

    def replace(self, place: int, edit: Edit | None) -> None:
        """None deletes it."""
        self._do(Swap(self.look.edits[place], edit, place))

    def undo(self) -> None:
        self._drop_unsaved()
        if self._done:
            self._apply(self._done[-1].reversed())
            self._undone.append(self._done.pop())

    def redo(self) -> None:
        self._drop_unsaved()
        if self._undone:
            self._apply(self._undone[-1])
            self._done.append(self._undone.pop())

    def _do(self, swap: Swap) -> None:
        self._apply(swap)
        self._done.append(swap)
        self._undone.clear()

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
            self._done, self._undone = _additions(self._read()), []

    def _read(self) -> Look:
        look = read_look_as_written(self.file) if self.file.exists() else Look()
        for change in self._unsaved:
            look = change(look)
        return look


def _additions(look: Look) -> list[Swap]:
    return [Swap(None, edit) for edit in look.edits]
