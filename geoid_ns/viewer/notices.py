"""Messages and progress, shown over the picture so that they are seen from every tab. viser shows them as text."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from geoid_core.runtime.progress import watching

PATIENCE = 1.0
"""In seconds. Work that takes longer says that it is going on."""
UPDATE_SECONDS = 0.3
"""viser drops a notification that is updated before it has been sent."""


class Notices:
    """One message at a time for each browser tab: a new one takes the place of the last."""

    def __init__(self) -> None:
        self._shown: dict[int, Any] = {}

    def tell(self, client: Any, text: str) -> None:
        shown = self._shown.get(client.client_id)
        self._shown[client.client_id] = client.add_notification("", text, color="yellow")
        if shown:
            shown.remove()

    def clear(self, client: Any) -> None:
        if shown := self._shown.pop(client.client_id, None):
            shown.remove()


@contextmanager
def busy(client: Any, title: str) -> Iterator[None]:
    """Shows a spinner, and whatever progress is reported, once the block has taken a while."""
    finished = threading.Event()
    latest = ""

    def report(description: str, share: float) -> None:
        nonlocal latest
        latest = f"{description}: {share:.0%}"

    def show() -> None:
        if finished.wait(PATIENCE):
            return
        notice = client.add_notification(title, latest, loading=True)
        while not finished.wait(UPDATE_SECONDS):
            notice.body = latest
        notice.remove()

    threading.Thread(target=show, daemon=True).start()
    try:
        with watching(report):
            yield
    finally:
        finished.set()
