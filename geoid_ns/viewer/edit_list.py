"""The list of edits, in which each can be named, switched off or deleted."""

from typing import Any

from viser import Icon

from geoid_core.editing.look import Edit
from geoid_ns.viewer.tab import Desk, Tab, as_text, set_value

NO_EDIT = "None yet"


class EditList(Tab):
    def __init__(self, desk: Desk, client: Any) -> None:
        super().__init__(desk, client.gui)
        gui, history = self.gui, self.session.history
        self.button("Undo", lambda _: history.undo(), Icon.ARROW_BACK_UP)
        self.button("Redo", lambda _: history.redo(), Icon.ARROW_FORWARD_UP)
        self._listing = gui.add_markdown("")
        self._menu = gui.add_dropdown("Edit", (NO_EDIT,))
        self._menu.on_update(self.action(self._choose))
        self._name = gui.add_text("Name", "")
        self._enabled = gui.add_checkbox("Applied", True)
        self._enabled.on_update(self.action(lambda _: self._revise(enabled=self._enabled.value)))
        self._buttons = [
            self.button("Rename", lambda _: self._revise(name=self._name.value), Icon.PENCIL),
            self.button("Delete the edit", lambda _: history.replace(self._chosen, None), Icon.TRASH),
        ]
        self._chosen, self._count = 0, 0
        self._shown: Edit | None = None

    def show(self) -> None:
        edits = self.session.look.edits
        if len(edits) != self._count:
            self._chosen, self._count = len(edits) - 1, len(edits)
        titles = tuple(f"{number}. {edit.name or _describe(edit)}" for number, edit in enumerate(edits, 1))
        self._listing.content = "\n\n".join(map(self._line, titles, edits)) or f"{NO_EDIT}."
        for widget in (self._menu, self._name, self._enabled, *self._buttons):
            widget.visible = bool(edits)
        if not edits:
            return
        if self._menu.options != titles:
            self._menu.options = titles
        set_value(self._menu, titles[self._chosen])
        if self._shown != (edit := edits[self._chosen]):  # or a name would be wiped as it is typed
            self._shown = edit
            set_value(self._name, edit.name)
            set_value(self._enabled, edit.enabled)

    def _line(self, title: str, edit: Edit) -> str:
        if not edit.enabled:
            return f"{as_text(title)} (off)"
        problem = self.session.stage().editor.select.problem(edit.selection)
        return as_text(title) + (f" **This {problem}.**" if problem else "")

    def _choose(self, _: Any) -> None:
        self._chosen = self._menu.options.index(self._menu.value)

    def _revise(self, **changes: object) -> None:
        self.session.history.replace(self._chosen, self.session.look.edits[self._chosen].but(**changes))


def _describe(edit: Edit) -> str:
    colour = bytes(round(255 * level) for level in edit.colour or ()).hex()
    changes = {
        f"{'flat ' if edit.texture == 0 else ''}colour #{colour}": edit.colour is not None,
        f"roughness {edit.roughness or 0:.2f}": edit.roughness is not None,
        f"metallicity {edit.metallicity or 0:.2f}": edit.metallicity is not None,
        "remove": edit.remove,
        "keep only this": edit.keep_only,
        "move": edit.move is not None,
        "cast shadows" if edit.casts_shadow else "cast no shadows": edit.casts_shadow is not None,
    }
    return ", ".join(change for change, is_made in changes.items() if is_made).capitalize() or "No change"
