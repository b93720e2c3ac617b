"""Tidying up after Ctrl-C, which ends the command without unwinding it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_interrupt(tidy: Callable[[], object]) -> Iterator[None]:
    """Call `tidy` if Ctrl-C comes within the block, whether it kills or raises."""

    def tidy_and_die(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            tidy()
        finally:
            signal.raise_signal(signal.SIGINT)

    kills = signal.getsignal(signal.SIGINT) == signal.SIG_DFL
    if handled := kills and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, tidy_and_die)
    try:
        yield
    except KeyboardInterrupt:
        tidy()
        raise
    finally:
        if handled:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
