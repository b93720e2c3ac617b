"""Running a numba kernel on as many threads as torch uses. Their number changes no result."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from threading import current_thread, local, main_thread
from time import perf_counter
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from numba import njit

MOST_THREADS = 8  # the paper's second layer has no more rows to share out
ROUND, TIMED_ALONE = 256, 4  # steps
PATIENCE_SECONDS = 0.01

kernel = njit(cache=True, nogil=True)
prange: Any = numba.prange
signed: Any = np.int64  # prange counts unsigned, and mixing the two would give floats
_own = local()


class Threaded:
    """A kernel whose `prange` loops use as many threads as torch does, or `alone` uses one.

    On one thread it never starts numba's pool, which a forked process could not use.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        twin = FunctionType(function.__code__, function.__globals__)
        twin.__qualname__ += "_threaded"  # numba's cache tells functions apart by name
        only_prange: Any = {"prange": True}
        self.alone = kernel(function)
        self._shared = njit(cache=True, nogil=True, parallel=only_prange)(twin)

    def __call__(self, *arguments: Any) -> None:
        threads = min(torch.get_num_threads(), MOST_THREADS)
        threads = 1 if getattr(_own, "alone", False) else threads
        # Not every kind of pool may be entered by two threads.
        if threads > 1 and current_thread() is main_thread() and _pool_size() > 1:
            numba.set_num_threads(min(threads, _pool_size()))
            self._shared(*arguments)
        else:
            self.alone(*arguments)


def shared_while_faster[Step](steps: Iterable[Step]) -> Iterator[Step]:
    """Yield a loop's steps, and hold its kernels to one thread while more would be slower.

    On a busy machine, threads that wait for each other many times a millisecond can take thirty
    times as long as one. Each round times a few steps alone, and shares the rest unless they lag.
    """
    pace, lag = 0.0, 0.0
    try:
        for index, step in enumerate(steps):
            timing = index % ROUND < TIMED_ALONE
            _own.alone = timing or lag > PATIENCE_SECONDS
            start = perf_counter()
            yield step
            seconds = perf_counter() - start
            if timing:
                pace, lag = min(pace, seconds) if index % ROUND else seconds, 0.0
            elif not _own.alone:
                lag += seconds - pace
    finally:
        _own.alone = False


@cache
def _pool_size() -> int:
    threads = torch.get_num_threads()
    size = int(numba.get_num_threads())
    torch.set_num_threads(threads)  # starting the pool changes it, since both use OpenMP
    return size
