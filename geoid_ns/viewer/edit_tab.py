"""The Edit tab."""

from functools import partial
from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from viser import Icon

from geoid_core.editing.look import Edit, Invert, Region, Wedge
from geoid_core.errors import GeoidError
from geoid_ns.viewer.tab import Desk, Tab, camera_axes


class EditTab(Tab):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        gui, history = self.gui, self.session.history

        # Not button groups: viser drops a second press of the same one.
        def button(label: str, icon: str, act: Any) -> None:
            gui.add_button(label, icon=icon).on_click(self.action(act))

        with gui.add_folder("Select"):
            self.mode = gui.add_dropdown("Mode", ("replace", "add", "subtract"))
            self.tolerance = gui.add_slider("Tolerance", 0.02, 1.0, 0.01, Region.model_fields["tolerance"].default)
            gui.add_button("Click a surface", icon=Icon.CLICK).on_click(
                self.pointer_tool("click", "Click in the scene.", self._region)
            )
            gui.add_button("Drag a rectangle", icon=Icon.MARQUEE_2).on_click(
                self.pointer_tool("rect-select", "Drag in the scene.", self._wedge)
            )
            button("Invert", Icon.CONTRAST, lambda _: self._extend(Invert()))
            button("Clear", Icon.X, self._clear)
        with gui.add_folder("Change"):
            self.colour = gui.add_rgb("Colour", (40, 90, 200))
            button(
                "Recolour", Icon.BRUSH, lambda _: self._change(colour=tuple(level / 255 for level in self.colour.value))
            )
            for name in ("roughness", "metallicity"):
                slider = gui.add_slider(name.title(), 0.0, 1.0, 0.01, 0.2 if name == "roughness" else 1.0)
                button(
                    f"Set {name}", Icon.ADJUSTMENTS, partial(lambda n, s, _: self._change(**{n: s.value}), name, slider)
                )
        with gui.add_folder("Edits"):
            button("Undo", Icon.ARROW_BACK_UP, lambda _: history.undo())
            button("Redo", Icon.ARROW_FORWARD_UP, lambda _: history.redo())
            self.listing = gui.add_markdown("")
        self.tolerance.on_update(self.action(self._retune))

    def show(self) -> None:
        lines = []
        for number, edit in enumerate(self.session.look.edits, 1):
            problem = self.session.stage().editor.select.problem(edit.selection)
            lines.append(f"{number}. {_describe(edit)}" + (f" **This {problem}.**" if problem else ""))
        self.listing.content = "\n".join(lines) or "None yet."

    def _extend(self, step: Region | Wedge | Invert) -> None:
        replaces = self.mode.value == "replace" and not isinstance(step, Invert)
        crop = self.session.look_on_screen.crop
        step = step.but(within=crop and crop.box)
        self.session.selection = (*(() if replaces else self.session.selection), step)
        self.session.highlight = True
        if not self.session.stage().select(self.session.selection).any():
            raise GeoidError("Nothing is selected now.")

    def _clear(self, _: Any) -> None:
        self.session.selection = ()

    def _combine(self) -> Any:
        return "subtract" if self.mode.value == "subtract" else "add"

    def _region(self, event: Any) -> None:
        self._extend(self.hit(event).region(self.tolerance.value).but(mode=self._combine()))

    def _wedge(self, event: Any) -> None:
        camera, frame = event.client.camera, self.session.stage().scene.frame
        (left, top), (right, bottom) = np.sort(event.screen_pos, axis=0)
        on_screen = 2 * np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) - 1
        rays = np.column_stack([on_screen * np.tan(camera.fov / 2) * [camera.aspect, 1], np.ones(4)])
        eye = frame.inverse().matrix[:3] @ [*camera.position / VISER_NERFSTUDIO_SCALE_RATIO, 1]
        corners = rays @ camera_axes(event.client).T @ frame.rotation
        self._extend(Wedge(mode=self._combine(), eye=eye.tolist(), corners=corners.tolist()))

    def _retune(self, _: Any) -> None:
        """The slider acts on the latest click too."""
        *earlier, last = self.session.selection or (None,)
        if isinstance(last, Region):
            self.session.selection = (*earlier, last.but(tolerance=self.tolerance.value))
            self.session.highlight = True

    def _change(self, **values: Any) -> None:
        session = self.session
        if not session.stage().select(session.selection).any():
            raise GeoidError("Select something first.")
        session.history.add(Edit(selection=session.selection, **values))
        # The selection stays for the next change, but its tint would hide this one.
        session.highlight = False


def _describe(edit: Edit) -> str:
    changes = [
        f"{name} {value:.2f}" for name in ("roughness", "metallicity") if (value := getattr(edit, name)) is not None
    ]
    if edit.colour is not None:
        changes.insert(0, "colour #" + bytes(round(255 * level) for level in edit.colour).hex())
    return ", ".join(changes).capitalize() or "No change"
