"""The Lamps tab, and the handles that place and aim the chosen lamp."""

import math
from functools import partial
from typing import Any, get_args

import numpy as np
from viser import Icon

from geoid_core.editing.lamp import Lamp, LampKind
from geoid_core.rendering.lamps import attached
from geoid_ns.viewer.space import camera_of, from_dataset, to_dataset
from geoid_ns.viewer.tab import Desk, Tab, set_value

NEW_LAMP_AT = (-0.2, 0.22, 0.15)
"""In the model's units from the middle: to the right, up, and towards the camera. It starts in the picture."""
NEW_IRRADIANCE = 3.0
NEW_SIZES = {"point": 0.02, "spot": 0.02, "rectangle": 0.15}
NEW_SUN_SIZE = 1.0
NO_LAMP = "None yet"


class LampsTab(Tab):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        gui, self._chosen = self.gui, 0
        self._kind = gui.add_dropdown("Kind", get_args(LampKind))
        self.button("Add a lamp", self._add, Icon.PLUS)
        self.button("Three-point preset", self._three_point, Icon.BULB, "In place of all lamps")
        self._menu = gui.add_dropdown("Lamp", (NO_LAMP,))
        self._menu.on_update(self.action(self._choose))
        self._fields = {
            "enabled": gui.add_checkbox("On", True),
            "intensity": gui.add_number("Intensity", 1.0, min=0.0, step=0.01, hint="Irradiance one unit away"),
            "colour": gui.add_rgb("Lamp colour", (255, 255, 255)),
            "temperature": gui.add_slider("Temperature", 1500.0, 15_000.0, 100.0, 6500.0, hint="In kelvins"),
            "size": gui.add_number("Size", 0.0, min=0.0, step=0.01, hint="In the dataset's units; a sun's in degrees"),
            "cone": gui.add_slider("Cone", 1.0, 180.0, 1.0, 50.0),
        }
        for name, widget in self._fields.items():
            widget.on_update(partial(self._on_field, name))
        self._follows = gui.add_checkbox("Follows the camera", False)
        self._follows.on_update(self.action(self._attach))
        self._shows_handles = gui.add_checkbox("Handles", True)
        self._shows_handles.on_update(self.action(lambda _: None))
        self._buttons = [
            self.button("Shine from the camera", self._to_the_camera, Icon.CAMERA),
            self.button("Delete the lamp", self._delete, Icon.TRASH),
        ]
        self._handles = {
            name: self.server.scene.add_transform_controls(
                f"/lamp_{name}", scale, disable_rotations=True, depth_test=False, visible=False
            )
            for name, scale in (("position", 1.0), ("target", 0.5))
        }
        for name, handle in self._handles.items():
            self.follow(handle, partial(self._drag, name))

    def show(self) -> None:
        lamps = self.session.look.light.lamps
        self._chosen = max(min(self._chosen, len(lamps) - 1), 0)
        options = tuple(f"{number}. {lamp.name or lamp.kind}" for number, lamp in enumerate(lamps, 1)) or (NO_LAMP,)
        if self._menu.options != options:
            self._menu.options = options
        set_value(self._menu, options[self._chosen])
        for widget in (*self._fields.values(), self._follows, self._shows_handles, *self._buttons):
            widget.visible = bool(lamps)
        is_handled = bool(lamps) and self._lamp.attached_to == "scene"
        is_handled = is_handled and self._shows_handles.value and self.session.shows == "relit"
        self._handles["position"].visible = is_handled
        self._handles["target"].visible = is_handled and self._lamp.kind != "point"
        if lamps:
            self._show_lamp(self._lamp)

    @property
    def _lamp(self) -> Lamp:
        return self.session.look.light.lamps[self._chosen]

    def _show_lamp(self, lamp: Lamp) -> None:
        values = dict(lamp) | {"colour": tuple(round(255 * level) for level in lamp.colour)}
        values["temperature"] = lamp.temperature or 6500.0
        for name, widget in self._fields.items():
            if name not in self._changing:
                set_value(widget, values[name])
        self._fields["cone"].visible = lamp.kind == "spot"
        set_value(self._follows, lamp.attached_to == "camera")
        if not self.is_being_dragged(*self._handles.values()):
            for name, point in (("position", lamp.position), ("target", lamp.target)):
                self._handles[name].position = from_dataset(point, self.frame) if point else np.zeros(3)

    def _put(self, lamp: Lamp) -> None:
        self.session.history.change_lamps(lambda lamps: [*lamps[: self._chosen], lamp, *lamps[self._chosen + 1 :]])

    def _add(self, event: Any) -> None:
        kind, scale = self._kind.value, self.frame.scale
        irradiance = NEW_IRRADIANCE * 2 ** -self.session.stage().renderer.lights.auto_exposure(self.session.look.light)
        lamp = Lamp(
            kind=kind,
            attached_to="camera",
            position=np.divide(NEW_LAMP_AT, scale).tolist(),
            intensity=float(f"{irradiance * (1 if kind == 'sun' else (math.hypot(*NEW_LAMP_AT) / scale) ** 2):.3g}"),
            size=NEW_SUN_SIZE if kind == "sun" else float(f"{NEW_SIZES[kind] / scale:.2g}"),
        )
        lamp = attached(lamp, "scene", self.frame, camera_of(event.client))
        self.session.history.change_lamps(lambda lamps: [*lamps, lamp])
        self._chosen, self.session.shows = len(self.session.look.light.lamps) - 1, "relit"

    def _three_point(self, _: Any) -> None:
        look = self.session.stage().three_point(self.session.look)
        self.session.history.relight(lamps=look.light.lamps, env_map=look.light.env_map or "none")
        self.session.shows = "relit"

    def _choose(self, _: Any) -> None:
        self._chosen = self._menu.options.index(self._menu.value)

    def _on_field(self, name: str, event: Any) -> None:
        value = [level / 255 for level in event.target.value] if name == "colour" else event.target.value
        with self.changing(name):
            self.action(lambda _: self._put(self._lamp.but(**{name: value})))(event)

    def _attach(self, event: Any) -> None:
        self._put(
            attached(self._lamp, "camera" if self._follows.value else "scene", self.frame, camera_of(event.client))
        )

    def _to_the_camera(self, event: Any) -> None:
        camera = event.client.camera
        position, target = (to_dataset(point, self.frame) for point in (camera.position, camera.look_at))
        self._put(self._lamp.but(attached_to="scene", position=position, target=target))

    def _delete(self, _: Any) -> None:
        self.session.history.change_lamps(lambda lamps: lamps[: self._chosen] + lamps[self._chosen + 1 :])

    def _drag(self, name: str) -> None:
        if self.session.look.light.lamps:
            self._put(self._lamp.but(**{name: to_dataset(self._handles[name].position, self.frame)}))
