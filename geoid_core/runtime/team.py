"""The processes that torchrun started beside this one.

The first process runs the pipeline and owns the files. The others only sample the views that it sends them, so they
need neither the photos nor a shared disk.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from geoid_core.errors import GeoidError

Job = TypeVar("Job")
Result = TypeVar("Result")
PATIENCE = timedelta(days=7)
"""The others wait through structure from motion, which can take hours."""


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    def agree_on(self, value: Job) -> Job:
        """The first process's, on every process."""
        if self.rank > 0:
            return _receive(0)
        for rank in range(1, self.size):
            _send(value, rank)
        return value

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Like `map`, with one job at a time on each process. The others must be in `serve`, with the same `work`."""
        waiting = iter(jobs)
        while batch := list(islice(waiting, self.size)):
            for rank, job in enumerate(batch[1:], 1):
                _send(job, rank)
            yield work(batch[0])
            for rank in range(1, len(batch)):
                if isinstance(result := _receive(rank), GeoidError):
                    raise result
                yield result

    def serve(self, work: Callable[[Any], object]) -> Any:
        """Works for the first process, and returns what that gives to `dismiss`."""
        while not isinstance(job := _receive(0), _Dismissal):
            try:
                result = work(job)
            except GeoidError as error:
                result = error
            _send(result, 0)
        return job.outcome

    def dismiss(self, outcome: object) -> None:
        for rank in range(1, self.size):
            _send(_Dismissal(outcome), rank)


@contextmanager
def join_team() -> Iterator[Team]:
    """A team of one, unless torchrun started this process."""
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield Team()
        return
    dist.init_process_group("gloo", timeout=PATIENCE)
    if dist.get_rank() == 0 and torch.cuda.is_available() and torch.get_num_threads() == 1:
        # torchrun leaves each process one thread, but only this one has work for the cores.
        torch.set_num_threads(len(os.sched_getaffinity(0)))
    try:
        yield Team(dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()


@dataclass(frozen=True)
class _Dismissal:
    outcome: object


def _send(message: object, rank: int) -> None:
    with _talking_to(rank):
        dist.send_object_list([message], rank)


def _receive(rank: int) -> Any:
    with _talking_to(rank):
        dist.recv_object_list(message := [None], rank)
    return message[0]


@contextmanager
def _talking_to(rank: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise GeoidError(f"Process {rank} has stopped; its own message says why.") from error
