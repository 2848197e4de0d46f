"""`geoid view`."""

import threading
from dataclasses import dataclass
from pathlib import Path

from geoid_core.runtime.progress import say
from geoid_ns.failures import one_line_failures


@dataclass
class View:
    """Open a trained scene in the viewer, to relight and edit it. It needs only the checkpoint."""

    load_config: Path
    """The run's config.yml, or its folder."""
    port: int = 7007
    """The next free one is taken if this is in use."""
    host: str = "127.0.0.1"
    """On any address that other machines can reach, nothing is saved unless GEOID_ALLOW_REMOTE_EDITS=1."""

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.stage import Stage
            from geoid_ns.method.model import GeoidModelConfig
            from geoid_ns.viewer.standalone import StandaloneViewer

            stage = Stage.open(self.load_config)
            model = GeoidModelConfig().setup(scene_box=None, num_train_data=0).to(stage.scene.device)
            model.scene = stage.scene
            viewer = StandaloneViewer(model, stage.folder.resolve(), self.host, self.port)
            say(f"Open http://{self.host}:{viewer.viser_server.get_port()} and go to the Relight tab. Ctrl-C quits.")
            threading.Event().wait()
