"""Nerfstudio's viewer on a finished scene, with no dataset and no trainer."""

import threading
from pathlib import Path
from types import SimpleNamespace

from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, ViewerConfig
from nerfstudio.utils import writer
from nerfstudio.viewer.viewer import Viewer

from geoid_ns.viewer.host import find_input, host_tab


class StandaloneViewer(Viewer):
    def __init__(self, model: object, run: Path, host: str, port: int) -> None:
        # The viewer sizes its frames by timings that it keeps in the writer.
        writer.setup_local_writer(LoggingConfig(local_writer=LocalWriterConfig(enable=False)), max_iter=1)
        config = ViewerConfig(websocket_host=host, websocket_port_default=port)
        pipeline = SimpleNamespace(model=model, datamanager=SimpleNamespace(includes_time=False))
        super().__init__(config, run / config.relative_log_filename, run, pipeline, train_lock=threading.Lock())
        self.init_scene([], "completed")
        control = host_tab(self.viser_server, "Control")
        speeds = [find_input(control, label) for label in ("Train Speed", "Train Util")]
        for widget in (self.pause_train, self.resume_train, self.hide_images, *speeds):
            widget.visible = False

    def make_stats_markdown(self, step: int | None, res: str | None) -> str:
        return f"Resolution: {res}"
