"""Joins the tabs to a viewer, and draws its frames."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from nerfstudio.viewer.viewer_elements import ViewerControl
from viser import Icon

from geoid_core.editing.look import Crop
from geoid_core.errors import GeoidError
from geoid_core.maths.camera import Camera
from geoid_core.rendering.renderer import Picture
from geoid_core.runtime.progress import warn
from geoid_core.scene.scene import Scene
from geoid_core.stage import Stage
from geoid_ns.failures import one_line_failures
from geoid_ns.viewer.access import READ_ONLY, may_write
from geoid_ns.viewer.command_tabs import ExportTab, RenderTab
from geoid_ns.viewer.edit_tab import EditTab
from geoid_ns.viewer.host import for_one_client, host_tab, tab_group
from geoid_ns.viewer.lamps_tab import LampsTab
from geoid_ns.viewer.relight_tab import RelightTab
from geoid_ns.viewer.render_thread import RenderThread, drawing_for, retire
from geoid_ns.viewer.session import Session
from geoid_ns.viewer.tab import Desk

RETRACE_SECONDS = 45
"""While training, how long a relit or edited snapshot is kept. Tracing a new one takes seconds."""
POLL_SECONDS = 1
"""How soon another viewer's changes show."""


class Panels(ViewerControl):
    """The viewer finds this among the model's attributes and calls `_setup`."""

    def __init__(self, scene: Callable[[], Scene]) -> None:
        self._scene = scene
        self._stage: Stage | None = None
        self._taken_at = 0.0
        self._stale = False
        self.attached = False

    def _setup(self, viewer: Any) -> None:
        super()._setup(viewer)
        server = self.viser_server
        with one_line_failures():
            self._session = Session(viewer.log_filename.parent, self._current_stage, partial(may_write, server))
        self._desk = desk = Desk(viewer, self._session)
        if not may_write(server):
            warn(READ_ONLY)
        self._greeting = self._check_saved_light()

        tabs = tab_group(server)
        RenderTab(desk)
        host_tab(server, "Export").remove()
        with tabs.add_tab("Export", Icon.PACKAGE_EXPORT):
            ExportTab(desk)
        with tabs.add_tab("Relight", Icon.SUN):
            RelightTab(desk)
        with tabs.add_tab("Lamps", Icon.BULB):
            LampsTab(desk)
        self._edit_tab = tabs.add_tab("Edit", Icon.BRUSH)
        self._editors: dict[int, EditTab] = {}
        self._add_viewpoints(order=tabs.order - 0.5)
        server.on_client_connect(self._welcome)
        server.on_client_connect(_in_a_thread(self._add_editor))
        server.on_client_disconnect(_in_a_thread(self._drop_editor))
        desk.show()
        threading.Thread(target=self._follow_other_viewers, daemon=True).start()
        self.attached = True

    def scene_changed(self, *, finished: bool) -> None:
        self._stale = True
        if finished:
            self._stage = None

    def render(self, camera: Camera, crop: Crop | None) -> Picture:
        self._session.crop = crop
        return self._session.render(camera, drawing_for.get())

    def _current_stage(self) -> Stage:
        session = self._session
        is_costly = (
            session.shows == "relit" or session.look.edits or any(hand.selection for hand in session.hands.values())
        )
        is_due = self._stale and (not is_costly or time.monotonic() - self._taken_at > RETRACE_SECONDS)
        if self._stage is None or is_due:
            scene = self._scene()
            self._stage = Stage(scene.copy_to(scene.device), session.folder)
            self._taken_at = time.monotonic()
            self._stale = False
        return self._stage

    def _welcome(self, client: Any) -> None:
        threads = self._desk.viewer.render_statemachines
        retire(threads[client.client_id])
        threads[client.client_id] = RenderThread(self._desk.viewer, client, self._desk.notices)
        threads[client.client_id].start()
        _stand_at(client, self._scene().cameras[0])
        if self._greeting:
            self._desk.notices.tell(client, self._greeting)
        if not self._session.may_write():
            client.add_notification("Changes are not saved", READ_ONLY, color="yellow")

    def _add_editor(self, client: Any) -> None:
        with self._desk.lock, for_one_client(client, self._edit_tab):
            self._editors[client.client_id] = EditTab(self._desk, client)
        self._desk.show()

    def _drop_editor(self, client: Any) -> None:
        with self._desk.lock:
            if editor := self._editors.pop(client.client_id, None):
                editor.close()

    def _check_saved_light(self) -> str | None:
        """A panorama that has gone stays chosen, in case it comes back, but cannot be shown."""
        try:
            if self._session.look.light.env_map:
                self._current_stage().renderer.lights.light(self._session.look.light)
        except GeoidError as error:
            self._session.shows = "captured"
            return str(error)
        return None

    def _add_viewpoints(self, order: float) -> None:
        scene = self._scene()
        cameras = dict(zip(scene.photo_names, scene.cameras, strict=True))
        menu = self.viser_server.gui.add_dropdown("Viewpoint", list(cameras), hint="Look as a photo did", order=order)
        menu.on_update(lambda event: _stand_at(event.client, cameras[menu.value]))

    def _follow_other_viewers(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            # A file that is being edited by hand may not parse. The next change made here will say so.
            with suppress(GeoidError, OSError):
                with self._desk.lock:
                    changed = self._session.history.refresh()
                if changed:
                    self._desk.show()


def _in_a_thread(callback: Callable[[Any], None]) -> Callable[[Any], None]:
    """viser holds its list of clients while it calls back, and drawing needs that list."""
    return lambda client: threading.Thread(target=callback, args=[client], daemon=True).start()


def _stand_at(client: Any, camera: Camera) -> None:
    forward = camera.world_from_camera[:3, 2]
    target = camera.position + forward * max(-camera.position @ forward, 0.5)
    with client.atomic():
        client.camera.position = camera.position * VISER_NERFSTUDIO_SCALE_RATIO
        client.camera.look_at = target * VISER_NERFSTUDIO_SCALE_RATIO
        client.camera.fov = 2 * np.arctan(camera.height / 2 / camera.fy)
