"""Joins the tabs to a viewer, and draws its frames."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from nerfstudio.viewer.viewer_elements import ViewerControl
from viser import GuiTabGroupHandle, Icon

from geoid_core.camera import Camera
from geoid_core.errors import GeoidError
from geoid_core.splat.model import SplatScene
from geoid_core.stage import Picture, Stage
from geoid_ns.commands.failures import one_line_failures
from geoid_ns.viewer.edit_tab import EditTab
from geoid_ns.viewer.relight_tab import RelightTab
from geoid_ns.viewer.session import Session

RETRACE_SECONDS = 45
"""While training, how long a relit or edited snapshot is kept. Tracing a new one takes seconds."""


class Panels(ViewerControl):
    """The viewer finds this among the model's attributes and calls `_setup`."""

    def __init__(self, scene: Callable[[], SplatScene]) -> None:
        self._scene = scene
        self._stage: Stage | None = None
        self._taken, self._stale = 0.0, False
        self._crop: Any = None
        self._box: object = None
        self.attached = False

    def _setup(self, viewer: Any) -> None:
        super()._setup(viewer)
        self._folder = viewer.log_filename.parent
        with one_line_failures():
            self._session = Session(self._folder, self._current_stage)
        # The viewer does not keep its tab group. Nerfstudio pins viser, so this path to it is fixed too.
        widgets = self.viser_server.gui._container_handle_from_id["root"]._children.values()
        tabs = next(widget for widget in widgets if isinstance(widget, GuiTabGroupHandle))
        with tabs.add_tab("Relight", Icon.SUN):
            self._relight = RelightTab(viewer, self._session)
        with tabs.add_tab("Edit", Icon.BRUSH):
            EditTab(viewer, self._session)
        self.viser_server.on_client_connect(self._start_at_a_photo)
        self.attached = True

    def scene_changed(self, *, finished: bool) -> None:
        self._stale = True
        if finished:
            self._stage = None

    def render(self, camera: Camera, crop: Any = None) -> Picture:
        box = crop and [part.tolist() for part in (crop.R, crop.T, crop.S)]
        if box != self._box:
            self._stage, self._crop, self._box = None, crop, box
        # The viewer interrupts frames by raising from a trace function, which could strike inside a compiler.
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return self._session.render(camera)
        except GeoidError as error:  # such as a panorama deleted since
            self._relight.tell(str(error))
            return self._current_stage().render(camera)
        finally:
            sys.settrace(tracer)

    def _current_stage(self) -> Stage:
        session = self._session
        costly = session.look.light.env_map or session.look.edits or session.selection
        if self._stage is None or (self._stale and time.monotonic() - self._taken > (RETRACE_SECONDS if costly else 0)):
            scene = self._scene()
            keep = None if self._crop is None else self._crop.within(scene.gaussians.means)
            self._stage, self._taken, self._stale = Stage(scene, self._folder, keep), time.monotonic(), False
        return self._stage

    def _start_at_a_photo(self, client: Any) -> None:
        camera = self._scene().training_cameras()[0]
        forward = camera.world_from_camera[:3, 2]
        with client.atomic():
            client.camera.position = camera.position * VISER_NERFSTUDIO_SCALE_RATIO
            client.camera.look_at = (
                camera.position + forward * max(-camera.position @ forward, 0.5)
            ) * VISER_NERFSTUDIO_SCALE_RATIO
            client.camera.fov = 2 * np.arctan(camera.height / 2 / camera.fy)
