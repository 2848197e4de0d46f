"""Ctrl-C and SIGTERM, held back until the work can stop cleanly."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))


@contextmanager
def stop_requests(on_request: Callable[[signal.Signals], None]) -> Iterator[None]:
    """Within the block, a signal to stop only calls `on_request`. A second one has its usual effect."""
    if threading.current_thread() is not threading.main_thread():  # no other thread gets signals
        yield
        return
    # One that is ignored, as SIGHUP is under nohup, stays so.
    usual = {number: handler for number in STOP_SIGNALS if (handler := signal.getsignal(number)) != signal.SIG_IGN}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def hold(number: int, _: object) -> None:
        restore()
        on_request(signal.Signals(number))

    for number in usual:
        signal.signal(number, hold)
    try:
        yield
    finally:
        restore()
