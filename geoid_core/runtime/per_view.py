"""A sequence over views that never holds them all."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass
from typing import Generic, TypeVar

from torch import Tensor

T = TypeVar("T")
REMEMBERED_BYTES = 160 * 2**20
"""The most that one `PerView` keeps in memory."""


class PerView(Sequence[T], Generic[T]):
    """One value a view, made or loaded when it is asked for. The latest few stay in memory: never change them."""

    def __init__(self, count: int, get: Callable[[int], T], key: object = None, remembered: int = 40) -> None:
        self.key = key
        self._count, self._get = count, get
        self._remembered = remembered
        self._latest: dict[int, T] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, view: int) -> T:  # type: ignore[override]
        view = range(self._count)[view]
        value = self._latest.get(view)
        if value is None:
            value = self._get(view)
        room = min(self._remembered, REMEMBERED_BYTES // max(bytes_held(value), 1))
        with self._lock:
            self._latest.pop(view, None)
            self._latest[view] = value
            while len(self._latest) > room:
                del self._latest[next(iter(self._latest))]
        return value

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(self._count))


def bytes_held(value: object) -> int:
    """By the tensors in a value, which may be a tuple, a dict or a dataclass of them."""
    if isinstance(value, Tensor):
        return value.nbytes
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        value = tuple(value.values())
    return sum(map(bytes_held, value)) if isinstance(value, tuple) else 0
