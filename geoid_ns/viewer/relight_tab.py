"""The Relight tab."""

from functools import partial
from typing import Any, get_args

import numpy as np
from viser import Icon

from geoid_core.editing.look import NAMED_LIGHTS, PRESETS, Backdrop, Tone
from geoid_core.errors import GeoidError
from geoid_ns.viewer.session import SHOWS
from geoid_ns.viewer.space import camera_of
from geoid_ns.viewer.tab import Desk, Tab, set_value

CAPTURED = "captured"
"""The photos as they are, for lamps to add to."""


class RelightTab(Tab):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        gui, history = self.gui, self.session.history
        self.view = gui.add_dropdown("Show", SHOWS)
        self.environment = gui.add_dropdown("Light", PRESETS)
        upload = gui.add_upload_button("Upload a panorama", icon=Icon.UPLOAD, hint=".hdr, .exr, or an ordinary picture")
        self.settings = {
            "rotation": gui.add_slider("Rotation", -180.0, 180.0, 1.0, 0.0),
            "sun_elevation": gui.add_slider("Sun height", 0.0, 90.0, 1.0, 40.0),
            "exposure": gui.add_slider("Exposure", -10.0, 10.0, 0.1, 0.0, hint="In stops"),
            "auto_exposure": gui.add_checkbox("Auto exposure", True),
            "white_balance": gui.add_slider("White balance", 2000.0, 12_000.0, 100.0, 6500.0, hint="In kelvins"),
            "tone": gui.add_dropdown("Tone curve", get_args(Tone)),
            "shadows": gui.add_checkbox("Shadows", True),
            "backdrop": gui.add_dropdown("Backdrop", get_args(Backdrop)),
            "ground": gui.add_checkbox("Ground shadow", False, hint="Under an isolated object"),
        }
        with gui.add_folder("Which way is up"):
            gui.add_button("Click a level surface", icon=Icon.CLICK).on_click(
                self.pointer_tool("click", "Click the floor or a table top.", self.action(self._up_from_surface))
            )
            gui.add_button("As the camera is held", icon=Icon.CAMERA).on_click(self.action(self._up_from_camera))
            gui.add_button("Reset up").on_click(self.action(lambda _: history.relight(up=None)))

        self.view.on_update(self.action(self._choose_view))
        self.environment.on_update(self.action(lambda _: self._light_with(self.environment.value)))
        upload.on_upload(self.action(self._upload))
        for name, widget in self.settings.items():
            widget.on_update(partial(self._on_setting, name))

    def show(self) -> None:
        light = self.session.look.light
        options = tuple(dict.fromkeys([*NAMED_LIGHTS, CAPTURED, *self.session.uploads(), light.env_map or PRESETS[0]]))
        if self.environment.options != options:
            self.environment.options = options
        if light.is_new:
            set_value(self.environment, light.env_map or CAPTURED)
        set_value(self.view, self.session.shows)
        self.settings["sun_elevation"].visible = light.env_map == "sun"
        for name, widget in self.settings.items():
            widget.disabled = self.session.shows != "relit"
            if name not in self._changing:
                set_value(widget, getattr(light, name))

    def _on_setting(self, name: str, event: Any) -> None:
        with self.changing(name):
            self.action(lambda _: self.session.history.relight(**{name: event.target.value}))(event)

    def _choose_view(self, _: Any) -> None:
        if self.view.value == "relit":
            self._light_with(self.environment.value)
        elif self.view.value in SHOWS:
            self.session.shows = self.view.value

    def _light_with(self, name: str) -> None:
        # The browser can send any text for a dropdown.
        if name not in self.environment.options:
            raise GeoidError("Choose a light from the list.")
        self.session.light_with(None if name == CAPTURED else name)

    def _upload(self, event: Any) -> None:
        self.session.upload(event.target.value.name, event.target.value.content)

    def _up_from_surface(self, event: Any) -> None:
        self.session.history.relight(up=self.hit(event).normal)

    def _up_from_camera(self, event: Any) -> None:
        overhead = -camera_of(event.client).world_from_camera[:3, 1] @ self.session.stage().scene.frame.rotation
        self.session.history.relight(up=tuple(np.round(overhead, 6)))
