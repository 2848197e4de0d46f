"""The Edit tab. Each browser tab has its own, over the one list of edits."""

from functools import partial
from typing import Any

import numpy as np
from viser import Icon

from geoid_core.editing.edits import middle_of
from geoid_core.editing.look import Edit, Move
from geoid_core.errors import GeoidError
from geoid_ns.viewer.edit_list import EditList
from geoid_ns.viewer.select_panel import SelectPanel
from geoid_ns.viewer.space import SCALE, rotation_of, to_dataset
from geoid_ns.viewer.tab import Desk, Tab


class EditTab(Tab):
    def __init__(self, desk: Desk, client: Any) -> None:
        super().__init__(desk, client.gui)
        gui, self._client = self.gui, client
        # Headings, not folders: one whose contents arrive while its tab is hidden stays shut for good.
        gui.add_markdown("**Select**")
        self._select = SelectPanel(desk, client)

        gui.add_markdown("**Material**")
        self._colour = gui.add_rgb("Colour", (40, 90, 200))
        self._texture = gui.add_slider("Keep texture", 0.0, 1.0, 0.05, 1.0, hint="0 gives a flat colour")
        self.button("Recolour", self._recolour, Icon.BRUSH)
        for name, value in (("roughness", 0.2), ("metallicity", 1.0)):
            slider = gui.add_slider(name.title(), 0.0, 1.0, 0.01, value)
            self.button(f"Set {name}", partial(self._set, name, slider), Icon.ADJUSTMENTS)

        gui.add_markdown("**Object**")
        self.button("Remove", lambda _: self._change(remove=True), Icon.ERASER)
        self.button("Keep only this", lambda _: self._change(keep_only=True), Icon.CUT)
        self.button("Move and turn", self._grab, Icon.ARROWS_MOVE)
        self._put_down = self.button("Put it there", self._move, Icon.CHECK)
        self.button("Cast shadows", lambda _: self._change(casts_shadow=True), Icon.SHADOW)
        self.button("Cast no shadows", lambda _: self._change(casts_shadow=False), Icon.SHADOW_OFF)

        gui.add_markdown("**Edits**")
        self._list = EditList(desk, client)
        self._grip: tuple[Any, np.ndarray] | None = None
        """The handle of a move that is under way, and where it started."""

    def close(self) -> None:
        self.desk.tabs = [tab for tab in self.desk.tabs if tab not in (self, self._select, self._list)]
        self.session.hands.pop(self._client.client_id, None)

    def show(self) -> None:
        self._put_down.visible = self._grip is not None

    def _recolour(self, _: Any) -> None:
        self._change(colour=[level / 255 for level in self._colour.value], texture=self._texture.value)

    def _set(self, name: str, slider: Any, _: Any) -> None:
        self._change(**{name: slider.value})

    def _grab(self, _: Any) -> None:
        edited = self.session.stage().editor.edited(self.session.look_on_screen)
        chosen = edited.gaussians.where(self.session.stage().select(self._select.hand.selection)[edited.source])
        if not len(chosen):
            raise GeoidError("Select something first.")
        self._select.put_the_box_away()
        start = SCALE * middle_of(chosen).cpu().numpy()
        self._grip = self._client.scene.add_transform_controls("/move", 1.5, depth_test=False, position=start), start

    def _move(self, _: Any) -> None:
        if self._grip is None:
            return
        (handle, start), self._grip = self._grip, None
        about, end = (np.array(to_dataset(point, self.frame)) for point in (start, handle.position))
        turn = rotation_of(handle.wxyz).as_rotvec(degrees=True) @ self.frame.rotation
        handle.remove()
        self._change(move=Move(by=(end - about).tolist(), turn=turn.tolist(), about=about.tolist()))

    def _change(self, **values: Any) -> None:
        hand = self._select.hand
        if self._select.unfinished:
            raise GeoidError("The far side of the object is still being selected. Try again in a moment.")
        if not self.session.stage().select(hand.selection).any():
            raise GeoidError("Select something first.")
        self.session.history.add(Edit(selection=hand.selection, **values))
        # The selection stays for the next change, but its tint would hide this one.
        hand.highlight = False
        self._select.put_the_box_away()
