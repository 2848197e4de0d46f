"""What both tabs need from viser: safe text, actions that cannot bring the viewer down, and one-shot pointer tools."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from nerfstudio.viewer.render_state_machine import RenderAction
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from scipy.spatial.transform import Rotation

from geoid_core.errors import GeoidError
from geoid_core.stage import Hit
from geoid_ns.viewer.session import Session


def as_text(text: str) -> str:
    """viser's Markdown is MDX, which runs code and reads image files. Character references stay text."""
    return "".join(c if c.isalnum() or c == " " else f"&#{ord(c)};" for c in text)


class Tab:
    def __init__(self, viewer: Any, session: Session) -> None:
        self.viewer, self.session, self.gui = viewer, session, viewer.viser_server.gui
        self._lock = viewer.train_lock or threading.Lock()
        self._message = self.gui.add_markdown("")

    def show(self) -> None:
        """Make the widgets say what the session holds."""

    def tell(self, text: str) -> None:
        self._message.content = f"**{as_text(text.strip())}**" if text else ""

    def action(self, act: Callable[[Any], object]) -> Callable[[Any], None]:
        """A callback that holds off rendering and training while it runs, and then draws a new frame."""

        def callback(event: Any) -> None:
            if event.client is None:  # the echo of `show` setting a value
                return
            with self._lock:
                self.tell("")
                try:
                    act(event)
                except (GeoidError, OSError) as error:
                    self.tell(str(error))
                self.show()
            for client in self.viewer.viser_server.get_clients().values():
                if machine := self.viewer.render_statemachines.get(client.client_id):
                    machine.action(RenderAction("rerender", self.viewer.get_camera_state(client)))

        return callback

    def pointer_tool(self, kind: str, prompt: str, act: Callable[[Any], object]) -> Callable[[Any], None]:
        """A callback after which the next click or drag in the scene goes to `act` and not to the camera."""
        scene = self.viewer.viser_server.scene

        def once(event: Any) -> None:
            scene.remove_pointer_callback()
            act(event)

        # No `action`: its frame would show nothing new, and a slow browser may decode it after the click's frame.
        def arm(_: Any) -> None:
            with self._lock:
                scene.on_pointer_event(kind)(self.action(once))
                self.tell(prompt)

        return arm

    def hit(self, event: Any) -> Hit:
        origin = np.array(event.ray_origin) / VISER_NERFSTUDIO_SCALE_RATIO
        if (hit := self.session.stage().pick(origin, np.array(event.ray_direction))) is None:
            raise GeoidError("There is no surface where you clicked.")
        return hit


def set_value(widget: Any, value: object) -> None:
    if widget.value != value:
        widget.value = value


def camera_axes(client: Any) -> np.ndarray:
    """Columns: right, down and forward, in the model's frame."""
    return Rotation.from_quat(np.roll(client.camera.wxyz, -1)).as_matrix()
