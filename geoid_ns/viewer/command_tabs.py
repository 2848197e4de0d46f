"""The Render and Export tabs. The host's give Nerfstudio's commands, which would drop the light and the edits."""

import json
import shlex
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_args

from viser import Icon

from geoid_core.errors import GeoidError
from geoid_core.export.camera_paths import PATH_CAMERAS
from geoid_core.export.frames import FrameName
from geoid_core.export.splat import FORMATS
from geoid_core.scene.checkpoint import CONFIG
from geoid_core.stage import Channel
from geoid_ns.viewer.host import find_input, host_tab, take_callback
from geoid_ns.viewer.session import Session, plain_name
from geoid_ns.viewer.tab import Desk, Tab, as_text, set_value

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
        if saved["camera_type"] not in PATH_CAMERAS or not saved["camera_path"]:
            raise GeoidError(
                "A camera path needs a perspective or an equirectangular camera, and at least two keyframes."
            )
        output_type = self.desk.viewer.control_panel.output_render
        channel = output_type if output_type in get_args(Channel) else self.session.channel
        command = ["geoid", "render", *look_options(self.session, with_light=not channel), "--cameras", path.resolve()]
        if channel:
            command += ["--channel", channel]
        if channel or self.session.look.light.backdrop != "transparent" or not self.session.look_on_screen.light.is_new:
            command += ["--video", "--fps", f"{saved['fps']:g}"]
        command += ["--output-dir", Path("renders", name)]
        show_command(event.client, "Render", command)


class ExportTab(Tab):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        gui = self.gui
        self._name = gui.add_text("File name", "exports/scene", hint="Without its suffix")
        self._frame = gui.add_dropdown("Frame", get_args(FrameName))
        self._height = gui.add_number("Height in metres", 0.0, min=0.0, step=0.001, hint="0 keeps the dataset's units")
        self._heading = gui.add_number("Heading", 0.0, step=1.0, hint="In degrees")
        self._origin = gui.add_dropdown("Origin", ("automatic", "ground", "middle"))
        self._format = gui.add_dropdown("Splat format", tuple(FORMATS))
        for widget in (self._height, self._heading, self._origin):
            widget.on_update(self.action(self._place))
        splats = gui.add_button("Command for splats", icon=Icon.TERMINAL_2, hint="With the light baked in")
        mesh = gui.add_button("Command for a mesh", icon=Icon.TERMINAL_2, hint="A GLB, for another program to light")
        splats.on_click(self.action(lambda event: self._generate(event, "splat", self._format.value)))
        mesh.on_click(self.action(lambda event: self._generate(event, "mesh", ".glb")))

    def show(self) -> None:
        placement = self.session.look.placement
        set_value(self._height, placement.height or 0.0)
        set_value(self._heading, placement.heading)
        set_value(self._origin, placement.origin or "automatic")

    def _place(self, _: Any) -> None:
        origin = None if self._origin.value == "automatic" else self._origin.value
        self.session.history.place(height=self._height.value or None, heading=self._heading.value, origin=origin)

    def _generate(self, event: Any, kind: str, suffix: str) -> None:
        command = ["geoid", "export", kind, *look_options(self.session, with_light=kind == "splat")]
        output = self._name.value.removesuffix(suffix) + suffix
        show_command(event.client, "Export", [*command, "--frame", self._frame.value, f"--output={output}"])


def look_options(session: Session, *, with_light: bool) -> list[object]:
    options: list[object] = ["--load-config", session.folder / CONFIG, "--edits", session.snapshot()]
    return [*options, "--env-map", "saved"] if with_light and session.look_on_screen.light.is_new else options


def show_command(client: Any, title: str, words: list[object]) -> None:
    command = shlex.join(map(str, words))
    with client.gui.add_modal(title) as modal:
        client.gui.add_markdown("Run this in a terminal. It keeps the scene as it is on the screen now.")
        # No fenced block: viser's Markdown runs code, and reads image files that are named even inside one.
        client.gui.add_markdown(f"<code style={CODE_STYLE}>{as_text(command)}</code>")
        client.gui.add_button("Close").on_click(lambda _: modal.close())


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
