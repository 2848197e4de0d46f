"""Per-view work on all cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 8
WORKING_MEMORY = 2 * 2**30
"""In bytes, for all threads together. Large photos get fewer threads, so memory does not grow with the cores."""


def in_threads(work: Callable[[T], R], items: Iterable[T], bytes_each: int = 1) -> Iterator[R]:
    """Like `map`, with one core for each item. It runs only a few items ahead, so results do not pile up."""
    threads = torch.get_num_threads()
    workers = thread_count(bytes_each)
    pending = deque[Future[R]]()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(workers) as pool:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        torch.set_num_threads(threads)


def thread_count(bytes_each: int) -> int:
    return max(min(torch.get_num_threads(), MOST_THREADS, WORKING_MEMORY // bytes_each), 1)
