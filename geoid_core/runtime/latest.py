"""Remembers the latest results of a costly step."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Latest(Generic[T]):
    """Not `lru_cache`: on a method, its reference cycle would keep every snapshot of a scene in GPU memory."""

    def __init__(self, kept: int = 1) -> None:
        self._most = kept
        self._kept: list[tuple[object, T]] = []

    def get(self, key: object, compute: Callable[[], T]) -> T:
        entry = next((entry for entry in self._kept if entry[0] == key), None) or (key, compute())
        self._kept = [entry, *(other for other in self._kept if other is not entry)][: self._most]
        return entry[1]
