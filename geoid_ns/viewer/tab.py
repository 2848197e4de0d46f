"""What every tab needs from viser: actions that cannot bring the viewer down, and one-shot pointer tools."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from geoid_core.editing.picking import Hit
from geoid_core.errors import GeoidError
from geoid_ns.failures import cause_of
from geoid_ns.viewer.host import redraw
from geoid_ns.viewer.notices import Notices, busy
from geoid_ns.viewer.session import Session
from geoid_ns.viewer.space import SCALE

Callback = Callable[[Any], None]

DRAG_SECONDS = 1.0
"""viser does not say when a drag ends."""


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
    def __init__(self, desk: Desk, gui: Any = None) -> None:
        """With one client's `gui`, its widgets are that client's alone."""
        self.desk = desk
        self.session = desk.session
        self.server = desk.viewer.viser_server
        self.gui = gui or self.server.gui
        self.frame = desk.session.stage().scene.frame
        self._changing: list[str] = []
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

    @contextmanager
    def changing(self, name: str) -> Iterator[None]:
        """A slider that is being dragged is ahead of the look, and `show` must not pull it back."""
        self._changing.append(name)
        try:
            yield
        finally:
            self._changing.remove(name)

    @staticmethod
    def is_being_dragged(*handles: Any) -> bool:
        return any(time.time() - handle.update_timestamp < DRAG_SECONDS for handle in handles)

    def button(self, label: str, act: Callable[[Any], object], icon: Any = None, hint: str | None = None) -> Any:
        """Not button groups: viser drops a second press of the same one."""
        button = self.gui.add_button(label, icon=icon, hint=hint)
        button.on_click(self.action(act))
        return button

    def follow(self, handle: Any, act: Callable[[], object]) -> None:
        """Runs `act` as a gizmo is dragged. Moves that come while it is at work are taken together."""
        waiting = threading.Semaphore()

        def on_update(_: Any) -> None:
            if waiting.acquire(blocking=False):
                with self.desk.lock, suppress(GeoidError):  # such as a lamp that passes through its own target
                    waiting.release()
                    act()
                self.desk.show()

        handle.on_update(on_update)

    def pointer_tool(self, kind: str, prompt: str, callback: Callback) -> Callback:
        """A callback after which the next click or drag of that client goes to `callback` and not to the camera."""

        def once(event: Any) -> None:
            event.client.scene.remove_pointer_callback()
            callback(event)

        # No `action`: its frame would show nothing new, and a slow browser may decode it after the click's frame.
        def arm(event: Any) -> None:
            with self.desk.lock:
                event.client.scene.on_pointer_event(kind)(once)
                self.desk.notices.tell(event.client, prompt)

        return arm

    def hit(self, event: Any) -> Hit:
        origin = np.array(event.ray_origin) / SCALE
        hit = self.session.stage().pick(origin, np.array(event.ray_direction), self.session.look_on_screen)
        if hit is None:
            raise GeoidError("There is no surface where you clicked.")
        return hit


def set_value(widget: Any, value: object) -> None:
    if widget.value != value:
        widget.value = value


def as_text(text: str) -> str:
    """For viser's Markdown, which runs code. Character references stay text."""
    return re.sub(r"[^A-Za-z0-9 ]", lambda found: f"&#{ord(found[0])};", text)
