"""One browser tab's render thread. The host's own ends at the first frame that fails, and the picture freezes."""

import os
import sys
import traceback
from contextvars import ContextVar
from typing import Any

from nerfstudio.viewer.render_state_machine import RenderStateMachine
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO

from geoid_ns.failures import cause_of
from geoid_ns.viewer.notices import Notices, busy

Z_BUFFER = "gl_z_buf_depth"
"""The host adds this to the outputs, at a smaller size than theirs."""

drawing_for = ContextVar("drawing_for", default=0)
"""The client whose frame this is. The host does not tell the model."""


class RenderThread(RenderStateMachine):
    def __init__(self, viewer: Any, client: Any, notices: Notices) -> None:
        super().__init__(viewer, VISER_NERFSTUDIO_SCALE_RATIO, client)
        self._notices = notices
        self._failure: str | None = None

    def run(self) -> None:
        drawing_for.set(self.client.client_id)
        while self.running:
            try:
                super().run()
            except Exception as error:
                if os.environ.get("GEOID_DEBUG"):
                    traceback.print_exc()
                if self._failure != (cause := cause_of(error)):
                    self._notices.tell(self.client, f"This frame could not be drawn. {cause}")
                self._failure = cause

    def check_interrupt(self, *_: Any) -> None:
        """The host interrupts frames by raising from this trace function, which could strike inside a compiler."""
        sys.settrace(None)

    def _render_img(self, camera_state: Any) -> dict[str, Any]:
        with busy(self.client, "Drawing"):
            return super()._render_img(camera_state)

    def _send_output_to_viewer(self, outputs: dict[str, Any], static_render: bool = True) -> None:
        if self.output_keys != set(outputs):  # type: ignore[has-type]
            self.output_keys = set(outputs)
            self.viewer.control_panel.update_output_options([name for name in outputs if name != Z_BUFFER])
        super()._send_output_to_viewer(outputs, static_render)
        if self._failure:
            self._failure = None
            self._notices.clear(self.client)


def retire(thread: Any) -> None:
    """Ends the host's own thread. It may draw one more frame, which would offer the outputs that ours leaves out."""
    thread.running = False
    thread._send_output_to_viewer = lambda *_, **__: None
