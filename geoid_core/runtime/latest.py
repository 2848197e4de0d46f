"""Remembers the latest result of a costly step."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Latest(Generic[T]):
    """Not `lru_cache`: on a method, its reference cycle would keep every snapshot of a scene in GPU memory."""

    def __init__(self) -> None:
        self._kept: tuple[object, T] | None = None

    def get(self, key: object, compute: Callable[[], T]) -> T:
        if self._kept is None or self._kept[0] != key:
            self._kept = key, compute()
        return self._kept[1]
