"""`geoid view`."""

import threading
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from geoid_core.progress import say
from geoid_ns.commands.failures import one_line_failures


@dataclass
class View:
    """Open a trained scene in the viewer, to relight and edit it. It needs only the checkpoint."""

    load_config: Path
    """The run's config.yml."""
    port: int = 7007
    """The next free one is taken if this is in use."""
    host: str = "127.0.0.1"
    """Whoever can reach this address can change the scene's edits."""

    def main(self) -> None:
        with one_line_failures():
            from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, ViewerConfig
            from nerfstudio.utils import writer
            from nerfstudio.viewer.viewer import Viewer

            from geoid_core.splat.checkpoint import load_scene, run_folder
            from geoid_ns.method.model import GeoidModelConfig

            scene, folder = load_scene(self.load_config), run_folder(self.load_config).resolve()
            model = GeoidModelConfig().setup(scene_box=None, num_train_data=0, scene=scene).to(scene.backdrop.device)
            pipeline = SimpleNamespace(model=model, datamanager=SimpleNamespace(includes_time=False))
            # The viewer sizes its frames by timings that it keeps in the writer.
            writer.setup_local_writer(LoggingConfig(local_writer=LocalWriterConfig(enable=False)), max_iter=1)
            config = ViewerConfig(websocket_host=self.host, websocket_port_default=self.port)
            viewer = Viewer(
                config, folder / config.relative_log_filename, folder, pipeline, train_lock=threading.Lock()
            )
            viewer.init_scene([], "completed")
            viewer.pause_train.visible = viewer.resume_train.visible = viewer.hide_images.visible = False
            say(f"Open http://{self.host}:{viewer.viser_server.get_port()} and go to the Relight tab. Ctrl-C quits.")
            threading.Event().wait()
