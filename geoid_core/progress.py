"""Progress bars and notes on the terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

T = TypeVar("T")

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
def bar() -> Iterator[Progress]:
    times = TimeElapsedColumn(), TimeRemainingColumn()
    with Progress("{task.description:<24}", BarColumn(), MofNCompleteColumn(), *times, console=console) as progress:
        yield progress


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with bar() as progress:
        yield from progress.track(items, total=total, description=description)


def listed(names: Iterable[str], most: int = 8) -> str:
    names = sorted(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
