"""The Render and Export tabs. The host's give Nerfstudio's commands, which would drop the light and the edits."""

import json
import re
import shlex
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_args

from viser import Icon

from geoid_core.errors import GeoidError
from geoid_core.export.frames import FrameName
from geoid_core.scene.checkpoint import CONFIG
from geoid_core.stage import Channel
from geoid_ns.viewer.host import find_input, host_tab, take_callback
from geoid_ns.viewer.session import Session, plain_name
from geoid_ns.viewer.tab import Desk, Tab

CODE_STYLE = "{{whiteSpace: 'pre-wrap', wordBreak: 'break-all', userSelect: 'all'}}"


class RenderTab(Tab):
    """The host's, for its keyframes, with our command in place of its own."""

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        tab = host_tab(self.server, "Render")
        self._name = find_input(tab, "Render name")
        generate, load = find_input(tab, "Generate Command"), find_input(tab, "Load Path")
        self._save_path, self._load_path = take_callback(generate), take_callback(load)
        generate.on_click(self.action(self._generate))
        load.on_click(self.action(self._load))

    def _load(self, event: Any) -> None:
        self.session.require_writing()  # the host makes a folder, and reads whichever file the browser names
        self._load_path(event)

    def _generate(self, event: Any) -> None:
        self.session.require_writing()
        self._name.value = name = plain_name(self._name.value) or "render"
        path = self.desk.viewer.datapath / "camera_paths" / f"{name}.json"
        client = _SilentClient()
        self._save_path(SimpleNamespace(client=client))
        if not client.was_answered:
            raise GeoidError("A camera path needs at least two keyframes. Move the camera, and press Add Keyframe.")
        saved = json.loads(path.read_bytes())
        if saved["camera_type"] != "perspective" or not saved["camera_path"]:
            raise GeoidError("A camera path needs a perspective camera and at least two keyframes.")
        output_type = self.desk.viewer.control_panel.output_render
        channel = output_type if output_type in get_args(Channel) else self.session.channel
        command = ["geoid", "render", *look_options(self.session, with_light=not channel), "--cameras", path.resolve()]
        if channel:
            command += ["--channel", channel]
        command += ["--video", "--fps", f"{saved['fps']:g}", "--output-dir", Path("renders", name)]
        show_command(event.client, "Render", command)


class ExportTab(Tab):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        gui = self.gui
        self._name = gui.add_text("File name", "exports/scene", hint="Without its suffix")
        self._frame = gui.add_dropdown("Frame", get_args(FrameName))
        splats = gui.add_button("Command for splats", icon=Icon.TERMINAL_2, hint="A PLY, with the light baked in")
        mesh = gui.add_button("Command for a mesh", icon=Icon.TERMINAL_2, hint="A GLB, for another program to light")
        splats.on_click(self.action(lambda event: self._generate(event, "splat", ".ply")))
        mesh.on_click(self.action(lambda event: self._generate(event, "mesh", ".glb")))

    def _generate(self, event: Any, kind: str, suffix: str) -> None:
        command = ["geoid", "export", kind, *look_options(self.session, with_light=kind == "splat")]
        output = self._name.value.removesuffix(suffix) + suffix
        show_command(event.client, "Export", [*command, "--frame", self._frame.value, f"--output={output}"])


def look_options(session: Session, *, with_light: bool) -> list[object]:
    options: list[object] = ["--load-config", session.folder / CONFIG, "--edits", session.snapshot()]
    return [*options, "--env-map", "saved"] if with_light and session.look_on_screen.light.env_map else options


def show_command(client: Any, title: str, words: list[object]) -> None:
    command = shlex.join(map(str, words))
    with client.gui.add_modal(title) as modal:
        client.gui.add_markdown("Run this in a terminal. It keeps the scene as it is on the screen now.")
        # No fenced block: viser's Markdown runs code, and reads image files that are named even inside one.
        client.gui.add_markdown(f"<code style={CODE_STYLE}>{_as_text(command)}</code>")
        client.gui.add_button("Close").on_click(lambda _: modal.close())


def _as_text(text: str) -> str:
    """Character references stay text."""
    return re.sub(r"[^A-Za-z0-9]", lambda found: f"&#{ord(found[0])};", text)


class _SilentClient:
    """Stands in for a browser tab while the host saves a camera path, so that the host's command is not shown."""

    def __init__(self) -> None:
        self.gui = self
        self.was_answered = False

    def add_modal(self, _: str) -> nullcontext:
        self.was_answered = True
        return nullcontext()

    def add_markdown(self, _: str) -> None:
        pass

    def add_button(self, _: str) -> SimpleNamespace:
        return SimpleNamespace(on_click=lambda _: None)
