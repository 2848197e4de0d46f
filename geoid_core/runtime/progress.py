"""Progress bars and notes on the terminal."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

T = TypeVar("T")
Watcher = Callable[[str, float], None]
"""Takes what is being done, and the share of it that is done."""

_watcher: ContextVar[Watcher] = ContextVar("watcher", default=lambda description, share: None)

# File names are shown as they are, never read as markup; commands stay on one line so that they can be copied.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """With control characters spelled out, so that a file name cannot command the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(text: str, style: str | None = None) -> None:
    console.print(printable(text), style=style)


def warn(text: str) -> None:
    say(text, "yellow")


@contextmanager
def bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields the function that advances it. A long stage also says how long it will take, for logs that show no bar."""
    columns = "{task.description:<24}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, speed_estimate_period=3600, disable=not total) as progress:
        task, forecast = progress.add_task(description, total=total), Forecast(total)

        def advance(count: int) -> None:
            progress.advance(task, count)
            if minutes := forecast.minutes_left(count, time.monotonic()):
                say(f"{description}: about {minutes} min to go.")

        yield advance


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """There may be fewer items than `total`."""
    left = len(items) if isinstance(items, Sized) else total or 0
    with bar(description, left) as advance:
        for item in items:
            yield item
            advance(1)
            left -= 1
        advance(max(left, 0))


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Within the block, on this thread, `watcher` hears how the work that goes through `reported` is getting on."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def reported(items: Sequence[T], description: str) -> Iterator[T]:
    """For slow work inside a frame, which only a viewer has a place to show."""
    for done, item in enumerate(items):
        _watcher.get()(description, done / len(items))
        yield item


class Forecast:
    """Answers once, as soon as the pace is known. The first items are not timed, since they pay for compiling."""

    def __init__(self, total: int) -> None:
        self.left, self.timed, self.given = total, 0, False
        self.start: float | None = None

    def minutes_left(self, count: int, now: float) -> int | None:
        self.left -= count
        if self.start is None:
            self.start = now
            return None
        self.timed += count
        if self.given or now - self.start < 5:
            return None
        minutes = round((now - self.start) / self.timed * self.left / 60)
        self.given = minutes > 0
        return minutes


def listed(names: Iterable[str], most: int = 8) -> str:
    names = sorted(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
