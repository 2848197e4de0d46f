"""Work on all cores, in threads that sleep when idle.

Torch's own threads spin while they wait for each other. With other work on the machine, many small operations then
take several times as long as on one thread. So we share out views and kernels ourselves, and keep torch to few.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TypeVar

import numba
import torch

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 8
WORKING_MEMORY = 2 * 2**30
"""In bytes, for all threads together. Large photos get fewer threads, so memory does not grow with the cores."""


def in_threads(work: Callable[[T], R], items: Iterable[T], bytes_each: int = 1) -> Iterator[R]:
    """Like `map`, with one core for each item. It runs only a few items ahead, so results do not pile up."""
    workers = thread_count(bytes_each)
    pending = deque[Future[R]]()
    with torch_threads(1), ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def thread_count(bytes_each: int) -> int:
    return max(min(torch.get_num_threads(), MOST_THREADS, WORKING_MEMORY // bytes_each), 1)


@contextmanager
def torch_threads(most: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(max(min(most, before), 1))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def few_torch_threads() -> AbstractContextManager[None]:
    """For a loop of small operations, such as training's: few enough that they are rarely short of a core."""
    return torch_threads(torch.get_num_threads() // 4)


@cache
def kernel_threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(numba.config.NUMBA_NUM_THREADS, int(limit) if limit.isdigit() else MOST_THREADS, MOST_THREADS) or 1


def in_parallel(kernel: Callable[..., object], *arguments: object) -> None:
    """Calls `kernel(*arguments, thread, threads)` on every thread. It must release the GIL."""
    threads = kernel_threads()
    others = [_kernel_pool(os.getpid()).submit(kernel, *arguments, thread, threads) for thread in range(1, threads)]
    try:
        kernel(*arguments, 0, threads)
    finally:
        for other in others:
            other.result()


@numba.njit(inline="always")
def share_of(count: int, thread: int, threads: int) -> range:
    """This thread's run of `range(count)`."""
    return range(count * thread // threads, count * (thread + 1) // threads)


@cache
def _kernel_pool(process: int) -> ThreadPoolExecutor:
    """One a process, because threads do not survive a fork."""
    return ThreadPoolExecutor(MOST_THREADS)
