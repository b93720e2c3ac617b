"""Working on many files at once. Decoders, numpy and the numba kernels all release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from cortexrun.lazy import torch
from cortexrun.support.progress import track

MAX_THREADS = 8  # Past this, Python's own share of the work sets the pace.


def in_threads[Item, Outcome](
    function: Callable[[Item], Outcome],
    items: Sequence[Item],
    description: str,
    most: int = MAX_THREADS,
) -> list[Outcome]:
    """Return `function` of each item, in order, using as many threads as torch has, up to `most`.

    If some items fail, the error of the first one is raised.
    """
    threads = min(most, MAX_THREADS, torch.get_num_threads(), len(items))
    if threads <= 1:
        return [function(item) for item in track(items, description)]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(track(pool.map(function, items), description, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)
