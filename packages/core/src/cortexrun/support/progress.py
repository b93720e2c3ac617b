"""Progress bars on standard error. They show only in a terminal, and nest."""

from collections.abc import Iterable, Iterator, Sized
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


@cache
def _display() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    class Terminal(Console):
        def show_cursor(self, show: bool = True) -> bool:
            return False  # Ctrl-C would leave it hidden

    console = Terminal(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


def track[Item](
    items: Iterable[Item], description: str, total: float | None = None
) -> Iterator[Item]:
    """Yield the items while a bar shows how many have gone by."""
    display = _display()
    if display.disable:
        yield from items
        return
    task = display.add_task(description, total=len(items) if isinstance(items, Sized) else total)
    display.start()
    try:
        for item in items:
            yield item
            display.advance(task)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()
