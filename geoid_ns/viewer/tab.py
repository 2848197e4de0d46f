"""What every tab needs from viser: actions that cannot bring the viewer down, and one-shot pointer tools."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from scipy.spatial.transform import Rotation

from geoid_core.editing.picking import Hit
from geoid_core.errors import GeoidError
from geoid_ns.failures import cause_of
from geoid_ns.viewer.host import redraw
from geoid_ns.viewer.notices import Notices, busy
from geoid_ns.viewer.session import Session

Callback = Callable[[Any], None]


class Desk:
    """What the tabs of one viewer share."""

    def __init__(self, viewer: Any, session: Session) -> None:
        self.viewer = viewer
        self.session = session
        self.notices = Notices()
        self.lock = viewer.train_lock or threading.Lock()
        """Holds off rendering and training."""
        self.tabs: list[Tab] = []

    def show(self) -> None:
        """Brings the widgets and the picture up to date with the session."""
        with self.lock:
            for tab in self.tabs:
                tab.show()
        redraw(self.viewer)


class Tab:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self.session = desk.session
        self.server = desk.viewer.viser_server
        self.gui = self.server.gui
        desk.tabs.append(self)

    def show(self) -> None:
        """Make the widgets say what the session holds."""

    def action(self, act: Callable[[Any], object]) -> Callback:
        """A callback that runs alone, tells the user if it fails, and then draws a new frame."""

        def callback(event: Any) -> None:
            if event.client is None:  # the echo of `show` setting a value
                return
            self.desk.notices.clear(event.client)
            with busy(event.client, "Working"), self.desk.lock:
                try:
                    act(event)
                except Exception as error:
                    self.desk.notices.tell(event.client, cause_of(error))
            self.desk.show()

        return callback

    def pointer_tool(self, kind: str, prompt: str, act: Callable[[Any], object]) -> Callback:
        """A callback after which the next click or drag in the scene goes to `act` and not to the camera."""

        def once(event: Any) -> None:
            self.server.scene.remove_pointer_callback()
            act(event)

        # No `action`: its frame would show nothing new, and a slow browser may decode it after the click's frame.
        def arm(event: Any) -> None:
            with self.desk.lock:
                self.server.scene.on_pointer_event(kind)(self.action(once))
                self.desk.notices.tell(event.client, prompt)

        return arm

    def hit(self, event: Any) -> Hit:
        origin = np.array(event.ray_origin) / VISER_NERFSTUDIO_SCALE_RATIO
        hit = self.session.stage().pick(origin, np.array(event.ray_direction), self.session.look_on_screen)
        if hit is None:
            raise GeoidError("There is no surface where you clicked.")
        return hit


def set_value(widget: Any, value: object) -> None:
    if widget.value != value:
        widget.value = value


def camera_axes(client: Any) -> np.ndarray:
    """Columns: right, down and forward, in the model's frame."""
    return Rotation.from_quat(np.roll(client.camera.wxyz, -1)).as_matrix()
