"""What Nerfstudio's viewer and viser keep to themselves. Nerfstudio pins viser, so these paths are fixed too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from nerfstudio.viewer.render_state_machine import RenderAction
from viser import GuiTabGroupHandle


def tab_group(server: Any) -> Any:
    widgets = server.gui._container_handle_from_id["root"]._children.values()
    return next(widget for widget in widgets if isinstance(widget, GuiTabGroupHandle))


def host_tab(server: Any, label: str) -> Any:
    group = tab_group(server)
    return group._tabs[group._labels.index(label)]


def find_input(container: Any, label: str) -> Any:
    return next(widget for widget in _inputs(container) if widget._impl.label == label)


def take_callback(button: Any) -> Callable[[Any], None]:
    """Detaches what the host does when the button is pressed."""
    return button._impl.update_cb.pop()


def redraw(viewer: Any) -> None:
    for client in viewer.viser_server.get_clients().values():
        if thread := viewer.render_statemachines.get(client.client_id):
            thread.action(RenderAction("rerender", viewer.get_camera_state(client)))


def _inputs(container: Any) -> Iterator[Any]:
    for child in container._children.values():
        if hasattr(child, "_children"):
            yield from _inputs(child)
        elif hasattr(child, "_impl"):
            yield child


@contextmanager
def for_one_client(client: Any, container: Any) -> Iterator[None]:
    """Widgets that `client.gui` adds within the block go into a container that all clients share."""
    client.gui._container_handle_from_id[container._id] = SimpleNamespace(_children={})
    client.gui._set_container_id(container._id)
    try:
        yield
    finally:
        client.gui._set_container_id("root")
